"""Follows the nodes inside a run's tasks, for `runs status` and `-w`."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.record.run import DONE, NodeRecord, RunRecord
from kedro_airflow_k8s.remote.job import JobStatus
from kedro_airflow_k8s.remote.recording import RecordReader
from kedro_airflow_k8s.remote.records import TaskRun
from kedro_airflow_k8s.remote.run_data import copied_events
from kedro_airflow_k8s.views.picture import printable

# Each task's log takes a request. Above this many, those that have succeeded are not opened.
_MOST_TASKS = 40


class NodeWatch:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._reader: RecordReader | None = None
        self._record = RunRecord.of([])

    def read(self, status: JobStatus, every_task: bool = False) -> RunRecord:
        """The record so far. If logs cannot be read, the tasks' states must do."""
        invocation, settings = self._invocation, self._invocation.config.run_config
        if not self._reader:
            copies = partial(copied_events, status.run, invocation.compiler.project, settings)
            in_a_cloud = settings.spark.runs_in == "outside"
            self._reader = RecordReader(invocation.connection.api, copies if in_a_cloud else None)
        tasks = status.tasks
        if len(tasks) > _MOST_TASKS and not every_task:
            tasks = [t for t in tasks if t.state != "success" or t.task_id in self._record.tasks]
        with suppress(PluginError):
            self._record = self._reader.read(tasks)
        return self._record


def inner_nodes(task: TaskRun, record: RunRecord) -> list[NodeRecord]:
    """A task's nodes, if it has several and has begun."""
    nodes = record.nodes_of(task.task_id)
    has_begun = task.state in ("running", "deferred", "success", "failed", "up_for_retry")
    return nodes if has_begun and len(nodes) > 1 else []


def waiting_reason(task: TaskRun, record: RunRecord) -> str:
    own = record.tasks.get(task.task_id)
    return printable(own.waiting) if own and not task.finished else ""


def doing(task: TaskRun, record: RunRecord) -> str:
    """What an unfinished task is at, in a few words."""
    if reason := waiting_reason(task, record):
        return f"its pod is waiting: {reason}"
    nodes = inner_nodes(task, record)
    running = [printable(node.name) for node in nodes if node.state == "running"]
    done = sum(node.state in DONE for node in nodes)
    return f"{', '.join(running)} ({done} of {len(nodes)} nodes done)" if running else ""


def news(task: TaskRun, record: RunRecord) -> Iterator[tuple[object, str]]:
    """Lines about the task's pods and nodes, each with a key by which to show it once."""
    own = record.tasks.get(task.task_id)
    yield from enumerate(own.restarts if own else ())
    if reason := waiting_reason(task, record):
        yield reason, f"its pod is waiting: {reason}"
    for node in inner_nodes(task, record):
        of_an_earlier_try = task.started and node.as_of < task.started.timestamp()
        if node.state != "pending" and (node.state in DONE or not of_an_earlier_try):
            time = "" if node.seconds is None else f" after {node.seconds:.1f}s"
            key = node.name, node.state, node.started
            yield key, f"node {printable(node.name)} {node.state}{time}"
