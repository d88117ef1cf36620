"""Where one process of a run finds the project, its catalog and the two stores."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kedro.framework import project as kedro_project

from kedro_airflow_k8s.runtime.savepoints.claims import Claim
from kedro_airflow_k8s.runtime.savepoints.datasets import Dataset
from kedro_airflow_k8s.runtime.savepoints.fingerprints import Fingerprinter
from kedro_airflow_k8s.runtime.savepoints.ledger import Ledger
from kedro_airflow_k8s.runtime.savepoints.store import Store
from kedro_airflow_k8s.runtime.spec import Payload
from kedro_airflow_k8s.runtime.store import RunStore


@dataclass(frozen=True)
class Site:
    payload: Payload
    project: Path
    run_store: RunStore
    catalog: Any
    config_loader: Any

    @property
    def package(self) -> str:
        return str(kedro_project.PACKAGE_NAME)

    @cached_property
    def store(self) -> Store:
        return Store(self.payload.project.savepoints or "")

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.run_store)

    @cached_property
    def fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self.package, self.project, self.catalog, self.config_loader)

    def is_restorable(self, dataset: Dataset) -> bool:
        """Files inside the project go with a run's volume or pod, so savepoints keep copies."""
        return dataset.location is not None and dataset.location.is_within(self.project)

    def claim(self, node: str, datasets: Iterable[Dataset]) -> Claim:
        run = self.payload.run
        shares_project = run.local or self.payload.project.lasting_volume
        locations = [
            dataset.location.path
            for dataset in datasets
            if dataset.location and not dataset.versioned
            if shares_project or not self.is_restorable(dataset)
        ]
        return Claim(self.store, self.package, node, locations, f"{run.dag}/{run.key}")
