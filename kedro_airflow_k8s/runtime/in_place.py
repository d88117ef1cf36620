"""Passes on the changes that a node makes in place to a hand-off.

Kedro gives all readers of some in-memory values the same object: with `copy_mode: assign`, say,
or for a Polars frame. Under `kedro run`, later readers then see what an earlier one changed.
"""

import hashlib
import inspect
import logging
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import cloudpickle
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.names import is_parameter
from kedro_airflow_k8s.contract.payload import TaskSpec
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.catalog import empty_catalog, instantiated
from kedro_airflow_k8s.runtime import handoffs, spark_values
from kedro_airflow_k8s.runtime.handoff_dataset import HandoffDataset, shared_value
from kedro_airflow_k8s.runtime.registry import Registry

logger = logging.getLogger(__name__)

_DATA_LIBRARIES = ("builtins", "collections", "numpy", "pandas", "polars")


@dataclass(frozen=True)
class _Input:
    name: str
    value: object
    checksum: str | None
    """The checksum of the value as the node got it."""
    later_readers: list[str]
    """The nodes that read it later, in other processes."""


class InPlaceChanges:
    def __init__(self, task: TaskSpec, registry: Registry, every_change: bool) -> None:
        """With `every_change`, also notice the changes that stay within this task."""
        self._every_change = every_change
        self._changed: set[str] = set()
        self._registry = registry
        self._task, self._nodes = task, set(task.nodes)
        self._handoffs: Mapping[str, HandoffDataset] = {}
        self._watched: dict[str, dict[str, _Input]] = {}
        self._catalog = empty_catalog()
        self._given: set[str] = set()

    def watch(
        self, datasets: Mapping[str, HandoffDataset], catalog: DataCatalog, pipeline: Pipeline
    ) -> None:
        self._handoffs, self._catalog = datasets, catalog
        inputs = pipeline.inputs() - datasets.keys()
        self._given = {name for name in inputs if not is_parameter(name)}

    def changed_inputs(self, node: Node) -> set[str]:
        """The node's inputs that it, or an earlier node, has changed for a later reader."""
        stored = {n: self._handoffs[n].folder for n in node.inputs if n in self._handoffs}
        passed_on = {name for name, folder in stored.items() if handoffs.changed_copies(folder)}
        return passed_on | self._changed.intersection(node.inputs)

    @hook_impl(tryfirst=True)
    def before_dataset_loaded(self, dataset_name: str, node: Node) -> None:
        """Point the dataset at the value as the last reader before this node left it."""
        handoff = self._handoffs.get(dataset_name)
        if not handoff or not (changed := handoffs.changed_copies(handoff.folder)):
            return
        if (own := handoffs.changed_copy(handoff.folder, node.name)) in changed:
            # An earlier try of this node left it.
            handoffs.delete_value(own)
        earlier, _ = self._readers(dataset_name, node)
        copies = (handoffs.changed_copy(handoff.folder, name) for name in reversed(earlier))
        handoff.follow(next((copy for copy in copies if copy in changed), handoff.folder))

    @hook_impl(tryfirst=True)
    def after_dataset_loaded(self, dataset_name: str, node: Node) -> None:
        if (value := self._shared_value(dataset_name)) is None:
            return
        _, later = self._readers(dataset_name, node)
        apart = [n for n in later if n not in self._nodes or self._task.runner == "parallel"]
        if apart or (later and self._every_change):
            watched = _Input(dataset_name, value, _checksum(value), apart)
            self._watched.setdefault(node.name, {})[dataset_name] = watched

    def _shared_value(self, name: str) -> object:
        if not (name in self._handoffs or name in self._given or self._every_change):
            return None
        value = shared_value(self._handoffs.get(name) or instantiated(self._catalog, name))
        # Of what no node writes, only data counts: a client's own state changes with each use.
        is_data = type(value).__module__.partition(".")[0] in _DATA_LIBRARIES
        return value if is_data or name not in self._given else None

    @hook_impl(trylast=True)
    def after_node_run(self, node: Node) -> None:
        # A generator does its work later, as its chunks are saved.
        if not inspect.isgeneratorfunction(node.func):
            self.node_done(node)

    def node_done(self, node: Node) -> None:
        for watched in self._watched.pop(node.name, {}).values():
            if (checksum := _checksum(watched.value)) != watched.checksum:
                self._changed.add(watched.name)
                if watched.later_readers:
                    self._pass_on(node, watched, checksum)

    def _pass_on(self, node: Node, watched: _Input, checksum: str | None) -> None:
        if watched.name not in self._handoffs:
            raise PluginError(
                f"The node '{node.name}' changed its input '{watched.name}' in place, and "
                f"{some(watched.later_readers)} would load it unchanged in another task. Give all "
                "of them the same `group.NAME` tag, or return the changed value as an output."
            )
        after = {each.name for each in self._registry.whole.from_nodes(node.name).nodes}
        unordered = set(watched.later_readers) - after
        if watched.name in self._task.writes:
            # Other tasks wait for the whole of the task that writes it.
            unordered &= self._nodes
        if unordered:
            advice = (
                f"Under `kedro run`, {some(unordered)} would see the change, but here they do not "
                "wait for that node. Give all of them the same `group.NAME` tag, or change a copy."
            )
            if checksum == _checksum(watched.value):
                raise PluginError(
                    f"The node '{node.name}' changed its input '{watched.name}' in place. {advice}"
                )
            # Some models never pickle to the same bytes twice.
            message = "Cannot tell whether '%s' changed '%s' in place. %s"
            logger.warning(message, node.name, watched.name, advice)
        handoff = self._handoffs[watched.name]
        folder = handoffs.changed_copy(handoff.folder, node.name)
        handoff.write(folder, watched.value)
        handoff.follow(folder, keep=True)

    def _readers(self, name: str, node: Node) -> tuple[list[str], list[str]]:
        """The dataset's readers that `kedro run` runs before the node, and those after it."""
        readers = self._readers_by_dataset.get(name, [])
        if node.name not in readers:
            return [], []
        position = readers.index(node.name)
        return readers[:position], readers[position + 1 :]

    @cached_property
    def _readers_by_dataset(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = {}
        for node in self._registry.whole.nodes:
            for name in set(node.inputs):
                readers.setdefault(name, []).append(node.name)
        return readers


def _checksum(value: object) -> str | None:
    """A checksum of the value's state, to compare within one process. None if it has none."""
    hasher = hashlib.sha256()
    file = SimpleNamespace(write=lambda data: hasher.update(pickle.PickleBuffer(data).raw()))
    try:
        _StatePickler(file, protocol=5).dump(value)
    except Exception:
        return None
    return hasher.hexdigest()


class _StatePickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        if spark_values.is_spark_value(value):
            return str, (spark_values.state_of(value),)
        return super().reducer_override(value)
