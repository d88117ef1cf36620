"""What the check and the recorder both work with: the catalog, fingerprinter and two stores."""

from functools import cached_property
from pathlib import Path

from kedro.config import AbstractConfigLoader
from kedro.framework import project as kedro_project
from kedro.io import DataCatalog

from kedro_airflow_k8s.runtime.registry import Registry
from kedro_airflow_k8s.runtime.task_context import TaskContext
from kedro_airflow_k8s.savepoints.datasets import Dataset
from kedro_airflow_k8s.savepoints.fingerprints import Fingerprinter
from kedro_airflow_k8s.savepoints.run_records import RunRecords
from kedro_airflow_k8s.savepoints.store import SavepointStore


class SavepointContext:
    catalog: DataCatalog
    config_loader: AbstractConfigLoader
    """Both are set once the session has them."""

    def __init__(self, task: TaskContext) -> None:
        self.task, self.payload, self.project = task, task.payload, task.project
        self.records, self.registry = RunRecords(task.store), Registry(task.payload)

    @property
    def package(self) -> str:
        return str(kedro_project.PACKAGE_NAME)

    @cached_property
    def savepoints(self) -> SavepointStore:
        return SavepointStore(self.payload.project.savepoints or "")

    @cached_property
    def fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self.package, self.project, self.catalog, self.config_loader)

    @cached_property
    def dataset_paths(self) -> list[bytes]:
        """The paths of the pipeline's datasets, less the project's folder or the protocol."""
        names = kedro_project.pipelines[self.payload.project.pipeline].datasets()
        roots = (root.removeprefix(f"{self.project}/") for root in self.fingerprinter.roots(names))
        return [root.rpartition("://")[2].encode() for root in set(roots)]

    def is_restorable(self, dataset: Dataset) -> bool:
        """Whether savepoints copy its files: those in the project go with the run's volume."""
        if dataset.location is None or dataset.location.protocol != "file":
            return False
        return Path(dataset.location.path).is_relative_to(self.project)
