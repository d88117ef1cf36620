"""Reads a project's catalog and other Kedro settings, with no credentials and no hooks."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kedro.io import CatalogConfigResolver

from kedro_airflow_k8s.kedro_api.datasets import (
    FILE_DATABASE,
    DatasetSpec,
    describe,
    describe_in_catalog,
)
from kedro_airflow_k8s.kedro_api.sessions import create_session
from kedro_airflow_k8s.project.configuration import read_section

Describe = Callable[[str], DatasetSpec]

_IN_MEMORY = {"type": "MemoryDataset"}


def inert_catalog(loader: Any, project: Path) -> Describe:
    written = read_section(loader, "catalog")
    uses_sql = any("SQL" in str(e.get("type")) for e in written.values() if isinstance(e, dict))
    entries = _without_credentials(written, _database_files(loader) if uses_sql else {})
    resolver = CatalogConfigResolver(entries, default_runtime_patterns={"{default}": _IN_MEMORY})
    # Kedro's matching is slow, and a name that lacks a pattern's fixed text cannot match it.
    fixed = [re.split(r"\{.*?\}+", name.casefold()) for name in entries if "{" in name]

    def describe_entry(name: str) -> DatasetSpec:
        folded = name.casefold()
        if name in entries or not any(all(part in folded for part in parts) for parts in fixed):
            return describe(name, entries.get(name, {}), project)
        return describe(name, resolver.resolve_pattern(name), project)

    return describe_entry


def catalog_with_hooks(
    project: Path, conf_source: str, env: str, params: dict[str, Any]
) -> Describe:
    """The catalog as `kedro run` would see it, for projects that build theirs in a hook."""
    session = create_session(project, env, params, conf_source, save=False)
    with session:
        catalog = session.load_context().catalog
    return lambda name: describe_in_catalog(catalog, name, project)


def _database_files(loader: Any) -> dict[str, dict[str, str]]:
    """Kedro keeps the path of a SQLite file among the credentials. Nothing else is taken."""
    try:
        logins = read_section(loader, "credentials")
    except Exception:
        return {}
    urls = {name: str(v.get("con")) for name, v in logins.items() if isinstance(v, dict)}
    return {name: {"con": m[0]} for name, url in urls.items() if (m := FILE_DATABASE.match(url))}


def _without_credentials(entry: Any, harmless: dict[str, dict[str, str]]) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {
        key: harmless.get(value, {})
        if key == "credentials" and isinstance(value, str)
        else _without_credentials(value, harmless)
        for key, value in entry.items()
    }
