"""What a catalog says of a dataset, learnt without instantiating it, which might connect."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from kedro.io import CachedDataset, MemoryDataset, SharedMemoryDataset
from kedro.io.core import parse_dataset_definition

from kedro_airflow_k8s.runtime.savepoints.digests import Unknowable
from kedro_airflow_k8s.runtime.savepoints.locations import Listing, Location
from kedro_airflow_k8s.runtime.savepoints.secrets import without_secrets

_MORE_THAN_FILES = re.compile(
    r"SQL|Query|JDBC|API|Incremental|Streaming|Hive|GBQ|Mlflow|DeltaTable|ManagedTable"
)
_SERVICE_KEYS = {"con", "connection", "database", "query", "sql", "table", "table_name", "url"}


@dataclass(frozen=True)
class Dataset:
    name: str
    definition: Any
    """The resolved catalog entry, less its secrets and metadata."""
    in_memory: bool = False
    location: Location | None = None
    """None unless all of its data is in files."""
    side_files: tuple[Location, ...] = ()
    """Other files that its entry names: a schema, a query."""
    key: Any = None
    """The user's word for the identity of what it holds."""
    versioned: bool = False
    pinned_version: str | None = None
    appends: bool = False
    """Saving twice differs from saving once."""
    replaces: bool = False
    """Saving empties its folder first."""

    def listing(self, version: str | None = None) -> Listing:
        """The files of one version: by default, the one that loading would read."""
        if self.location is None:
            raise Unknowable("it is not kept in files")
        if self.versioned:
            version = version or self.pinned_version or self.location.latest_version()
        return self.location.at(version).listing()


def describe(catalog: Any, name: str) -> Dataset:
    try:
        return _describe(name, _entry(catalog, name), catalog._load_versions.get(name))
    except Exception as error:
        raise Unknowable(
            f"the definition of dataset {name} cannot be read ({type(error).__name__})"
        ) from error


def _entry(catalog: Any, name: str) -> dict[str, Any]:
    entry = dict(catalog.config_resolver.resolve_pattern(name))
    instance = catalog._datasets.get(name)
    if instance is None:
        return entry
    # A hook may have put the instance there, or have pointed it at another file.
    if _parsed(entry)[0] is not type(instance) or not _was_built_from(instance, entry):
        entry = _arguments_of(instance)
    if "filepath" in entry and (actual := getattr(instance, "_filepath", None)):
        path = posixpath.normpath(str(actual).rpartition("://")[2]).lstrip("/")
        if path not in posixpath.normpath(str(entry["filepath"])):
            entry["filepath"] = f"{getattr(instance, '_protocol', 'file')}://{actual}"
    return entry


def _was_built_from(instance: Any, entry: Mapping[str, Any]) -> bool:
    if isinstance(instance, MemoryDataset | SharedMemoryDataset | CachedDataset):
        return True
    arguments = getattr(instance, "_init_args", {})
    plain = {key for key, value in arguments.items() if isinstance(value, str)} & entry.keys()
    return all(arguments[key] == entry[key] for key in plain)


def _arguments_of(instance: Any) -> dict[str, Any]:
    if isinstance(instance, MemoryDataset | SharedMemoryDataset):
        return {"type": type(instance)}
    metadata = getattr(instance, "metadata", None)
    return {**instance._init_config(), "type": type(instance), "metadata": metadata}


def _describe(name: str, entry: dict[str, Any], pinned: str | None) -> Dataset:
    settings = (entry.pop("metadata", None) or {}).get("kedro-airflow-k8s") or {}
    cls, config = _parsed(entry)
    definition = without_secrets({**entry, "type": cls})
    if issubclass(cls, MemoryDataset | SharedMemoryDataset):
        # Kedro's parallel runner swaps one of these classes for the other.
        own = cls not in (MemoryDataset, SharedMemoryDataset)
        return Dataset(name, definition if own else entry.get("copy_mode"), in_memory=True)
    versioned = "version" in config
    if issubclass(cls, CachedDataset):
        cls, config = _parsed(config["dataset"])
        if issubclass(cls, MemoryDataset):
            return Dataset(name, definition, in_memory=True)
    location = _location(config)
    is_service = _SERVICE_KEYS & {key for key, value in config.items() if value} or any(
        _MORE_THAN_FILES.search(base.__name__) for base in cls.__mro__
    )
    nested = [_location(part) for part in _mappings(config) if part is not config]
    modes = {str(part.get(key)) for part in _mappings(config) for key in ("mode", "if_exists")}
    return Dataset(
        name,
        definition,
        location=None if is_service else location,
        side_files=tuple(filter(None, [*nested, location if is_service else None])),
        key=settings.get("cache_key"),
        versioned=versioned,
        pinned_version=pinned,
        appends=bool(modes & {"a", "a+", "ab", "at", "append", "ignore", "upsert"}),
        replaces=_replaces(config),
    )


def _replaces(config: Mapping[str, Any]) -> bool:
    """Overwriting may spare other partitions, and a table format keeps its history."""
    save_args = config.get("save_args") or {}
    plain = config.get("file_format", "parquet") in (
        "avro",
        "csv",
        "json",
        "orc",
        "parquet",
        "text",
    )
    whole = save_args.get("mode") == "overwrite" and plain and "partitionBy" not in save_args
    return whole or config.get("overwrite") is True


def _parsed(entry: Mapping[str, Any]) -> tuple[type, dict[str, Any]]:
    return parse_dataset_definition({k: v for k, v in entry.items() if k != "validator"})


def _location(config: Mapping[str, Any]) -> Location | None:
    path = config.get("filepath") or config.get("path")
    if not isinstance(path, str | PathLike):
        return None
    options = {**(config.get("credentials") or {}), **(config.get("fs_args") or {})}
    return Location.of(str(path), {k: v for k, v in options.items() if "open_args" not in k})


def _mappings(config: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield config
    for key, value in config.items():
        if isinstance(value, Mapping) and key not in ("credentials", "metadata"):
            yield from _mappings(value)
