"""The dates that a DAG's schedule gives its runs. A run's day is its `ds`, which is in UTC."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from kedro_airflow_k8s.contract.dates import DATE_NAMES, Dates
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.records import Dag

_FIRST_YEAR = 1900
_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.utc)


def ticks(schedule: str | None, zone: str, start: datetime) -> Iterator[datetime] | None:
    """The times of a cron line from `start` on, in UTC. None for any other kind of schedule."""
    before = (start - timedelta(seconds=1)).astimezone(ZoneInfo(zone))
    try:
        found = CronSim(_PRESETS.get(schedule or "", schedule or ""), before)
    except CronSimError:
        return None
    return (each.astimezone(timezone.utc) for each in found)


def has_cron_line(dag: Dag) -> bool:
    return ticks(dag.schedule, dag.zone, datetime.now(timezone.utc)) is not None


def dates_between(api: AirflowApi, dag: Dag, first: date, last: date) -> list[Dates]:
    """The dates of each run of these days. A DAG with no cron line has one a day, at midnight."""
    if first.year < _FIRST_YEAR:
        raise PluginError(f"{first} lies before {_FIRST_YEAR}. Name a later day.")
    # A DAG starts at a midnight of its zone.
    if dag.zone == "UTC" and dag.start_date and dag.start_date.timestamp() % 86400:
        raise PluginError(
            f"The DAG '{dag.dag_id}' does not say what its time zone is. Deploy it again."
        )
    start, end = midnight(first), midnight(last) + timedelta(days=1)
    times = ticks(dag.schedule, dag.zone, start)
    # Airflow 3 gives a cron line's runs an interval only if it is set up to.
    has_intervals = times and (api.http.major == 2 or dag.next_date != dag.next_interval_end)
    pairs = pairwise(times or ticks("@daily", "UTC", start) or ())
    return [
        dict(zip(DATE_NAMES, (tick, tick, following if has_intervals else tick), strict=True))
        for tick, following in takewhile(lambda pair: pair[0] < end, pairs)
    ]


def dates_of_day(api: AirflowApi, dag: Dag, day: date) -> Dates:
    """The dates of the day's first scheduled run, or its midnight if the schedule has none."""
    refuse_a_day_to_come(api, day)
    return next(iter(dates_between(api, dag, day, day)), dict.fromkeys(DATE_NAMES, midnight(day)))


def refuse_a_day_to_come(api: AirflowApi, day: date) -> None:
    if day > (today := api.http.now().date()):
        raise PluginError(f"{day} has not begun: it is {today} in UTC. Name an earlier day.")


def refuse_outside_the_dag(dag: Dag, moment: datetime) -> None:
    """Airflow gives such a run no tasks, and calls it a success."""
    for key, limit, is_outside in (
        ("start_date", dag.start_date, dag.start_date and moment < dag.start_date),
        ("end_date", dag.end_date, dag.end_date and moment > dag.end_date),
    ):
        if is_outside:
            raise PluginError(
                f"The DAG '{dag.dag_id}' cannot run for {moment:%Y-%m-%d}: its `{key}` is "
                f"{limit:%Y-%m-%d %H:%M %Z}. Name another day, or change that and deploy again."
            )
