"""`runs`, and its commands `list | status | logs | cancel | retry`."""

import json
from dataclasses import replace
from itertools import islice

import click

from kedro_airflow_k8s.cli.code import current_shipment
from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import (
    project_options,
    unpause_option,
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
from kedro_airflow_k8s.cli.runs_start import start
from kedro_airflow_k8s.compiler import dag_id
from kedro_airflow_k8s.contract.names import CONF_CODE, code_part
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.remote.deployment import usable_dag
from kedro_airflow_k8s.remote.job import PipelineJob
from kedro_airflow_k8s.remote.parsing import hash_of
from kedro_airflow_k8s.remote.runs import RUN_STATES, listed, tasks_to_retry


@click.group()
def runs() -> None:
    """Start, list, watch, cancel and retry runs on Airflow."""


runs.add_command(start)


@runs.command("list")
@which_dag_option
@click.option("--all", "every", is_flag=True, help="The runs of every DAG that the plugin made.")
@click.option("--state", type=click.Choice(RUN_STATES))
@click.option(
    "-n", "--limit", type=click.IntRange(min=0), default=20, show_default=True, help="0 lists all."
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
    """List runs, newest first."""
    if every and dag_name:
        raise click.UsageError("Give --all or --dag-name, not both.")
    api = invocation.connection.api
    newest = listed(api, None if every else dag_name or dag_id(invocation.config), state)
    found = list(islice(newest, limit or None))
    if as_json:
        say_json([run_fields(run, api.run_url(run.dag_id, run.run_id)) for run in found])
        return
    rows = [(run.run_id, run.dag_id, run.state, when(run.started), took(run)) for run in found]
    say_table(("Run", "DAG", "State", "Started", "Time"), rows)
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
    """Show a run's tasks, and why any failed. By default, the newest run's."""
    job = _job(invocation, dag_name, run_id)
    if minutes:
        conclude(invocation, job, minutes, as_json)
        return
    now, failures = job.status(), job.failures()
    if as_json:
        say_json(status_fields(job, now, failures))
        return
    say(f"Run '{job.job_id}' of '{job.dag_id}': {now.run.state}\n{job.url}\n")
    say_tasks(now.tasks)
    for failure in failures:
        say(f"\n{failure}")


@runs.command()
@click.argument("run_id", required=False)
@which_dag_option
@click.option("-t", "--task", help="Only this task's log.")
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
    job = _job(invocation, dag_name, run_id)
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
    job = _job(invocation, dag_name, run_id)
    job.cancel()
    now = job.status()
    if as_json:
        say_json(status_fields(job, now, []))
    else:
        rest = "" if now.run.finished else " It ends as failed once it has cleaned up."
        say(f"Cancelled the run '{job.job_id}'.{rest}")


@runs.command()
@click.argument("run_id", required=False)
@which_dag_option
@click.option(
    "--new-code", is_flag=True, help="Ship the project's code as it is now, and go on with that."
)
@wait_option
@unpause_option
@json_option
@project_options
@click.pass_obj
def retry(
    invocation: Invocation,
    run_id: str | None,
    dag_name: str | None,
    new_code: bool,
    minutes: float,
    unpause: bool,
    as_json: bool,
) -> None:
    """Finish a failed run, without repeating the tasks that succeeded. By default, the newest."""
    job = _job(invocation, dag_name, run_id)
    if new_code:
        _give_new_code(invocation, job)
    tasks = job.retry(sync=False, unpause=unpause)
    (notice if as_json else say)(f"Retrying {some(tasks)} in the run '{job.job_id}': {job.url}")
    conclude(invocation, job, minutes, as_json)


def _give_new_code(invocation: Invocation, job: PipelineJob) -> None:
    api, run = invocation.connection.api, job.status().run
    # A run that cannot be retried must keep its code.
    tasks_to_retry(api, run)
    shipment = current_shipment(invocation, job.dag_id)
    served = code_part(hash_of(usable_dag(api, job.dag_id)) or "")
    if not any(name.startswith(served) for name in shipment.store.archives() if served):
        raise PluginError(
            f"The deployed DAG '{job.dag_id}' ships no code to this `storage.url`, so it cannot "
            "take new code. Deploy it again, and retry without --new-code."
        )
    notice(shipment.upload())
    replaces = str(run.conf.get(CONF_CODE) or served)
    shipment.store.choose(run, replace(shipment.code, replaces=replaces))


def _job(invocation: Invocation, dag_name: str | None, run_id: str | None) -> PipelineJob:
    connection, dag = invocation.connection, dag_name or dag_id(invocation.config)
    if run_id is None:
        if not (newest := PipelineJob.list(dag, limit=1, connection=connection)):
            raise PluginError(f"The DAG '{dag}' has no runs. Start one with `runs start`.")
        run_id = newest[0].job_id
    return PipelineJob.get(dag, run_id, connection=connection, report=notice)
