"""Runs a plan on this machine, with the same runtime that pods use."""
