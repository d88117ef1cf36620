"""Digests of what decides a result, and the doubt that prevents one."""

from typing import Any

from kedro_airflow_k8s import names

Ingredients = dict[str, str]
"""What decides a result, as a phrase for the user ("parameter lr") and a digest of its value."""


class Unknowable(Exception):
    """Something has no identity that can be trusted. The message completes "because ..."."""


def digest(value: Any) -> str:
    """The SHA-256 of a value that JSON can hold."""
    return names.digest(value, 64)
