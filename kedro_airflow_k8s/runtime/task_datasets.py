"""Connects a task's catalog to its run: hand-offs, pinned versions, and local files."""

import glob
import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from kedro.io import CachedDataset, DataCatalog, DatasetError
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.names import CHECK_TASK, base_name
from kedro_airflow_k8s.contract.payload import Read, Stored
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.catalog import (
    before_every_save,
    get_dataset,
    instantiated,
    load_version,
    pin_version,
    replace_cache,
    replace_dataset,
    save_version,
)
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec, describe_in_catalog
from kedro_airflow_k8s.kedro_api.path_patterns import is_pattern
from kedro_airflow_k8s.runtime.handoff_dataset import HandoffCache, HandoffDataset
from kedro_airflow_k8s.runtime.handoffs import has_value
from kedro_airflow_k8s.runtime.payloads import is_from_release_one
from kedro_airflow_k8s.runtime.resume_point import ResumePoint
from kedro_airflow_k8s.runtime.task_context import TaskContext, is_cleaned_up
from kedro_airflow_k8s.runtime.task_files import TaskFiles, missing_from_the_store
from kedro_airflow_k8s.runtime.volume import is_on_a_mount

_IN_WORDS = {
    "memory": "in memory",
    "process": "held by its dataset object, which cannot leave the task",
    "data": "a file under data/",
    "local": "a local file outside data/",
    "shared": "in shared storage",
}


class TaskDatasets:
    def __init__(
        self, context: TaskContext, catalog: DataCatalog, pipeline: Pipeline, earlier: ResumePoint
    ) -> None:
        """What an `earlier` try wrote counts as written by this one."""
        self._earlier = earlier
        self._context = context
        self._task = context.payload.task
        self._is_from_release_one = is_from_release_one(context.payload.project)
        self._catalog = catalog
        self._readers = Counter(name for node in pipeline.nodes for name in set(node.inputs))
        self._outputs = sorted({*pipeline.all_outputs(), *earlier.outputs})
        names = {*self._readers, *self._outputs, *self._task.reads, *self._task.writes}
        self.specs = {name: self._describe(name) for name in names}
        self._versions: dict[str, str] = {}
        self._files = TaskFiles(context)
        self.handoffs: dict[str, HandoffDataset] = {}
        """What stands in for each memory dataset, or cache, that other tasks use too."""

    def before_nodes(self) -> None:
        for name, stored in self._task.writes.items():
            self._check(self.specs[name], stored)
            if stored.place == "memory":
                self._hand_off(name)
        for name, read in self._task.reads.items():
            self._check(self.specs[name], read)
        restored = [name for name, read in self._task.reads.items() if read.producer == CHECK_TASK]
        self._files.fetch(self.specs, restored)
        self._files.watch(self.specs[name] for name in self._written())
        self._resume()
        for name, read in self._task.reads.items():
            if not self._receive(self.specs[name], read):
                raise missing_from_the_store(name, read.producer)
        for name in self._outputs:
            if self.specs[name].versioned:
                self._versions[base_name(name)] = save_version(self._catalog, name)
        self._versions |= self._earlier.versions
        # Kedro would load the latest version, which may be that of a run beside this one.
        for name in self._readers.keys() - self._context.payload.run.load_versions.keys():
            if self.specs[name].versioned and base_name(name) in self._versions:
                pin_version(self._catalog, name, self._versions[base_name(name)])
        before_every_save(self._before_save)

    def _resume(self) -> None:
        earlier = self._earlier
        if earlier.sender:
            self._files.restore(earlier.sender, (self.specs[name] for name in earlier.outputs))
        for name in (self._readers.keys() & earlier.values) - self.handoffs.keys():
            if not has_value(self._hand_off(name).folder):
                raise missing_from_the_store(name, self._task.id)

    def _before_save(self, _: DataCatalog, name: str) -> None:
        """A local file that a hook saves through the catalog is a result too."""
        if name not in self.specs and name in self._catalog:
            self.specs[name] = dataset = self._describe(name)
            if dataset.local and dataset.versioned:
                self._versions[base_name(name)] = save_version(self._catalog, name)
            self._files.watch([dataset])

    def after_hooks(self) -> None:
        """Check and replace again the datasets that cross tasks: hooks may have changed them."""
        for name, stored in (self._task.reads | self._task.writes).items():
            if stored.place == "memory":
                if instantiated(self._catalog, name) is not self.handoffs[name]:
                    self._check(self._describe(name), stored)
                    self._hand_off(name)
                continue
            dataset = get_dataset(self._catalog, name)
            # Only the object shows for certain that a dataset keeps its data in itself.
            if (described := self._describe(name)).place in ("memory", "process"):
                self._check(described, stored)
            if isinstance(dataset, CachedDataset) and not described.spark:
                self._hand_off_cache(name, dataset)

    def node_done(self, node: Node) -> None:
        """Free the values that no later node of the task reads. Kedro frees only its own."""
        for name in self.handoffs.keys() & node.inputs:
            self._readers[name] -= 1
            if not self._readers[name]:
                self.handoffs[name].release()

    def after_nodes(self) -> None:
        for name in self._task.writes:
            if self.specs[name].versioned and self._context.optional_store:
                self._context.store.record_version(base_name(name), self._versions[base_name(name)])
        self._files.deliver(self._versions)

    def describe(self, name: str, loaded: bool) -> dict[str, object]:
        """What the run's record says of a dataset that a node has just loaded or saved."""
        if not (spec := self.specs.get(name)) or spec.place == "memory":
            return {}
        pinned = self._context.payload.run.load_versions.get(name) if loaded else None
        version = pinned or self._versions.get(base_name(name))
        if spec.versioned and loaded and not version:
            with suppress(DatasetError):
                version = load_version(self._catalog, name)
        return recorded(spec, version, self._context.project)

    def is_only_in_memory(self, name: str) -> bool:
        return self.specs[name].place == "memory" and name not in self.handoffs

    def files_of_this_pod(self, names: Iterable[str]) -> list[str]:
        """Those of the datasets whose files go with the pod."""
        local = (self.specs[name] for name in names if self.specs[name].local)
        return [d.name for d in local if not is_on_a_mount(self._context.project / (d.path or ""))]

    def send_so_far(self, names: Collection[str], sender: str, most_bytes: int) -> bool:
        return self._files.send_so_far(names, self._versions, sender, most_bytes)

    def versions_of(self, names: Iterable[str]) -> dict[str, str]:
        return {n: self._versions[n] for n in map(base_name, names) if n in self._versions}

    def _written(self) -> list[str]:
        """The outputs, and the inputs that nodes write through if their files travel."""
        travelling = {*self._task.sends, *self._task.fetches}.intersection(self._readers)
        changed = {name for name in travelling if self.specs[name].changed_by_readers}
        return sorted({*self._outputs, *changed})

    def _describe(self, name: str) -> DatasetSpec:
        return describe_in_catalog(self._catalog, name, self._context.project)

    def _check(self, dataset: DatasetSpec, stored: Stored) -> None:
        # Release 1.0 missed the classes that version themselves.
        missed = dataset.versioned and self._is_from_release_one
        agrees = missed or dataset.versioned == stored.versioned
        if agrees and self._is_within_reach(dataset, stored.place):
            return
        raise PluginError(
            f"'{dataset.name}' is shared with another task. It was {_in_words(stored)} when "
            f"the DAG was compiled, but here it is {_in_words(dataset.stored)}. Compile with "
            "the catalog that tasks have (--env, conf/local, --with-hooks), and do not "
            "move it with run parameters. If its class misleads the compiler, say where it is "
            "with `metadata: {kedro-airflow-k8s: {stored_in: ...}}` in its catalog entry."
        )

    def _is_within_reach(self, dataset: DatasetSpec, planned: str) -> bool:
        """Whether other tasks find the dataset, given the place that the plan assumed."""
        if dataset.place == planned or "memory" in (dataset.place, planned):
            return dataset.place == planned
        if dataset.place != "process" and self._context.payload.run.local:
            # On one machine, a persisted dataset is within reach wherever it is.
            return True
        if not self._is_from_release_one:
            return False
        # That release described some datasets otherwise. Their files must be on a volume.
        if dataset.local:
            return is_on_a_mount(self._context.project / (dataset.path or ""))
        return planned == "local" or (planned, dataset.place) == ("data", "process")

    def _receive(self, dataset: DatasetSpec, read: Read) -> bool:
        """Point the catalog at what another task wrote. Returns whether that is there."""
        if dataset.place == "memory":
            return has_value(self._hand_off(dataset.name).folder)
        if dataset.versioned and dataset.name in self._context.payload.run.load_versions:
            return True
        if dataset.versioned:
            store, name = self._context.optional_store, read.written_as or dataset.name
            if version := store and store.recorded_version(base_name(name)):
                pin_version(self._catalog, dataset.name, version)
            return bool(version) or not read.versioned or read.place != dataset.place
        path = dataset.path or ""
        may_be_empty = dataset.partitioned or dataset.path_is_guessed or is_pattern(path)
        if not dataset.local or may_be_empty or (file := self._context.project / path).exists():
            return True
        # A library may add an ending to the name, as `numpy.save` does.
        return any(file.parent.glob(f"{glob.escape(file.name)}.*"))

    def _hand_off(self, name: str) -> HandoffDataset:
        original = get_dataset(self._catalog, name)
        folder = self._context.store.value_folder(name)
        self.handoffs[name] = HandoffDataset(name, folder, original, name in self._readers)
        replace_dataset(self._catalog, name, self.handoffs[name])
        return self.handoffs[name]

    def _hand_off_cache(self, name: str, dataset: CachedDataset) -> None:
        """Hand off the cached value, if the run has a store. If not, readers load the saved one."""
        if not (self._context.optional_store and is_cleaned_up(self._context.payload)):
            return
        folder = self._context.store.value_folder(name)
        if name in self._task.writes or has_value(folder):
            self.handoffs[name] = HandoffCache(name, folder, dataset, name in self._readers)
            replace_cache(dataset, self.handoffs[name])


def recorded(spec: DatasetSpec, version: str | None, project: Path) -> dict[str, object]:
    """A dataset's place and version, and a local file's path and size. A URL may hold a secret."""
    found: dict[str, object] = {"place": spec.place} | ({"version": version} if version else {})
    if spec.local and spec.path:
        file = project / spec.path
        file = file / version / file.name if version else file
        found |= {"path": spec.path} | (
            {"bytes": file.stat().st_size} if os.path.isfile(file) else {}
        )
    return found


def _in_words(stored: Stored) -> str:
    return _IN_WORDS[stored.place] + (" (versioned)" if stored.versioned else "")
