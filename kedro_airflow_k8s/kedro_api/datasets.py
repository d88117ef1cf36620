"""Says what a catalog entry is and where it keeps its data, without instantiating it.

The compiler and the pod both ask here, so that their answers can be compared.
"""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kedro_airflow_k8s.kedro_api.dataset_types import is_spark_type, lineage

DATA_FOLDER = "data"
UNKNOWN = "<unresolved "
"""How the placeholder for a value that only a run supplies begins: `<unresolved oc.env:HOST>`."""

Place = Literal["memory", "process", "data", "local", "shared"]
"""In memory; in one process, with no hand-off; a file under data/; another file; shared storage."""

_URL = re.compile(r"(?!file:|memory:)[a-zA-Z][\w+.-]+::?(/|\w+:)")
FILE_DATABASE = re.compile(r"(?:sqlite|duckdb)[\w+]*:///([^?]*)")


@dataclass(frozen=True)
class DatasetSpec:
    name: str
    type: str
    place: Place
    path: str | None = None
    """A URL, an absolute path, or a path relative to the project."""
    versioned: bool = False
    spark: bool = False
    appends: bool = False
    partitioned: bool = False
    part: str | None = None
    """The table or query, where the path is a database's."""
    checkpoint: "DatasetSpec | None" = None
    """Where an incremental dataset records what has been confirmed."""
    cached: bool = False
    """The entry is a CachedDataset."""

    @property
    def local(self) -> bool:
        return self.place in ("data", "local")

    @property
    def content(self) -> tuple[str | None, str | None]:
        """Equal for two entries that name the same data."""
        return self.path, self.part

    @property
    def stored(self) -> str:
        """What two tasks must agree on to share the dataset."""
        return self.place + ("+versioned" if self.versioned else "")


def describe_in_catalog(catalog: Any, name: str, project: Path) -> DatasetSpec:
    """Describe a dataset of a DataCatalog, whether it came as config or as an object."""
    if name in catalog._datasets:
        return describe(name, catalog._datasets[name], project)
    return describe(name, catalog.config_resolver.resolve_pattern(name), project)


def describe(name: str, entry: Any, project: Path) -> DatasetSpec:
    """Describe a catalog entry or dataset object, looking through wrappers."""
    if isinstance(entry, dict) and not entry:
        return DatasetSpec(name, "MemoryDataset", "memory")
    layers = _layers(entry)
    types = [lineage(layer.get("type") or "MemoryDataset") for layer in layers]
    names = [{ancestor.rpartition(".")[2] for ancestor in ancestors} for ancestors in types]
    location = next(filter(None, map(_location, layers)), None)
    if location is None and names[-1] & {"MemoryDataset", "SharedMemoryDataset"}:
        return DatasetSpec(name, types[0][0], "memory", cached="CachedDataset" in names[0])
    place, path = locate(location, project)
    partitioned = any(own & {"PartitionedDataset", "IncrementalDataset"} for own in names)
    checkpoint = None
    if "IncrementalDataset" in names[0]:
        settings = layers[0].get("checkpoint")
        elsewhere = settings.get("filepath") if isinstance(settings, Mapping) else None
        checkpoint = DatasetSpec(name, "checkpoint", *locate(elsewhere or location, project))
    return DatasetSpec(
        name,
        types[0][0],
        place,
        path,
        versioned=any(layer.get("versioned") or layer.get("version") for layer in layers)
        # Partitions may each be versioned, but the folder has no version.
        and location is not None
        and not partitioned,
        spark=any(is_spark_type(ancestor) for ancestors in types for ancestor in ancestors),
        appends=any(map(_appends, layers)),
        partitioned=partitioned,
        part=layers[-1].get("table_name") or layers[-1].get("sql"),
        checkpoint=checkpoint,
        cached="CachedDataset" in names[0],
    )


def locate(location: str | None, project: Path) -> tuple[Place, str | None]:
    if location is None or location.startswith(UNKNOWN):
        return "shared", None
    if _URL.match(location):
        return "shared", location
    path = posixpath.normpath(re.sub(r"^file:(//)?", "", location))
    for root in (project, project.resolve()):
        path = path.removeprefix(root.as_posix().rstrip("/") + "/")
    return ("data" if path.partition("/")[0] == DATA_FOLDER else "local"), path


def _layers(entry: Any) -> list[Mapping[str, Any]]:
    """The entry, then each entry that it wraps."""
    if isinstance(entry, str | type):
        return [{"type": entry}]
    if not isinstance(entry, Mapping):
        own = {key: getattr(entry, "_" + key, None) for key in ("filepath", "path", "dataset")}
        arguments = {k: v for k, v in getattr(entry, "_init_args", {}).items() if v is not None}
        entry = own | arguments | {"type": type(entry), "version": getattr(entry, "_version", None)}
    inner = entry.get("dataset")
    # BigQuery's datasets use the same key for a plain name.
    wraps = inner is not None and not (isinstance(inner, str) and "dataset" not in inner.lower())
    return [entry, *_layers(inner)] if wraps else [entry]


def _location(layer: Mapping[str, Any]) -> str | None:
    login, connection = _section(layer, "credentials"), _section(layer, "connection")
    if match := FILE_DATABASE.match(str(login.get("con", ""))):
        return match[1]
    if connection.get("backend") in ("duckdb", "sqlite") and "table_name" in layer:
        database = str(connection.get("database", ""))
        if database and ":" not in database and "filepath" not in layer:
            return database
    location = layer.get("filepath") or layer.get("path")
    if location:
        return str(location)
    # A project's own dataset may call its location anything.
    texts = (value for value in layer.values() if isinstance(value, str))
    return next((text for text in texts if text.startswith(DATA_FOLDER + "/")), None)


def _appends(layer: Mapping[str, Any]) -> bool:
    save_args = _section(layer, "save_args")
    modes = [
        save_args.get("mode"),
        save_args.get("if_exists"),
        _section(save_args, "writer").get("mode"),
        layer.get("write_mode"),
        _section(_section(layer, "fs_args"), "open_args_save").get("mode"),
    ]
    return any(mode in ("a", "ab", "at", "a+", "append", "upsert") for mode in modes)


def _section(layer: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    value = layer.get(key)
    return value if isinstance(value, Mapping) else {}
