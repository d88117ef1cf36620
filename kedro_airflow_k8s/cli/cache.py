"""`cache list` and `cache prune`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

import click
from rich.filesize import decimal

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.output import json_option, say, say_json, say_table
from kedro_airflow_k8s.cli.own_credentials import use_own_credentials
from kedro_airflow_k8s.cli.run_checks import NO_CACHE_URL
from kedro_airflow_k8s.config.values import duration
from kedro_airflow_k8s.errors import PluginError

if TYPE_CHECKING:
    from kedro_airflow_k8s.savepoints import Inventory

_COLUMNS = ("Project", "Node", "Fingerprint", "Saved (UTC)", "Last used (UTC)", "Size")


@click.group()
def cache() -> None:
    """Manage the savepoints under caching.url."""


@cache.command("list")
@json_option
@click.pass_obj
def list_savepoints(invocation: Invocation, as_json: bool) -> None:
    """List the savepoints, oldest first."""
    with _inventory(invocation) as inventory:
        rows = []
        for entry in inventory.entries:
            savepoint = inventory.savepoint(entry)
            rows.append(
                {
                    "project": savepoint and savepoint.project,
                    "node": savepoint and savepoint.node,
                    "fingerprint": savepoint and savepoint.fingerprint,
                    "saved": entry.saved.isoformat(timespec="seconds"),
                    "last_used": entry.last_used.isoformat(timespec="seconds"),
                    "bytes": entry.size,
                }
            )
    if as_json:
        say_json(rows)
        return
    if rows:
        say_table(_COLUMNS, map(_cells, rows))
    say(_amount([entry.size for entry in inventory.entries]))


def _age(ctx: click.Context, option: click.Parameter, text: str) -> timedelta:
    with suppress(ValueError):
        # A bare number would mean seconds, where a user may well mean days.
        if not text.isdigit():
            return duration(text)
    raise click.BadParameter(f"{text!r} is not an age with a unit: write 30d, 12h, 15m or 0s.")


@cache.command()
@click.option("--older-than", required=True, callback=_age, help="An age such as 30d or 12h.")
@click.option("--dry-run", is_flag=True, help="Only say how much would be deleted.")
@click.pass_obj
def prune(invocation: Invocation, older_than: timedelta, dry_run: bool) -> None:
    """Delete the savepoints that no run has saved or used for that long."""
    now = datetime.now(timezone.utc)
    moment = now - min(older_than, timedelta(seconds=now.timestamp()))
    with _inventory(invocation) as inventory:
        if not dry_run:
            inventory.prune(moment)
    sizes = [entry.size for entry in inventory.unused_since(moment)]
    kept = len(inventory.entries) - len(sizes)
    say(f"{'Would delete' if dry_run else 'Deleted'} {_amount(sizes)}; {kept} kept.")


@contextmanager
def _inventory(invocation: Invocation) -> Iterator["Inventory"]:
    from kedro_airflow_k8s.savepoints import Inventory

    if not (url := invocation.config.run_config.caching.url):
        raise PluginError(NO_CACHE_URL)
    use_own_credentials(invocation, url, invocation.config.run_config.caching.credentials)
    try:
        yield Inventory(url)
    except PluginError:
        raise
    except Exception as error:
        # Each file system's library has exceptions of its own.
        raise PluginError(
            f"The savepoints under {url} cannot be reached: {error}. Check `caching.url`, and "
            "your credentials for it."
        ) from None


def _cells(row: dict[str, Any]) -> list[str]:
    names = [row["project"] or "-", row["node"] or "(incomplete)", (row["fingerprint"] or "-")[:12]]
    times = [row[key][:19].replace("T", " ") for key in ("saved", "last_used")]
    return [*names, *times, decimal(row["bytes"])]


def _amount(sizes: Sequence[int]) -> str:
    return f"{len(sizes)} savepoint{'' if len(sizes) == 1 else 's'}, {decimal(sum(sizes))}"
