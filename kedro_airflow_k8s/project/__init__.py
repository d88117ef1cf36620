"""Reads a Kedro project into plain frozen values."""
