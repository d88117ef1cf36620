"""`run-once`."""

from datetime import date

import click

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.new_run import NewRun, new_run_options
from kedro_airflow_k8s.cli.options import (
    build_option,
    dag_name_option,
    force_option,
    image_option,
    output_option,
    parse_timeout_option,
    project_options,
    strict_option,
)
from kedro_airflow_k8s.cli.redeploying import (
    refuse_other_nodes_under_a_run,
    warn_of_the_deployed_dag,
)
from kedro_airflow_k8s.cli.shipments import prune_quietly, shipment_of
from kedro_airflow_k8s.remote.deployment import PARSE_TIMEOUT, DagFile

_ON_DEMAND: dict[str, tuple[str, object]] = {
    "cron_expression": ("run-once", None),
    "schedule_on_assets": ("run-once", []),
    "external_dependencies": ("run-once", []),
    # Airflow gives a run outside these days no tasks.
    "start_date": ("run-once", date(1970, 1, 1)),
    "end_date": ("run-once", None),
}
_NO_ASSETS: dict[str, tuple[str, object]] = {"assets": ("run-once", "none")}


@click.command("run-once")
@output_option
@image_option
@build_option
@dag_name_option
@new_run_options
@click.option("--drop-schedule", is_flag=True, help="Replace a deployed DAG that has a schedule.")
@force_option
@click.option("--emit-assets", is_flag=True, help="Emit asset events, which may start other DAGs.")
@parse_timeout_option(
    default=PARSE_TIMEOUT, help="How long Airflow may take to load the file. [default: 420]"
)
@strict_option
@project_options
@click.pass_obj
def run_once(
    invocation: Invocation,
    output: str | None,
    image: str | None,
    build: bool | None,
    dag_name: str | None,
    drop_schedule: bool,
    force: bool,
    emit_assets: bool,
    parse_timeout: float,
    strict: bool,
    run: NewRun,
) -> None:
    """Upload the pipeline with no schedule, sensors or assets, and run that version."""
    invocation.params = run.params
    given = {**flags(image, dag_name), **_ON_DEMAND, **({} if emit_assets else _NO_ASSETS)}
    dag = invocation.compile(given, strict, build)
    run.check(dag)
    invocation.connection.dag_folder = folder = output or dag.config.required("output", "--output")
    warn_of_the_deployed_dag(dag, folder)
    refuse_other_nodes_under_a_run(invocation, dag, folder)
    shipment = shipment_of(invocation, dag, folder)
    job = run.job(
        invocation,
        dag.config.run_config.experiment_name or dag.workflow.dag.dag_id,
        DagFile(dag.text.source.encode(), dag.text.header, dag.artifacts, shipment),
    )
    job.run(
        False,
        unpause=run.unpause,
        drop_schedule=drop_schedule,
        force=force,
        parse_timeout=parse_timeout,
    )
    prune_quietly(invocation, shipment)
    run.follow(invocation, job, dag.workflow)
