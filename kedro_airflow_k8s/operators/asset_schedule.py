"""Gives a run that assets triggered the dates of their event, and other days runs of their own.

While a DAG is busy, Airflow makes one run for many events. That run is told only of those up to
the first, and the others wait for some later event to start another run.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from kedro_airflow_k8s.contract.dates import Dates, encode_dates
from kedro_airflow_k8s.contract.features import AssetSchedule
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import CONF_DATES, CONF_OTHER_DAYS
from kedro_airflow_k8s.operators.assets import asset_at
from kedro_airflow_k8s.operators.compat import (
    Asset,
    Context,
    TriggerDagRunOperator,
    is_airflow_3,
)
from kedro_airflow_k8s.operators.dates import read_dates
from kedro_airflow_k8s.operators.other_runs import run_exists
from kedro_airflow_k8s.operators.project import Extension, KedroProject
from kedro_airflow_k8s.operators.this_run import run_conf


class AssetEvent(NamedTuple):
    at: float
    uri: str
    dates: Dates | None

    @classmethod
    def of(cls, event: Any, uri: str) -> "AssetEvent":
        dates = read_dates((event.extra or {}).get(CONF_DATES))
        return cls(event.timestamp.timestamp(), uri, dates)

    @property
    def day(self) -> date | None:
        return self.dates["logical_date"].date() if self.dates else None


def reached(
    events: list[AssetEvent], known: list[AssetEvent], uris: Sequence[str]
) -> list[AssetEvent]:
    """The events of days that each of these assets has got to, as far as `known` tells."""
    days = ([event.day for event in known if event.day and event.uri == uri] for uri in uris)
    last = min(map(max, filter(None, days)), default=date.max)
    return [event for event in events if event.day and event.day <= last]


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
        """The dates of the newest event whose day every asset has reached, or of the newest."""
        events = [event for event in self.events(context) if event.dates]
        chosen = reached(events, events, self.settings.dated) or events
        return chosen[-1].dates if chosen else None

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

    def events_to_run(self, context: Context) -> list[AssetEvent]:
        """The run's events, and those before its start that no run is made for, oldest first."""
        if not (told := self.events(context)):
            return []
        history = [event for uri in self.settings.uris for event in events_of(uri, context)]
        history.sort(key=lambda event: event.at)
        # After a Clear, the later events have had their runs.
        began = 0 if context["dag_run"].clear_number else context["dag_run"].start_date.timestamp()
        later = [event for event in history if told[-1].at < event.at <= began]
        ready = reached(told, history, self.settings.dated)
        ready += reached(later, history, self.settings.uris)
        for event in (*told, *later):
            if event.day and event not in ready:
                note = "%s is left to a later run: not every asset has got to that day."
                context["task"].log.warning(note, event.day)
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
        events = self.project.extension(TriggerDates).events_to_run(context)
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
