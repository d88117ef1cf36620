"""`upload-pipeline` and `schedule`."""

from collections import defaultdict
from collections.abc import Sequence

import click

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.next_run import say_next_run, say_what_is_due
from kedro_airflow_k8s.cli.options import (
    build_option,
    cron_option,
    dag_name_option,
    force_option,
    image_option,
    output_option,
    parse_timeout_option,
    project_options,
    strict_option,
)
from kedro_airflow_k8s.cli.output import notice, say, warn
from kedro_airflow_k8s.cli.redeploying import say_if_the_schedule_changes, warn_of_the_deployed_dag
from kedro_airflow_k8s.cli.shipments import prune_quietly, shipment_of
from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.errors import PluginError, raise_together, some
from kedro_airflow_k8s.planning.turns import shared_between_runs
from kedro_airflow_k8s.remote.deployment import PARSE_TIMEOUT, SHORT_PARSE_TIMEOUT
from kedro_airflow_k8s.remote.ownership import refuse_to_replace_another
from kedro_airflow_k8s.remote.parsing import ParseWatch, hash_of
from kedro_airflow_k8s.remote.queues import ensure_pools, manual_steps
from kedro_airflow_k8s.remote.upload import dag_file_url, read_file, upload_dag, without_login


@click.command("upload-pipeline")
@output_option
@click.option("--all", "every", is_flag=True, help="Upload a DAG for each registered pipeline.")
@dag_name_option
@image_option
@build_option
@force_option
@strict_option
@project_options
@click.pass_obj
def upload_pipeline(
    invocation: Invocation,
    output: str | None,
    every: bool,
    dag_name: str | None,
    image: str | None,
    build: bool | None,
    force: bool,
    strict: bool,
) -> None:
    """Compile the pipeline, and put it in Airflow's DAG folder."""
    dags = invocation.compile_many(flags(image, dag_name), strict, build, every)
    folder = _folder_for(dags, output, force)
    _warn_of_rival_schedules(dags)
    for dag in dags:
        _upload(invocation, dag, folder)


@click.command()
@output_option
@cron_option(help="The schedule for this upload, in place of `cron_expression`.")
@dag_name_option
@image_option
@build_option
@click.option("--unpause", is_flag=True, help="Unpause the DAG once Airflow has loaded it.")
@parse_timeout_option(
    help="How long Airflow may take to load the file. [default: 60; with --unpause, 420]"
)
@force_option
@strict_option
@project_options
@click.pass_obj
def schedule(
    invocation: Invocation,
    output: str | None,
    cron_expression: str | None,
    dag_name: str | None,
    image: str | None,
    build: bool | None,
    unpause: bool,
    parse_timeout: float | None,
    force: bool,
    strict: bool,
) -> None:
    """Upload the pipeline with a schedule, and say when it runs."""
    settings = invocation.config.run_config
    if cron_expression is None and not settings.schedule_on_assets:
        # This command asks for the default schedule too, so that problems with it are errors.
        cron_expression = settings.cron_expression
    dag = invocation.compile(flags(image, dag_name, cron_expression), strict, build)
    folder, watch = _folder_for([dag], output, force), None
    try:
        api, name = invocation.connection.api, dag.workflow.dag.dag_id
        watch = ParseWatch(api, name, api.dag_if_allowed(name)[0], folder)
    except PluginError as error:
        if unpause:
            raise
        notice(f"Airflow cannot be asked whether it loads the DAG. {error}")
    _upload(invocation, dag, folder)
    say_next_run(dag.workflow.dag)
    if cron_expression not in (None, settings.cron_expression):
        notice(
            "The next upload goes back to the schedule in the settings. To keep this one, set "
            f'`cron_expression: "{cron_expression}"` there.'
        )
    default = PARSE_TIMEOUT if unpause else SHORT_PARSE_TIMEOUT
    timeout = default if parse_timeout is None else parse_timeout
    if (
        not (watch and _follow(invocation, dag, watch, timeout, unpause))
        and dag.text.header.scheduled
    ):
        say("Once the DAG is loaded and unpaused, a run that it has missed may start at once.")


def _follow(
    invocation: Invocation, dag: Compiled, watch: ParseWatch, timeout: float, unpause: bool
) -> bool:
    """Wait for Airflow to load the DAG, and say what it does with it. False if it does not."""
    api, header = invocation.connection.api, dag.text.header
    began = api.http.now()
    loaded = watch.wait(lambda each: hash_of(each) == header.hash, timeout, notice)
    if not loaded:
        why = f"Airflow has not loaded the file within {timeout:g} s: {watch.reason()}"
        if unpause:
            raise PluginError(f"{why} Once it has, use `kedro airflow-k8s unpause`.")
        notice(why)
        return False
    is_paused = loaded.paused and not unpause
    announced = say_what_is_due(api, loaded, is_paused)
    for run in () if announced else api.runs(header.dag_id, ("queued", "running")):
        if run.kind == "scheduled" and (run.started or began) >= began and not loaded.paused:
            say(f"The run '{run.run_id}' was due already, and has started at once.")
    if is_paused:
        say(f"The DAG '{header.dag_id}' is paused. Start it with --unpause, or with `unpause`.")
    elif loaded.paused:
        api.set_paused(header.dag_id, False)
        say(f"Unpaused the DAG '{header.dag_id}'.")
    return True


def _warn_of_rival_schedules(dags: Sequence[Compiled]) -> None:
    """Warn if scheduled DAGs write the same files, as the default pipeline and its parts do."""
    writers = defaultdict(list)
    for dag in (dag for dag in dags if len(dags) > 1 and dag.text.header.scheduled):
        for shared in shared_between_runs(dag.plan, dag.config.run_config):
            for name in shared.datasets:
                writers[name].append(dag.plan.snapshot.pipeline)
    if rivals := {name: own for name, own in writers.items() if len(own) > 1}:
        pipelines = some({pipeline for own in rivals.values() for pipeline in own})
        message = (
            f"The pipelines {pipelines} each have a schedule, and overwrite each other's "
            f"{some(rivals)}: only runs of one DAG take turns. Under `pipelines`, set "
            "`cron_expression: null` for those that are part of another."
        )
        warn([message])


def _folder_for(dags: Sequence[Compiled], output: str | None, force: bool) -> str:
    """Airflow's DAG folder. Raises, before any upload, if a file in it is something else's."""
    folder, refusals = output or dags[0].config.required("output", "--output"), []
    for dag in () if force else dags:
        url = dag_file_url(folder, dag.text.header.dag_id)
        old = read_file(url)
        try:
            refuse_to_replace_another(old, dag.text.source.encode(), url)
        except PluginError as error:
            refusals.append(str(error))
    raise_together("Nothing was uploaded", refusals)
    return folder


def _upload(invocation: Invocation, dag: Compiled, folder: str) -> None:
    if old := warn_of_the_deployed_dag(dag, folder):
        say_if_the_schedule_changes(old, dag.workflow)
    if shipment := shipment_of(invocation, dag, folder):
        say(shipment.upload())
        shipment.note_deployed()
    # Pools come first: a schedule may start a run as soon as the file is there.
    if pools := dict(dag.workflow.pools):
        try:
            ensure_pools(invocation.connection.api, pools, notice)
        except PluginError as error:
            notice(manual_steps(pools, str(error)))
    say(f"Uploaded {without_login(upload_dag(folder, dag.text, dag.artifacts))}")
    prune_quietly(invocation, shipment)
