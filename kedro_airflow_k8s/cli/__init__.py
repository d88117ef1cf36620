"""The `kedro airflow-k8s` group.

Kedro imports this module on every command, so a subcommand's module loads only when it is used.
"""

import atexit
import gc
import importlib
import os

import click

from kedro_airflow_k8s.cli.invocation import Invocation, remember
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.contract.version import __version__
from kedro_airflow_k8s.errors import DEBUG_VARIABLE, PluginError, traceback_if_asked

_BY_PURPOSE = {
    "Set up": {
        "init": "init:init",
        "doctor": "doctor:doctor",
        "rbac": "rbac:rbac",
        "schema": "schema:schema",
    },
    "Try on this machine": {
        "plan": "plan:plan",
        "run-local": "run_local:run_local",
        "verify": "verify:verify",
        "tune": "tune:tune",
    },
    "Deploy": {
        "compile": "compile:compile_dag",
        "upload-pipeline": "deploy:upload_pipeline",
        "schedule": "deploy:schedule",
        "code": "code:code",
    },
    "Run and debug": {
        "run-once": "run_once:run_once",
        "backfill": "backfill:backfill",
        "runs": "runs:runs",
        "ui": "ui:ui",
    },
    "Manage": {
        "list-pipelines": "list_pipelines:list_pipelines",
        "pause": "dags:pause",
        "unpause": "dags:unpause",
        "remove": "dags:remove",
        "queue": "queue:queue",
        "cache": "cache:cache",
        "clusters": "clusters:clusters",
    },
}
_COMMANDS = {name: place for each in _BY_PURPOSE.values() for name, place in each.items()}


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
        help="Show the traceback behind an error.",
    )


def _accept_the_groups_options(command: click.Command) -> None:
    """Let --debug, --env and --pipeline follow the command, as they do in `kedro run`."""
    if not any("--debug" in option.opts for option in command.params):
        command.params.append(_debug_option(hidden=True))
        command.params += [
            click.Option(names, expose_value=False, hidden=True, callback=remember)
            for names in (["-e", "--env"], ["-p", "--pipeline"])
        ]
    for inner in getattr(command, "commands", {}).values():
        _accept_the_groups_options(inner)


def _load(name: str) -> click.Command:
    module, _, function = _COMMANDS[name].partition(":")
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    _accept_the_groups_options(command)
    return command


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for purpose, names in _BY_PURPOSE.items():
            with formatter.section(purpose):
                formatter.write_dl(
                    [(name.ljust(width), _load(name).get_short_help_str(200)) for name in names]
                )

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
    """Run a Kedro pipeline on Airflow and Kubernetes.

    The options --env, --pipeline and --debug may also follow the command.
    """
    ctx.obj = Invocation(env, pipeline, opened=ctx.obj)
