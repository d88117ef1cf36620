"""Connects a task's catalog to the other tasks of its run."""

from pathlib import Path
from typing import Any

from kedro.io import Version

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.datasets import DATA_FOLDER, DatasetSpec, describe_in_catalog
from kedro_airflow_k8s.names import base_name
from kedro_airflow_k8s.runtime.handoff_dataset import HandoffDataset
from kedro_airflow_k8s.runtime.results import keep_results
from kedro_airflow_k8s.runtime.spec import Payload
from kedro_airflow_k8s.runtime.store import RunStore

_IN_WORDS = {
    "memory": "in memory",
    "data": "a file under data/",
    "local": "a local file outside data/",
    "shared": "in shared storage",
}


class Binding:
    def __init__(
        self, payload: Payload, project: Path, store: RunStore | None, catalog: Any, pipeline: Any
    ) -> None:
        self._payload = payload
        self._task = payload.task
        self._project = project
        self._optional_store = store
        self._catalog = catalog
        self._inputs = {name for node in pipeline.nodes for name in node.inputs}
        self._outputs = sorted(pipeline.all_outputs())
        names = {*self._inputs, *self._outputs, *self._task.reads, *self._task.writes}
        self._datasets = {name: describe_in_catalog(catalog, name, project) for name in names}
        self._versions: dict[str, str] = {}
        self._handoffs: dict[str, HandoffDataset] = {}

    @property
    def _store(self) -> RunStore:
        assert self._optional_store, "a plan gives a store to every task that needs one"
        return self._optional_store

    def before_nodes(self) -> None:
        for name, stored in self._task.writes.items():
            self._check(self._datasets[name], stored)
            if stored == "memory":
                self._hand_off(name)
        for name, (stored, producer, *alias) in self._task.reads.items():
            self._check(self._datasets[name], stored)
            if not self._receive(self._datasets[name], written_as=alias[0] if alias else name):
                raise PluginError(
                    f"'{name}' is missing from this run's storage, which may have expired or "
                    f"been deleted after success. Clear the task '{producer}', which writes it, "
                    "with its downstream tasks."
                )
        for name in self._outputs:
            if self._datasets[name].versioned:
                dataset = _versioned(self._catalog, name)
                self._versions[base_name(name)] = dataset.resolve_save_version()
        # Kedro would load the latest version, which may be that of a run beside this one.
        for name in self._inputs:
            if self._datasets[name].versioned and base_name(name) in self._versions:
                _pin(self._catalog, name, self._versions[base_name(name)])

    def after_hooks(self) -> None:
        """A hook of the project may have put a dataset of its own in a hand-off's place."""
        for name, handoff in list(self._handoffs.items()):
            if self._catalog._datasets.get(name) is not handoff:
                self._check(describe_in_catalog(self._catalog, name, self._project), "memory")
                self._hand_off(name)

    def after_nodes(self) -> None:
        for name in self._task.writes:
            if self._datasets[name].versioned:
                self._store.record_version(base_name(name), self._versions[base_name(name)])
        outputs = [self._datasets[name] for name in self._outputs]
        keep_results(self._payload, self._project, self._optional_store, outputs, self._versions)

    def _check(self, dataset: DatasetSpec, stored: str) -> None:
        # On one machine, a persisted dataset is within reach wherever it is.
        moved = self._payload.run.local and "memory" not in (dataset.place, stored)
        if stored != dataset.stored and not (moved and dataset.versioned == ("+" in stored)):
            raise PluginError(
                f"'{dataset.name}' is shared with another task. It was {_in_words(stored)} when "
                f"the DAG was compiled, but here it is {_in_words(dataset.stored)}. Compile with "
                "the catalog that the image has (--env, conf/local, --with-hooks), and do not "
                "move it with run parameters."
            )

    def _receive(self, dataset: DatasetSpec, written_as: str) -> bool:
        """Point the catalog at what another task wrote. Returns whether that is there."""
        if dataset.place == "memory":
            return self._hand_off(dataset.name).exists()
        if dataset.versioned:
            version = self._store.recorded_version(base_name(written_as))
            if version:
                _pin(self._catalog, dataset.name, version)
            return version is not None
        path = dataset.path or ""
        may_be_empty = dataset.partitioned or "*" in path
        return not dataset.local or may_be_empty or (self._project / path).exists()

    def _hand_off(self, name: str) -> HandoffDataset:
        original = self._catalog.get(name, fallback_to_runtime_pattern=True)
        handoff = HandoffDataset(
            name,
            self._store.value_folder(name),
            getattr(original, "_copy_mode", None),
            getattr(original, "metadata", None),
        )
        handoff.read_here = name in self._inputs
        # Assigning through the catalog would log a warning, and drop the entry's validator.
        self._catalog._datasets[name] = self._handoffs[name] = handoff
        return handoff


def check_volume(payload: Payload, project: Path) -> None:
    mount, folder = payload.task.volume, project / DATA_FOLDER
    if mount and folder.resolve() != Path(mount).resolve():
        raise PluginError(
            f"The run's volume is mounted at {mount}, but the project's data folder in this image "
            f"is {folder}. Set `volume.mount_path: {folder}` and compile again."
        )


def _versioned(catalog: Any, name: str) -> Any:
    dataset = catalog.get(name)
    while not hasattr(dataset, "resolve_save_version"):
        dataset = dataset._dataset
    return dataset


def _pin(catalog: Any, name: str, version: str) -> None:
    dataset = _versioned(catalog, name)
    dataset._version = Version(version, dataset._version.save)


def _in_words(stored: str) -> str:
    place, _, versioned = stored.partition("+")
    return _IN_WORDS[place] + (" (versioned)" if versioned else "")
