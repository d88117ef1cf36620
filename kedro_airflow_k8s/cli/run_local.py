"""`run-local`."""

import os
import shutil
from datetime import date

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.local_values import values_for_this_run
from kedro_airflow_k8s.cli.options import (
    cache_option,
    date_option,
    load_versions_option,
    params_option,
    project_options,
    to_outputs_option,
)
from kedro_airflow_k8s.cli.output import notice, results, warn
from kedro_airflow_k8s.cli.own_credentials import own_credentials
from kedro_airflow_k8s.cli.run_checks import check_run_options
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.local.last_run import write_last_run
from kedro_airflow_k8s.local.processes import unwinding_on_signals
from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.local.runner import LocalRun, in_the_project, run_workflow
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.tuner.learning import spark_facts, updated
from kedro_airflow_k8s.tuner.plans import moved_nodes, node_keys
from kedro_airflow_k8s.views.tuning import moves_in_words
from kedro_airflow_k8s.workflow.build import local_workflow


@click.command("run-local")
@params_option
@date_option
@click.option(
    "--max-workers",
    type=click.IntRange(min=1),
    help="How many tasks may run side by side. [default: the number of CPUs]",
)
@click.option("-v", "--verbose", is_flag=True, help="Show all output, also of tasks that succeed.")
@cache_option
@to_outputs_option
@load_versions_option
@project_options
@click.pass_obj
def run_local(
    invocation: Invocation,
    params: dict[str, object],
    day: date | None,
    max_workers: int | None,
    verbose: bool,
    cache: bool | None,
    to_outputs: list[str],
    load_versions: dict[str, str],
) -> None:
    """Run the plan on this machine, each task in its own process. Needs no Airflow or cluster."""
    values = values_for_this_run(invocation, params, day)
    plan, config = invocation.compiler.preview(invocation.pipeline, on_cluster=False)
    settings = config.run_config
    check_run_options(plan, settings, cache, to_outputs, load_versions)
    warn([*plan.warnings, *values.warnings])
    cache = settings.caching.enabled if cache is None else cache
    options = LocalRun(
        workers=max_workers or os.cpu_count() or 1,
        params=values.params,
        cache=cache,
        credentials=own_credentials(invocation, settings.caching.credentials) if cache else {},
        to_outputs=to_outputs,
        load_versions=load_versions,
    )
    workflow = local_workflow(plan, settings)
    prepare = in_the_project(workflow, invocation.compiler.project.path, values.variables)
    tasks = [task.id for task in plan.tasks]
    with unwinding_on_signals(), Progress(tasks, results(), verbose) as progress:
        try:
            failed = run_workflow(workflow, prepare, options, progress)
        finally:
            try:
                write_last_run(
                    invocation.compiler.project.path, invocation.pipeline, progress.events
                )
            except OSError as error:
                warn([f"The run's record cannot be kept for `runs report --local`: {error}."])
    _suggest_tuning(invocation, plan, config, RunRecord.of(events_in(progress.events)))
    if failed:
        no_java = not (shutil.which("java") or os.environ.get("JAVA_HOME"))
        hint = no_java and any(workflow.spec_of(task).spark for task in failed)
        raise PluginError(
            f"The run failed in {some(failed)}; the output is above."
            + (" Spark needs Java 17, and none is on PATH." if hint else "")
        )


def _suggest_tuning(
    invocation: Invocation, plan: Plan, config: PluginConfig, record: RunRecord
) -> None:
    """Say so if what the run saw would move a node into or out of a Spark task."""
    keys = node_keys(plan.snapshot.graph.nodes)
    tuning = updated(invocation.compiler.tuning, spark_facts(record, keys), keys)
    if moved := moved_nodes(plan, config, tuning):
        pipeline = "" if invocation.pipeline == DEFAULT_PIPELINE else f"-p {invocation.pipeline} "
        notice(
            "The Spark values in this run differ from what the plan assumed. Run `kedro "
            f"airflow-k8s {pipeline}tune` to put {moves_in_words(moved)}."
        )
