"""`spark.cluster_config` for the back ends that run on Kubernetes."""

import math
import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    WithJsonSchema,
    model_validator,
)

from kedro_airflow_k8s.config.values import (
    AbsolutePath,
    DnsName,
    EnvName,
    Image,
    LabelKey,
    LabelValue,
    Quantity,
    Section,
    Text,
    amount,
    matching,
)
from kedro_airflow_k8s.config.yaml_reader import typed

# Spark refuses to start with less.
_LEAST_MEBIBYTES = 450


def spark_memory_mib(size: str) -> int:
    """A size of memory in MiB, from Spark's `512m` or Kubernetes's `512Mi`."""
    if not (match := re.fullmatch(r"(?ai)(\d{1,15}(?:\.\d+)?)([mgt])i?b?", size)):
        raise ValueError(f"{size!r} is not a size of memory: write 512m, 4g or 4Gi")
    return math.ceil(float(match[1]) * (1 << 10 * "mgt".index(match[2].lower())))


def _enough_memory(size: str) -> str:
    if spark_memory_mib(size) < _LEAST_MEBIBYTES:
        raise ValueError(f"Spark cannot start in {size}: give it {_LEAST_MEBIBYTES}m or more")
    return size


def _spark_spelling(value: object) -> object:
    return str(typed(value)).lower() if isinstance(typed(value), bool) else value


def _joined(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


SparkConf = dict[
    Annotated[str, matching(r"spark\.[^\s=]+", "a Spark property, which starts with `spark.`")],
    Annotated[Text, BeforeValidator(_spark_spelling)],
]
_Port = Annotated[int, Field(ge=1, le=65535)]
_Commas = Annotated[
    str,
    BeforeValidator(_joined),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
]


class SparkSize(Section):
    cpu: Quantity | None = None
    """Cores for the driver and for each executor."""
    memory: Annotated[str, AfterValidator(_enough_memory)] | None = None
    """The JVM's heap, for the driver and for each executor. The pod gets 40% more."""


class LocalStorage(Section):
    class_name: DnsName = "standard"
    """The storage class of the scratch volumes."""
    size: Quantity | None = None
    """When set, each executor gets a scratch volume of this size."""


class DynamicAllocation(Section):
    min_executors: NonNegativeInt = 0
    """The fewest executors."""
    max_executors: PositiveInt | None = None
    """The most executors. Setting it turns dynamic allocation on."""


class KubernetesCluster(Section):
    """The driver and the executors, with `type: k8s` or `type: operator`."""

    run_script: str | None = None
    """Ignored: the plugin's runtime starts the nodes."""
    image: Image | None = None
    """The image of the driver and the executors, in place of the project's."""
    service_account_name: DnsName | None = None
    """Their service account, in place of that of the other pods."""
    conf: SparkConf = Field(default_factory=dict)
    """Spark properties. They win over generated ones, and over `spark.conf`."""
    driver_port: _Port | None = None
    """`spark.driver.port`."""
    block_manager_port: _Port | None = None
    """`spark.blockManager.port`."""
    secrets: dict[DnsName, AbsolutePath] = Field(default_factory=dict)
    """Kubernetes Secrets, each with the folder to mount it at."""
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """Labels for the pods."""
    env_vars: dict[EnvName, Text] = Field(default_factory=dict)
    """Environment variables with fixed values. They are written into the DAG file."""
    local_storage: LocalStorage = Field(default_factory=LocalStorage)
    requests: SparkSize = Field(default_factory=SparkSize)
    limits: SparkSize = Field(default_factory=SparkSize)
    num_executors: PositiveInt | None = None
    """How many executors start; unset leaves it to the project's settings, or else is 1."""
    dynamic_allocation: DynamicAllocation = Field(default_factory=DynamicAllocation)
    jars: _Commas | None = None
    """As `spark-submit --jars`."""
    packages: _Commas | None = None
    """As `spark-submit --packages`."""
    repositories: _Commas | None = None
    """As `spark-submit --repositories`."""

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> "KubernetesCluster":
        request, limit = self.requests.cpu, self.limits.cpu
        if request and limit and amount(request) > amount(limit):
            raise ValueError(f"the cpu request {request} is above its limit {limit}: lower it")
        least, most = self.dynamic_allocation.min_executors, self.dynamic_allocation.max_executors
        if least and not most:
            raise ValueError("dynamic_allocation needs `max_executors`: add it")
        if most and most < max(least, self.num_executors or 0):
            raise ValueError(
                "dynamic_allocation.max_executors is below `min_executors` or `num_executors`: "
                "raise it"
            )
        return self
