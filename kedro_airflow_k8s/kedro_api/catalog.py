"""Reads and changes a DataCatalog and its datasets, where Kedro has no public way to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kedro.io import AbstractDataset, DataCatalog

    Dataset = AbstractDataset[Any, Any]


def instantiated(catalog: DataCatalog, name: str) -> Dataset | None:
    """The dataset's object, or None if the catalog has not built it yet."""
    return catalog._datasets.get(name)


def replace_dataset(catalog: DataCatalog, name: str, dataset: Dataset) -> None:
    """Put a dataset in another's place. `catalog[name] = ...` would warn and drop its validator."""
    catalog._datasets[name] = dataset


def save_version(catalog: DataCatalog, name: str) -> str:
    """The version that a versioned dataset is saved under."""
    return str(_versioned(catalog, name).resolve_save_version())


def pin_version(catalog: DataCatalog, name: str, version: str) -> None:
    """Make a versioned dataset load this version, and not the latest."""
    dataset = _versioned(catalog, name)
    dataset._version = dataset._version._replace(load=version)


def _versioned(catalog: DataCatalog, name: str) -> Any:
    dataset: Any = catalog.get(name)
    while not hasattr(dataset, "resolve_save_version"):
        dataset = dataset._dataset
    return dataset
