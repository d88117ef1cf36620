"""Airflow's REST routes, and how they differ between Airflow 3 and 2.11."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from urllib.parse import quote

from kedro_airflow_k8s.contract.dates import Dates
from kedro_airflow_k8s.contract.names import GENERATOR_TAG
from kedro_airflow_k8s.remote.records import (
    Connection,
    Dag,
    DagImportError,
    Fields,
    Pool,
    Run,
    TaskGraph,
    TaskRun,
)
from kedro_airflow_k8s.remote.transport import PAGE, Refused, Transport

Span = tuple[datetime, datetime]
EVERY = "~"
"""Stands for every DAG, or every run."""
_DETAILS = ("doc_md", "start_date", "end_date")


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


def _path(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='')}" for part in parts)


def dag_url(host: str, dag_id: str) -> str:
    """The DAG's page. Airflow 2.11 redirects from here to its grid."""
    return host.rstrip("/") + _path("dags", dag_id)


class AirflowApi:
    def __init__(self, transport: Transport) -> None:
        self.http = transport

    def run_url(self, dag_id: str, run_id: str) -> str:
        if self.http.major == 3:
            return dag_url(self.http.host, dag_id) + _path("runs", run_id)
        return f"{dag_url(self.http.host, dag_id)}/grid?dag_run_id={quote(run_id, safe='')}"

    def dags(self) -> Iterator[Dag]:
        query = {"order_by": "dag_id"}
        return map(Dag.read, self.http.pages("/dags", "dags", to="list DAGs", query=query))

    def compiled_dags(self) -> list[Dag]:
        return [dag for dag in self.dags() if dag.tag(GENERATOR_TAG) is not None]

    def dag(self, dag_id: str) -> Dag | None:
        """The DAG, with the documentation of the version whose tasks a new run would get."""
        to = f"read the DAG '{dag_id}'"
        with ignoring(404):
            fields = self.http.call("GET", _path("dags", dag_id), to=to)
            with ignoring(404):
                details = self.http.call("GET", _path("dags", dag_id, "details"), to=to)
                fields |= {key: details.get(key) for key in _DETAILS}
            return Dag.read(fields)
        return None

    def dag_if_allowed(self, dag_id: str) -> tuple[Dag | None, Refused | None]:
        """The DAG, or Airflow's refusal to show it.

        Airflow checks permissions first, so a login that has only some DAGs is refused one that
        does not exist yet.
        """
        try:
            return self.dag(dag_id), None
        except Refused as refusal:
            if refusal.status != 403:
                raise
            return None, refusal

    def connection(self, connection_id: str) -> Connection | None:
        """The connection, if it is in Airflow's database."""
        with ignoring(404):
            to = f"read the connection '{connection_id}'"
            fields = self.http.call("GET", _path("connections", connection_id), to=to)
            return Connection(fields["conn_type"] or "", fields.get("extra") or "")
        return None

    def set_paused(self, dag_id: str, is_paused: bool) -> None:
        to = f"{'pause' if is_paused else 'unpause'} the DAG '{dag_id}'"
        self.http.call("PATCH", _path("dags", dag_id), to=to, body={"is_paused": is_paused})

    def request_parse(self, dag: Dag) -> None:
        # 409: a request is pending. 403 and 404: the regular scan will have to do.
        with ignoring(403, 404, 409):
            self.http.call("PUT", _path("parseDagFile", dag.file_token), to="parse a DAG file")

    def import_errors(self) -> list[DagImportError]:
        with ignoring(403):
            pages = self.http.pages("/importErrors", "import_errors", to="list import errors")
            return list(map(DagImportError.read, pages))
        return []

    def task_graph(self, dag_id: str) -> TaskGraph:
        to = f"list the tasks of '{dag_id}'"
        with ignoring(404):
            return TaskGraph(self.http.call("GET", _path("dags", dag_id, "tasks"), to=to)["tasks"])
        return TaskGraph([])

    def trigger(self, dag_id: str, run_id: str, dates: Dates, conf: Fields) -> Run:
        """Start a run. It is safe to repeat: Airflow answers 409 to a run id that it has."""
        body = {"dag_run_id": run_id, "conf": conf} | {k: v.isoformat() for k, v in dates.items()}
        to = f"start a run of '{dag_id}'"
        return Run.read(self.http.call("POST", _path("dags", dag_id, "dagRuns"), to=to, body=body))

    def run(self, dag_id: str, run_id: str) -> Run | None:
        with ignoring(404):
            path = _path("dags", dag_id, "dagRuns", run_id)
            return Run.read(self.http.call("GET", path, to=f"read the run '{run_id}'"))
        return None

    def backfill(self, dag_id: str, span: Span, rerun: bool, at_once: int | None) -> None:
        """Only on Airflow 3. It answers 409 while the DAG has another backfill."""
        body = {
            "dag_id": dag_id,
            "from_date": span[0].isoformat(),
            "to_date": span[1].isoformat(),
            "reprocess_behavior": "completed" if rerun else "failed",
            **({"max_active_runs": at_once} if at_once else {}),
        }
        self.http.call("POST", "/backfills", to=f"backfill '{dag_id}'", body=body, repeatable=False)

    def runs(
        self, dag_id: str, states: Iterable[str] = (), between: Span | None = None
    ) -> Iterator[Run]:
        """The DAG's runs, newest first. `between` limits their logical dates."""
        is_3 = self.http.major == 3
        due, date = ("run_after", "logical_date") if is_3 else ("execution_date",) * 2
        query = {"order_by": f"-{due}", "state": list(states)}
        if between:
            query |= {f"{date}_gte": between[0].isoformat(), f"{date}_lte": between[1].isoformat()}
        path = _path("dags", dag_id, "dagRuns")
        return map(Run.read, self.http.pages(path, "dag_runs", to="list runs", query=query))

    def fail_run(self, run: Run) -> None:
        path = _path("dags", run.dag_id, "dagRuns", run.run_id)
        self.http.call("PATCH", path, to=f"cancel the run '{run.run_id}'", body={"state": "failed"})

    def tasks(self, dag_id: str, run_id: str, **filters: str | list[str]) -> list[TaskRun]:
        path = _path("dags", dag_id, "dagRuns", run_id, "taskInstances")
        found: dict[tuple[str, str, str], TaskRun] = {}
        # Airflow 2 pages through these in no fixed order, so a row that changes meanwhile can
        # come twice and push another out.
        for _ in range(3):
            rows = list(self.http.pages(path, "task_instances", to="list tasks", query=filters))
            walk = {(t.dag_id, t.run_id, t.task_id): t for t in map(TaskRun.read, rows)}
            found |= walk
            if len(rows) <= PAGE or len(found) >= len(rows):
                break
        return list(found.values())

    def fail_task(self, task: TaskRun) -> None:
        path = _path("dags", task.dag_id, "dagRuns", task.run_id, "taskInstances", task.task_id)
        body = {"new_state": "failed"} | ({"dry_run": False} if self.http.major == 2 else {})
        with ignoring(409):  # It has failed already.
            self.http.call("PATCH", path, to=f"stop the task '{task.task_id}'", body=body)

    def clear(self, run: Run, task_ids: Iterable[str]) -> None:
        body = {
            "dag_run_id": run.run_id,
            "task_ids": sorted(task_ids),
            "only_failed": False,
            "reset_dag_runs": True,
            "dry_run": False,
        }
        path = _path("dags", run.dag_id, "clearTaskInstances")
        # A second clear would restart the tasks that the first one set going.
        self.http.call("POST", path, to=f"retry '{run.run_id}'", body=body, repeatable=False)

    def xcom(self, run: Run, task_id: str, key: str) -> object:
        """None if there is none, or if the login may not read it."""
        path = _path("dags", run.dag_id, "dagRuns", run.run_id, "taskInstances", task_id)
        with ignoring(403, 404):
            to, query = f"read an XCom of '{task_id}'", {"stringify": "false"}
            return self.http.call("GET", path + _path("xcomEntries", key), to=to, query=query)[
                "value"
            ]
        return None

    def variable(self, key: str) -> str | None:
        """None if there is none, or if the login may not read it."""
        with ignoring(403, 404):
            fields = self.http.call("GET", _path("variables", key), to=f"read the Variable {key}")
            return str(fields["value"])
        return None

    def log(self, task: TaskRun, token: str | None) -> tuple[list[str], str | None]:
        """The lines after `token`, and the token for those that follow, if Airflow gives one."""
        path = _path("dags", task.dag_id, "dagRuns", task.run_id, "taskInstances", task.task_id)
        fields = self.http.call(
            "GET",
            path + _path("logs", task.attempt),
            to=f"read the log of '{task.task_id}'",
            query={"token": token} if token else None,
        )
        read = _lines_of_events if self.http.major == 3 else _lines_of_repr
        return list(read(fields["content"])), fields.get("continuation_token")

    def pools(self) -> list[Pool]:
        return list(map(Pool.read, self.http.pages("/pools", "pools", to="list pools")))

    def create_pool(self, name: str, slots: int) -> None:
        body = {"name": name, "slots": slots, "include_deferred": True}
        with ignoring(409):  # Another upload was quicker.
            self.http.call("POST", "/pools", to=f"create the pool '{name}'", body=body)

    def resize_pool(self, name: str, slots: int) -> None:
        name_key = "pool" if self.http.major == 3 else "name"
        body = {name_key: name, "slots": slots, "include_deferred": True}
        self.http.call("PATCH", _path("pools", name), to=f"resize the pool '{name}'", body=body)


def _lines_of_events(events: list[str | Fields]) -> Iterator[str]:
    for event in events:
        if isinstance(event, str):
            yield from event.splitlines()
            continue
        yield from str(event.get("event", "")).splitlines()
        for error in event.get("error_detail") or ():
            yield from f"{error.get('exc_type')}: {error.get('exc_value')}".splitlines()


def _lines_of_repr(content: str) -> Iterator[str]:
    """The lines of a log that Airflow 2 sent as the repr of a list of (host, text) pairs."""
    try:
        texts = [text for _, text in ast.literal_eval(content)]
    except (ValueError, SyntaxError, TypeError):
        texts = [content]
    for text in texts:
        yield from text.strip("\n").splitlines()
