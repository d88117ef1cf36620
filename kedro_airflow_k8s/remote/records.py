"""What Airflow says of DAGs, runs, tasks and pools, in one shape for both of its APIs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AliasChoices, AliasPath, Field, TypeAdapter

from kedro_airflow_k8s.contract.names import (
    CONF_JOB,
    CONF_PARAMS,
    CONF_PREFIX,
    NODES_HEADING,
    SENSOR_OPERATOR,
    ZONE_HEADING,
)

Fields = dict[str, Any]
R = TypeVar("R", bound="_Record")

FAILED_STATES = ("failed", "upstream_failed")
_FINISHED_STATES = ("success", "skipped", "removed", *FAILED_STATES)
_INTERVAL = [AliasPath("schedule_interval", key) for key in ("value", "__type")]
_NEXT_DUE = ("next_dagrun_run_after", "next_dagrun_create_after")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _from(*keys: str | AliasPath) -> object:
    """Airflow's names for a field. The first that has a value is taken."""
    return Field(validation_alias=AliasChoices(*keys))


class _Record:
    @classmethod
    def read(cls: type[R], fields: Fields) -> R:
        """A field that Airflow leaves empty takes its default."""
        given = {key: value for key, value in fields.items() if value not in (None, "")}
        record: R = _adapter(cls).validate_python(given)
        return record


@dataclass(frozen=True)
class Dag(_Record):
    dag_id: str
    tags: tuple[Fields, ...] = ()
    paused: Annotated[bool, _from("is_paused")] = False
    is_active: bool = True
    is_stale: bool = False
    has_import_errors: bool = False
    schedule: Annotated[str | None, _from("timetable_summary", *_INTERVAL)] = None
    file: Annotated[str, _from("fileloc")] = ""
    bundle: Annotated[str | None, _from("bundle_name")] = None
    bundle_version: str | None = None
    file_in_bundle: Annotated[str, _from("relative_fileloc")] = ""
    file_token: str = ""
    parsed_at: Annotated[datetime | None, _from("last_parsed_time")] = None
    doc: Annotated[str, _from("doc_md")] = ""
    start_date: datetime | None = None
    end_date: datetime | None = None
    next_date: Annotated[datetime | None, _from("next_dagrun_data_interval_start")] = None
    next_interval_end: Annotated[datetime | None, _from("next_dagrun_data_interval_end")] = None
    next_due: Annotated[datetime | None, _from(*_NEXT_DUE)] = None

    @property
    def zone(self) -> str:
        """From the DAG's documentation, since Airflow 3's API gives the server's own zone."""
        found = re.search(rf"(?m)^{ZONE_HEADING}`([^`]+)`", self.doc)
        return found[1] if found else "UTC"

    @property
    def usable(self) -> bool:
        """False when its file is gone or no longer imports."""
        return self.is_active and not (self.is_stale or self.has_import_errors)

    def tag(self, name: str) -> str | None:
        """The value of the tag `name:value`."""
        tags: list[str] = [tag["name"] for tag in self.tags]
        return next((t.partition(":")[2] for t in tags if t.startswith(f"{name}:")), None)


class TaskGraph:
    """The edges between a DAG's tasks, and the pools that they use."""

    def __init__(self, tasks: Iterable[Fields]) -> None:
        self.clean_up: set[str] = set()
        """The tasks that run after a failure too."""
        self.pools: dict[str, int] = {}
        """The most slots that one task takes, for each pool but Airflow's default."""
        self.tasks: set[str] = set()
        self.has_sensors = False
        self.nodes: dict[str, list[str]] = {}
        """The Kedro nodes of each fused task."""
        self.children: dict[str, list[str]] = defaultdict(list)
        self.parents: dict[str, list[str]] = defaultdict(list)
        for task in tasks:
            self.tasks.add(task["task_id"])
            self.has_sensors |= task.get("operator_name") == SENSOR_OPERATOR
            if (doc := task.get("doc_md") or "").startswith(NODES_HEADING):
                self.nodes[task["task_id"]] = re.findall(r"(?m)^- `(.*)`$", doc)
            for child in task.get("downstream_task_ids") or ():
                self.children[task["task_id"]].append(child)
                self.parents[child].append(task["task_id"])
            if (pool := task.get("pool")) and pool != "default_pool":
                self.pools[pool] = max(self.pools.get(pool, 1), int(task.get("pool_slots") or 1))
            if "all_done" in str(task.get("trigger_rule")).lower():
                self.clean_up.add(task["task_id"])

    def below(self, task_ids: Iterable[str]) -> set[str]:
        found: set[str] = set()
        pending = list(task_ids)
        while pending:
            new = set(self.children[pending.pop()]) - found
            found |= new
            pending += new
        return found


@dataclass(frozen=True)
class Run(_Record):
    dag_id: str
    run_id: Annotated[str, _from("dag_run_id")]
    state: str
    conf: Fields = field(default_factory=dict)
    kind: Annotated[str, _from("run_type")] = ""
    logical_date: datetime | None = None
    due: Annotated[datetime | None, _from("run_after", "logical_date")] = None
    started: Annotated[datetime | None, _from("start_date")] = None
    ended: Annotated[datetime | None, _from("end_date")] = None

    @property
    def finished(self) -> bool:
        return self.state in ("success", "failed")

    @property
    def job(self) -> Fields:
        """What the client that started the run wrote about it."""
        job = self.conf.get(CONF_JOB)
        return job if isinstance(job, dict) else {}

    @property
    def params(self) -> Fields:
        """The Kedro parameters that its conf gives."""
        plain = {
            k: v for k, v in self.conf.items() if not k.startswith(CONF_PREFIX) and v is not None
        }
        given = self.conf.get(CONF_PARAMS)
        return plain | (given if isinstance(given, dict) else {})

    @property
    def display_name(self) -> str:
        return str(self.job.get("display_name") or "").strip() or self.dag_id


@dataclass(frozen=True)
class TaskRun(_Record):
    """One task in one run."""

    dag_id: str
    run_id: Annotated[str, _from("dag_run_id")]
    task_id: str
    state: str = "pending"
    """Airflow's state, or `pending` where Airflow has none."""
    attempt: Annotated[int, _from("try_number")] = 0
    pool: str = "default_pool"
    slots: Annotated[int, _from("pool_slots")] = 1
    priority: Annotated[int, _from("priority_weight")] = 0
    logical_date: Annotated[datetime | None, _from("logical_date", "execution_date")] = None
    started: Annotated[datetime | None, _from("start_date")] = None
    ended: Annotated[datetime | None, _from("end_date")] = None

    @property
    def finished(self) -> bool:
        return self.state in _FINISHED_STATES


@dataclass(frozen=True)
class Pool(_Record):
    name: str
    slots: int
    used: Annotated[int, _from("occupied_slots")]
    waiting: Annotated[int, _from("scheduled_slots")]
    counts_deferred: Annotated[bool, _from("include_deferred")] = False


@dataclass(frozen=True)
class DagImportError(_Record):
    file: Annotated[str, _from("filename")] = ""
    seen_at: Annotated[datetime | None, _from("timestamp")] = None
    trace: Annotated[str, _from("stack_trace")] = ""

    @property
    def cause(self) -> str:
        """The line of the traceback that names the exception."""
        lines = self.trace.strip().splitlines() or ["no cause given"]
        last_frame = max(
            (n for n, line in enumerate(lines) if line.startswith("  File")), default=-1
        )
        message = [line for line in lines[last_frame + 1 :] if not line.startswith("    ")]
        return " ".join(" ".join(message or lines[-1:]).split())[:500]


class Connection(NamedTuple):
    kind: str
    extra: str
    """JSON, in which Airflow hides the secrets."""
