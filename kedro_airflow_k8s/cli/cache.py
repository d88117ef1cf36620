"""`cache list` and `cache prune`, and the check of a run's options for savepoints."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

import click
from rich.filesize import decimal

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.output import json_option, say, say_json, say_table
from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.values import duration
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.files.urls import use_credentials
from kedro_airflow_k8s.planning.plan import Plan

if TYPE_CHECKING:
    from kedro_airflow_k8s.savepoints import Inventory

_COLUMNS = ("Project", "Node", "Fingerprint", "Saved (UTC)", "Last used (UTC)", "Size")
_NO_URL = "`run_config.caching.url` is not set. Add it to airflow-k8s.yaml to use savepoints."


def check_run_options(
    plan: Plan,
    settings: RunConfig,
    cache: bool | None,
    to_outputs: Sequence[str],
    load_versions: Iterable[str],
) -> None:
    if cache and not settings.caching.url:
        raise PluginError(_NO_URL)
    written = plan.written
    for name in to_outputs:
        if base_name(name) not in written:
            raise PluginError(f"--to-outputs: no node writes '{name}'. {suggest(name, written)}")
    versioned = [name for name, dataset in plan.datasets.items() if dataset.versioned]
    for name in load_versions:
        if name not in versioned:
            raise PluginError(
                f"--load-versions: the pipeline has no versioned dataset '{name}'. "
                + suggest(name, versioned)
            )


def own_credentials(invocation: Invocation, name: str | None) -> dict[str, dict[str, object]]:
    """This machine's entry for a store's `credentials`. Without one, fsspec finds its own login."""
    entry = name and invocation.compiler.project.credentials(name)
    return {name: entry} if name and isinstance(entry, dict) else {}


def use_own_credentials(invocation: Invocation, url: str, name: str | None) -> None:
    for entry in own_credentials(invocation, name).values():
        use_credentials(url, entry)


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
        raise PluginError(_NO_URL)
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
