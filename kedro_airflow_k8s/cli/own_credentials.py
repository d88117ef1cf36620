"""The credentials with which this machine reaches a store, or stands in for a pod."""

import json
from contextlib import suppress

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.urls import use_credentials


def own_credentials(invocation: Invocation, name: str | None) -> dict[str, dict[str, object]]:
    """This machine's entry for a store's `credentials`. Without one, fsspec finds its own login."""
    entry = name and invocation.compiler.project.credentials(name)
    return {name: entry} if name and isinstance(entry, dict) else {}


def use_own_credentials(invocation: Invocation, url: str, name: str | None) -> None:
    for entry in own_credentials(invocation, name).values():
        use_credentials(url, entry)


def in_place_of_mounted(
    invocation: Invocation, settings: RunConfig
) -> dict[str, dict[str, object]]:
    """This machine's entries for the names that pods get from a connection or a Secret."""
    found: dict[str, dict[str, object]] = {}
    for name in settings.delivered_credentials:
        # If the pipeline needs an entry that cannot be read, `kedro run` says so.
        with suppress(PluginError):
            found |= own_credentials(invocation, name)
    for name, entry in found.items():
        try:
            json.dumps(entry)
        except TypeError:
            raise PluginError(
                f"Kedro's credentials '{name}' hold a value, such as bytes, that cannot be handed "
                "to a task. Write it as text."
            ) from None
    return found
