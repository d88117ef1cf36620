"""Gives a task its credentials, and lets it run without those that only other tasks use."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from kedro.config import MissingConfigException, OmegaConfigLoader
from kedro.io import AbstractDataset, DataCatalog

from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.dataset_credentials import (
    context_adds_credentials,
    names_in,
    resolve_or_mark,
    unset_variable,
)
from kedro_airflow_k8s.kedro_api.dataset_entries import entry_in_catalog
from kedro_airflow_k8s.kedro_api.resolvers import intercepting
from kedro_airflow_k8s.runtime.given_credentials import given_credentials


@dataclass(frozen=True, eq=False)
class MissingEntry(Mapping[str, object]):
    """Stands in for credentials that this task lacks, to tell a hook that reads them why."""

    reason: str

    def __getitem__(self, key: str) -> NoReturn:
        raise PluginError(self.reason)

    def __iter__(self) -> NoReturn:
        raise PluginError(self.reason)

    def __len__(self) -> NoReturn:
        raise PluginError(self.reason)


class MissingCredentialsDataset(AbstractDataset[object, object]):
    """Stands in for a catalog entry whose credentials this task lacks."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def load(self) -> NoReturn:
        raise PluginError(self._reason)

    def save(self, data: object) -> NoReturn:
        raise PluginError(self._reason)

    def _exists(self) -> NoReturn:
        raise PluginError(self._reason)

    def _describe(self) -> dict[str, object]:
        return {}


_STAND_IN = f"{__name__}.{MissingCredentialsDataset.__name__}"


class SessionLoader:
    """Marks the config loader of the task's session, which asks for the credentials itself."""


class TaskCredentials:
    """What a task's config loader needs to know about its credentials."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload
        self._given = given_credentials(payload)
        self._unset: dict[str, str] = {}

    def read(self, read_own: Callable[[], Any], from_a_hook: bool) -> dict[str, object]:
        """The task's entries over those in the project's files, but under those of a hook."""
        try:
            with intercepting(resolve_or_mark):
                own = dict(read_own() or {})
        except MissingConfigException:
            own = {}
        self._unset |= {
            name: lack for name, entry in own.items() if (lack := unset_variable(entry))
        }
        names = (*own, *self._payload.project.credentials)
        missing = {name: MissingEntry(self._why_missing(name)) for name in names}
        usable = {name: entry for name, entry in own.items() if not unset_variable(entry)}
        given = copy.deepcopy(self._given)
        return missing | (given | usable if from_a_hook else usable | given)

    def give_to_other_loaders(self) -> None:
        """Serve the config loaders that the project's code makes for itself, too."""
        read_section = OmegaConfigLoader.__getitem__

        def with_credentials(loader: OmegaConfigLoader, key: str) -> Any:
            if key != "credentials" or isinstance(loader, SessionLoader):
                return read_section(loader, key)
            return self.read(partial(read_section, loader, key), key in loader.data)

        if self._payload.project.credentials:
            OmegaConfigLoader.__getitem__ = with_credentials  # type: ignore[method-assign]

    def usable_catalog(
        self, catalog: Mapping[str, object], credentials: Mapping[str, object]
    ) -> dict[str, object]:
        """Replace the entries whose credentials are missing: Kedro would refuse the catalog."""
        usable = dict(catalog)
        for dataset, entry in catalog.items():
            for name in names_in(entry):
                absent = name not in credentials and not context_adds_credentials()
                if absent or isinstance(credentials.get(name), MissingEntry):
                    # Kedro reads braces in a dataset factory's entry as its placeholders.
                    reason = self._why_missing(name).replace("{", "(").replace("}", ")")
                    usable[dataset] = {"type": _STAND_IN, "reason": reason}
        return usable

    def _why_missing(self, name: str) -> str:
        if variable := self._unset.get(name):
            cause = f"they read the environment variable {variable}, which is not set. Set it"
        elif self._payload.run.local:
            cause = "no credentials file has them. Add them, as for `kedro run`"
        elif name in self._payload.project.credentials:
            cause = (
                "when the DAG was compiled, no dataset of this task named them. Set "
                f"`credentials.{name}.all_tasks: true` under run_config"
            )
        else:
            cause = (
                f"the image does not have them. Set `credentials.{name}.connection` or "
                f"`credentials.{name}.secret` under run_config"
            )
        return f"The task lacks the credentials '{name}': {cause}."


def refuse_missing_credentials(catalog: DataCatalog, datasets: Iterable[str]) -> None:
    """Fail before any node has done its work, and not when its output is saved."""
    for name in sorted(datasets):
        if (entry := entry_in_catalog(catalog, name)).get("type") == _STAND_IN:
            raise PluginError(f"The dataset '{name}' cannot be used. {entry['reason']}")
