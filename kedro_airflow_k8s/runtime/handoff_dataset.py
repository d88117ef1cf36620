"""The dataset that replaces an in-memory one when its data must leave the process."""

import logging
import sys
from collections.abc import Hashable
from typing import Any

from kedro.io import AbstractDataset, MemoryDataset
from kedro.io.core import TCopyMode

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.memory import copied, copy_mode_for, declared_copy_mode, held_value
from kedro_airflow_k8s.runtime import spark_values
from kedro_airflow_k8s.runtime.handoffs import has_value, read_handoff, write_value

logger = logging.getLogger(__name__)

KEEP_TOGETHER = (
    "Keep its writer and readers in one task by giving them the same `group.NAME` tag, or set "
    "`grouping: memory`."
)


class CannotCross(PluginError):
    """A value cannot be taken to another process."""


class HandoffDataset(AbstractDataset[Any, Any]):
    """Gives each reader what the MemoryDataset that it replaces would have given."""

    def __init__(self, name: str, folder: str, original: object, read_here: bool) -> None:
        """`read_here` says that a node of this task reads the value."""
        self.folder = folder
        self.metadata = getattr(original, "metadata", None)
        self._name = name
        self._source = folder
        self._copy_mode = declared_copy_mode(original)
        self._read_here = read_here
        # An empty MemoryDataset would not survive being pickled for the parallel runner.
        self._memory: MemoryDataset | None = None

    def save(self, data: Any) -> None:
        holds_spark = self.write(self.folder, data)
        # A Spark frame is read back instead, so that it is computed once and all readers agree.
        if self._read_here and not holds_spark:
            self._memory = MemoryDataset(data, copy_mode=self._copy_mode)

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

    def load(self) -> Any:
        if self._memory:
            return self._memory.load()
        value, holds_spark = self._read()
        mode = "assign" if holds_spark else copy_mode_for(value, self._copy_mode)
        if not _readers_share_state(value, mode):
            return copied(value, mode)
        self._memory = MemoryDataset(value, copy_mode=mode)
        return self._memory.load()

    def shared_value(self) -> object:
        """The value, if a reader that changes it in place changes it for later ones. Else None."""
        if not self._memory:
            return None
        value = held_value(self._memory)
        mode = copy_mode_for(value, declared_copy_mode(self._memory))
        return value if _readers_share_state(value, mode) else None

    def follow(self, folder: str, keep: bool = False) -> None:
        """Load from this folder from now on. `keep` says that it holds the value in memory."""
        if folder != self._source and not keep:
            self._memory = None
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
        self._memory = None

    def _describe(self) -> dict[str, Any]:
        return {"folder": self.folder}


class HandoffCache(HandoffDataset):
    """Replaces the cache of a CachedDataset, whose readers get the value and not the saved file."""

    def save(self, data: Any) -> None:
        try:
            super().save(data)
        except CannotCross as error:
            logger.warning("Other tasks will read the saved copy in place of the cache. %s", error)
            self._memory = MemoryDataset(data, copy_mode=self._copy_mode)

    def _exists(self) -> bool:
        return bool(self._memory) or has_value(self.folder)


def _readers_share_state(value: Any, mode: TCopyMode) -> bool:
    if mode != "copy":
        return mode == "assign" and not spark_values.is_immutable(value)
    # `copy` is shallow, so readers share the lists and dictionaries inside the value.
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and isinstance(value, pandas.DataFrame):
        columns = [value.iloc[:, i] for i, kind in enumerate(value.dtypes) if kind == "object"]
    elif numpy and isinstance(value, numpy.ndarray):
        columns = [value.flat] if value.dtype == object else []
    else:
        return True
    return any(
        not issubclass(kind, Hashable) for cells in columns for kind in set(map(type, cells))
    )
