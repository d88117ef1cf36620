"""What each feature is given, and the part of the Workflow that it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TypeVar

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.payload import CodeSpec, ProjectSpec, TaskSpec
from kedro_airflow_k8s.contract.workflow import Arguments, DagTask, Feature, Pod
from kedro_airflow_k8s.files.urls import Artifact
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.workflow.specs import project_spec, task_specs

Value = TypeVar("Value")
A_DAY = 24 * 3600
A_YEAR = 365 * A_DAY
HOUSEKEEPING_RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=10)}


@dataclass(frozen=True)
class Part:
    """What one feature adds to the Workflow."""

    tasks: Mapping[str, DagTask] = field(default_factory=dict)
    """Those without `upstream` wait for the phase before this one."""
    clean_up: Mapping[str, DagTask] = field(default_factory=dict)
    """Tasks in no phase, such as those after the pipeline's own. Only `final` waits for them."""
    pods: Mapping[str, Pod] = field(default_factory=dict)
    pools: Mapping[str, int] = field(default_factory=dict)
    form: Mapping[str, Arguments] = field(default_factory=dict)
    providers: Mapping[str, str] = field(default_factory=dict)
    features: tuple[Feature, ...] = ()

    def __or__(self, other: "Part") -> "Part":
        return Part(
            {**self.tasks, **other.tasks},
            {**self.clean_up, **other.clean_up},
            {**self.pods, **other.pods},
            {**self.pools, **other.pools},
            {**self.form, **other.form},
            {**self.providers, **other.providers},
            self.features + other.features,
        )


@dataclass(frozen=True)
class SparkJobs(Part):
    """A back end's part, and what it sends to a cluster outside Kubernetes."""

    uploads: Mapping[str, Artifact] = field(default_factory=dict)
    """By the URL that the DAG expects them at."""
    set_up: Arguments = field(default_factory=dict)
    """All that shapes the cluster's machines, for savepoints to compare."""
    packed: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each of the project's files."""
    warnings: tuple[str, ...] = ()
    """What packing the project found, which the plan could not."""


@dataclass(frozen=True)
class Inputs:
    plan: Plan
    settings: RunConfig
    dag_id: str
    code: CodeSpec | None = None

    @cached_property
    def project(self) -> ProjectSpec:
        return project_spec(self.plan, self.settings, self.code)

    @cached_property
    def specs(self) -> Mapping[str, TaskSpec]:
        return task_specs(self.plan, self.settings)


def without_empty(values: Mapping[str, Value | None]) -> dict[str, Value]:
    return {k: v for k, v in values.items() if v is not None and v not in ([], {}, ())}
