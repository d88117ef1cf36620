"""Runs one task, in a pod or a local process. It imports nothing that only the compiler needs."""
