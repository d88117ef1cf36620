"""The `kedro airflow-k8s` group.

Kedro imports this module on every command, so a subcommand's module loads only when it is used.
"""

import atexit
import gc
import importlib
import os

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.contract.version import __version__
from kedro_airflow_k8s.errors import DEBUG_VARIABLE, PluginError, traceback_if_asked

_COMMANDS = {
    "init": "init:init",
    "plan": "plan:plan",
    "compile": "compile:compile_dag",
    "run-local": "run_local:run_local",
    "verify": "verify:verify",
    "tune": "tune:tune",
    "doctor": "doctor:doctor",
    "upload-pipeline": "deploy:upload_pipeline",
    "schedule": "deploy:schedule",
    "run-once": "run_once:run_once",
    "backfill": "backfill:backfill",
    "pause": "dags:pause",
    "unpause": "dags:unpause",
    "remove": "dags:remove",
    "list-pipelines": "list_pipelines:list_pipelines",
    "ui": "ui:ui",
    "runs": "runs:runs",
    "queue": "queue:queue",
    "code": "code:code",
    "cache": "cache:cache",
    "clusters": "clusters:clusters",
    "rbac": "rbac:rbac",
    "schema": "schema:schema",
}


def _debug_option(hidden: bool) -> click.Option:
    def switch_on(_: click.Context, __: click.Parameter, given: bool) -> None:
        if given:
            # The tasks of a local run inherit it.
            os.environ[DEBUG_VARIABLE] = "1"

    return click.Option(
        ["--debug"],
        is_flag=True,
        is_eager=True,
        expose_value=False,
        hidden=hidden,
        callback=switch_on,
        help="Show the traceback behind an error. It may also follow the command.",
    )


def _accept_debug(command: click.Command) -> None:
    if not any(option.name == "debug" for option in command.params):
        command.params.append(_debug_option(hidden=True))
    for inner in getattr(command, "commands", {}).values():
        _accept_debug(inner)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        _accept_debug(command)
        return command

    def invoke(self, ctx: click.Context) -> object:
        # Planning makes many small objects and frees few, so looking for garbage is mostly wasted,
        # and above all at exit.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except (PluginError, click.ClickException) as error:
            click.echo(traceback_if_asked(error), err=True, nl=False)
            if isinstance(error, click.ClickException):
                raise
            raise click.ClickException(str(error)) from None


@click.group(name="kedro-airflow-k8s")
def commands() -> None:
    """The entry point that Kedro reads."""


@commands.group(
    "airflow-k8s",
    cls=_LazyGroup,
    params=[_debug_option(hidden=False)],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("-e", "--env", help="Kedro environment. [default: KEDRO_ENV, else local]")
@click.option(
    "-p", "--pipeline", default=DEFAULT_PIPELINE, show_default=True, help="Kedro pipeline."
)
@click.version_option(__version__, prog_name="kedro-airflow-k8s")
@click.pass_context
def airflow_k8s(ctx: click.Context, env: str | None, pipeline: str) -> None:
    """Run a Kedro pipeline on Airflow and Kubernetes."""
    ctx.obj = Invocation(env, pipeline, opened=ctx.obj)
