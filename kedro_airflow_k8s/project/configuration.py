"""Reads a project's Kedro configuration and catalog without its secrets, before any run."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

from kedro.config import AbstractConfigLoader, MissingConfigException
from kedro.framework.project import settings
from kedro.io import DataCatalog

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.kedro_api.catalog import entry_resolver
from kedro_airflow_k8s.kedro_api.dataset_credentials import (
    names_in,
    with_database_locations,
    with_unread_credentials,
)
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN, DatasetSpec, describe, describe_in_catalog
from kedro_airflow_k8s.kedro_api.resolvers import (
    ResolverCall,
    custom_resolvers,
    intercepting,
    is_built_in,
    restoring_resolvers,
)
from kedro_airflow_k8s.kedro_api.sessions import create_session
from kedro_airflow_k8s.kedro_api.varying import Variation, is_for_logins, variation_of_call

Describe = Callable[[str], DatasetSpec]

_SUPPLIED_BY_A_RUN = ("oc.env", "runtime_params")


class Configuration:
    """The project's config loader, with placeholders for the values that only a run can supply.

    Those are a missing variable or run parameter, the value of a resolver that varies or fails
    here, and whatever is made from one. No resolver of the project is given a placeholder.
    """

    def __init__(self, conf_source: str, env: str, params: dict[str, object]) -> None:
        self._used: dict[str, Variation] = {}
        self._incomplete: set[str] = set()
        self._calls_resolvers = True
        self._hides_varying = True
        self._catalog: object = None
        self._run_parameters: dict[str, dict[str, bool]] = defaultdict(dict)
        self.loader = _loader_class(self._read)(
            conf_source=conf_source, env=env, runtime_params=params, **settings.CONFIG_LOADER_ARGS
        )

    def resolvers_in_use(self) -> dict[str, Variation]:
        """The project's own resolvers that its configuration uses, other than for logins."""
        if not custom_resolvers():
            return {}
        sections = getattr(self.loader, "config_patterns", {}).keys() - {"credentials", "mlflow"}
        self._calls_resolvers = False
        for section in sorted(sections):
            # Whoever needs the section reports its errors.
            with suppress(Exception):
                self.loader[section]
        self._calls_resolvers = True
        return dict(sorted(self._used.items()))

    def run_parameters(self, section: str) -> dict[str, bool]:
        """The run parameters that a section uses, and whether it cannot be read without each."""
        self._calls_resolvers = section == "catalog"
        with suppress(Exception):
            self.loader[section]
        self._calls_resolvers = True
        return self._run_parameters[section]

    def _read(self, section: str, read: Callable[[], object]) -> object:
        if section != "catalog" or not self._calls_resolvers:
            return self._read_anew(section, read)
        # Kedro parses the files each time, which takes long for a large catalog.
        self._catalog = self._catalog or self._read_anew(section, read)
        return self._catalog

    def _read_anew(self, section: str, read: Callable[[], object]) -> object:
        with intercepting(partial(self._resolve, section), opaque=UNKNOWN):
            try:
                return read()
            except Exception:
                if "varying" not in self._used.values():
                    raise
            # The project's own loader may parse the values, and so needs real ones.
            self._hides_varying = False
            try:
                return read()
            finally:
                self._hides_varying = True

    def _resolve(self, section: str, call: ResolverCall) -> object:
        is_blocked, hides = UNKNOWN in repr(call.arguments), False
        is_parameter = call.name == "runtime_params" and bool(call.arguments)
        if is_parameter:
            self._run_parameters[section].setdefault(str(call.arguments[0]), False)
        if is_built_in(call.name):
            may_fail = (
                is_blocked or call.name in _SUPPLIED_BY_A_RUN or call.name in self._incomplete
            )
        else:
            may_fail, variation = True, variation_of_call(call)
            if section != "mlflow" and not is_for_logins(section, call.key):
                self._used[call.name] = max(variation, self._used.get(call.name, variation))
            if is_blocked or variation == "varying and private" or not self._calls_resolvers:
                return self._placeholder(section, call)
            hides = variation == "varying" and self._hides_varying
        try:
            value = call.run()
            # The start of a path says where it is, and the rest would change the DAG each time.
            start = re.match(r"(\w+://|/)?([^/\d]+/)?", str(value)) if hides else None
            return start[0] + self._placeholder(section, call) if start else value
        except Exception:
            if not may_fail:
                raise
            if is_parameter and not is_blocked:
                self._run_parameters[section][str(call.arguments[0])] = True
            return self._placeholder(section, call)

    def _placeholder(self, section: str, call: ResolverCall) -> str:
        if not is_built_in(call.name):
            # It may stand for a mapping, in which `${globals:...}` would look for a key.
            self._incomplete.add(section)
        written = re.sub(r"[^\w.:-]+", "_", f"{call.name}:{','.join(call.written)}")
        return f"{UNKNOWN}{written.strip('_')}>"


class _WrittenConfiguration(Configuration):
    """Calls no resolver of the project, and takes no default for a value that a run may supply."""

    def _resolve(self, section: str, call: ResolverCall) -> object:
        if is_built_in(call.name) and call.name not in _SUPPLIED_BY_A_RUN:
            return super()._resolve(section, call)
        self._incomplete.add(section)
        name, *default = map(str, call.arguments or [""])
        if call.name == "runtime_params" and re.fullmatch(r"[\w.-]+", name):
            return f"{UNKNOWN}parameter {name}={digest(default[0]) if default else ''}>"
        return f"{UNKNOWN}{digest([call.name, repr(call.arguments)])}>"


@contextmanager
def other_configuration(conf_source: str, env: str) -> Iterator[AbstractConfigLoader]:
    """A loader for a second look, whose placeholders are equal where the files say the same."""
    # Each new loader takes over the resolver `globals` for the whole process.
    with restoring_resolvers():
        yield _WrittenConfiguration(conf_source, env, {}).loader


def flatten(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Each value at any depth, with its dotted name."""
    for key, value in values.items():
        yield f"{prefix}{key}", value
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")


def read_section(loader: AbstractConfigLoader, key: str, *patterns: str) -> dict[str, Any]:
    """A section, empty if it has no file. `patterns` find its files if the project names none."""
    if patterns:
        getattr(loader, "config_patterns", {}).setdefault(key, list(patterns))
    try:
        return dict(loader[key] or {})
    except MissingConfigException:
        return {}


def _loader_class(
    read: Callable[[str, Callable[[], object]], object],
) -> type[AbstractConfigLoader]:
    class Loader(settings.CONFIG_LOADER_CLASS):  # type: ignore[misc,name-defined]
        def __getitem__(self, key: str) -> object:
            return read(key, partial(super().__getitem__, key))

    return Loader


def inert_catalog(loader: AbstractConfigLoader, project: Path) -> Describe:
    """Describe datasets from the catalog's files alone, without hooks or dataset objects."""
    entry_of, credentials = catalog_entries(loader), cache(lambda: _credentials(loader))

    def describe_entry(name: str) -> DatasetSpec:
        entry = entry_of(name)
        dataset = describe(name, with_database_locations(entry, credentials), project)
        names = tuple(names_in(entry))
        return replace(dataset, credentials=names) if names else dataset

    return describe_entry


def catalog_entries(loader: AbstractConfigLoader) -> Callable[[str], Mapping[str, object]]:
    """A function that gives a dataset's entry, its own or a factory's, with credentials unread."""
    written = read_section(loader, "catalog")
    entries: dict[str, Any] = {name: with_unread_credentials(e) for name, e in written.items()}
    resolve = entry_resolver(entries)
    # Kedro's matching is slow, and a name that lacks a pattern's fixed text cannot match it.
    fixed = [re.split(r"\{.*?\}+", name.casefold()) for name in entries if "{" in name]

    def entry_of(name: str) -> Mapping[str, object]:
        folded = name.casefold()
        if name in entries or not any(all(part in folded for part in parts) for parts in fixed):
            return dict(entries.get(name, {}))
        return resolve(name)

    return entry_of


def catalog_with_hooks(
    project: Path, conf_source: str, env: str, params: dict[str, object]
) -> Describe:
    """The catalog as `kedro run` would see it, for projects that build theirs in a hook."""
    session = create_session(project, env, params, conf_source, save=False)
    with session:
        catalog = session.load_context().catalog
    return lambda name: describe_in_catalog(cast(DataCatalog, catalog), name, project)


def with_credential_names(describe_built: Describe, loader: AbstractConfigLoader) -> Describe:
    """Add the names that the catalog's files give: a built catalog has only their values."""
    try:
        entry_of = catalog_entries(loader)
    except Exception:
        return describe_built  # The files may make sense only to a hook.
    return lambda name: replace(describe_built(name), credentials=tuple(names_in(entry_of(name))))


def _credentials(loader: AbstractConfigLoader) -> dict[str, object]:
    """The credentials, if readable. They may hold the path of a SQLite or DuckDB file."""
    try:
        return read_section(loader, "credentials")
    except Exception:
        return {}
