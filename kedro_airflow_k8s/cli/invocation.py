"""The project, and the Airflow, that a command means."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro_airflow_k8s.cli.output import notice, warn

if TYPE_CHECKING:
    from kedro_airflow_k8s.compiler import Compiled, Compiler, Flags
    from kedro_airflow_k8s.config import PluginConfig
    from kedro_airflow_k8s.remote.connection import AirflowConnection


@dataclass
class Invocation:
    """The options common to all commands, which get it through `click.pass_obj`."""

    env: str | None
    pipeline: str
    tags: tuple[str, ...] = ()
    conf_source: str | None = None
    with_hooks: bool = False
    params: dict[str, Any] = field(default_factory=dict)
    """The parameters of the run to plan for. Set them before `compiler` is first used."""

    @cached_property
    def compiler(self) -> "Compiler":
        # Kedro imports this module on every command of its own.
        from kedro_airflow_k8s.compiler import Compiler
        from kedro_airflow_k8s.project.reader import Project

        project = Project(Path.cwd(), self.env, self.conf_source, self.with_hooks, self.params)
        return Compiler(project, self.tags)

    @property
    def config(self) -> "PluginConfig":
        return self.compiler.config(self.pipeline)

    @cached_property
    def connection(self) -> "AirflowConnection":
        # Commands that need no Airflow should not wait for an HTTP library.
        from kedro_airflow_k8s.remote.connection import connect

        return connect(self.compiler.project, self.config)

    def compile(self, given: "Flags", strict: bool, build: bool = False) -> "Compiled":
        """Compile the pipeline, and give the plan's warnings. `build` also makes the image."""
        dag = self.compiler.compile(self.pipeline, given)
        warn(dag.plan.warnings, strict)
        if not build:
            return dag
        from kedro_airflow_k8s.scaffold.building import build_image

        image = build_image(self.compiler.code_files(self.pipeline), dag.config.run_config, notice)
        return self.compiler.compile(self.pipeline, {**given, **flags(image)})


def flags(
    image: str | None = None, dag_name: str | None = None, cron: str | None = None
) -> "Flags":
    given: dict[str, tuple[str, object]] = {
        "image": ("--image", image),
        "run_name": ("--dag-name", dag_name),
        "cron_expression": ("--cron-expression", cron),
        "schedule_on_assets": ("--cron-expression", None if cron is None else []),
    }
    return {key: flag for key, flag in given.items() if flag[1] is not None}
