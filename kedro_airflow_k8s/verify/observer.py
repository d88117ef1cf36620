"""The Kedro hooks by which `verify` sees each node's inputs and outputs.

Kedro finds `hooks` through an entry point that exists only on the path of the watched processes.
"""

import inspect
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cloudpickle
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.names import is_parameter
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.files.inspection import file_checksum
from kedro_airflow_k8s.kedro_api.catalog import before_every_save, empty_catalog
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec, describe_in_catalog
from kedro_airflow_k8s.verify.forms import SPARK_FRAME, form_of
from kedro_airflow_k8s.verify.guard import Guard, python_folders
from kedro_airflow_k8s.verify.journal import Event, Instructions, Journal, Value
from kedro_airflow_k8s.verify.tracing import Tracer


class Observer:
    def __init__(self, instructions: Instructions) -> None:
        self._instructions, self._copy = instructions, Path(instructions.copy)
        self._journal = Journal(Path(instructions.journal))
        self._guard = Guard(instructions, self._journal)
        self._tracer = Tracer(instructions, self._journal, self._guard)
        self._datasets: dict[str, DatasetSpec] = {}
        self._started: set[str] = set()
        self._catalog = empty_catalog()

    def install(self) -> None:
        # An editable install leads to the real project. PYTHONPATH has the copy in its place.
        sys.path[:] = [
            entry
            for entry in sys.path
            if not is_within(path := os.path.realpath(entry), self._instructions.project)
            or is_within(path, *self._instructions.writable, *python_folders())
        ]
        self._tracer.install()
        # No hook fires when a hook saves a dataset.
        before_every_save(self._guard_save)

    def _guard_save(self, catalog: DataCatalog, name: str) -> None:
        if catalog is self._catalog:
            dataset = self._dataset(name)
        else:
            dataset = describe_in_catalog(catalog, name, self._copy)
        self._guard.check_datasets([dataset])

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self._catalog = catalog
        self._datasets.clear()
        written = [self._dataset(name) for name in sorted(pipeline.all_outputs())]
        confirmed = [self._dataset(name) for node in pipeline.nodes for name in node.confirms]
        read = map(self._dataset, sorted(pipeline.inputs()))
        written += [each for each in read if each.changed_by_readers]
        written += [each.checkpoint for each in (*written, *confirmed) if each.checkpoint]
        self._guard.check_datasets(written)

    @hook_impl(trylast=True, specname="before_pipeline_run")
    def after_the_projects_hooks(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self.before_pipeline_run(pipeline, catalog)

    @hook_impl(tryfirst=True)
    def before_dataset_loaded(self, node: Node) -> None:
        self._start(node)
        self._tracer.activity.in_catalog = True

    @hook_impl(tryfirst=True)
    def before_dataset_saved(self) -> None:
        self._tracer.activity.in_catalog = True

    @hook_impl(trylast=True)
    def before_node_run(
        self, node: Node, catalog: DataCatalog, inputs: dict[str, object]
    ) -> dict[str, object]:
        """Record the inputs. With `inputs_from`, replace those that differ from that run's."""
        self._start(node)
        self._catalog = catalog
        replacements: dict[str, object] = {}
        with self._tracer.in_catalog():
            for name, data in inputs.items():
                self._journal.add(self._input(node, name, data, replacements))
        self._tracer.activity.in_catalog = False
        self._tracer.enter(node.name, node.func)
        return replacements

    @hook_impl(tryfirst=True)
    def after_node_run(self, node: Node) -> None:
        self._tracer.leave(node.name)
        self._journal.add(Event("ran", node.name))

    @hook_impl(trylast=True)
    def after_dataset_saved(self, dataset_name: str, data: object, node: Node) -> None:
        # A generator saves many times, so what it has persisted is loaded at the end.
        load = not inspect.isgeneratorfunction(node.func)
        self._journal.add(self._output(node, dataset_name, data, load))
        self._tracer.activity.in_catalog = False

    @hook_impl(tryfirst=True)
    def after_pipeline_run(self, pipeline: Pipeline) -> None:
        for node in filter(lambda node: inspect.isgeneratorfunction(node.func), pipeline.nodes):
            for name in filter(self._can_load, node.outputs):
                with self._tracer.in_catalog(), suppress(Exception):
                    self._journal.add(self._loaded(node, name))

    def _start(self, node: Node) -> None:
        if node.name not in self._started:
            self._started.add(node.name)
            self._journal.add(Event("started", node.name))
            if not self._instructions.task:
                print(f"Node {node.name} started", flush=True)

    def _input(self, node: Node, name: str, data: object, replacements: dict[str, object]) -> Value:
        dataset = self._dataset(name)
        try:
            loaded = _with_partitions(dataset, data)
        except Exception:
            # The node may never ask for the partition that cannot be loaded.
            assert isinstance(data, dict)
            value = self._value(node, dataset, sorted(data))
            return replace(value, role="input", caveat="a partition cannot be loaded")
        value = replace(self._value(node, dataset, loaded), role="input")
        first = self._first_inputs.get(node.name, {}).get(name)
        # Not every value can be pickled. Its readers are then reported as not compared.
        with suppress(Exception):
            if self._instructions.keeps_inputs and not value.caveat:
                return replace(value, original=self._keep(data, loaded))
            if first and first.original and self._journal.differences(first, value):
                replacements[name] = pickle.loads(self._journal.fetch(first.original))
                return replace(value, replaced=True)
        return value

    def _keep(self, data: object, loaded: object) -> str:
        if loaded is not data and isinstance(data, dict) and isinstance(loaded, dict):
            data = {k: _returning(v) if callable(data[k]) else v for k, v in loaded.items()}
        return self._journal.put(cloudpickle.dumps(data))

    def _output(self, node: Node, name: str, data: object, load: bool) -> Value:
        dataset = self._dataset(name)
        if not self._can_load(name):
            return self._value(node, dataset, data)
        if not load:
            value = self._value(node, dataset, data)
            return replace(value, caveat="it cannot be loaded, so its last chunk was compared")
        with suppress(Exception):
            return self._loaded(node, name)
        if files := self._files(dataset):
            value = self._value(node, dataset, files)
            return replace(value, caveat="it cannot be loaded, so its files' bytes were compared")
        value = self._value(node, dataset, data)
        caveat = value.caveat or "the node's return value was compared"
        return replace(value, caveat=f"it cannot be loaded, and {caveat}")

    def _can_load(self, name: str) -> bool:
        """Whether loading the dataset gives what this run, and no other, has saved."""
        dataset = self._dataset(name)
        holds_other_runs = dataset.appends and not self._guard.is_scratch(dataset)
        return _is_persisted(dataset) and not holds_other_runs

    def _loaded(self, node: Node, name: str) -> Value:
        dataset = self._dataset(name)
        return self._value(node, dataset, _with_partitions(dataset, self._catalog.load(name)))

    def _files(self, dataset: DatasetSpec) -> dict[str, str]:
        if not (dataset.local and dataset.path):
            return {}
        path = self._copy / dataset.path
        if dataset.versioned:
            path = max(path.glob(f"*/{path.name}"), default=path)
        found = {}
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            name = "file" if file == path else str(file.relative_to(path))
            found[name] = f"checksum {file_checksum(file).removeprefix('sha256:')[:24]}"
        return found

    def _value(self, node: Node, dataset: DatasetSpec, data: object) -> Value:
        form, unseen = form_of(data)
        return Value(
            node.name,
            dataset.name,
            "output",
            self._journal.put(pickle.dumps(form)),
            persisted=_is_persisted(dataset),
            path=dataset.path or "" if dataset.local else "",
            accumulates=dataset.appends or dataset.partitioned or dataset.skips_existing,
            spark=dataset.spark or getattr(form, "kind", "") == SPARK_FRAME,
            caveat=f"values of type {', '.join(unseen)} were not compared" if unseen else "",
        )

    def _dataset(self, name: str) -> DatasetSpec:
        if name in self._instructions.handoffs or is_parameter(name):
            return DatasetSpec(name, "MemoryDataset", "memory")
        if name not in self._datasets:
            self._datasets[name] = describe_in_catalog(self._catalog, name, self._copy)
        return self._datasets[name]

    @cached_property
    def _first_inputs(self) -> dict[str, dict[str, Value]]:
        file = self._instructions.inputs_from
        return Journal(Path(file)).inputs if file else {}


def _is_persisted(dataset: DatasetSpec) -> bool:
    return dataset.local or dataset.place == "shared"


def _with_partitions(dataset: DatasetSpec, data: object) -> object:
    """Load the partitions of a partitioned dataset, which gives a function for each."""
    if dataset.partitioned and isinstance(data, dict):
        return {name: part() if callable(part) else part for name, part in data.items()}
    return data


def _returning(value: object) -> Callable[[], object]:
    return lambda: value


hooks = Observer(Instructions.received())
hooks.install()
