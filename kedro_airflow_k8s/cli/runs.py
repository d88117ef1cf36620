"""`runs`, and its commands `list | status | logs | cancel`."""

import json
from itertools import islice

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.node_display import NodeWatch
from kedro_airflow_k8s.cli.options import (
    WithUnlistedLetter,
    wait_option,
    which_dag_option,
)
from kedro_airflow_k8s.cli.output import json_option, notice, say, say_json, say_table, when
from kedro_airflow_k8s.cli.run_display import (
    conclude,
    interruptible,
    run_fields,
    say_tasks,
    status_fields,
    took,
)
from kedro_airflow_k8s.cli.runs_data import fetch, replay_node
from kedro_airflow_k8s.cli.runs_report import report
from kedro_airflow_k8s.cli.runs_retry import retry
from kedro_airflow_k8s.cli.runs_start import start
from kedro_airflow_k8s.cli.which_run import job_of
from kedro_airflow_k8s.remote.records import Run
from kedro_airflow_k8s.remote.runs import RUN_STATES, listed
from kedro_airflow_k8s.views.picture import printable

_WIDEST = 80


@click.group()
def runs() -> None:
    """Start, watch and retry runs on Airflow, and get their results."""


for command in (start, retry, report, fetch, replay_node):
    runs.add_command(command)


@runs.command("list")
@which_dag_option
@click.option("--all", "every", is_flag=True, help="The runs of every DAG that the plugin made.")
@click.option("--state", type=click.Choice(RUN_STATES), help="Only the runs in this state.")
@click.option(
    "-n",
    "--limit",
    cls=WithUnlistedLetter,
    type=click.IntRange(0, 1_000_000),
    default=20,
    show_default=True,
    help="How many runs to list; 0 lists all.",
)
@json_option
@click.pass_obj
def list_runs(
    invocation: Invocation,
    dag_name: str | None,
    every: bool,
    state: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List runs, newest first. A scheduled or backfilled run counts from when it was due."""
    if every and dag_name:
        raise click.UsageError("Give --all or --dag-name, not both.")
    api = invocation.connection.api
    newest = listed(api, None if every else invocation.dag_id(dag_name), state)
    found = list(islice(newest, limit or None))
    if as_json:
        say_json([run_fields(run, api.run_url(run.dag_id, run.run_id)) for run in found])
        return
    rows = [(r.run_id, r.dag_id, r.state, when(r.started), took(r), *_described(r)) for r in found]
    say_table(("Run", "DAG", "State", "Started", "Time", "Name", "Parameters"), rows)
    if next(newest, None):
        notice("There are older runs: see them with --limit.")


@runs.command()
@click.argument("run_id", required=False)
@which_dag_option
@wait_option
@json_option
@click.pass_obj
def status(
    invocation: Invocation, run_id: str | None, dag_name: str | None, minutes: float, as_json: bool
) -> None:
    """Show a run's tasks and nodes, and why any failed. By default, the newest run's."""
    job = job_of(invocation, dag_name, run_id)
    if minutes:
        conclude(invocation, job, minutes, as_json)
        return
    now, failures = job.status(), job.failures()
    record = NodeWatch(invocation).read(now)
    if as_json:
        say_json(status_fields(job, now, failures, record))
        return
    say(f"Run '{job.job_id}' of '{job.dag_id}': {now.run.state}\n{job.url}\n")
    say_tasks(now.tasks, record)
    for failure in failures:
        say(f"\n{failure}")


@runs.command()
@click.argument("run_id", required=False)
@which_dag_option
@click.option("-t", "--task", cls=WithUnlistedLetter, help="Only this task's log.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the run, or the task, ends.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each line.")
@click.pass_obj
def logs(
    invocation: Invocation,
    run_id: str | None,
    dag_name: str | None,
    task: str | None,
    follow: bool,
    as_json: bool,
) -> None:
    """Print the log of each task's latest try. By default, the newest run's."""
    job = job_of(invocation, dag_name, run_id)
    with interruptible(invocation, job):
        for task_id, line in job.logs(task, follow):
            if as_json:
                say(json.dumps({"task_id": task_id, "line": line}))
            else:
                say(line if task else f"{task_id} | {line}")


@runs.command()
@click.argument("run_id")
@which_dag_option
@json_option
@click.pass_obj
def cancel(invocation: Invocation, run_id: str, dag_name: str | None, as_json: bool) -> None:
    """Stop a run and remove its pods. It ends as failed, and can be retried."""
    job = job_of(invocation, dag_name, run_id)
    job.cancel()
    now = job.status()
    if as_json:
        say_json(status_fields(job, now, []))
    else:
        rest = "" if now.run.finished else " It ends as failed once it has cleaned up."
        say(f"Cancelled the run '{job.job_id}'.{rest}")


def _described(run: Run) -> tuple[str, str]:
    """A run's name, if it has its own, and its parameters in short."""
    pairs = (f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in run.params.items())
    text = printable(", ".join(pairs))
    name = "" if run.display_name == run.dag_id else printable(run.display_name)
    return name, text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."
