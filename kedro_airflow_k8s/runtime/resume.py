"""Lets the next try of a task go on from the node that failed.

A try that succeeds stores nothing but, now and then, the names of its finished nodes. Values and
files are stored only after a failure or a signal to stop.
"""

import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import replace

from kedro.framework import project as kedro_project
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.catalog import instantiated
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.node_code import code_digest
from kedro_airflow_k8s.runtime.events import TaskEvents, say
from kedro_airflow_k8s.runtime.handoff_dataset import is_held, shared_value
from kedro_airflow_k8s.runtime.handoffs import read_value, write_value
from kedro_airflow_k8s.runtime.kept_values import budget_for, keep_value
from kedro_airflow_k8s.runtime.module_state import changed_variable, module_state
from kedro_airflow_k8s.runtime.random_state import generator_states, restore_generators
from kedro_airflow_k8s.runtime.registry import Registry
from kedro_airflow_k8s.runtime.resume_cut import Progress, nodes_to_keep
from kedro_airflow_k8s.runtime.resume_point import ResumePoint, read_point, write_point
from kedro_airflow_k8s.runtime.task_context import TaskContext
from kedro_airflow_k8s.runtime.task_datasets import TaskDatasets

_SECONDS_BETWEEN_NOTES = 10


class Resumer:
    """Reads the task's resume point, and writes the next one."""

    def __init__(self, context: TaskContext, events: TaskEvents) -> None:
        payload, task = context.payload, context.payload.task
        self._context, self._events, self._task = context, events, task.id
        self.is_on = bool(payload.run.basis and context.optional_store and len(task.nodes) > 1)
        given = [payload.run.basis, payload.run.params, payload.project.wiring_hashes]
        self._basis = digest([*given, task.nodes, sorted(task.writes), task.sends], 12)
        found = read_point(context.store, task.id) if self.is_on else None
        self._has_point = found is not None
        is_valid = found and found.basis == self._basis
        self.point = found if found and is_valid else ResumePoint(self._basis)
        self._finished: list[Node] = []
        self._generators: list[dict[str, object]] = []
        self._shared: dict[str, bool] = {}
        self._catalog: DataCatalog | None = None
        self._noted, self._noted_at = 0, time.monotonic()

    def refuse_moved_outputs(self, pipeline: Pipeline, datasets: TaskDatasets) -> None:
        """Give up the point if the catalog no longer has a finished node's output where it was."""
        read = set(map(base_name, pipeline.all_inputs()))
        for name, was in self.point.places.items():
            now = _place_of(datasets.specs[name])
            if now.split()[0] != was.split()[0] or (now != was and base_name(name) in read):
                self.finish()
                raise PluginError(
                    f"The catalog entry of '{name}' has changed since an earlier try wrote it, so "
                    "this try cannot resume. Retry once more: the task then runs from its start."
                )

    def begin(self, pipeline: Pipeline, datasets: TaskDatasets, registry: Registry) -> None:
        """Log what is resumed, and restore the random generators, just before the first node."""
        self._nodes, self._datasets = pipeline.nodes, datasets
        if kept := self.point.nodes:
            self._events.emit("resumed", nodes=list(kept))
            say(f"Resuming. An earlier try finished {some(kept)}.")
            edited = [n.name for n in registry.named(kept) if kept[n.name] != code_digest(n)]
            if edited:
                say(
                    f"Warning: The code of {some(edited)} has changed since, and the old results "
                    f"are used. To run it again, use `runs retry --from-node {edited[0]}`."
                )
        if self.point.generators:
            restore_generators(read_value(f"{self._context.store.work}/{self.point.generators}"))
        if self.is_on:
            self._generators = [generator_states()]
            self._variables = module_state(str(kedro_project.PACKAGE_NAME))

    @hook_impl
    def before_node_run(self, catalog: DataCatalog) -> None:
        # Kedro 0.19 runs on a copy of the catalog.
        self._catalog = catalog if self._catalog is None else self._catalog

    def node_done(self, node: Node, saved: Collection[str] | None) -> None:
        """`saved` names the values that savepoints have put in the store, if they are on."""
        if not self.is_on:
            return
        self._finished.append(node)
        last, now = self._generators[-1], generator_states()
        self._generators.append(last if now == last else now)
        is_due = saved is not None or time.monotonic() - self._noted_at > _SECONDS_BETWEEN_NOTES
        if is_due and len(self._finished) < len(self._nodes):
            self._noted_at = time.monotonic()
            self._attempt(lambda: self._note(set(saved or ()), set(), [], ""))

    def keep(self, has_started: Callable[[str], bool], saved: Collection[str] | None) -> None:
        """After a failure, store what the unfinished nodes need, and say where they will go on."""
        if self.is_on and self._finished:
            self._attempt(lambda: self._keep(has_started, set(saved or ())))
        elif self._context.payload.run.basis and not self._context.optional_store:
            say("This task has no volume and no `storage.url`, so a retry repeats all its nodes.")

    def finish(self) -> None:
        """Delete the point, so that the task runs from its start if it is cleared later."""
        if self._has_point:
            self._context.store.delete(self._context.store.resume_folder(self._task))

    def _keep(self, has_started: Callable[[str], bool], saved: set[str]) -> None:
        store, datasets, lost = self._context.store, self._datasets, dict[str, str]()
        # The failed node's inputs come first, for `runs replay`.
        unfinished = sorted(self._unfinished(), key=lambda node: not has_started(node.name))
        started = [node for node in unfinished if has_started(node.name)]
        written = dict.fromkeys(name for node in self._finished for name in node.outputs)
        needed = dict.fromkeys(name for node in unfinished for name in node.inputs)
        live = [name for name in needed if name in written and datasets.is_only_in_memory(name)]
        self._prepare_folder()
        budget = budget_for(store)
        for name in (name for name in live if name not in saved):
            why = keep_value(store, name, self._dataset(name), budget)
            lost |= {name: why} if why else {}
        as_left = set(live) - saved - lost.keys()
        sender = f"{self._task} {uuid.uuid4().hex[:8]}"
        files = datasets.files_of_this_pod([*self.point.outputs, *written])
        if not (files and datasets.send_so_far(files, sender, budget.left)):
            lost |= dict.fromkeys(written.keys() & files, "its files are too large to keep")
            sender, files = "", []
        count, cause = self._note({*saved, *as_left, *files}, as_left, started, sender)
        read = {name for node in started for name in node.inputs}
        changeable = [name for name in live if name in read and self._can_change(name)]
        self._events.emit("kept", lost=lost, changeable=changeable, sender=sender)
        following = [*self._finished, *unfinished][self._noted].name
        reason = f", because '{cause}' cannot be restored" if cause and count == self._noted else ""
        reason += f": {lost[cause]}" if reason and cause in lost else ""
        say(f"A retry goes on from the node '{following}'{reason}.")

    def _note(
        self, saved: set[str], as_left: set[str], started: list[Node], sender: str
    ) -> tuple[int, str]:
        """Write the latest point that the stored data allows. Returns `nodes_to_keep`'s answer."""
        datasets, store, earlier = self._datasets, self._context.store, self.point
        if variable := changed_variable(self._variables, str(kedro_project.PACKAGE_NAME)):
            return 0, variable
        specs, files = datasets.specs, set(datasets.files_of_this_pod(datasets.specs))
        lasting = {name for name, spec in specs.items() if spec.local} - files
        stored = saved | lasting | datasets.handoffs.keys()
        waiting = [node for node in self._unfinished() if node not in started]
        count, cause = nodes_to_keep(
            Progress(self._finished, started, waiting, specs, stored, as_left, self._can_change)
        )
        if count > self._noted:
            kept, folder = self._finished[:count], earlier.generators
            if self._generators[count] is not self._generators[0]:
                folder = f"{store.resume_folder(self._task)}/{uuid.uuid4().hex[:12]}"
                write_value(f"{store.work}/{folder}", self._generators[count])
            outputs = [name for node in kept for name in node.outputs]
            point = replace(
                earlier,
                nodes=earlier.nodes | {node.name: code_digest(node) for node in kept},
                outputs=earlier.outputs + outputs,
                values=earlier.values + sorted(saved.intersection(outputs) - files),
                versions=datasets.versions_of(earlier.outputs + outputs),
                places=earlier.places | {name: _place_of(specs[name]) for name in outputs},
                sender=sender or earlier.sender,
                generators=folder,
            )
            self._prepare_folder()
            write_point(store, self._task, point)
            self._events.emit("resume_point", nodes=list(point.nodes))
            self._noted = count
        return count, cause

    def _unfinished(self) -> list[Node]:
        done = {node.name for node in self._finished}
        return [node for node in self._nodes if node.name not in done]

    def _prepare_folder(self) -> None:
        """See to it that what is stored here gets deleted, by `finish` or by a later sweep."""
        if not self._has_point:
            self._context.store.put_off_expiry(self._context.payload.project.keep_days)
        self._has_point = True

    def _dataset(self, name: str) -> object:
        return None if self._catalog is None else instantiated(self._catalog, name)

    def _can_change(self, name: str) -> bool:
        """Of a value that has been freed, only an earlier answer can tell that it cannot."""
        if name not in self._shared and is_held(dataset := self._dataset(name)):
            self._shared[name] = shared_value(dataset) is not None
        return self._shared.get(name, True)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            say(f"The task's progress could not be stored, so a retry repeats more: {error}")


def _place_of(dataset: DatasetSpec) -> str:
    return f"{dataset.place} {digest(dataset.content)}"
