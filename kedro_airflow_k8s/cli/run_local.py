"""`run-local`."""

import os

import click

from kedro_airflow_k8s.cli.invocation import Invocation, params_option, project_options
from kedro_airflow_k8s.cli.output import results, warn
from kedro_airflow_k8s.cli.params import parse_params
from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.local.runner import run_plan


@click.command("run-local")
@params_option
@click.option(
    "--max-workers",
    type=click.IntRange(min=1),
    help="How many tasks may run side by side. [default: the number of CPUs]",
)
@project_options
@click.pass_obj
def run_local(invocation: Invocation, params: tuple[str, ...], max_workers: int | None) -> None:
    """Run the plan on this machine, a process a task. Needs no Airflow and no cluster."""
    overrides = parse_params(params)
    plan, config = invocation.compiler.preview(invocation.pipeline, on_cluster=False)
    warn(plan.warnings)
    with Progress([task.id for task in plan.tasks], results()) as progress:
        run_plan(
            plan,
            config.run_config,
            invocation.compiler.project.path,
            overrides,
            max_workers or os.cpu_count() or 1,
            progress,
        )
