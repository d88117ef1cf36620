"""`verify`."""

import os
import sys
from datetime import date

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.local_values import values_for_this_run
from kedro_airflow_k8s.cli.options import date_option, params_option, project_options
from kedro_airflow_k8s.cli.output import say, warn
from kedro_airflow_k8s.cli.own_credentials import in_place_of_mounted
from kedro_airflow_k8s.local.processes import unwinding_on_signals
from kedro_airflow_k8s.verify.sides import Request
from kedro_airflow_k8s.verify.verdict import verify_plan


def _set_in_this_shell(
    _: click.Context, __: click.Parameter, names: tuple[str, ...]
) -> tuple[str, ...]:
    for name in names:
        if name not in os.environ:
            raise click.BadParameter(
                f"{name.partition('=')[0]} is not set in this shell. Set it, and pass its name."
            )
    return names


@click.command()
@params_option
@date_option
@click.option(
    "--allow-writes",
    is_flag=True,
    help="Let both sides write to shared storage and outside the scratch copy.",
)
@click.option(
    "--keep-env",
    multiple=True,
    metavar="NAME",
    callback=_set_in_this_shell,
    help="A variable of this shell that pods have too, though the settings do not name it.",
)
@click.option("-v", "--verbose", is_flag=True, help="Show all output, also of runs that succeed.")
@project_options
@click.pass_obj
def verify(
    invocation: Invocation,
    params: dict[str, object],
    day: date | None,
    allow_writes: bool,
    keep_env: tuple[str, ...],
    verbose: bool,
) -> None:
    """Check that the plan gives the results of `kedro run`, in scratch copies of the project.

    Exits with 1, and names the first dataset that differs, if it does not.
    """
    values = values_for_this_run(invocation, params, day)
    plan, config = invocation.compiler.preview(invocation.pipeline)
    warn(values.warnings)
    request = Request(
        project=invocation.compiler.project,
        plan=plan,
        settings=config.run_config,
        values=values,
        allow_writes=allow_writes,
        kept_variables=keep_env,
        verbose=verbose,
        credentials=in_place_of_mounted(invocation, config.run_config),
    )
    with unwinding_on_signals():
        verdict = verify_plan(request, sys.stderr)
    if not verdict.passed:
        # They may explain it. Otherwise they are for `plan` and `compile` to give.
        warn(plan.warnings)
    say(verdict.text)
    sys.exit(0 if verdict.passed else 1)
