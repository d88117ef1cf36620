"""Settings that shape pods: profiles, secrets, the run's volume and pod templates."""

from typing import Literal

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator, model_validator

from kedro_airflow_k8s.config.values import (
    AbsolutePath,
    DnsName,
    Duration,
    EnvName,
    Image,
    LabelKey,
    LabelValue,
    PassThrough,
    Quantity,
    Section,
    Text,
    amount,
)


class Toleration(Section):
    key: LabelKey | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """How the value is compared."""
    value: LabelValue | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect to tolerate; unset tolerates all."""


class Profile(Section):
    """What the nodes tagged `resources.NAME` get."""

    requests: dict[LabelKey, Quantity] = Field(default_factory=dict)
    """Requested resources of any kind: cpu, memory, ephemeral-storage, nvidia.com/gpu."""
    limits: dict[LabelKey, Quantity] = Field(default_factory=dict)
    """Resource limits of any kind."""
    node_selectors: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """Labels that the cluster node must have."""
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    """Labels for the pod."""
    annotations: dict[LabelKey, Text] = Field(default_factory=dict)
    """Annotations for the pod."""
    tolerations: list[Toleration] = Field(default_factory=list)
    """Taints that the pod tolerates."""
    affinity: PassThrough = Field(default_factory=dict)
    """The pod's `affinity`, as in a Kubernetes manifest."""
    security_context: PassThrough = Field(default_factory=dict)
    """The pod's `securityContext`, as in a Kubernetes manifest."""
    container_security_context: PassThrough = Field(default_factory=dict)
    """The container's `securityContext`, as in a Kubernetes manifest."""
    volumes: list[PassThrough] = Field(default_factory=list)
    """Extra `volumes`, as in a Kubernetes manifest."""
    volume_mounts: list[PassThrough] = Field(default_factory=list)
    """Extra `volumeMounts`, as in a Kubernetes manifest."""
    env: dict[EnvName, Text] = Field(default_factory=dict)
    """Environment variables with fixed values. They are written into the DAG file."""
    image: Image | None = None
    """An image for these tasks, in place of the project's."""
    retries: NonNegativeInt | None = None
    """How often Airflow tries a failed task again."""
    retry_delay: Duration | None = None
    """The wait between tries."""
    timeout: Duration | None = None
    """The longest that one try may take."""
    runner: Literal["sequential", "thread", "parallel"] = "sequential"
    """Kedro's runner for the nodes inside a task."""
    queue: str | None = None
    """The queue, from `queues`, that these tasks wait in."""
    operator_args: PassThrough = Field(default_factory=dict)
    """Other arguments for KubernetesPodOperator."""

    @field_validator("limits")
    @classmethod
    def _cover_the_requests(cls, limits: dict[str, str], info: ValidationInfo) -> dict[str, str]:
        for kind, request in info.data.get("requests", {}).items():
            if kind in limits and amount(request) > amount(limits[kind]):
                raise ValueError(
                    f"the {kind} request {request} is above its limit {limits[kind]}: "
                    "raise the limit or lower the request"
                )
        return limits


class Secret(Section):
    secret: DnsName
    """The Kubernetes Secret's name."""
    deploy_type: Literal["env", "volume"] = "env"
    """Whether it becomes environment variables or files."""
    deploy_target: str | None = None
    """The variable's name, or the folder to mount at."""
    key: str | None = None
    """One key of the Secret; unset exposes them all."""

    @model_validator(mode="after")
    def _has_a_target(self) -> "Secret":
        if self.deploy_type == "volume" and not (self.deploy_target or "").startswith("/"):
            raise ValueError("a secret volume needs an absolute folder as `deploy_target`")
        if self.deploy_type == "env" and self.deploy_target and not self.key:
            raise ValueError("name the `key` that fills the variable, or remove `deploy_target`")
        return self


class Volume(Section):
    """The volume that holds a run's local files, and its hand-offs when there is no storage.url."""

    disabled: bool = False
    """Use no volume."""
    storageclass: DnsName | None = None
    """The claim's storage class; unset takes the cluster's default."""
    size: Quantity = "1Gi"
    """The claim's size."""
    access_modes: list[Literal["ReadWriteOnce", "ReadWriteMany"]] = Field(
        default=["ReadWriteOnce"], min_length=1
    )
    """The claim's access modes, also those of an existing claim."""
    skip_init: bool = False
    """Do not copy the image's data folder to the volume."""
    owner: NonNegativeInt = 0
    """The pods' `fsGroup`."""
    existing_claim: DnsName | None = None
    """A claim that all runs share, in place of one for each run."""
    mount_path: AbsolutePath = "/home/kedro/data"
    """The project's data folder inside the image."""

    @property
    def one_node(self) -> bool:
        return "ReadWriteMany" not in self.access_modes


class PodTemplate(Section):
    """What the nodes tagged `k8s_template.NAME` get."""

    template: str | None = None
    """A pod's YAML, rendered by Airflow's Jinja. The plugin's own settings are laid over it."""
    image: Image | None = None
    """Wins over every other image setting."""
