"""Results go to standard output, and all else to standard error."""

import os
import sys
from collections.abc import Sequence
from typing import TextIO

import click

from kedro_airflow_k8s.errors import raise_together

_reserved: list[TextIO] = []


def reserve_standard_output() -> None:
    """Send what Kedro logs and what the project prints to standard error."""
    _reserved.append(os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1))
    os.dup2(2, 1)


def results() -> TextIO:
    return _reserved[0] if _reserved else sys.stdout


def say(text: str) -> None:
    click.echo(text, file=results())


def warn(warnings: Sequence[str], strict: bool = False) -> None:
    if strict:
        raise_together("These warnings are errors", [f"{each} (--strict)" for each in warnings])
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
