"""Says when a scheduled DAG runs next."""

from datetime import date, datetime, time, timezone
from zoneinfo import ZoneInfo

from kedro_airflow_k8s.cli.output import say
from kedro_airflow_k8s.contract.workflow import DagSettings
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.calendar import ticks
from kedro_airflow_k8s.remote.records import Dag


def say_next_run(dag: DagSettings) -> None:
    """Say when the DAG runs next. This uses its own settings, and so needs no Airflow."""
    if not dag.schedule:
        say("It has no schedule. Set `cron_expression`, or pass --cron-expression.")
    elif not isinstance(dag.schedule, str):
        say(f"It runs next when there are new events of {' and '.join(dag.schedule)}.")
    else:
        zone = ZoneInfo(dag.timezone)
        start = datetime.combine(date.fromisoformat(dag.start_date), time(), zone)
        times = ticks(dag.schedule, dag.timezone, max(start, datetime.now(timezone.utc)))
        if not (tick := next(times or iter(()), None)):
            return
        moment = f"{tick.astimezone(zone):%Y-%m-%d %H:%M}"
        if dag.end_date and moment > dag.end_date:
            say(f"It has no next run: its `end_date` is {dag.end_date[:10]}.")
        else:
            say(f"The next run is at {moment} {dag.timezone}.")


def say_what_is_due(api: AirflowApi, dag: Dag, is_paused: bool) -> bool:
    """Announce a run that the schedule has missed. Returns whether there is one."""
    if dag.next_due and dag.next_date and dag.next_due <= api.http.now():
        when = "as soon as the DAG is unpaused" if is_paused else "at once"
        say(f"A run for {dag.next_date:%Y-%m-%d %H:%M} UTC is due already, and starts {when}.")
        return True
    return False
