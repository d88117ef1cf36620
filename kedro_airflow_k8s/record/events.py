"""Reads the events that `contract/events.py` writes. Fields and kinds may be added in format 1."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from kedro_airflow_k8s.config.values import Quantity
from kedro_airflow_k8s.contract.events import EVENT_FORMAT, EVENT_MARK

# Any line of a log may pass for an event. Within these bounds, sums of times are still dates.
_Seconds = Annotated[float, Field(gt=-1e10, lt=1e10, allow_inf_nan=False)]


@dataclass(frozen=True)
class DatasetUse:
    """A dataset as a node loaded or saved it."""

    place: str = "memory"
    path: str | None = None
    """Only of a local file."""
    version: str | None = None
    bytes: int | None = None
    """Of a local file on disk, and otherwise of the value in memory."""
    rows: int | None = None


@dataclass(frozen=True)
class Event:
    format: int
    kind: str
    task: str
    time: _Seconds
    # task_start. The kinds resumed, resume_point and not_needed have `nodes` too.
    nodes: list[str] = field(default_factory=list)
    pipeline: str = ""
    env: str = ""
    params: dict[str, object] = field(default_factory=dict)
    secret_params: list[str] = field(default_factory=list)
    code: str = ""
    """The SHA-256 of shipped code. In node_end, the digest of the node's code."""
    commit: str = ""
    python: str = ""
    spark: bool = False
    # node_start and node_end. task_end has `outcome` and `error` too.
    node: str = ""
    owner: str = ""
    """The node's task, where the check of savepoints speaks for it."""
    outcome: str = ""
    seconds: _Seconds | None = None
    cpu_seconds: _Seconds | None = None
    peak_bytes: int | None = None
    """The most memory that the node added to what its process held when it started."""
    task_peak_bytes: int | None = None
    """The most that the whole process held meanwhile, with its children, such as a JVM."""
    imported: int = 0
    """How many modules were first imported while the node ran."""
    inputs: dict[str, DatasetUse] = field(default_factory=dict)
    outputs: dict[str, DatasetUse] = field(default_factory=dict)
    error: list[str] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    """The digest of each of the node's parameters."""
    spark_values: list[str] | None = None
    """The node's inputs and outputs that held Spark's objects. None if the task could not tell."""
    # kept: what a failed task stored for its next try
    lost: dict[str, str] = field(default_factory=dict)
    changeable: list[str] = field(default_factory=list)
    sender: str = ""
    # From Airflow's worker: pod_start, pod_waiting, pod_end and incomplete
    pod: str = ""
    namespace: str = ""
    image: str = ""
    claim: str = ""
    reason: str = ""
    cause: str = ""
    detail: str = ""
    memory: Quantity | None = None
    """The memory limit, or else the request, of the pod that ended."""
    restarted: bool = False
    stale_task: str = ""


def is_event(line: str) -> bool:
    return EVENT_MARK + '{"format"' in line


def events_in(lines: Iterable[str]) -> Iterator[Event]:
    """The events among a log's lines, each once: Airflow may log a line twice."""
    for text in dict.fromkeys(line.partition(EVENT_MARK)[2] for line in filter(is_event, lines)):
        # Another thread's output may have cut into the line.
        with suppress(ValidationError):
            if (event := _adapter().validate_json(text)).format == EVENT_FORMAT:
                yield event


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)
