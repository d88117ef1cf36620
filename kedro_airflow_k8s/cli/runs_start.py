"""`runs start`."""

from collections.abc import Callable

import click

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.new_run import NewRun, new_run_options
from kedro_airflow_k8s.cli.options import project_options, which_dag_option
from kedro_airflow_k8s.cli.output import notice, warn
from kedro_airflow_k8s.compiler import dag_id
from kedro_airflow_k8s.contract.header import Header
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.deployment import PARSE_TIMEOUT, await_version, usable_dag
from kedro_airflow_k8s.remote.parsing import hash_of
from kedro_airflow_k8s.remote.records import Dag


@click.command()
@which_dag_option
@click.option("-i", "--image", help="The image that the DAG was compiled with, if not `image`.")
@click.option(
    "--wait-for-dag",
    "seconds",
    type=click.FloatRange(min=0),
    is_flag=False,
    flag_value=PARSE_TIMEOUT,
    default=None,
    metavar="[SECONDS]",
    help="First wait, 420 s or this long, until Airflow has the DAG that the project compiles to.",
)
@new_run_options
@project_options
@click.pass_obj
def start(
    invocation: Invocation,
    dag_name: str | None,
    image: str | None,
    seconds: float | None,
    run: NewRun,
) -> None:
    """Start a run of the DAG that Airflow has. Nothing is uploaded."""
    given = flags(image, dag_name)
    config = invocation.compiler.config(invocation.pipeline, given)
    name, api = dag_id(config), invocation.connection.api
    job = run.job(invocation, config.run_config.experiment_name or name, dag_id=name)
    compiled = None
    try:
        # Without this run's parameters, as the deployed DAG was.
        plain = invocation.compiler.compile(invocation.pipeline, given)
        [compiled] = invocation.with_own_image([plain], given, build=False)
    except PluginError as error:
        if seconds is not None:
            raise
        warn([f"The deployed DAG cannot be compared with the project. {error}"])
    else:
        is_current = _matches(compiled.text.header)
        if seconds is not None:
            run.check(compiled)
            await_version(api, name, is_current, seconds, notice)
        elif is_current(usable_dag(api, name)):
            run.check(compiled)
        else:
            warn(
                [
                    f"Airflow's DAG '{name}' differs from what the project compiles to, and the "
                    "run gets Airflow's. If a new version is on its way, use --wait-for-dag."
                ]
            )
    job.run(sync=False, unpause=run.unpause)
    run.follow(invocation, job, compiled.workflow if compiled else None)


def _matches(header: Header) -> Callable[[Dag], bool]:
    """Compares a DAG with this one. A DAG in git names an earlier commit, which may differ."""
    wanted = header.hash.rpartition(".")[0]
    return lambda dag: (hash_of(dag) or "").rpartition(".")[0] == wanted
