"""Says what a dataset is and where it keeps its data, without instantiating it.

The planner, the task and savepoints all ask here, so that their answers can be compared.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kedro.io import DataCatalog

from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.kedro_api.dataset_arguments import storage_in_arguments
from kedro_airflow_k8s.kedro_api.dataset_entries import OBSERVED, Layer, entry_in_catalog, layers_of
from kedro_airflow_k8s.kedro_api.dataset_paths import UNKNOWN, is_unresolved, locate
from kedro_airflow_k8s.kedro_api.dataset_rules import Storage, rule_for
from kedro_airflow_k8s.kedro_api.dataset_spec import DatasetSpec, Place

__all__ = ["UNKNOWN", "DatasetSpec", "Place", "describe", "describe_in_catalog"]

_MEMORY = ("MemoryDataset", "SharedMemoryDataset")
_MORE_THAN_FILES = re.compile(
    r"SQL|Query|JDBC|API|Incremental|Streaming|Hive|GBQ|Mlflow|DeltaTable|ManagedTable"
)
_TABLE_KEYS = ("table_name", "table", "collection_name")
_MODE_KEYS = ("mode", "write_mode", "if_exists", "if_table_exists")
_APPENDING_MODES = {"a", "a+", "ab", "at", "append", "upsert"}
_CLUSTER_FOLDERS = ("/dbfs/", "/Volumes/", "/user/")
_KEY = "kedro-airflow-k8s"
_SETTINGS = ("stored_in", "path", "cache_key")
_PLACES = ("process", "local", "shared")


@dataclass(frozen=True)
class Declared:
    """`metadata: {kedro-airflow-k8s: ...}`, with which an entry overrules the plugin."""

    stored_in: str | None = None
    path: str | None = None
    cache_key: object = None


def _read_metadata(name: str, layers: Sequence[Layer]) -> Declared:
    """What the entry declares, or else the first dataset that it wraps to declare anything."""
    sections = (layer.section("metadata").get(_KEY) for layer in layers)
    settings = next((each for each in sections if each is not None), None)
    if settings is None or is_unresolved(settings):
        return Declared()
    if not isinstance(settings, Mapping):
        raise _metadata_error(
            name, f"is {settings!r}. Write keys there, as in {{stored_in: local}}."
        )
    if unknown := [str(key) for key in settings if key not in _SETTINGS]:
        hint = suggest(unknown[0], _SETTINGS)
        raise _metadata_error(name, f"has the unknown key '{unknown[0]}'. {hint}")
    stored_in, path = settings.get("stored_in"), settings.get("path")
    if is_unresolved(stored_in):
        stored_in = None
    if stored_in is not None and stored_in not in _PLACES:
        raise _metadata_error(name, f"has `stored_in: {stored_in}`. Use process, local or shared.")
    if path is not None and not (path and isinstance(path, str)):
        raise _metadata_error(name, f"has `path: {path!r}`. Give one file, folder or URL.")
    if path and stored_in == "process":
        raise _metadata_error(name, "has both `stored_in: process` and a `path`. Remove one.")
    return Declared(stored_in, path, settings.get("cache_key"))


def _metadata_error(name: str, problem: str) -> PluginError:
    return PluginError(f"In the catalog entry '{name}', `metadata.{_KEY}` {problem}")


def describe_in_catalog(catalog: DataCatalog, name: str, project: Path) -> DatasetSpec:
    """Describe a dataset of a DataCatalog, whether it came as an entry or as an object."""
    return describe(name, entry_in_catalog(catalog, name), project)


def describe(name: str, entry: object, project: Path) -> DatasetSpec:
    """Describe a catalog entry or a dataset object, looking through wrappers."""
    if isinstance(entry, dict) and not entry:
        return DatasetSpec(name, "MemoryDataset", "memory", memory_class=True)
    layers = layers_of(entry)
    declared = _read_metadata(name, layers)
    found = [_storage(layer, project) for layer in layers]
    # A wrapper that shows no location of its own is where its inner dataset is.
    storage = min(found, key=lambda each: (not (each.location or each.in_process), each.unknown))
    place, path = ("process", None) if storage.in_process else locate(storage.location, project)
    partitioned = any(e.cls.is_a("PartitionedDataset", "IncrementalDataset") for e in layers)
    modes = {mode for layer in layers for mode in _save_modes(layer.arguments)}
    table = next(filter(None, map(layers[-1].text, _TABLE_KEYS)), None)
    extra_files = (*storage.extra_files, layers[-1].text("load_args", "schema", "filepath"))
    spec = DatasetSpec(
        name,
        layers[0].cls.lineage[0],
        "memory" if _can_be_handed_off(layers) else place,
        path,
        # Partitions may each be versioned, but the folder has no version.
        versioned=storage.has_versions and not partitioned and _is_versioned(layers),
        spark=any(layer.cls.spark for layer in layers) or any(each.spark for each in found),
        appends=bool(modes & _APPENDING_MODES),
        partitioned=partitioned,
        part=table or layers[-1].text("sql"),
        checkpoint=_file(name, "checkpoint", storage.checkpoint, project),
        cached=layers[0].cls.is_a("CachedDataset"),
        unknown=storage.unknown,
        path_is_guessed=storage.path_is_guessed,
        memory_class=storage.in_process and layers[-1].cls.is_a(*_MEMORY),
        table=table,
        connection=storage.connection,
        changed_by_readers=storage.changed_by_readers,
        locked_file=_file(name, "locked file", storage.locked_file, project),
        extra_files=tuple(
            filter(None, (_file(name, "file", each, project) for each in extra_files))
        ),
        spark_service=storage.spark_service,
        only_files=_is_only_files(layers, found),
        skips_existing="ignore" in modes,
        cache_key=declared.cache_key,
    )
    return _tidied(_overruled(_on_sparks_file_system(spec, layers[-1], storage), declared, project))


def _storage(layer: Layer, project: Path) -> Storage:
    rule = rule_for(layer)
    found = rule(layer) if rule else storage_in_arguments(layer, project)
    if is_unresolved(layer.arguments.get("type")):
        return replace(found, unknown=False)
    if layer.cls.is_a("CachedDataset"):
        # It sets `_EPHEMERAL` for its cache, but saves to the dataset that it wraps.
        return Storage(unknown=True)
    if observed := layer.section(OBSERVED):
        ephemeral = "yes" if observed["ephemeral"] else "no"
    else:
        ephemeral = layer.cls.ephemeral or ("yes" if layer.cls.is_a(*_MEMORY) else "no")
    could_be = ephemeral == "maybe" or layer.cls.is_a(*_MEMORY)
    if ephemeral == "yes" or (could_be and found.unknown):
        return Storage(in_process=True, connection=found.connection)
    return found


def _can_be_handed_off(layers: Sequence[Layer]) -> bool:
    """Whether a hand-off may replace the dataset: it is in memory, with no custom I/O."""
    *wrappers, inner = (layer.cls for layer in layers)
    return (
        inner.is_a(*_MEMORY)
        and all(each.is_a("CachedDataset") for each in wrappers)
        and not any(layer.cls.own_load_or_save for layer in layers)
    )


def _is_versioned(layers: Sequence[Layer]) -> bool:
    """Whether the key or class attribute `versioned` is set. Kedro ignores a key `version`."""
    asked = any(
        observed["versioned"]
        if (observed := layer.section(OBSERVED))
        else layer.arguments.get("versioned") or layer.cls.versioned
        for layer in layers
    )
    return asked and any(e.cls.can_pin_version for e in layers if not e.cls.is_a("CachedDataset"))


def _is_only_files(layers: Sequence[Layer], found: Sequence[Storage]) -> bool:
    for layer, storage in zip(layers, found, strict=True):
        if not layer.cls.is_a("CachedDataset"):
            names = (name.rpartition(".")[2] for name in layer.cls.lineage)
            return storage.only_files and not any(map(_MORE_THAN_FILES.search, names))
    return False


def _save_modes(arguments: Mapping[str, object], depth: int = 0) -> Iterator[str]:
    for key, value in arguments.items():
        if key in _MODE_KEYS and isinstance(value, str):
            yield value
        elif key == "append" and value is True:
            yield "append"
        elif isinstance(value, Mapping) and depth < 3:
            ignored = key in ("credentials", "metadata", "load_args", "open_args_load")
            yield from () if ignored else _save_modes(value, depth + 1)


def _file(name: str, role: str, location: str | None, project: Path) -> DatasetSpec | None:
    return DatasetSpec(name, role, *locate(location, project)) if location else None


def _on_sparks_file_system(spec: DatasetSpec, layer: Layer, storage: Storage) -> DatasetSpec:
    """Mark a path as shared if Spark would look for it in its cluster's file system."""
    if not (spec.spark and spec.path):
        return spec
    # SparkDatasetV2 puts file:// before every path but those of Databricks.
    folders = _CLUSTER_FOLDERS[:2] if layer.cls.is_a("SparkDatasetV2") else _CLUSTER_FOLDERS
    is_bare = spec.path.startswith(folders) and str(storage.location).startswith("/")
    if (is_bare and layer.cls.spark) or re.match(r"hdfs:(///|/(?!/)|//localhost[:/])", spec.path):
        return replace(spec, place="shared", spark_service="file system")
    return spec


def _overruled(spec: DatasetSpec, declared: Declared, project: Path) -> DatasetSpec:
    """Apply what the entry's `metadata` says."""
    if not (declared.stored_in or declared.path):
        return spec
    spec = replace(spec, unknown=False, path_is_guessed=False, spark_service=None)
    if declared.stored_in == "process":
        return replace(spec, place="process", path=None)
    place, path = locate(declared.path or spec.path, project)
    if declared.stored_in == "shared":
        place = "shared"
    elif declared.stored_in == "local" and place not in ("data", "local"):
        if path:
            problem = "has `stored_in: local`, but the path is a URL. Give a local `path`, or use"
            raise _metadata_error(spec.name, f"{problem} `stored_in: shared`.")
        if not declared.path:
            problem = "has `stored_in: local`, but the entry shows no path. Add the file or folder"
            raise _metadata_error(
                spec.name, f"{problem} that it uses, as in `path: data/06_models/x`."
            )
    return replace(spec, place=place, path=path, connection=None, memory_class=False)


def _tidied(spec: DatasetSpec) -> DatasetSpec:
    """Clear the path and versioning of data that is in memory."""
    if spec.place not in ("memory", "process"):
        return spec
    if spec.path:
        # fsspec's memory:// is one file system for the whole process.
        spec = replace(spec, connection="memory://", table=spec.path)
    return replace(spec, path=None, versioned=False, only_files=False, unknown=False)
