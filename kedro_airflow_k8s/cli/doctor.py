"""`doctor`."""

from collections import Counter

import click

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.options import (
    accounts_option,
    build_option,
    context_option,
    dag_name_option,
    image_option,
    project_options,
)
from kedro_airflow_k8s.cli.output import notice, say
from kedro_airflow_k8s.doctor.accounts import settled
from kedro_airflow_k8s.doctor.examination import Options, examine
from kedro_airflow_k8s.workflow.accounts import Account

_COLOURS = {"passed": "green", "failed": "red", "skipped": "yellow"}
_INDENT = 26


@click.command()
@dag_name_option
@image_option
@build_option
@context_option
@accounts_option()
@click.option(
    "--no-pods", is_flag=True, help="Start no pod, and so skip the checks Image and Stores."
)
@click.option(
    "--timeout",
    type=click.IntRange(min=1),
    metavar="SECONDS",
    help="How long each pod may take. [default: `startup_timeout`]",
)
@click.option("--strict", is_flag=True, help="Fail on warnings, and when a check is skipped.")
@project_options
@click.pass_obj
def doctor(
    invocation: Invocation,
    dag_name: str | None,
    image: str | None,
    build: bool | None,
    context: str | None,
    accounts: list[Account],
    no_pods: bool,
    timeout: int | None,
    strict: bool,
) -> None:
    """Check Airflow, the cluster and the image against what the DAG needs."""
    dag = invocation.compile(flags(image, dag_name), strict, build)
    accounts = settled(accounts, dag.config.run_config.namespace, context, notice)
    options = Options(context, accounts, not no_pods, timeout)
    counts: Counter[str] = Counter()
    project = invocation.compiler.project
    for verdict in examine(project, dag, lambda: invocation.connection.api, options):
        counts[verdict.status] += 1
        status = click.style(f"{verdict.status:9}", fg=_COLOURS[verdict.status])
        say(f"{status}{verdict.check:17}" + verdict.detail.replace("\n", "\n" + " " * _INDENT))
    say("\n" + ", ".join(f"{counts[status]} {status}" for status in _COLOURS))
    if counts["failed"] or (strict and counts["skipped"]):
        raise click.exceptions.Exit(1)
