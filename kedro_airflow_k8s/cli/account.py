"""Reads `--airflow-account`."""

import re

import click


def read_account(
    ctx: click.Context, option: click.Parameter, value: str | None
) -> tuple[str, str] | None:
    """A service account's namespace and name."""
    if value is None:
        return None
    if not (match := re.fullmatch(r"([a-z0-9][-a-z0-9]*):([a-z0-9][-.a-z0-9]*)", value)):
        raise click.BadParameter("write NAMESPACE:NAME, as in airflow:airflow-worker")
    return match[1], match[2]
