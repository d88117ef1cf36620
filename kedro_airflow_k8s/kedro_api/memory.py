"""What a MemoryDataset holds, and Kedro's rules for copying it."""

from typing import Any

from kedro.io import AbstractDataset, CachedDataset, MemoryDataset
from kedro.io.core import TCopyMode
from kedro.io.memory_dataset import _copy_with_mode, _infer_copy_mode


def declared_copy_mode(dataset: object) -> TCopyMode | None:
    """The `copy_mode` of a memory or cached dataset. None leaves the choice to Kedro."""
    memory = cache_of(dataset) if isinstance(dataset, CachedDataset) else dataset
    return getattr(memory, "_copy_mode", None)


def copy_mode_for(value: object, declared: TCopyMode | None) -> TCopyMode:
    """How a MemoryDataset would copy the value."""
    return declared or _infer_copy_mode(value)


def copied(value: object, mode: TCopyMode) -> object:
    return _copy_with_mode(value, mode)


def held_value(dataset: MemoryDataset) -> object:
    """The value itself, of which `load` would make a copy."""
    return dataset._data


def cache_of(dataset: CachedDataset) -> object:
    return dataset._cache


def replace_cache(dataset: CachedDataset, cache: AbstractDataset[Any, Any]) -> None:
    dataset._cache = cache  # type: ignore[assignment]
