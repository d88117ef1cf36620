"""`run-local`."""

import os
import signal
import sys

import click

from kedro_airflow_k8s.cli.cache import cache_option, check_run_options, to_outputs_option
from kedro_airflow_k8s.cli.invocation import Invocation, params_option, project_options
from kedro_airflow_k8s.cli.output import results, warn
from kedro_airflow_k8s.cli.params import parse_params
from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.local.runner import LocalRun, run_plan


@click.command("run-local")
@params_option
@click.option(
    "--max-workers",
    type=click.IntRange(min=1),
    help="How many tasks may run side by side. [default: the number of CPUs]",
)
@click.option("-v", "--verbose", is_flag=True, help="Show all output, also of tasks that succeed.")
@cache_option
@to_outputs_option
@project_options
@click.pass_obj
def run_local(
    invocation: Invocation,
    params: tuple[str, ...],
    max_workers: int | None,
    verbose: bool,
    cache: bool | None,
    to_outputs: list[str],
) -> None:
    """Run the plan on this machine, a process a task. Needs no Airflow and no cluster."""
    overrides = parse_params(params)
    plan, config = invocation.compiler.preview(invocation.pipeline, on_cluster=False)
    run = config.run_config
    check_run_options(plan, run, cache, to_outputs)
    warn(plan.warnings)
    options = LocalRun(
        workers=max_workers or os.cpu_count() or 1,
        params=overrides,
        cache=run.caching.enabled if cache is None else cache,
        to_outputs=to_outputs,
    )
    # Unwinding ends the tasks' processes and deletes the hand-offs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with Progress([task.id for task in plan.tasks], results(), verbose) as progress:
        run_plan(plan, run, invocation.compiler.project.path, options, progress)
