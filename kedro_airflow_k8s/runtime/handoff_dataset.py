"""The dataset that replaces an in-memory one when its data must leave the process."""

from typing import Any

from kedro.io import AbstractDataset, DatasetError, MemoryDataset

from kedro_airflow_k8s.runtime.handoffs import has_value, read_value, write_value


class HandoffError(DatasetError):
    """Kedro lets a DatasetError through as it is, and would wrap anything else."""


class HandoffDataset(AbstractDataset[Any, Any]):
    def __init__(self, name: str, folder: str, copy_mode: Any, metadata: Any) -> None:
        self._name = name
        self._folder = folder
        self._copy_mode = copy_mode
        # An empty MemoryDataset would not survive being pickled for the parallel runner.
        self._memory: MemoryDataset | None = None
        self.metadata = metadata
        self.read_here = False
        """A node of the task that writes the value reads it too."""

    def save(self, data: Any) -> None:
        try:
            holds_spark = write_value(self._folder, data)
        except OSError as error:
            raise HandoffError(
                f"'{self._name}' cannot be written to the run's store, {self._folder}: {error}. "
                "Check that the store is writable and has room."
            ) from None
        except Exception as error:
            if type(error).__module__.startswith(("py4j", "pyspark.errors.exceptions.captured")):
                # Spark is lazy: this is where the node's own work fails.
                raise
            raise HandoffError(
                f"'{self._name}' goes to another task, but its value ({type(data).__name__}) "
                f"cannot be serialised: {error}. Keep its writer and readers in one task by "
                "giving them the same `group.NAME` tag, or set `grouping: memory`."
            ) from None
        # A Spark frame is read back instead, so that it is computed once and all readers agree.
        if self.read_here and not holds_spark:
            self._memory = MemoryDataset(data, copy_mode=self._copy_mode)

    def load(self) -> Any:
        return self._memory.load() if self._memory else read_value(self._folder)

    def _exists(self) -> bool:
        return has_value(self._folder)

    def _release(self) -> None:
        self._memory = None

    def _describe(self) -> dict[str, Any]:
        return {"folder": self._folder}
