"""Reads a run's record from the events in its tasks' logs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from kedro_airflow_k8s.contract.names import CHECK_TASK, CREATE_CLUSTER, DELETE_CLUSTER, FINAL
from kedro_airflow_k8s.record.events import Event, events_in, is_event
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.logs import STATES_WITHOUT_LOG, LogReader
from kedro_airflow_k8s.remote.records import TaskRun

Copies = Callable[[], Iterable[str]]
"""Gives the lines of the copies of events in the run's store."""


def runs_nodes(task_id: str) -> bool:
    """The plugin's other tasks have an underscore in their ids, which no node's task has."""
    is_ours = "_" in task_id or task_id in (FINAL, CREATE_CLUSTER, DELETE_CLUSTER)
    return task_id == CHECK_TASK or not is_ours


class RecordReader:
    """Follows each try's log while it grows, and reads it whole once the try has ended."""

    def __init__(self, api: AirflowApi, copies: Copies | None = None) -> None:
        self._copies = copies
        self._live_logs, self._whole_logs = LogReader(api), LogReader(api)
        self._lines: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._copied: list[Event] = []
        self._looked_for: set[tuple[str, int]] = set()

    def read(self, tasks: Sequence[TaskRun]) -> RunRecord:
        """The record of these tasks, and of those that were given before."""
        tasks = [task for task in tasks if runs_nodes(task.task_id) and task.attempt]
        for task in (task for task in tasks if task.state not in STATES_WITHOUT_LOG):
            earlier = (replace(task, attempt=n, state="failed") for n in range(1, task.attempt))
            for each in (*earlier, task):
                self._read_try(each)
        tries = (lines for own in self._lines.values() for _, lines in sorted(own.items()))
        events = list(events_in(line for lines in tries for line in lines))
        logged = {event.task for event in events if event.kind == "task_start"}
        silent = {(t.task_id, t.attempt) for t in tasks if t.finished and t.task_id not in logged}
        if self._copies and not silent <= self._looked_for:
            self._looked_for |= silent
            self._copied = list(events_in(self._copies()))
        events += [event for event in self._copied if event.task not in logged]
        return RunRecord.of(events, ended={task.task_id for task in tasks if task.finished})

    def _read_try(self, task: TaskRun) -> None:
        tries = self._lines[task.task_id]
        if not task.finished:
            tries[task.attempt] += filter(is_event, self._live_logs.new_lines(task))
        # Airflow merges a triggerer's lines among those already read, which can hide new ones.
        elif whole := list(filter(is_event, self._whole_logs.new_lines(task))):
            tries[task.attempt] = whole
