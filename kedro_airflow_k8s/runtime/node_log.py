"""Prints each node's start, time and outcome, whatever the project's logging settings."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.framework.project import settings

from kedro_airflow_k8s.runtime.handoff_dataset import HandoffError


class NodeLog:
    """A node lasts from loading its first input to saving its last output: Spark works then."""

    def __init__(self) -> None:
        self._started: dict[str, float] = {}
        self._unsaved: dict[str, set[str]] = {}
        self._failed: str | None = None
        self._process = os.getpid()

    @hook_impl
    def before_pipeline_run(self) -> None:
        # The parallel runner's workers register only the hooks that they find in the settings.
        settings.set("HOOKS", (*settings.HOOKS, self))

    @hook_impl(tryfirst=True)
    def before_dataset_loaded(self, node: Any) -> None:
        self._start(node)

    @hook_impl(tryfirst=True)
    def before_node_run(self, node: Any) -> None:
        self._start(node)

    @hook_impl(trylast=True)
    def after_node_run(self, node: Any, outputs: dict[str, Any]) -> None:
        if not outputs:
            self._finish(node.name)
        elif all(isinstance(output, Iterator) for output in outputs.values()):
            # A generator node works as its chunks are saved.
            self._unsaved[node.name].clear()
            first = next(iter(outputs))
            outputs[first] = self._finishing(node.name, outputs[first])

    @hook_impl(trylast=True)
    def after_dataset_saved(self, dataset_name: str, node: Any) -> None:
        unsaved = self._unsaved[node.name]
        if unsaved == {dataset_name}:
            self._finish(node.name)
        unsaved.discard(dataset_name)

    @hook_impl
    def on_node_error(self, node: Any) -> None:
        self._failed = self._failed or node.name
        if os.getpid() != self._process:
            self._fail(node.name)

    def report(self, error: BaseException) -> None:
        """Say which node failed, then why."""
        if name := self._failed or next(reversed(self._started), None):
            self._fail(name)
        if isinstance(error, HandoffError):
            _say(f"Error: {error}")
        else:
            _say("".join(traceback.format_exception(error)).rstrip())

    def _start(self, node: Any) -> None:
        if node.name not in self._unsaved:
            self._unsaved[node.name] = set(node.outputs)
            self._started[node.name] = time.monotonic()
            _say(f"Node {node.name} started")

    def _finish(self, name: str) -> None:
        _say(f"Node {name} finished in {self._seconds(name)}")
        del self._started[name]

    def _finishing(self, name: str, chunks: Iterator[Any]) -> Iterator[Any]:
        yield from chunks
        self._finish(name)

    def _fail(self, name: str) -> None:
        _say(f"Node {name} failed after {self._seconds(name)}")

    def _seconds(self, name: str) -> str:
        return f"{time.monotonic() - self._started.get(name, time.monotonic()):.1f} s"


def _say(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()
