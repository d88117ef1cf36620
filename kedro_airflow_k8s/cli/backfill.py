"""`backfill`."""

from collections import Counter
from datetime import date

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import day_option, unpause_option, wait_option, which_dag_option
from kedro_airflow_k8s.cli.output import json_option, notice, say, say_json, say_table
from kedro_airflow_k8s.cli.run_display import command_for, run_fields, took
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.remote.backfill import Backfill, Request
from kedro_airflow_k8s.remote.deployment import await_upload
from kedro_airflow_k8s.remote.job import PipelineJob
from kedro_airflow_k8s.remote.records import Run
from kedro_airflow_k8s.remote.transport import poll

_GO_ON = "The runs go on. To watch them, give this command again, with -w and without --rerun."


@click.command()
@day_option("--from", "first", required=True, help="The first day, as in 2024-03-01.")
@day_option("--to", "last", required=True, help="The last day, which is included.")
@which_dag_option
@click.option("--rerun", is_flag=True, help="Also run the days that have succeeded.")
@click.option(
    "--max-active-runs",
    "at_once",
    type=click.IntRange(min=1),
    help="On Airflow 3, how many of its runs may overlap. [default: 10]",
)
@wait_option
@unpause_option
@json_option
@click.pass_obj
def backfill(
    invocation: Invocation,
    first: date,
    last: date,
    dag_name: str | None,
    rerun: bool,
    at_once: int | None,
    minutes: float,
    unpause: bool,
    as_json: bool,
) -> None:
    """Run the deployed DAG for each day of a range that has not succeeded yet."""
    if first > last:
        raise click.UsageError(f"--from {first} lies after --to {last}.")
    name, connection = invocation.dag_id(dag_name), invocation.connection
    await_upload(connection.api, name, invocation.config.output, notice)
    work = Backfill(connection.api, name, Request(first, last, rerun, at_once, unpause), notice)
    tell = notice if as_json else say
    count = work.start(connection.pool_sizes)
    kept = f" {len(work.kept)} had succeeded; --rerun repeats those." if work.kept else ""
    tell(f"Started {count} run{'' if count == 1 else 's'} of '{name}'.{kept}")
    shown = {run.run_id: run.state for run in work.kept}
    try:
        for runs in poll(work.runs, minutes * 60, notice):
            done = sum(run.finished for run in runs)
            for run in (r for r in runs if minutes and shown.get(r.run_id, "queued") != r.state):
                shown[run.run_id] = run.state
                tell(f"{_moment(run, runs)}: {run.state} ({done} of {len(runs)} have ended)")
            if done == len(runs):
                break
    except KeyboardInterrupt:
        raise PluginError(f"Stopped watching. {_GO_ON}") from None
    _summarise(invocation, runs, work.kept, as_json)
    if missing := set(work.days) - {run.logical_date.date() for run in runs if run.logical_date}:
        raise PluginError(f"Airflow made no run for {some(map(str, missing))}. Try again.")
    if minutes:
        _require_success(invocation, runs)


def _moment(run: Run, runs: list[Run]) -> str:
    """The run's day, and its time too if some day has several runs."""
    days = Counter(f"{each.logical_date:%F}" for each in runs)
    return f"{run.logical_date:{'%F %H:%M' if max(days.values()) > 1 else '%F'}}"


def _summarise(invocation: Invocation, runs: list[Run], kept: list[Run], as_json: bool) -> None:
    api, earlier = invocation.connection.api, {run.run_id for run in kept}
    if as_json:
        say_json(
            [
                {"day": f"{run.logical_date:%F}", "kept": run.run_id in earlier}
                | run_fields(run, api.run_url(run.dag_id, run.run_id))
                for run in runs
            ]
        )
        return
    states = {r.run_id: "success (kept)" if r.run_id in earlier else r.state for r in runs}
    rows = [(_moment(run, runs), states[run.run_id], took(run), run.run_id) for run in runs]
    say_table(("Day", "State", "Time", "Run"), rows)


def _require_success(invocation: Invocation, runs: list[Run]) -> None:
    lines = [] if all(run.finished for run in runs) else [f"Time is up. {_GO_ON}"]
    if failed := [run for run in runs if run.state == "failed"]:
        job = PipelineJob.get(failed[0].dag_id, failed[0].run_id, connection=invocation.connection)
        days = some(_moment(run, runs) for run in failed)
        lines += [
            f"The runs of {days} failed. In the first:"
            if failed[1:]
            else f"The run of {days} failed.",
            *map(str, job.failures()),
            f"To resume that one: {command_for(invocation, 'retry', job)}",
            "To run them all from their start, give this command again, without --rerun.",
        ]
    if lines:
        raise PluginError("\n".join(lines))
