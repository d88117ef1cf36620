"""`pause`, `unpause` and `remove`."""

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.next_run import say_what_is_due
from kedro_airflow_k8s.cli.options import output_option, which_dag_option
from kedro_airflow_k8s.cli.output import notice, say
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.remote import upload
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.deployment import no_such_dag, usable_dag
from kedro_airflow_k8s.remote.ownership import described, owner_of


@click.command()
@which_dag_option
@click.pass_obj
def pause(invocation: Invocation, dag_name: str | None) -> None:
    """Stop the DAG's schedule. Its unfinished runs start no more tasks."""
    api, name = invocation.connection.api, invocation.dag_id(dag_name)
    if api.dag(name) is None:
        raise no_such_dag(api, name)
    api.set_paused(name, True)
    say(f"Paused the DAG '{name}'.")
    if runs := _unfinished(api, name):
        notice(f"Its runs {some(runs)} go no further until `kedro airflow-k8s unpause`.")


@click.command()
@which_dag_option
@click.pass_obj
def unpause(invocation: Invocation, dag_name: str | None) -> None:
    """Start the DAG's schedule, and let its unfinished runs go on."""
    api = invocation.connection.api
    dag = usable_dag(api, invocation.dag_id(dag_name))
    api.set_paused(dag.dag_id, False)
    say(f"Unpaused the DAG '{dag.dag_id}'.")
    say_what_is_due(api, dag, is_paused=False)


@click.command()
@which_dag_option
@output_option
@click.option(
    "--force", is_flag=True, help="Remove it even if it is another pipeline's DAG, or is running."
)
@click.pass_obj
def remove(invocation: Invocation, dag_name: str | None, output: str | None, force: bool) -> None:
    """Pause the DAG and delete its file. Its history in Airflow, and its data, are kept."""
    name, config = invocation.dag_id(dag_name), invocation.config
    url = upload.dag_file_url(output or config.required("output", "--output"), name)
    shown = upload.without_login(url)
    if (source := upload.read_file(url)) is None:
        raise PluginError(f"There is no file {shown}. See `kedro airflow-k8s list-pipelines`.")
    pipeline, package = owner_of(source) or (None, None)
    is_meant = bool(dag_name) or pipeline == invocation.pipeline
    if not (force or (is_meant and package == invocation.compiler.project.metadata.package_name)):
        raise PluginError(f"{shown} is the DAG of {described(source)}. Remove it with --force.")
    if config.host and (api := invocation.connection.api).dag(name):
        if not force and (runs := _unfinished(api, name)):
            raise PluginError(
                f"The DAG '{name}' has unfinished runs ({some(runs)}). Wait for them, end them "
                "with `kedro airflow-k8s runs cancel`, or pass --force."
            )
        # Airflow goes on scheduling a DAG until it notices that the file is gone.
        api.set_paused(name, True)
    upload.delete_file(url)
    say(f"Removed {shown}")


def _unfinished(api: AirflowApi, name: str) -> list[str]:
    return [run.run_id for run in api.runs(name, ("queued", "running"))]
