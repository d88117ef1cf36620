"""What every command is given: the project, its settings, and the connection to Airflow."""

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
    from kedro_airflow_k8s.scaffold.building import ProjectImage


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
        """Like `compile`. With `every`, compile each registered pipeline."""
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
        """Compile again each DAG whose image is tagged by its content, and build those images.

        `build` is the value of --build/--no-build. True does this for every DAG. None does it for
        the pipelines that set `build_image`, and False does the same but builds nothing.
        """
        images = [self._own_image(dag, given, build) for dag in dags]
        distinct = {(image.name, image.pushes): image for image in images if image}
        for image in () if build is False else distinct.values():
            image.build(notice)
        again = {name: self._compile({**given, **flags(name)}, every) for name, _ in distinct}
        return [again[image.name][i] if image else dags[i] for i, image in enumerate(images)]

    def _own_image(
        self, dag: "Compiled", given: "Flags", build: bool | None
    ) -> "ProjectImage | None":
        settings = dag.config.run_config
        if not (build or (settings.build_image and "image" not in given)):
            return None
        from kedro_airflow_k8s.scaffold.building import ProjectImage

        return ProjectImage.of(self.compiler.code_files(dag.plan.snapshot.pipeline), settings)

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
