"""The project, and the Airflow, that a command means."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kedro_airflow_k8s.cli.output import notice, warn
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE

if TYPE_CHECKING:
    from kedro.framework.startup import ProjectMetadata

    from kedro_airflow_k8s.compiler import Compiled, Compiler, Flags
    from kedro_airflow_k8s.config import PluginConfig
    from kedro_airflow_k8s.remote.connection import AirflowConnection


@dataclass
class Invocation:
    """The options common to all commands, which get it through `click.pass_obj`."""

    env: str | None
    pipeline: str
    opened: "ProjectMetadata | None" = None
    """The project that `kedro` has set up. `python -m` sets none up."""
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

        project = Project(
            Path.cwd(), self.env, self.conf_source, self.with_hooks, self.params, self.opened
        )
        return Compiler(project, self.tags)

    @property
    def config(self) -> "PluginConfig":
        return self.compiler.config(self.pipeline)

    @cached_property
    def connection(self) -> "AirflowConnection":
        # Commands that need no Airflow should not wait for an HTTP library.
        from kedro_airflow_k8s.remote.connection import connect

        return connect(self.compiler.project, self.config)

    def dag_id(self, dag_name: str | None) -> str:
        """The id of the DAG that --dag-name gives, or else the pipeline's."""
        from kedro_airflow_k8s.compiler import dag_id

        return dag_id(self.compiler.config(self.pipeline, flags(dag_name=dag_name)))

    def compile(self, given: "Flags", strict: bool, build: bool | None = False) -> "Compiled":
        """Compile the pipeline, and give the plan's warnings. For `build`, see `with_own_image`."""
        return self.compile_many(given, strict, build)[0]

    def compile_many(
        self, given: "Flags", strict: bool, build: bool | None = False, every: bool = False
    ) -> "list[Compiled]":
        """The same, and with `every` for each registered pipeline."""
        if every and self.pipeline != DEFAULT_PIPELINE:
            raise click.UsageError("Give --all or --pipeline, not both.")
        if every and "run_name" in given:
            raise click.UsageError("Give --all or --dag-name, not both.")
        dags = self._compile(given, every)
        warn(list(dict.fromkeys(warning for dag in dags for warning in dag.plan.warnings)), strict)
        return self.with_own_image(dags, given, build, every)

    def with_own_image(
        self, dags: "list[Compiled]", given: "Flags", build: bool | None, every: bool = False
    ) -> "list[Compiled]":
        """The DAGs with the image that is tagged by its content, if `build` or the settings ask.

        With `build` False that image is only named. With None, the settings decide all.
        """
        largest = max(dags, key=lambda dag: len(dag.plan.snapshot.graph.nodes))
        settings = largest.config.run_config
        if not (build or (settings.build_image and "image" not in given)):
            return dags
        from kedro_airflow_k8s.scaffold.building import ProjectImage

        image = ProjectImage.of(self.compiler.code_files(largest.plan.snapshot.pipeline), settings)
        if build is not False:
            image.build(notice)
        return self._compile({**given, **flags(image.name)}, every)

    def _compile(self, given: "Flags", every: bool) -> "list[Compiled]":
        compiler = self.compiler
        return compiler.compile_all(given) if every else [compiler.compile(self.pipeline, given)]


def remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    """An option's callback, which puts the value in the Invocation's field of the same name."""
    if value is not None and (invocation := ctx.find_object(Invocation)):
        setattr(invocation, str(option.name), value)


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
