"""Saves each node's outputs as a savepoint, if its ingredients are still those the check saw."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from io import FileIO
from pathlib import Path
from typing import IO

from kedro.config import AbstractConfigLoader
from kedro.io import DataCatalog, MemoryDataset
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.files.inspection import checksum, stamp
from kedro_airflow_k8s.files.urls import file_system
from kedro_airflow_k8s.kedro_api.catalog import get_dataset, held_value, save_version
from kedro_airflow_k8s.runtime.handoff_dataset import HandoffDataset, is_shared
from kedro_airflow_k8s.runtime.handoffs import read_value, value_files, write_value
from kedro_airflow_k8s.runtime.spark_values import is_model
from kedro_airflow_k8s.runtime.task_context import TaskContext
from kedro_airflow_k8s.savepoints.context import SavepointContext
from kedro_airflow_k8s.savepoints.datasets import Dataset
from kedro_airflow_k8s.savepoints.digests import Uncacheable
from kedro_airflow_k8s.savepoints.records import Output, Savepoint, Unusable
from kedro_airflow_k8s.savepoints.store import new_id
from kedro_airflow_k8s.savepoints.watcher import Watcher
from kedro_airflow_k8s.savepoints.write_markers import WriteMarker

_SEARCHED_BYTES = 16 << 20
# A pickle names the module of each class in it. Objects of these read their data later.
_LAZY = (b"fsspec.", b"kedro_datasets.", b"polars.lazy", b"dask.", b"._dataset", b"xarray.backends")

Openers = dict[str, Callable[[], IO[bytes]]]


class Recorder:
    """Makes the savepoints of one task. A failure to make one is logged, and never raised."""

    def __init__(self, task: TaskContext) -> None:
        """Start watching. Do so before the project is imported, to see what importing opens."""
        self._context = SavepointContext(task)
        self.to_run = self._context.records.nodes_to_run(task.payload.task.id)
        self.watcher = Watcher(task.project) if task.payload.run.cache else None
        self.values: set[str] = set()
        """The in-memory values that it has put in the run's store."""
        self._roots: dict[str, list[str]] = {}
        self._ready: set[str] = set()
        self._markers: dict[str, WriteMarker] = {}
        self._stamps: dict[Path, tuple[int, ...]] = {}

    def begin(
        self, pipeline: Pipeline, catalog: DataCatalog, loader: AbstractConfigLoader
    ) -> list[str]:
        """Prepare, before the runtime alters the catalog. Returns the inputs that were restored."""
        self._context.catalog, self._context.config_loader = catalog, loader
        for node in pipeline.nodes if self.watcher else ():
            self._context.records.forget_used_savepoint(node.name)
            self._roots[node.name] = self._context.fingerprinter.roots(node.inputs + node.outputs)
            cached = self.to_run[node.name].fingerprint is not None
            with _logging_errors(node.name, quiet=not cached):
                outputs = [self._context.fingerprinter.dataset(name) for name in node.outputs]
                self._markers[node.name] = WriteMarker(self._context, node.name, outputs)
                if cached:
                    self._check_ingredients(node)
                    for each in filter(self._context.is_restorable, outputs):
                        files = each.location.local_files() if each.location else ()
                        self._stamps |= {f: stamp(f) for _, f in files if not each.versioned}
                    self._ready.add(node.name)
        return [name for decided in self.to_run.values() for name in decided.restored]

    def node_done(self, node: Node, changed_inputs: Collection[str]) -> None:
        """Make the node's savepoint. Call it before any of its outputs is released or read."""
        with _logging_errors(node.name, quiet=node.name not in self._ready):
            marker = self._markers.pop(node.name)
            try:
                if changed_inputs:
                    raise Unusable(f"input {min(changed_inputs)} was changed in place")
                savepoint = self._save(node, marker) if node.name in self._ready else None
            finally:
                alone = marker.release()
            if not (savepoint and alone):
                raise Unusable("another run wrote the same files meanwhile")
            self._context.records.write_used_savepoint(savepoint)

    def close(self) -> None:
        """Release the write markers of the nodes that failed or never began."""
        for node, marker in self._markers.items():
            with _logging_errors(node, quiet=True):
                marker.release()

    def _save(self, node: Node, marker: WriteMarker) -> Savepoint | None:
        decided, openers = self.to_run[node.name], Openers()
        assert self.watcher and decided.fingerprint
        dataset, code = self._context.fingerprinter.dataset, self._context.fingerprinter.code
        draws = self.watcher.has_drawn(node) and code.seeds_once
        # Files first: the longer they wait, the likelier it is that something else writes them.
        files = {n: self._files(dataset(n), openers) for n in node.outputs if dataset(n).location}
        upstream = {n: self._context.records.used_savepoint(n) for n, _ in decided.origins.values()}
        values = {name: self._value(name, openers) for name in node.outputs if name not in files}
        # Spark reads a frame's inputs only as the frame is written, so they are checked last.
        self._context.fingerprinter.refresh()
        self._check_ingredients(node)
        for producer, name in decided.origins.values():
            # Readers are pinned to the version that this run wrote, which nothing alters.
            can_change = not (dataset(name).in_memory or dataset(name).versioned)
            if can_change and dataset(name).listing() != upstream[producer].outputs[name].files:
                raise Unusable(f"{name} is not as node {producer} left it")
        observed = self.watcher.observed(code, self._roots)
        if decided.elsewhere and (outside := [label for label in observed if " /" in label]):
            raise Unusable(f"the check runs in another image, and cannot see the {outside[0]}")
        if not marker.is_only_writer():
            return None
        savepoint = Savepoint(
            new_id(decided.fingerprint),
            self._context.package,
            node.name,
            decided.fingerprint,
            decided.ingredients,
            {producer: used.id for producer, used in upstream.items()},
            files | values,
            observed,
            draws,
        )
        self._context.savepoints.write(savepoint, openers)
        return savepoint

    def _check_ingredients(self, node: Node) -> None:
        """Raise Unusable if an ingredient differs from what the check saw at the run's start."""
        decided, fingerprinter = self.to_run[node.name], self._context.fingerprinter
        seen = fingerprinter.own_ingredients(node, decided.origins)
        if self._context.payload.task.remote:
            if (code := self._context.payload.run.code) and code != self._context.records.code():
                raise Unusable("the shipped code is not as it was when the run began")
            # Another machine's Python parses the same source into another tree.
            seen = {k: v for k, v in seen.items() if k.startswith(("parameter ", "input "))}
        else:
            seen |= fingerprinter.packages
        for label in sorted(seen, key=lambda label: label not in decided.ingredients):
            if seen[label] != decided.ingredients.get(label):
                raise Unusable(f"{label} is not as it was when the run began")

    def _files(self, dataset: Dataset, openers: Openers) -> Output:
        assert dataset.location
        version = save_version(self._context.catalog, dataset.name) if dataset.versioned else None
        location = dataset.location.at(version)
        if not (files := location.listing()):
            raise Unusable(f"no file of output {dataset.name} was found")
        if not self._context.is_restorable(dataset):
            return Output(files, version=version, stands_alone=not dataset.cached)
        paths = dict(location.local_files())
        openers |= {files[part]: partial(FileIO, path) for part, path in paths.items()}
        leftovers = [part for part, path in paths.items() if self._stamps.get(path) == stamp(path)]
        small = (path for path in paths.values() if path.stat().st_size < _SEARCHED_BYTES)
        refers = dataset.cached or any(self._names_data(p.read_bytes()) for p in small)
        return Output(files, True, version, sorted(leftovers), stands_alone=not refers)

    def _names_data(self, content: bytes) -> bool:
        """Whether it holds the path of a dataset's files, which another run may overwrite."""
        roots = self._context.dataset_paths
        starts = {start for start in {root[:5] for root in roots} if start in content}
        return any(root[:5] in starts and root in content for root in roots)

    def _value(self, name: str, openers: Openers) -> Output:
        folder = self._context.task.store.value_folder(name)
        dataset = get_dataset(self._context.catalog, name)
        if not isinstance(dataset, HandoffDataset):
            try:
                value = held_value(dataset) if type(dataset) is MemoryDataset else dataset.load()
                # A Spark frame is read back, or each reader would compute it once more.
                is_read = any(name in decided.origins for decided in self.to_run.values())
                if write_value(folder, value) and is_read and not is_model(value):
                    dataset.save(read_value(folder))
                self.values.add(name)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                print(f"No savepoint for the value of {name}: {cause}", flush=True)
                return Output({}, stands_alone=False, shared=is_shared(dataset))
        filesystem, path = file_system(folder)
        files, shared = {}, is_shared(dataset)
        for part in value_files(folder):
            opener = partial(filesystem.open, f"{path}/{part}", "rb")
            with opener() as stream:
                while part.endswith(".pkl") and (block := stream.read(_SEARCHED_BYTES)):
                    if self._names_data(block) or any(mark in block for mark in _LAZY):
                        return Output({}, stands_alone=False, shared=shared)
                stream.seek(0)
                files[part] = checksum(stream)
            openers[files[part]] = opener
        return Output(files, copied=True, shared=shared)


@contextmanager
def _logging_errors(node: str, quiet: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        known = isinstance(error, Unusable | Uncacheable)
        cause = str(error) if known else f"saving failed ({type(error).__name__}: {error})"
        if not quiet:
            print(f"No savepoint for node {node}: {cause}", flush=True)
