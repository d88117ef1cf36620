"""Reads task logs, and finds in them why a task failed."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from kedro_airflow_k8s.contract.events import EVENT_MARK
from kedro_airflow_k8s.contract.names import FINAL, OTHER_CODE
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.record.events import events_in, is_event
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.api import AirflowApi, ignoring
from kedro_airflow_k8s.remote.records import TaskRun
from kedro_airflow_k8s.remote.transport import Report, poll

_TAIL = 12
STATES_WITHOUT_LOG = ("pending", "scheduled", "queued", "upstream_failed", "removed")
_AIRFLOW_2_PREFIX = re.compile(r"^\[\d{4}-[^\]]+\] \{[^}]+\} [A-Z]+ - ")
# A deferred task's last lines are logged with a longer prefix.
_POD_LINE = re.compile(r"\[base\](?: logs:)? ?(.*)")
_NODE_FAILED = re.compile(r"Node (.+) failed after [\d.]+ s")
_OTHER_CODE = re.compile(f"Warning: ({OTHER_CODE}.*)")
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Timeout|Failure)\w*: ")
_KUBERNETES_REFUSED = re.compile(
    r'HTTP response body: .*"kind": ?"Status".*?"message": ?"(.*?)(?<!\\)"'
)
_KUBERNETES_IS_DOWN = re.compile(
    r"MaxRetryError.*host='([^']+)', port=(\d+).* url: /apis?/\S*namespaces/"
)


@dataclass(frozen=True)
class Failure:
    task_id: str
    node: str | None
    """The Kedro node that raised or was interrupted, if one was."""
    lines: tuple[str, ...]
    """The project's own lines and the exception, or else what ended the pod or the task."""

    def __str__(self) -> str:
        where = f" in the node '{self.node}'" if self.node else ""
        heading = f"The task '{self.task_id}' failed{where}" + (":" if self.lines else ".")
        return "\n".join([heading, *(f"    {line}" for line in self.lines)])


class LogReader:
    """Hands out each line of each try once, however often it is asked."""

    def __init__(self, api: AirflowApi) -> None:
        self._api = api
        self._places: dict[tuple[str, int], tuple[str | None, int]] = {}
        self._complete: set[tuple[str, int]] = set()

    def stream(
        self, look: Callable[[], tuple[bool, list[TaskRun]]], follow: bool, report: Report
    ) -> Iterator[tuple[str, str]]:
        """Yield (task id, line). `look` says whether all is over, and which tasks to read."""
        unsent: list[tuple[str, str]] = []

        def read() -> bool:
            over, tasks = look()
            for task in tasks:
                # Kept outside, so that an outage half way loses no line.
                lines = (_without_event(line) for line in self.new_lines(task))
                unsent.extend((task.task_id, line) for line in lines if line is not None)
            return over

        for over in poll(read, None if follow else 0, report, longest_pause=2):
            yield from unsent
            unsent.clear()
            if over:
                return

    def new_lines(self, task: TaskRun) -> list[str]:
        key = (task.task_id, task.attempt)
        if not task.attempt or task.state in STATES_WITHOUT_LOG or key in self._complete:
            return []
        token, seen = self._places.get(key, (None, 0))
        found: list[str] = []
        with ignoring(404):
            while True:
                lines, next_token = self._api.log(task, token)
                lines = _without_markers(lines)
                found += lines[seen:]
                moved_on = next_token not in (None, token)
                # Airflow 3 gives no token while a task is not running, though it may run on.
                token, seen = (next_token, 0) if next_token else (token, len(lines))
                # Remote log storage may send a finished log in pieces.
                if not (task.finished and moved_on and lines):
                    break
        self._places[key] = (token, seen)
        if task.finished:
            self._complete.add(key)
        return found


def failed_tasks(tasks: list[TaskRun]) -> list[TaskRun]:
    failed = sorted((task for task in tasks if task.state == "failed"), key=lambda t: t.task_id)
    # `final` only repeats that another task failed.
    return [task for task in failed if task.task_id != FINAL] or failed


def other_code_warnings(api: AirflowApi, tasks: Iterable[TaskRun]) -> list[str]:
    """What these tasks said of an image whose code is not the DAG's."""
    found: list[re.Match[str] | None] = []
    for task in tasks:
        with suppress(PluginError):
            found += map(_OTHER_CODE.search, LogReader(api).new_lines(task))
    return list(dict.fromkeys(match[1] for match in found if match))


def read_failure(api: AirflowApi, task: TaskRun) -> Failure:
    try:
        lines = LogReader(api).new_lines(task)
    except PluginError as error:
        return Failure(task.task_id, None, (f"Its log could not be read. {error}",))
    return diagnose(task.task_id, lines)


def diagnose(task_id: str, lines: list[str]) -> Failure:
    if task := RunRecord.of(events_in(lines), ended=[task_id]).tasks.get(task_id):
        node, end, pod = task.failed_node, task.latest.get("task_end"), task.latest.get("pod_end")
        said = list(end.error if end else node.error if node else ())
        if pod and not (said and pod.cause == "failed"):
            said.append(pod.detail)
        if said:
            return Failure(task_id, node.name if node else None, tuple(said))
    return _from_prose(task_id, [line for line in lines if not is_event(line)])


def _from_prose(task_id: str, lines: list[str]) -> Failure:
    """For a failure that no event explains: one of Airflow's own, or in an image of 1.0."""
    pod = [match[1] for line in lines if (match := _POD_LINE.match(line))]
    own = pod or lines
    # From the end: the pod operator may log the last second of output twice.
    for index, line in reversed(list(enumerate(own))):
        if match := _NODE_FAILED.search(line):
            return Failure(task_id, match[1], _tail(own[index + 1 :]))
    if errors := [line for line in own if line.startswith("Error: ")]:
        return Failure(task_id, None, _tail(errors[-1:]))
    # The pod never started, or was killed: then Airflow's own exception says most.
    exceptions = [line for line in lines if _EXCEPTION.match(line)][-1:]
    cause = _from_kubernetes(lines) if exceptions and not pod else []
    return Failure(task_id, None, _tail(pod + exceptions + cause or lines))


def _from_kubernetes(lines: list[str]) -> list[str]:
    """What the worker's exception leaves out, if a request to Kubernetes caused it."""
    check = "Check the cluster with `kedro airflow-k8s doctor`."
    # Airflow logs the exception that ended the task, and its causes, after this line.
    starts = (i for i, line in enumerate(lines) if line.startswith("Task failed with exception"))
    for line in lines[max(starts, default=len(lines)) :]:
        if match := _KUBERNETES_REFUSED.search(line):
            return ["Kubernetes answered: " + match[1].replace('\\"', '"'), check]
        if match := _KUBERNETES_IS_DOWN.search(line):
            return [f"Airflow could not reach Kubernetes at {match[1]}:{match[2]}.", check]
    return []


def _without_event(line: str) -> str | None:
    """None for a line that has only an event. One may follow a node's own unfinished line."""
    if not is_event(line):
        return line
    before = line.partition(EVENT_MARK)[0]
    return before if (match := _POD_LINE.match(before)) and match[1] else None


def _tail(lines: list[str]) -> tuple[str, ...]:
    return tuple(line.rstrip()[:500] for line in lines if line.strip())[-_TAIL:]


def _without_markers(lines: list[str]) -> list[str]:
    """Drop what only Airflow's own log viewer needs: folding marks, and where the log lies."""
    kept = []
    in_sources = False
    for line in lines:
        if "::group::" in line or "::endgroup::" in line:
            in_sources = "::group::Log message source details" in line
        elif not in_sources:
            kept.append(_AIRFLOW_2_PREFIX.sub("", line))
    return kept
