"""`runs retry`."""

import shlex
from dataclasses import replace

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.node_display import NodeWatch
from kedro_airflow_k8s.cli.options import (
    context_option,
    project_options,
    unpause_option,
    wait_option,
    which_dag_option,
)
from kedro_airflow_k8s.cli.output import json_option, notice, say, warn
from kedro_airflow_k8s.cli.redeploying import warn_of_edits_that_are_not_deployed
from kedro_airflow_k8s.cli.run_display import conclude
from kedro_airflow_k8s.cli.shipments import current_shipment, require_shipping
from kedro_airflow_k8s.cli.which_run import job_of, whole_record
from kedro_airflow_k8s.contract.hashes import code_part
from kedro_airflow_k8s.contract.names import CONF_CODE
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.remote.deployment import await_upload, usable_dag
from kedro_airflow_k8s.remote.going_back import edited_nodes, go_back_to
from kedro_airflow_k8s.remote.job import JobStatus, PipelineJob
from kedro_airflow_k8s.remote.parsing import hash_of
from kedro_airflow_k8s.remote.retrying import require_failed, run_again, tasks_to_retry
from kedro_airflow_k8s.remote.run_data import RunData, reporting


@click.command()
@click.argument("run_id", required=False)
@which_dag_option
@click.option(
    "--new-code", is_flag=True, help="Ship the project's code as it is now, and go on with that."
)
@click.option("--from-node", help="Also run this finished node again, and all that follows it.")
@context_option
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
    from_node: str | None,
    context: str | None,
    minutes: float,
    unpause: bool,
    as_json: bool,
) -> None:
    """Finish a failed run, without repeating what succeeded. By default, the newest."""
    if new_code:
        require_shipping(invocation.config)
    job = job_of(invocation, dag_name, run_id)
    api, status = invocation.connection.api, job.status()
    require_failed(status.run)
    await_upload(api, job.dag_id, invocation.config.output, notice)
    if from_node:
        project, settings = invocation.compiler.project, invocation.config.run_config
        record, graph = whole_record(invocation, status), api.task_graph(job.dag_id)
        with RunData(status.run, record, project, settings, reporting(notice), context) as data:
            chosen = tasks_to_retry(api, status.run, [go_back_to(from_node, data, graph)])
    else:
        chosen = tasks_to_retry(api, status.run)
        _mention_edits(invocation, status, chosen)
    if new_code:
        _give_new_code(invocation, job)
    else:
        warn_of_edits_that_are_not_deployed(invocation, job.dag_id)
    run_again(api, status.run, chosen, unpause, notice)
    tasks = some(sorted(chosen))
    (notice if as_json else say)(f"Retrying {tasks} in the run '{job.job_id}': {job.url}")
    kept = {task.task_id for task in status.tasks if task.state == "success"} - chosen
    conclude(invocation, job, minutes, as_json, kept=kept)


def _mention_edits(invocation: Invocation, status: JobStatus, cleared: set[str]) -> None:
    try:
        record = NodeWatch(invocation).read(status, every_task=True)
        edited = edited_nodes(record, invocation.compiler.project)
    except PluginError as error:
        notice(f"The code of the finished nodes cannot be compared with this folder's. {error}")
        return
    resumed = (task.latest.get("resume_point") for task in record.tasks.values())
    failed = {task.task_id for task in status.tasks if task.state != "success"}
    kept = {name for point in resumed if point and point.task in failed for name in point.nodes}
    if edited := [n for n in edited if n in kept or record.nodes[n].task not in cleared]:
        warn(
            [
                f"The code of {some(edited)} has changed since it ran, and this retry keeps the "
                "old results. For new ones, cancel it and retry with --from-node "
                f"{shlex.quote(edited[0])}."
            ]
        )


def _give_new_code(invocation: Invocation, job: PipelineJob) -> None:
    api, run = invocation.connection.api, job.status().run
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
