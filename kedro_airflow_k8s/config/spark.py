"""Settings of the Spark back ends."""

from datetime import timedelta
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from kedro_airflow_k8s.config.spark_emr import Emr
from kedro_airflow_k8s.config.spark_kubernetes import KubernetesCluster, SparkConf
from kedro_airflow_k8s.config.values import Duration, PassThrough, Section, Text, matching
from kedro_airflow_k8s.config.yaml_reader import typed
from kedro_airflow_k8s.errors import PluginError

SparkType = Literal["local", "k8s", "operator", "connect", "emr", "dataproc", "custom"]
RunsIn = Literal["task pod", "executor pods", "connect server", "outside"]

_RUNS_IN: dict[SparkType, RunsIn] = {
    "local": "task pod",
    **dict.fromkeys(("k8s", "operator"), "executor pods"),
    "connect": "connect server",
    **dict.fromkeys(("emr", "dataproc", "custom"), "outside"),
}
_ALIASES = {"none": "local", "kubernetes": "k8s"}
# With `operator_factory`, any other name means `custom`.
_BUILT_IN = ["local", "k8s", "operator", "emr", "dataproc", "kubernetes"]


class Spark(Section):
    """Where Spark tasks run, and on what."""

    type: SparkType = Field(
        default="local", json_schema_extra={"enum": [*get_args(SparkType), *_ALIASES]}
    )
    """The back end. `local` runs Spark inside the task's own pod."""
    conf: SparkConf = Field(default_factory=dict)
    """Spark properties for every job. They win over the project's own."""
    credentials: str | None = None
    """For `connect`, the entry under `credentials` with the server's `url` and `token`."""
    cluster_config: KubernetesCluster | dict[str, Any] = Field(default_factory=dict)
    """On Kubernetes, the keys below. Otherwise it is passed to EMR, Dataproc or the factory."""
    cluster_name: Text | None = None
    """How the names of the clusters that runs create begin; by default the DAG's id."""
    existing_cluster: Text | None = None
    """The name or id of a running cluster to use. None is then created or ended."""
    region: Text | None = None
    """The region of EMR or Dataproc."""
    project_id: Text | None = None
    """The Google Cloud project; unset takes that of the connection."""
    conn_id: str | None = None
    """The Airflow connection to the cloud; unset uses `aws_default` or `google_cloud_default`."""
    artifacts_path: Text | None = None
    """The folder that the packaged project is uploaded to, which the cluster reads."""
    upload_options: PassThrough = Field(default_factory=dict)
    """Options for each upload there, such as S3's `ServerSideEncryption`."""
    user_init_path: str | None = None
    """A shell fragment, relative to the source folder, that runs before the project's install."""
    user_post_init_path: str | None = None
    """A shell fragment that runs after it."""
    python: str | None = None
    """The cluster's interpreter; unset takes the project's version, or else the first from 3.10."""
    idle_timeout: Duration = timedelta(hours=1)
    """A created cluster ends itself after this long without a job."""
    poll_interval: Duration = timedelta(seconds=30)
    """How often Airflow asks the cloud about a cluster or a job."""
    operator_factory: (
        Annotated[str, matching(r"\w+(\.\w+)+", "a class such as my_project.spark.Factory")] | None
    ) = None
    """The `SparkOperatorFactoryBase` subclass of `type: custom`."""
    emr: Emr = Field(default_factory=Emr)

    @model_validator(mode="before")
    @classmethod
    def _resolve_the_type(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        name = str(data.get("type") or "none")
        if data.get("operator_factory") and name not in _BUILT_IN:
            name = "custom"
        return data | {"type": _ALIASES.get(name, name)}

    @field_validator("cluster_config", mode="wrap")
    @classmethod
    def _suit_the_type(cls, value: Any, _: Any, info: ValidationInfo) -> Any:
        if _RUNS_IN.get(info.data.get("type", "")) == "executor pods":
            return KubernetesCluster.model_validate(value)
        if not isinstance(value, dict):
            raise ValueError("expected keys and values here")
        return typed(value)

    @model_validator(mode="after")
    def _has_usable_times(self) -> "Spark":
        if not timedelta(minutes=1) <= self.idle_timeout <= timedelta(days=7):
            raise ValueError("`idle_timeout` must lie between 1m and 7d")
        if not self.poll_interval:
            raise ValueError("`poll_interval` must be 1s or more")
        return self

    @property
    def runs_in(self) -> RunsIn:
        """Where a Spark task runs. Planning asks this, and never the back end's name."""
        return _RUNS_IN[self.type]

    @property
    def makes_the_drivers_pod(self) -> bool:
        """Whether Spark does, and not Airflow. Only then do the properties for that pod apply."""
        return self.type == "operator"

    @property
    def kubernetes(self) -> KubernetesCluster:
        given = self.cluster_config
        return given if isinstance(given, KubernetesCluster) else KubernetesCluster()

    @property
    def pass_through(self) -> dict[str, Any]:
        return self.cluster_config if isinstance(self.cluster_config, dict) else {}

    @property
    def given_conf(self) -> dict[str, str]:
        """The Spark properties that the settings spell out."""
        return self.conf | self.kubernetes.conf

    @property
    def service_account(self) -> str | None:
        """The driver's own service account on Kubernetes."""
        key = "spark.kubernetes.authenticate.driver.serviceAccountName"
        return self.given_conf.get(key) or self.kubernetes.service_account_name

    def required(self, key: str) -> str:
        if not (value := getattr(self, key)):
            raise PluginError(
                f"`run_config.spark.{key}` is not set, and the {self.type} back end needs it. "
                "Add it to airflow-k8s.yaml."
            )
        return str(value)
