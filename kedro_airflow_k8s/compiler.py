"""Chains the stages: settings and project, then Plan, then Workflow, then DAG file."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from kedro_airflow_k8s.config import ConfigError, PluginConfig, load_config
from kedro_airflow_k8s.config.files import ConfSource, MissingSettings
from kedro_airflow_k8s.config.loading import with_flags
from kedro_airflow_k8s.config.tuning import Tuning, read_tuning
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.contract.payload import CodeSpec
from kedro_airflow_k8s.contract.workflow import Workflow
from kedro_airflow_k8s.errors import PluginError, raise_together, some, suggest
from kedro_airflow_k8s.files.urls import Artifact
from kedro_airflow_k8s.planning.placement_checks import unknown_tags
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.planning.planner import make_plan
from kedro_airflow_k8s.planning.schedule_checks import check_schedule
from kedro_airflow_k8s.project.code import CodeFiles
from kedro_airflow_k8s.project.image_configuration import missing_configuration
from kedro_airflow_k8s.project.image_credentials import credentials_not_in_image, secrets_in_image
from kedro_airflow_k8s.project.missing_inputs import missing_inputs
from kedro_airflow_k8s.project.packing import ShippedCode, reading_code, ship
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.snapshot import ImageProblems
from kedro_airflow_k8s.spark import backend_of
from kedro_airflow_k8s.tuner.plans import tuned
from kedro_airflow_k8s.workflow.build import build_workflow
from kedro_airflow_k8s.workflow.part import Inputs
from kedro_airflow_k8s.workflow.permissions import Permissions
from kedro_airflow_k8s.workflow.render import DagText, render

Flags = Mapping[str, tuple[str, object]]
"""`run_config` keys from the command line, each with its flag and value."""


@dataclass(frozen=True)
class Compiled:
    plan: Plan
    config: PluginConfig
    workflow: Workflow
    text: DagText
    artifacts: Mapping[str, Artifact]
    """Other files that the DAG needs, by the URL that it expects them at."""
    permissions: Permissions
    code: ShippedCode | None = None


class Compiler:
    def __init__(self, project: Project, tags: Sequence[str] = ()) -> None:
        self.project = project
        self.tags = tags

    def config(self, pipeline: str, flags: Flags | None = None) -> PluginConfig:
        """The settings of one pipeline. The project's pipelines are not imported for this."""
        config = self._settings.for_pipeline(pipeline)
        config = with_flags(config, dict(flags)) if flags else config
        if "{" not in (name := config.run_config.run_name or ""):
            return config
        env = "" if self.project.env == self.project.default_env else self.project.env
        own = {"env": env, "pipeline": "" if pipeline == DEFAULT_PIPELINE else pipeline}
        # An empty value takes its separator with it.
        filled = re.sub(r"([-_.]?)\{(\w+)\}", lambda m: own[m[2]] and m[1] + own[m[2]], name)
        return _named(config, _legal_id(filled))

    def plan(self, pipeline: str, config: PluginConfig, on_cluster: bool = True) -> Plan:
        settings = config.run_config
        snapshot = self.project.snapshot(pipeline, self.tags, settings.exposed_params)
        if unknown := sorted(config.pipelines.keys() - self.project.pipelines.keys()):
            raise PluginError(
                f"airflow-k8s.yaml: pipelines.{unknown[0]}: the project has no such pipeline. "
                + suggest(unknown[0], self.project.pipelines)
            )
        if on_cluster:
            project, packed = self.project, settings.spark.runs_in == "outside"
            shipped = (
                ship(CodeFiles(project, snapshot.graph), ()).files if settings.code.ship else None
            )
            problems = ImageProblems(
                missing_configuration(project, snapshot, packed, shipped),
                tuple(missing_inputs(project, snapshot.graph, shipped)),
                tuple(secrets_in_image(project)),
                credentials_not_in_image(project, snapshot.graph),
            )
            snapshot = replace(snapshot, image=problems)
        if settings.volume.disabled or (on_cluster and self.project.has_run_parameters):
            entries = self.project.entries_without_defaults(snapshot.graph)
            snapshot = replace(snapshot, entries_without_defaults=entries)
        if on_cluster and settings.schedule_on_assets:
            snapshot = replace(snapshot, written_as=self.project.written_as(snapshot.graph))
        return make_plan(
            tuned(snapshot, self.tuning), settings, on_cluster, backend_of(config).check
        )

    def preview(self, pipeline: str, on_cluster: bool = True) -> tuple[Plan, PluginConfig]:
        """A plan that needs no settings file, for a first look and for local runs."""
        try:
            config = self._checked_config(pipeline, None)
        except MissingSettings:
            config = PluginConfig()
        return self.plan(pipeline, config, on_cluster), config

    def compile(self, pipeline: str, flags: Flags | None = None) -> Compiled:
        config = self._checked_config(pipeline, flags)
        return self._compile(pipeline, config)

    def compile_all(self, flags: Flags | None = None) -> list[Compiled]:
        """Every pipeline that has nodes to run, each under a DAG id of its own."""
        compiled: dict[str, Compiled] = {}
        for name, pipeline in sorted(self.project.pipelines.items()):
            if not (pipeline.only_nodes_with_tags(*self.tags) if self.tags else pipeline).nodes:
                continue
            config = self._checked_config(name, flags)
            own_id = dag_id(config)
            if name != DEFAULT_PIPELINE and own_id == dag_id(self.config(DEFAULT_PIPELINE, flags)):
                own_id = _legal_id(f"{own_id}-{name}")
            if twin := compiled.get(own_id):
                raise PluginError(
                    f"The pipelines {some([name, twin.plan.snapshot.pipeline])} would both be the "
                    f"DAG '{own_id}'. Set pipelines.{name}.run_name in airflow-k8s.yaml."
                )
            compiled[own_id] = self._compile(name, _named(config, own_id))
        return list(compiled.values()) or [self.compile(DEFAULT_PIPELINE, flags)]

    def code_files(self, pipeline: str) -> CodeFiles:
        return CodeFiles(self.project, self.project.snapshot(pipeline, self.tags).graph)

    def pack(self, pipeline: str) -> ShippedCode:
        """The code that would be shipped. Like a preview, it needs no settings file."""
        settings = PluginConfig().run_config
        with suppress(MissingSettings):
            settings = self.config(pipeline).run_config
        return ship(self.code_files(pipeline), settings.code.ignore_requirements)

    def _compile(self, pipeline: str, config: PluginConfig) -> Compiled:
        own_id = dag_id(config)
        plan, settings, shipped = self.plan(pipeline, config), config.run_config, None
        found = list(check_schedule(settings, self.project.required_parameters))
        problems = [each.message for each in found if each.fatal]
        raise_together(f"The pipeline '{pipeline}' cannot be scheduled", problems)
        plan = replace(plan, warnings=(*plan.warnings, *(each.message for each in found)))
        files = CodeFiles(self.project, plan.snapshot.graph)
        if settings.code.ship:
            shipped = ship(files, settings.code.ignore_requirements)
            plan = replace(plan, warnings=plan.warnings + shipped.warnings)
            code = CodeSpec(shipped.hash)
        else:
            with reading_code():
                code = files.digest(must_match=settings.image_check == "fail")
        return replace(compile_plan(plan, config, own_id, self.project, code), code=shipped)

    @cached_property
    def tuning(self) -> Tuning:
        return read_tuning(self._source)

    @cached_property
    def _source(self) -> ConfSource:
        return ConfSource(self.project.conf_source, self.project.relative_conf_source)

    @cached_property
    def _settings(self) -> PluginConfig:
        project, source = self.project, self._source
        if project.env != project.default_env:
            source.require(project.env)
        return load_config(source, project.env, project.base_env)

    def _checked_config(self, pipeline: str, flags: Flags | None) -> PluginConfig:
        """Report mistakes in the settings together with tags that name an unknown profile."""
        try:
            return self.config(pipeline, flags)
        except ConfigError as error:
            try:
                graph = self.project.snapshot(pipeline, self.tags).graph
                keys = ("resources", "kubernetes_pod_templates")
                more = unknown_tags(graph, *(error.names_under(key, pipeline) for key in keys))
            except PluginError as other:
                more = [str(other)]
            raise ConfigError([*error.mistakes, *more], error.settings) from None


def compile_plan(
    plan: Plan, config: PluginConfig, dag_id: str, project: Project, code: CodeSpec | None = None
) -> Compiled:
    """Make the Workflow and its DAG file. Only the Spark back end reads `project`, to pack it."""
    inputs, backend = Inputs(plan, config.run_config, dag_id, code), backend_of(config)
    spark = backend.jobs(inputs, project)
    plan = replace(plan, warnings=plan.warnings + spark.warnings)
    workflow = build_workflow(inputs, spark)
    return Compiled(plan, config, workflow, render(workflow), spark.uploads, backend.permissions())


def dag_id(config: PluginConfig) -> str:
    settings = config.run_config
    return settings.run_name or _legal_id(settings.required("experiment_name"))


def _named(config: PluginConfig, dag_id: str) -> PluginConfig:
    settings = config.run_config.model_copy(update={"run_name": dag_id})
    return config.model_copy(update={"run_config": settings})


def _legal_id(name: str) -> str:
    legal = re.sub(r"\.{2,}|[^\w.-]+", "-", name).strip(".-")
    # The id names a file too, and 60 characters of any script fit in 255 bytes.
    return legal if 0 < len(legal.encode()) <= 240 else f"{legal[:55]}{digest(name)}"
