"""Runs a deployed DAG for a range of days."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from kedro_airflow_k8s.contract.dates import Dates
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote import calendar, deployment, runs
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.queues import ensure_pools_of
from kedro_airflow_k8s.remote.records import Run
from kedro_airflow_k8s.remote.transport import Refused, Report, poll

# Airflow notices every 30 s that a backfill has ended, and allows a DAG one at a time.
_ENDING_SECONDS = 75


@dataclass(frozen=True)
class Request:
    first: date
    last: date
    rerun: bool = False
    """Also run the days that have succeeded."""
    at_once: int | None = None
    unpause: bool = False


class Backfill:
    """Airflow 3 backfills a cron line itself. In any other case, each run is started from here."""

    def __init__(self, api: AirflowApi, dag_id: str, request: Request, report: Report) -> None:
        self._api, self._request, self._report = api, request, report
        self._dag = dag = deployment.usable_dag(api, dag_id)
        self._is_airflows = api.http.major == 3 and calendar.has_cron_line(dag)
        if request.at_once and not self._is_airflows:
            raise PluginError(
                "--max-active-runs needs Airflow 3 and a cron line. Here, the DAG's own "
                "`max_active_runs` says how many days run at once."
            )
        self._dates = self._due_dates()
        self._earlier = {run.logical_date: run for run in self.runs()}
        self.kept = [
            r for r in self._earlier.values() if r.state == "success" and not request.rerun
        ]
        """The runs that had succeeded, and are left as they are."""

    def start(self, pool_sizes: dict[str, int]) -> int:
        """Start the runs that are missing or failed, and return their number."""
        again = ("failed", "success") if self._request.rerun else ("failed",)
        earlier, api = self._earlier, self._api
        wanted = [
            dates
            for dates in self._dates
            if not (run := earlier.get(dates["logical_date"])) or run.state in again
        ]
        if wanted or not all(run.finished for run in earlier.values()):
            ensure_pools_of(api, self._dag.dag_id, pool_sizes, self._report)
            consent = deployment.Consent(self._request.unpause)
            deployment.unpause(api, self._dag, consent, self._report)
        start: Callable[[list[Dates]], None] = self._ask if self._is_airflows else self._trigger
        if wanted:
            start(wanted)
        return len(wanted)

    def runs(self) -> list[Run]:
        """The runs of the schedule's dates, oldest first, and not others of the same days."""
        own = {dates["logical_date"] for dates in self._dates}
        first, last = map(calendar.midnight, (self._request.first, self._request.last))
        found = self._api.runs(self._dag.dag_id, between=(first, last + timedelta(1, -1)))
        chosen = (r for r in found if r.logical_date in own or r.run_id.startswith("backfill__"))
        return sorted(chosen, key=lambda run: run.logical_date or first)

    @property
    def days(self) -> list[date]:
        return sorted({dates["logical_date"].date() for dates in self._dates})

    def _due_dates(self) -> list[Dates]:
        api, dag, request = self._api, self._dag, self._request
        calendar.refuse_a_day_to_come(api, request.last)
        # Checked first, as a mistyped year would be a long list.
        for day in (request.first, request.last):
            for dates in calendar.dates_between(api, dag, day, day)[:1]:
                calendar.refuse_outside_the_dag(dag, dates["logical_date"])
        found = calendar.dates_between(api, dag, request.first, request.last)
        due = [dates for dates in found if dates["data_interval_end"] <= api.http.now()]
        if not due:
            raise PluginError(
                f"The schedule of '{dag.dag_id}', {dag.schedule}, has no run from {request.first} "
                f"to {request.last} that is due. For any one day, use `runs start --date`."
            )
        for dates in (due[0], due[-1]):
            calendar.refuse_outside_the_dag(dag, dates["logical_date"])
        if later := found[len(due) :]:
            moment = f"{later[0]['logical_date']:%Y-%m-%d %H:%M} UTC"
            self._report(f"The run of {moment} is not due yet, and is left to the schedule.")
        return due

    def _ask(self, wanted: list[Dates]) -> None:
        api, dag_id, request = self._api, self._dag.dag_id, self._request
        span = wanted[0]["logical_date"], wanted[-1]["logical_date"]

        def create() -> bool:
            try:
                api.backfill(dag_id, span, request.rerun, request.at_once)
            except Refused as refusal:
                if refusal.status != 409:
                    raise
                return False
            return True

        for is_created in poll(create, _ENDING_SECONDS, self._report):
            if is_created:
                return
            if any(run.kind == "backfill" for run in api.runs(dag_id, ("queued", "running"))):
                break
        raise PluginError(
            f"Airflow allows a DAG one backfill at a time, and '{dag_id}' has one. Wait for its "
            "end, or cancel it on the DAG's page."
        )

    def _trigger(self, wanted: list[Dates]) -> None:
        api, dag_id = self._api, self._dag.dag_id
        for dates in wanted:
            if run := self._earlier.get(dates["logical_date"]):
                api.clear(run, (task.task_id for task in api.tasks(dag_id, run.run_id)))
            else:
                run_id = f"backfill-{dates['logical_date']:%Y-%m-%dT%H%M}"
                runs.start(api, dag_id, run_id, "backfill", {}, self._report, dates, exact=True)
