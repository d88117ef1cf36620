"""Gives a run that assets triggered the dates of their event, and other days runs of their own.

While a DAG is busy, Airflow makes one run for many events. That run is told only of those up to
the first, and the others wait for some later event to start another run.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from kedro_airflow_k8s.contract.dates import Dates, encode_dates
from kedro_airflow_k8s.contract.features import AssetSchedule
from kedro_airflow_k8s.contract.names import CONF_DATES, CONF_OTHER_DAYS, digest
from kedro_airflow_k8s.operators.assets import asset_at
from kedro_airflow_k8s.operators.compat import (
    Asset,
    Context,
    TriggerDagRunOperator,
    is_airflow_3,
)
from kedro_airflow_k8s.operators.dates import read_dates
from kedro_airflow_k8s.operators.other_runs import run_exists
from kedro_airflow_k8s.operators.project import Extension, KedroProject, run_conf


class AssetEvent(NamedTuple):
    at: float
    uri: str
    dates: Dates | None

    @classmethod
    def of(cls, event: Any, uri: str) -> "AssetEvent":
        dates = read_dates((event.extra or {}).get(CONF_DATES))
        return cls(event.timestamp.timestamp(), uri, dates)


def is_triggered_by_assets(context: Context) -> bool:
    return str(context["run_id"]).startswith(("asset_triggered__", "dataset_triggered__"))


def events_of(uri: str, context: Context) -> Iterator[AssetEvent]:
    """Every event of the asset, newest first."""
    asset, known = asset_at(uri, None), context["inlet_events"]
    # On Airflow 3 the task has no such inlet: a reference as an inlet can fail it.
    found = (type(known)([asset]) if is_airflow_3() else known)[asset]
    return (AssetEvent.of(event, uri) for event in reversed(list(found)))


class TriggerDates(Extension[AssetSchedule]):
    def dates(self, context: Context) -> Dates | None:
        """Those of the newest event that has any."""
        dated = [event for event in self.events(context) if event.dates]
        return dated[-1].dates if dated else None

    def events(self, context: Context) -> list[AssetEvent]:
        """The events that the run was made for, oldest first."""
        if not is_triggered_by_assets(context):
            return []
        told = context["triggering_asset_events" if is_airflow_3() else "triggering_dataset_events"]
        events = [
            AssetEvent.of(event, getattr(asset, "uri", asset))
            for asset, own in told.items()
            if isinstance(asset, Asset | str)
            for event in own
        ]
        # Airflow 3 tells a run nothing of an asset that its schedule only refers to.
        for uri in (
            {*self.settings.uris} - {event.uri for event in events} if is_airflow_3() else ()
        ):
            due = context["dag_run"].run_after.timestamp()
            events += [event for event in events_of(uri, context) if event.at <= due][:1]
        return sorted(events, key=lambda event: event.at)

    def events_held_back(self, after: float, context: Context) -> list[AssetEvent]:
        """The events that came before the run began, but that no run is made for."""
        began, found, latest = context["dag_run"].start_date.timestamp(), list[AssetEvent](), []
        for uri in self.settings.uris:
            events = list(events_of(uri, context))
            found += takewhile(lambda event: event.at > after, events)
            days = [event.dates["logical_date"].date() for event in events if event.dates]
            latest += [max(days)] if days else []
        ready = []
        for event in sorted(found, key=lambda event: event.at):
            if event.dates and event.at <= began:
                if (day := event.dates["logical_date"].date()) <= min(latest):
                    ready.append(event)
                else:
                    note = "%s is left to the next run: not every asset has got to that day."
                    context["task"].log.warning(note, day)
        return ready


class StartOtherDaysOperator(TriggerDagRunOperator):
    """Starts a run for the next day that has no run of its own, and hands it the days after that.

    Airflow 3 lets a task start only one run.
    """

    def __init__(self, *, project: KedroProject, **kwargs: object) -> None:
        dag = project.workflow.dag
        inlets = [] if is_airflow_3() else [Asset(uri=uri) for uri in dag.schedule or ()]
        super().__init__(trigger_dag_id=dag.dag_id, inlets=inlets, **kwargs)
        self.project = project

    def execute(self, context: Context) -> None:
        days = run_conf(context).get(CONF_OTHER_DAYS) or self.other_days(context)
        if days := [day for day in days if not run_exists(day["run_id"], context)]:
            self.log.info("These runs follow: %s", ", ".join(day["run_id"] for day in days))
            self.trigger_run_id = days[0]["run_id"]
            self.conf = {CONF_DATES: days[0]["dates"], CONF_OTHER_DAYS: days[1:]}
            super().execute(context)

    def other_days(self, context: Context) -> list[dict[str, Any]]:
        """A run for each set of macros that some event gives, and that this run does not have."""
        schedule = self.project.extension(TriggerDates)
        # After a Clear, the later events have had their runs.
        if (events := schedule.events(context)) and not context["dag_run"].clear_number:
            events += schedule.events_held_back(events[-1].at, context)
        newest = {
            digest(self.project.macros(context, event.dates)): (event.dates, event)
            for event in events
            if event.dates
        }
        newest.pop(digest(self.project.macros(context, self.project.dates(context))), None)
        days: list[dict[str, Any]] = []
        for dates, event in sorted(newest.values(), key=lambda pair: pair[0]["logical_date"]):
            day = f"{dates['logical_date']:%Y-%m-%d}"
            if day < self.project.workflow.dag.start_date:
                self.log.warning("%s gets no run: it lies before the DAG's start_date.", day)
            else:
                # The next run that assets trigger is told of this event too, and finds this id.
                run_id = f"assets_of_{day}_{digest([event.uri, event.at])}"
                days.append({"run_id": run_id, "dates": encode_dates(dates)})
        return days
