"""The `kedro airflow-k8s` group.

Kedro imports this module on every command, so a subcommand's module loads only when it is used.
"""

import atexit
import gc
import importlib
from typing import Any

import click

from kedro_airflow_k8s import __version__

_COMMANDS = {
    "init": "init:init",
    "plan": "plan:plan",
    "compile": "compile:compile_dag",
    "run-local": "run_local:run_local",
    "doctor": "doctor:doctor",
    "upload-pipeline": "deploy:upload_pipeline",
    "schedule": "deploy:schedule",
    "run-once": "run_once:run_once",
    "list-pipelines": "list_pipelines:list_pipelines",
    "ui": "ui:ui",
    "runs": "runs:runs",
    "queue": "queue:queue",
    "cache": "cache:cache",
    "clusters": "clusters:clusters",
    "rbac": "rbac:rbac",
    "schema": "schema:schema",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from kedro_airflow_k8s.errors import PluginError

        # Planning makes many small objects and frees few, so looking for garbage is mostly wasted,
        # and above all at exit.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except PluginError as error:
            raise click.ClickException(str(error)) from None


@click.group(name="kedro-airflow-k8s")
def commands() -> None:
    """The entry point that Kedro reads."""


@commands.group(
    "airflow-k8s", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("-e", "--env", help="Kedro environment. [default: KEDRO_ENV, else local]")
@click.option("-p", "--pipeline", default="__default__", show_default=True, help="Kedro pipeline.")
@click.version_option(__version__, prog_name="kedro-airflow-k8s")
@click.pass_context
def airflow_k8s(ctx: click.Context, env: str | None, pipeline: str) -> None:
    """Run a Kedro pipeline on Airflow and Kubernetes."""
    from kedro_airflow_k8s.cli.invocation import Invocation

    ctx.obj = Invocation(env, pipeline)
