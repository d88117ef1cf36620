"""The credentials with which this machine reaches a store."""

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.files.urls import use_credentials


def own_credentials(invocation: Invocation, name: str | None) -> dict[str, dict[str, object]]:
    """This machine's entry for a store's `credentials`. Without one, fsspec finds its own login."""
    entry = name and invocation.compiler.project.credentials(name)
    return {name: entry} if name and isinstance(entry, dict) else {}


def use_own_credentials(invocation: Invocation, url: str, name: str | None) -> None:
    for entry in own_credentials(invocation, name).values():
        use_credentials(url, entry)
