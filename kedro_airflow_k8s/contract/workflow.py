"""The Workflow: every decision about one DAG, as plain values.

The compiler makes it, a DAG file opens with it, and `operators/` builds Airflow's objects from it.
A DAG file shows only the fields that differ from their defaults.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kedro_airflow_k8s.contract.names import COMMIT_TAG, KEDRO_GROUP
from kedro_airflow_k8s.contract.payload import ProjectSpec, Record, TaskSpec
from kedro_airflow_k8s.contract.pods import MAIN_CONTAINER, Manifest, env_entries, lay_over

# Format 1 is the DAG file of release 1.0, which held no Workflow.
WORKFLOW_FORMAT = 2
Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class DagSettings(Record):
    """The arguments of Airflow's DAG."""

    dag_id: str
    schedule: str | Sequence[str] | None  # a cron line, or the URIs of assets
    timezone: str
    start_date: str
    catchup: bool
    max_active_runs: int
    end_date: str | None = None
    description: str | None = None
    doc: str = ""
    tags: Sequence[str] = ()
    default_args: Arguments = field(default_factory=dict)
    arguments: Arguments = field(default_factory=dict)

    @property
    def commit(self) -> str:
        tags = (tag.partition(":") for tag in self.tags)
        return next((value for name, _, value in tags if name == COMMIT_TAG), "")

    def without_commit(self) -> "DagSettings":
        return replace(self, tags=[t for t in self.tags if not t.startswith(f"{COMMIT_TAG}:")])


@dataclass(frozen=True)
class Pod(Record):
    """The pod of the tasks that have one resource profile and one pod template."""

    namespace: str = ""
    image: str = ""
    image_pull_policy: str = ""
    resources: Manifest = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    manifest: Manifest = field(default_factory=dict)  # the pod's other fields
    template: str | None = None
    arguments: Arguments = field(default_factory=dict)  # for KubernetesPodOperator
    disruption_retries: int = 3
    on_oom: Mapping[str, float | str] = field(default_factory=dict)  # `factor` and `max`
    profile: str = ""  # with `on_oom`: the name of the setting to raise

    def whole_manifest(self) -> Manifest:
        """A new Kubernetes manifest with all of these fields."""
        container = {
            "name": MAIN_CONTAINER,
            "image": self.image,
            "imagePullPolicy": self.image_pull_policy,
            "env": env_entries(self.env),
            **({"resources": self.resources} if self.resources else {}),
        }
        pod = {"metadata": {"labels": dict(self.labels)}, "spec": {"containers": [container]}}
        return copy.deepcopy(lay_over(pod, self.manifest))


@dataclass(frozen=True)
class SparkPod(Pod):
    """The pod of Spark's driver. Without `executor`, Spark stays inside it."""

    spark_conf: Mapping[str, str] = field(default_factory=dict)
    executor: Manifest | None = None  # what the executors' pods have besides the driver's fields


@dataclass(frozen=True)
class DagTask(Record):
    """One Airflow task."""

    operator: str
    upstream: Sequence[str] = ()
    group: str | None = None
    arguments: Arguments = field(default_factory=dict)  # for the operator


@dataclass(frozen=True, kw_only=True)
class KedroTask(DagTask):
    """An Airflow task that runs Kedro nodes."""

    group: str | None = KEDRO_GROUP
    pod: str | None = None  # a key of Workflow.pods
    spec: TaskSpec
    inlets: Sequence[str] = ()
    outlets: Sequence[str] = ()
    seeds_volume: bool = False  # it first copies the image's data folder to the volume
    fused: bool = False  # its id does not say which nodes it has
    resumes: bool = True  # a retry may leave out the nodes that have finished


@dataclass(frozen=True)
class Parameters(Record):
    """Where a run's Kedro parameters and environment variables come from."""

    macro_params: Mapping[str, str] = field(default_factory=dict)  # Jinja, by parameter
    variables_params: Sequence[str] = ()
    env_vars: Sequence[str] = ()
    exposed_params: Sequence[str] = ()
    form: Mapping[str, Arguments] = field(default_factory=dict)  # Airflow's trigger form


@dataclass(frozen=True, kw_only=True)
class Feature(Record):
    """The settings of something that only some DAGs have."""

    extension: str  # the class that applies them in Airflow


AnyFeature = TypeVar("AnyFeature", bound=Feature)


@dataclass(frozen=True)
class Workflow(Record):
    format: int
    dag: DagSettings
    pods: Mapping[str, Pod]
    tasks: Mapping[str, DagTask]
    project: ProjectSpec
    parameters: Parameters = field(default_factory=Parameters)
    features: Sequence[Feature] = ()
    pools: Mapping[str, int] = field(default_factory=dict)  # each with its number of slots
    providers: Mapping[str, str] = field(default_factory=dict)  # each with its oldest version

    def feature(self, kind: type[AnyFeature]) -> AnyFeature | None:
        return next((each for each in self.features if isinstance(each, kind)), None)

    def kedro_task(self, task_id: str) -> KedroTask:
        task = self.tasks[task_id]
        assert isinstance(task, KedroTask)
        return task

    def spec_of(self, task_id: str) -> TaskSpec:
        return replace(self.kedro_task(task_id).spec, id=task_id)

    def pod_of(self, task_id: str) -> Pod:
        return self.pods[self.kedro_task(task_id).pod or ""]
