"""Records each node's start and end, as events and in words, and knows which have not ended."""

import mmap
import os
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable

from kedro.framework.hooks import hook_impl
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.events import parameter_digest
from kedro_airflow_k8s.contract.names import is_parameter
from kedro_airflow_k8s.errors import traceback_if_asked
from kedro_airflow_k8s.kedro_api.node_code import code_digest
from kedro_airflow_k8s.runtime.error_lines import error_lines, own_error
from kedro_airflow_k8s.runtime.events import TaskEvents, say
from kedro_airflow_k8s.runtime.spark_sightings import holds_spark, outside_spark
from kedro_airflow_k8s.runtime.supervisor import raise_if_stopped
from kedro_airflow_k8s.runtime.task_context import TaskContext
from kedro_airflow_k8s.runtime.usage import Meter, size_of

Describe = Callable[[str, bool], dict[str, object]]
"""Says where a dataset is, given its name and whether it was loaded."""


class NodeLog:
    """Times a node from its first load to its last save, since Spark does its work in those."""

    def __init__(self, context: TaskContext, nodes: list[str], events: TaskEvents) -> None:
        self.unfinished = set(nodes)
        self.describe: Describe = lambda name, loaded: {}
        self._project, self._events = context.project, events
        self._nodes: dict[str, Node] = {}
        self._position = {name: i for i, name in enumerate(nodes)}
        self._runner = context.payload.task.runner
        self._folds = self._runner == "sequential" and not context.payload.run.local
        self._meter = Meter()
        self._sizes: dict[str, dict[str, int]] = defaultdict(dict)
        self._parameters: dict[str, str] = {}
        self._spark_values: dict[str, set[str]] = defaultdict(set)
        self._running = self._modules_before = 0
        # Shared with the parallel runner's workers, in which the hooks fire.
        self._started, self._cpu_before, self._cpu, self._memory_before, self._rise, self._peak = (
            memoryview(mmap.mmap(-1, 8 * len(nodes))).cast("d") for _ in range(6)
        )
        self._raised = mmap.mmap(-1, len(nodes))
        self._is_spark_task, self._has_warned = context.payload.task.spark, mmap.mmap(-1, 1)

    @hook_impl(tryfirst=True)
    def before_node_run(self, node: Node) -> None:
        raise_if_stopped()
        # A node may run another pipeline in a session of its own, which has these hooks too.
        if node.name in self._position and not self._started[self._position[node.name]]:
            self._start(node)

    before_dataset_loaded = before_node_run

    @hook_impl(tryfirst=True)
    def after_dataset_loaded(self, dataset_name: str, data: object, node: Node) -> None:
        if not is_parameter(dataset_name) and holds_spark(data):
            self._spark_values[node.name].add(dataset_name)
            if not (self._is_spark_task or self._has_warned[0]):
                self._has_warned[0] = True
                say(outside_spark(node, dataset_name))
        if not self._sizes[dataset_name]:
            self._sizes[dataset_name] = size_of(data)
        if is_parameter(dataset_name) and dataset_name not in self._parameters:
            self._parameters[dataset_name] = parameter_digest(data)

    @hook_impl(tryfirst=True)
    def before_dataset_saved(self, dataset_name: str, data: object, node: Node) -> None:
        raise_if_stopped()
        self._sizes[dataset_name] = size_of(data)
        if holds_spark(data):
            self._spark_values[node.name].add(dataset_name)
        self.after_node_run(node)

    @hook_impl(trylast=True)
    def after_node_run(self, node: Node) -> None:
        if self._runner == "parallel" and node.name in self._position:
            self._measure(self._position[node.name])

    @hook_impl(tryfirst=True)
    def on_node_error(self, node: Node) -> None:
        if node.name in self._position:
            self._raised[self._position[node.name]] = True
            self.after_node_run(node)

    def has_started(self, name: str) -> bool:
        return bool(self._started[self._position[name]])

    def node_done(self, node: Node) -> None:
        raise_if_stopped()
        if node.name in self.unfinished:
            self.unfinished.discard(node.name)
            self._end(node.name, "succeeded", "finished in", code=code_digest(node))
            self._events.tell_airflow(f"after the node '{node.name}'")

    def watch(self, nodes: list[Node], describe: Describe) -> None:
        self._nodes, self.describe = {node.name: node for node in nodes}, describe

    def report(self, error: BaseException) -> list[str]:
        """Say which node failed and where, then give the whole traceback. Returns the former."""
        lines, running = error_lines(error, self._project), self._under_way()
        if name := max(running, key=running.__getitem__, default=None):
            self._end(name, "failed", "failed after", error=lines)
        self._events.tell_airflow("\n".join([f"in the node '{name}':" if name else "", *lines]))
        if ours := own_error(error):
            say(f"{traceback_if_asked(ours)}Error: {ours}")
        else:
            whole = "".join(traceback.format_exception(error)).rstrip()
            folded = ["::group::The whole traceback", whole, "::endgroup::"]
            say(*lines, *folded if self._folds else [whole])
        return lines

    def report_stop(self) -> None:
        for name in self._under_way():
            self._end(name, "interrupted", "was interrupted after")

    def _under_way(self) -> dict[str, tuple[int, float]]:
        return {
            name: (self._raised[i], self._started[i])
            for name, i in self._position.items()
            if self._started[i] and name in self.unfinished
        }

    def _start(self, node: Node) -> None:
        i = self._position[node.name]
        if self._meter.process != os.getpid():
            self._meter = Meter()
        self._running += 1
        self._modules_before = len(sys.modules)
        if self._runner != "thread" or self._running == 1:
            self._meter.forget_peak()
        self._memory_before[i] = self._meter.peak_bytes()
        self._started[i], self._cpu_before[i] = time.monotonic(), self._meter.cpu_seconds()
        self._events.tell_airflow(f"in the node '{node.name}'")
        # Airflow logs a line only once it has seen the next, so the event is not the last.
        lines = [self._events.line("node_start", node=node.name), f"Node {node.name} started"]
        say(*[f"::group::{node.name}"] * self._folds, *lines)

    def _measure(self, i: int) -> None:
        cpu, memory = self._meter.children(time.monotonic() - self._started[i])
        self._cpu_before[i] -= cpu
        self._cpu[i] = self._meter.cpu_seconds() - self._cpu_before[i]
        peak = self._meter.peak_bytes()
        self._rise[i] = max(self._rise[i], peak - self._memory_before[i])
        self._peak[i] = max(self._peak[i], peak + memory)

    def _end(self, name: str, outcome: str, words: str, **values: object) -> None:
        i, node = self._position[name], self._nodes.get(name)
        seconds = time.monotonic() - self._started[i] if self._started[i] else 0.0
        if self._runner != "parallel":
            self._measure(i)
        self._running -= 1
        written = node.outputs if node and outcome == "succeeded" else []
        read = node.inputs if node else []
        if parameters := {k: self._parameters[k] for k in read if k in self._parameters}:
            values["parameters"] = parameters
        # The parallel runner's workers saw the values, and this process did not.
        if self._runner != "parallel":
            values["spark_values"] = sorted(self._spark_values[name])
        imported = len(sys.modules) - self._modules_before
        if self._runner == "sequential" and self._started[i] and imported > 0:
            values["imported"] = imported
        event = self._events.line(
            "node_end",
            node=name,
            outcome=outcome,
            seconds=round(seconds, 3),
            cpu_seconds=round(self._cpu[i], 3),
            peak_bytes=int(self._rise[i]),
            task_peak_bytes=int(self._peak[i]),
            inputs=self._datasets(read, loaded=True),
            outputs=self._datasets(written, loaded=False),
            **values,
        )
        say(event, *["::endgroup::"] * self._folds, f"Node {name} {words} {seconds:.1f} s")

    def _datasets(self, names: list[str], loaded: bool) -> dict[str, object]:
        own = (name for name in names if not is_parameter(name))
        return {name: {**self._sizes[name], **self.describe(name, loaded)} for name in own}
