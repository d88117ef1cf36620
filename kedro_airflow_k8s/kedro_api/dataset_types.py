"""Finds a dataset class's ancestors, also when its dependencies are not installed."""

import ast
import importlib
import importlib.util
from functools import cache
from pathlib import Path

from kedro_airflow_k8s.kedro_api.source_names import module_names

_SPARK_CLASSES = {
    *("SparkDataset", "SparkDatasetV2", "SparkHiveDataset", "SparkJDBCDataset"),
    *("SparkStreamingDataset", "ManagedTableDataset", "ExternalTableDataset", "BaseTableDataset"),
}
_LIBRARIES = ("kedro.io.", "kedro.extras.datasets.", "kedro_datasets.")


def is_spark_type(name: str) -> bool:
    # pandas has a DeltaTableDataset and a GBQQueryDataset too, so the package counts as well.
    return name.startswith("spark.") or name.rpartition(".")[2] in _SPARK_CLASSES


@cache
def lineage(kind: str | type) -> tuple[str, ...]:
    """The names of a class and of its known ancestors. Kedro's own are never imported."""
    if isinstance(kind, type):
        return tuple(_short(f"{cls.__module__}.{cls.__name__}") for cls in kind.__mro__)
    module, _, name = kind.rpartition(".")
    if not module or kind.startswith(_LIBRARIES) or module.partition(".")[0] in _packages():
        return (_short(kind),)
    try:
        return (_short(kind), *lineage(getattr(importlib.import_module(module), name)))
    except Exception:
        return tuple(map(_short, _ancestors_in_source(kind, set())))


def _short(name: str) -> str:
    for prefix in _LIBRARIES:
        name = name.removeprefix(prefix)
    return name.replace("DataSet", "Dataset")


@cache
def _packages() -> set[str]:
    spec = importlib.util.find_spec("kedro_datasets")
    folders = spec.submodule_search_locations or [] if spec else []
    return {"pandas", "spark", *(p.name for folder in folders for p in Path(folder).iterdir())}


def _ancestors_in_source(dotted: str, seen: set[str]) -> list[str]:
    module, _, name = dotted.rpartition(".")
    if dotted in seen or dotted.startswith(_LIBRARIES) or not module:
        return [dotted]
    seen.add(dotted)
    names = module_names(module)
    definition = names.get(name)
    if isinstance(definition, str):
        return [dotted, *_ancestors_in_source(definition, seen)]
    found = [dotted]
    for base in definition.bases if isinstance(definition, ast.ClassDef) else []:
        head, dot, rest = ast.unparse(base).partition("[")[0].partition(".")
        origin = names.get(head)
        prefix = origin if isinstance(origin, str) else f"{module}.{head}"
        found += _ancestors_in_source(prefix + dot + rest, seen)
    return found
