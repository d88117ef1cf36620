"""Reads and changes a DataCatalog and its datasets, where Kedro has no public way to."""

from collections.abc import Callable
from typing import Any, Literal

from kedro.io import (
    AbstractDataset,
    CachedDataset,
    CatalogConfigResolver,
    DataCatalog,
    MemoryDataset,
)
from kedro.io.memory_dataset import _copy_with_mode, _infer_copy_mode

from kedro_airflow_k8s.kedro_api import catalog_019
from kedro_airflow_k8s.kedro_api.versions import IS_KEDRO_019

Dataset = AbstractDataset[Any, Any]
CopyMode = Literal["deepcopy", "copy", "assign"]

_IN_MEMORY = {"type": "MemoryDataset"}


def empty_catalog() -> DataCatalog:
    return catalog_019.empty_catalog() if IS_KEDRO_019 else DataCatalog()


def entry_resolver(entries: dict[str, Any]) -> Callable[[str], dict[str, Any]]:
    """A function that gives a name's entry, with dataset factories applied."""
    # Kedro 1.x warns unless it is given these patterns.
    patterns: Any = {} if IS_KEDRO_019 else {"default_runtime_patterns": {"{default}": _IN_MEMORY}}
    resolver = CatalogConfigResolver(entries, **patterns)
    return lambda name: resolved_entry(resolver, name)


def resolved_entry(resolver: CatalogConfigResolver, name: str) -> dict[str, Any]:
    """The entry that is written for a name or matches it. With neither, a MemoryDataset's."""
    return resolver.resolve_pattern(name) or dict(_IN_MEMORY)


def get_dataset(catalog: DataCatalog, name: str) -> Dataset:
    """The dataset's object, built if need be. An undeclared one is an empty MemoryDataset."""
    if IS_KEDRO_019:
        found = catalog_019.get_dataset(catalog, name)
    else:
        found = catalog.get(name, fallback_to_runtime_pattern=True)
    return MemoryDataset() if found is None else found


def instantiated(catalog: DataCatalog, name: str) -> Dataset | None:
    """The dataset's object, or None if the catalog has not built it yet."""
    return catalog_019.instantiated(catalog, name) if IS_KEDRO_019 else catalog._datasets.get(name)


def replace_dataset(catalog: DataCatalog, name: str, dataset: Dataset) -> None:
    """Put a dataset in another's place. `catalog[name] = ...` would warn and drop its validator."""
    if IS_KEDRO_019:
        catalog_019.replace_dataset(catalog, name, dataset)
    else:
        catalog._lazy_datasets.pop(name, None)
        catalog._datasets[name] = dataset


def before_every_save(check: Callable[[DataCatalog, str], None]) -> None:
    """Call `check` with the catalog and the name, before any catalog of this process saves."""

    def checked(save: Callable[..., None]) -> Callable[..., None]:
        def check_and_save(catalog: DataCatalog, *args: Any, **kwargs: Any) -> None:
            check(catalog, args[0] if args else kwargs["name" if IS_KEDRO_019 else "ds_name"])
            save(catalog, *args, **kwargs)

        return check_and_save

    classes: list[Any] = catalog_019.catalog_classes() if IS_KEDRO_019 else [DataCatalog]
    for each in classes:
        each.save = checked(each.save)


def save_version(catalog: DataCatalog, name: str) -> str:
    """The version that a versioned dataset is saved under."""
    return str(_versioned(catalog, name).resolve_save_version())


def load_version(catalog: DataCatalog, name: str) -> str:
    """The version that a versioned dataset loads."""
    return str(_versioned(catalog, name).resolve_load_version())


def pin_version(catalog: DataCatalog, name: str, version: str) -> None:
    """Make a versioned dataset load this version, and not the latest."""
    dataset = _versioned(catalog, name)
    dataset._version = dataset._version._replace(load=version)


def _versioned(catalog: DataCatalog, name: str) -> Any:
    dataset: Any = get_dataset(catalog, name)
    while not hasattr(dataset, "resolve_save_version"):
        dataset = dataset._dataset
    return dataset


def declared_copy_mode(dataset: object) -> CopyMode | None:
    """The `copy_mode` of a memory or cached dataset. None leaves the choice to Kedro."""
    memory = cache_of(dataset) if isinstance(dataset, CachedDataset) else dataset
    return getattr(memory, "_copy_mode", None)


def copy_mode_for(value: object, declared: CopyMode | None) -> CopyMode:
    """How a MemoryDataset would copy the value."""
    return declared or _infer_copy_mode(value)


def copied(value: object, mode: CopyMode) -> object:
    return _copy_with_mode(value, mode)


def held_value(dataset: MemoryDataset) -> object:
    """The value itself, of which `load` would make a copy."""
    return dataset._data


def cache_of(dataset: CachedDataset) -> object:
    return dataset._cache


def replace_cache(dataset: CachedDataset, cache: AbstractDataset[Any, Any]) -> None:
    dataset._cache = cache  # type: ignore[assignment]
