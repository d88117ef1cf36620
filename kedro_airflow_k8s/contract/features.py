"""The settings of the features that act in Airflow. Each names its class in `operators/`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kedro_airflow_k8s.contract.payload import Record
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.workflow import Arguments, Feature


@dataclass(frozen=True, kw_only=True)
class PodTemplates(Feature):
    """Pod templates by name, as YAML with Airflow's Jinja."""

    extension: str = "TemplateRenderer"
    texts: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Volume(Feature):
    """The PVC that holds the project's data folder during a run."""

    extension: str = "RunVolume"
    name: str  # the PVC's name, or its prefix if each run creates its own
    namespace: str
    mount_path: str
    owner: int | None  # unset leaves `fsGroup` out
    one_node: bool  # the pods that mount it must share a Kubernetes node
    seed_image: str
    link_target: str | None = None  # set if tasks seed it in their own containers
    claim_spec: Manifest | None = None  # unset for a PVC that exists already
    keep_days: int = 0
    holds_results: bool = False  # it is kept after a successful run too
    connection: Arguments = field(default_factory=dict)  # for KubernetesHook

    def claim_name(self, run_label: str) -> str:
        return f"{self.name}.{run_label}" if self.claim_spec else self.name

    def set_owner(self, pod: Manifest) -> None:
        fields: Manifest = {} if self.owner is None else {"fsGroup": self.owner}
        if not self.claim_spec:
            # Otherwise the kubelet would change the group of all its files at each pod's start.
            fields["fsGroupChangePolicy"] = "OnRootMismatch"
        if fields:
            pod["spec"]["securityContext"] = fields | pod["spec"].get("securityContext", {})


@dataclass(frozen=True, kw_only=True)
class Caching(Feature):
    """Savepoints, by which a run repeats only what changed."""

    extension: str = "Savepoints"
    enabled: bool
    spark_tasks: Sequence[str] = ()  # if none of them has work, no cluster is needed


@dataclass(frozen=True, kw_only=True)
class SharedDatasets(Record):
    """Datasets that are the same for all runs that agree on `parameters`."""

    datasets: Sequence[str]
    users: Mapping[str, Sequence[str]]  # each task, with the writers of what it reads
    parameters: Mapping[str, str] = field(default_factory=dict)  # each with its default's digest

    @property
    def name(self) -> str:
        return ",".join(f"{name}={default}" for name, default in self.parameters.items())


@dataclass(frozen=True, kw_only=True)
class Turns(Feature):
    """The datasets that runs take turns with."""

    extension: str = "TurnTaking"
    shared: Sequence[SharedDatasets]


@dataclass(frozen=True, kw_only=True)
class Assets(Feature):
    """The assets whose URI is a URL. All other URIs end in their dataset's name."""

    extension: str = "AssetEvents"
    names: Mapping[str, str] = field(default_factory=dict)  # of those that this project declares
    datasets: Mapping[str, str] = field(default_factory=dict)  # of those that the DAG writes


@dataclass(frozen=True, kw_only=True)
class AssetSchedule(Feature):
    """The assets from whose events a run takes its dates."""

    extension: str = "TriggerDates"
    uris: Sequence[str]
    dated: Sequence[str] = ()  # those with a file for each day, which that day's run needs


@dataclass(frozen=True, kw_only=True)
class Mlflow(Feature):
    """The MLflow run that the tasks of a DAG run log to."""

    extension: str = "MlflowTracking"
    experiment: str
    uri: str | None = None  # unset reads the Airflow Variable MLFLOW_TRACKING_URI
    run_name: str | None = None
    image: str
    variables: Sequence[str] = ()  # Airflow Variables that hold the login
    workspace: str | None = None  # the MLFLOW_WORKSPACE that the profiles' `env` gives
    google: bool = False
    new_experiment: Arguments = field(default_factory=dict)
    restore: bool = True  # restore the experiment if it was deleted


@dataclass(frozen=True, kw_only=True)
class Slack(Feature):
    """A message to send when a task fails."""

    extension: str = "SlackAlert"
    connection_id: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Cluster(Feature):
    """A Spark cluster in a cloud."""

    name: str  # the start of the name of each run's cluster
    existing: str | None = None  # a running cluster to use; none is then created or ended
    connection: Mapping[str, str | None]
    request: Arguments = field(default_factory=dict)  # to create a cluster
    argument_folder: str  # for a job's argument that is long, or may hold a secret
    upload_options: Arguments = field(default_factory=dict)
    poll_seconds: int


@dataclass(frozen=True, kw_only=True)
class Factory(Feature):
    """The imports that the operators of the project's own Spark factory need."""

    extension: str = "FactoryScope"
    imports: str
