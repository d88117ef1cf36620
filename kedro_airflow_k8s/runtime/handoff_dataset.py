"""The dataset that replaces an in-memory one when its data must leave the process."""

import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from kedro.io import AbstractDataset, CachedDataset, MemoryDataset

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.catalog import (
    CopyMode,
    cache_of,
    copied,
    copy_mode_for,
    declared_copy_mode,
    held_value,
)
from kedro_airflow_k8s.runtime import spark_values
from kedro_airflow_k8s.runtime.handoffs import has_value, read_handoff, write_value

logger = logging.getLogger(__name__)

KEEP_TOGETHER = (
    "Keep its writer and readers in one task by giving them the same `group.NAME` tag, or set "
    "`grouping: memory`."
)


class CannotCross(PluginError):
    """A value cannot be taken to another process."""


class HandoffDataset(AbstractDataset[object, object]):
    """Gives each reader what the MemoryDataset that it replaces would have given."""

    def __init__(self, name: str, folder: str, original: object, read_here: bool) -> None:
        """`read_here` says that a node of this task reads the value."""
        self.folder = folder
        self.metadata = getattr(original, "metadata", None)
        self._name = name
        self._source = folder
        self._copy_mode = declared_copy_mode(original)
        self._read_here = read_here
        self.is_released = False
        self.is_shared = False
        """The readers of the value that was saved here get one object."""
        # An empty MemoryDataset would not survive being pickled for the parallel runner.
        self.memory: MemoryDataset | None = None

    def save(self, data: object) -> None:
        holds_spark = self.write(self.folder, data)
        self.is_shared = _readers_share_state(data, copy_mode_for(data, self._copy_mode))
        # A Spark frame is read back instead, so that it is computed once and all readers agree.
        if self._read_here and not holds_spark:
            self.memory = MemoryDataset(data, copy_mode=self._copy_mode)

    def write(self, folder: str, data: object) -> bool:
        try:
            return write_value(folder, data)
        except PluginError:
            raise
        except Exception as error:
            if type(error).__module__.startswith(("py4j", "pyspark.errors.exceptions.captured")):
                # Spark is lazy: this is where the node's own work fails.
                raise
            raise CannotCross(
                f"'{self._name}' goes to another task, but its value ({type(data).__name__}) "
                f"cannot be serialised: {error}. {KEEP_TOGETHER}"
            ) from None

    def load(self) -> object:
        if self.memory:
            return self.memory.load()
        value, holds_spark = self._read()
        mode = "assign" if holds_spark else copy_mode_for(value, self._copy_mode)
        if not _readers_share_state(value, mode):
            return copied(value, mode)
        self.memory = MemoryDataset(value, copy_mode=mode)
        return self.memory.load()

    def follow(self, folder: str, keep: bool = False) -> None:
        """Load from this folder from now on. `keep` says that it holds the value in memory."""
        if folder != self._source and not keep:
            self.memory = None
        self._source = folder

    def _read(self) -> tuple[object, bool]:
        try:
            return read_handoff(self._source)
        except PluginError:
            raise
        except Exception as error:
            raise CannotCross(
                f"'{self._name}' comes from another task, but its value cannot be loaded here: "
                f"{type(error).__name__}: {error}. Give both tasks the same packages. Otherwise: "
                f"{KEEP_TOGETHER}"
            ) from None

    def _exists(self) -> bool:
        return has_value(self.folder)

    def _release(self) -> None:
        self.memory, self.is_released = None, True

    def _describe(self) -> dict[str, str]:
        return {"folder": self.folder}


class HandoffCache(HandoffDataset):
    """Replaces the cache of a CachedDataset, whose readers get the value and not the saved file."""

    def save(self, data: object) -> None:
        try:
            super().save(data)
        except CannotCross as error:
            logger.warning("Other tasks will read the saved copy in place of the cache. %s", error)
            self.memory = MemoryDataset(data, copy_mode=self._copy_mode)

    def _exists(self) -> bool:
        return bool(self.memory) or has_value(self.folder)


def shared_value(dataset: object) -> object:
    """A dataset's value, if a reader that changes it changes it for later readers. Else None."""
    holder = cache_of(dataset) if isinstance(dataset, CachedDataset) else dataset
    memory = holder.memory if isinstance(holder, HandoffDataset) else holder
    if not (isinstance(memory, MemoryDataset) and memory.exists()):
        return None
    value = held_value(memory)
    mode = copy_mode_for(value, declared_copy_mode(memory))
    return value if _readers_share_state(value, mode) else None


def is_held(dataset: object) -> bool:
    """Whether `shared_value` can tell, because the dataset's value has not been freed."""
    if isinstance(dataset, HandoffDataset):
        return not dataset.is_released
    return isinstance(dataset, MemoryDataset) and dataset.exists()


def is_shared(dataset: object) -> bool:
    """Whether the readers of what has just been saved get one object."""
    if isinstance(dataset, HandoffDataset):
        return dataset.is_shared
    return shared_value(dataset) is not None


def _readers_share_state(value: object, mode: CopyMode) -> bool:
    if mode == "assign":
        return not spark_values.is_immutable(value)
    if mode == "deepcopy":
        return any(map(_has_mutable_cells, _pandas_values(value, depth=3)))
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray):
        return value.dtype == object and _is_any_mutable(value.flat)
    return _has_mutable_cells(value) if _is_pandas(type(value)) else True


def _pandas_values(value: object, depth: int) -> Iterator[object]:
    """The frames and series in a value. Even a deep copy of one shares its cells."""
    if _is_pandas(type(value)):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        if any(_is_pandas(k) or issubclass(k, dict | list | tuple) for k in set(map(type, items))):
            for item in items:
                yield from _pandas_values(item, depth - 1)


def _is_pandas(kind: type) -> bool:
    pandas = sys.modules.get("pandas")
    return bool(pandas and issubclass(kind, pandas.DataFrame | pandas.Series))


def _has_mutable_cells(value: Any) -> bool:
    frame = value if value.ndim == 2 else value.to_frame()
    columns = (frame.iloc[:, i] for i, kind in enumerate(frame.dtypes) if kind == "object")
    return any(map(_is_any_mutable, columns))


def _is_any_mutable(cells: Iterable[object]) -> bool:
    """Whether a cell can be changed in place. One that cannot has a hash of its contents."""
    kinds: set[Any] = set(map(type, cells)) - {type(None)}
    return any(kind.__hash__ in (None, object.__hash__) for kind in kinds)
