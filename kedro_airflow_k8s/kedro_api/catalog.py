"""Reads and changes a DataCatalog and its datasets, where Kedro has no public way to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kedro.io import AbstractDataset, DataCatalog

    Dataset = AbstractDataset[Any, Any]


def instantiated(catalog: DataCatalog, name: str) -> Dataset | None:
    """The dataset's object, or None if the catalog has not built it yet."""
    return catalog._datasets.get(name)
