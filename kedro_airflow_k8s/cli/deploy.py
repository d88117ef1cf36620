"""`upload-pipeline` and `schedule`."""

import click

from kedro_airflow_k8s.cli.code import prune_quietly, shipment_of
from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.options import (
    build_option,
    dag_name_option,
    image_option,
    output_option,
    project_options,
    strict_option,
)
from kedro_airflow_k8s.cli.output import notice, say
from kedro_airflow_k8s.cli.redeploying import warn_of_an_unchanged_image
from kedro_airflow_k8s.compiler import Flags
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.upload import upload_dag, without_login


@click.command("upload-pipeline")
@output_option
@image_option
@build_option
@strict_option
@project_options
@click.pass_obj
def upload_pipeline(
    invocation: Invocation, output: str | None, image: str | None, build: bool, strict: bool
) -> None:
    """Compile the pipeline, and put it in Airflow's DAG folder."""
    _upload(invocation, output, flags(image=image), strict, build)


@click.command()
@output_option
@click.option("-c", "--cron-expression", help="The schedule, in place of the configured one.")
@dag_name_option
@image_option
@build_option
@strict_option
@project_options
@click.pass_obj
def schedule(
    invocation: Invocation,
    output: str | None,
    cron_expression: str | None,
    dag_name: str | None,
    image: str | None,
    build: bool,
    strict: bool,
) -> None:
    """Upload the pipeline with a schedule."""
    _upload(invocation, output, flags(image, dag_name, cron_expression), strict, build)


def _upload(
    invocation: Invocation, output: str | None, given: Flags, strict: bool, build: bool
) -> None:
    dag = invocation.compile(given, strict, build)
    folder = output or dag.config.required("output", "--output")
    warn_of_an_unchanged_image(dag, folder)
    if shipment := shipment_of(invocation, dag, folder):
        say(shipment.upload())
        shipment.note_deployed()
    # Pools come first: a schedule may start a run as soon as the file is there.
    if pools := dag.workflow.pools:
        _set_up_pools(invocation, dict(pools))
    say(f"Uploaded {without_login(upload_dag(folder, dag.text, dag.artifacts))}")
    prune_quietly(invocation, shipment)


def _set_up_pools(invocation: Invocation, pools: dict[str, int]) -> None:
    """Create the queues' pools. If Airflow cannot be reached, only say how to."""
    from kedro_airflow_k8s.remote.queues import ensure_pools, manual_steps

    try:
        ensure_pools(invocation.connection.api, pools, notice)
    except PluginError as error:
        notice(manual_steps(pools, str(error)))
