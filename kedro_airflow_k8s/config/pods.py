"""Settings that shape pods: profiles, secrets, the run's volume and pod templates."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, model_validator

from kedro_airflow_k8s.config.arguments import OperatorArgs, PodArguments, UncheckedArgs
from kedro_airflow_k8s.config.kubernetes import shaped_as
from kedro_airflow_k8s.config.mistakes import Mistake
from kedro_airflow_k8s.config.templates import checked_template
from kedro_airflow_k8s.config.values import (
    WITHOUT_EMPTY,
    AbsolutePath,
    DnsName,
    Duration,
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

_KINDS = ("cpu", "memory", "ephemeral-storage")


def _resource_kind(kind: str) -> str:
    if kind not in _KINDS and not is_device(kind):
        raise ValueError(
            f"unknown resource: write {', '.join(_KINDS)}, or a device such as nvidia.com/gpu"
        )
    return kind


_Resources = Annotated[
    dict[Annotated[LabelKey, AfterValidator(_resource_kind)], Quantity], WITHOUT_EMPTY
]
_Labels = Annotated[dict[LabelKey, LabelValue], WITHOUT_EMPTY]


def _not_ours(pod: dict[str, Any]) -> dict[str, Any]:
    first = (pod.get("spec", {}).get("containers") or [{}])[0]
    ours = first.keys() & {"name", "image", "args"}
    if ours := ours | (pod.get("metadata", {}).keys() & {"namespace"}):
        raise ValueError(
            f"the plugin sets `{min(ours)}` itself: remove it. The first container is the task's"
        )
    return pod


class Toleration(Section):
    key: LabelKey | None = None
    """The taint's key."""
    operator: Literal["Equal", "Exists"] | None = None
    """How the value is compared."""
    value: LabelValue | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect to tolerate; unset tolerates all."""
    tolerationSeconds: int | None = None
    """With `NoExecute`: how long the pod may stay once the taint appears."""

    @model_validator(mode="after")
    def _is_one_that_kubernetes_accepts(self) -> "Toleration":
        if self.operator == "Exists" and self.value:
            raise ValueError("`operator: Exists` takes no `value`: remove one of the two")
        if self.operator != "Exists" and not self.key:
            raise ValueError("name a `key`, or tolerate every taint with `operator: Exists`")
        if self.tolerationSeconds is not None and self.effect != "NoExecute":
            raise ValueError("`tolerationSeconds` needs `effect: NoExecute`")
        return self


class OnOom(Section):
    """How a pod that ran out of memory is started again with more."""

    factor: Annotated[float, Field(gt=1, le=1000, allow_inf_nan=False)] = 2
    """The memory's request and limit are multiplied by this each time."""
    max: Quantity
    """The most memory that the pod may get."""


class Profile(Section):
    """What the nodes tagged `resources.NAME` get."""

    requests: _Resources = Field(default_factory=dict)
    """Requested resources of any kind: cpu, memory, ephemeral-storage, nvidia.com/gpu."""
    limits: _Resources = Field(default_factory=dict)
    """Resource limits of any kind."""
    node_selectors: _Labels = Field(default_factory=dict)
    """Labels that the cluster node must have."""
    labels: _Labels = Field(default_factory=dict)
    """Labels for the pod."""
    annotations: Annotated[dict[LabelKey, Text], WITHOUT_EMPTY] = Field(default_factory=dict)
    """Annotations for the pod."""
    tolerations: list[Toleration] = Field(default_factory=list)
    """Taints that the pod tolerates."""
    affinity: Annotated[dict[str, Any], shaped_as("Affinity")] = Field(default_factory=dict)
    """The pod's `affinity`, as in a Kubernetes manifest."""
    security_context: Annotated[dict[str, Any], shaped_as("PodSecurityContext")] = Field(
        default_factory=dict
    )
    """The pod's `securityContext`, as in a Kubernetes manifest."""
    container_security_context: Annotated[dict[str, Any], shaped_as("SecurityContext")] = Field(
        default_factory=dict
    )
    """The container's `securityContext`, as in a Kubernetes manifest."""
    volumes: list[Annotated[dict[str, Any], shaped_as("Volume")]] = Field(default_factory=list)
    """Extra `volumes`, as in a Kubernetes manifest."""
    volume_mounts: list[Annotated[dict[str, Any], shaped_as("VolumeMount")]] = Field(
        default_factory=list
    )
    """Extra `volumeMounts`, as in a Kubernetes manifest."""
    env: Annotated[dict[EnvName, Text], WITHOUT_EMPTY] = Field(default_factory=dict)
    """Environment variables with fixed values. They are written into the DAG file."""
    image: Image | None = None
    """An image for these tasks, in place of the project's."""
    retries: NonNegativeInt | None = None
    """How often Airflow tries a failed task again."""
    retry_delay: Duration | None = None
    """The wait between tries."""
    disruption_retries: NonNegativeInt = 3
    """How often a pod that was evicted or deleted is started again, without using `retries`."""
    on_oom: OnOom | None = None
    """Start a pod that was killed for its memory again, with more."""
    resume: bool = True
    """Let a task's next try go on from the node that failed. If false, it repeats all nodes."""
    timeout: Duration | None = None
    """The longest that one try may take."""
    runner: Literal["sequential", "thread", "parallel"] = "sequential"
    """Kedro's runner for the nodes inside a task."""
    queue: str | None = None
    """The queue, from `queues`, that these tasks wait in."""
    operator_args: OperatorArgs = Field(default_factory=PodArguments)
    """Other arguments for KubernetesPodOperator."""
    unchecked_operator_args: UncheckedArgs = Field(default_factory=dict)
    """Arguments for KubernetesPodOperator that this plugin does not know, passed as they are."""
    unchecked_pod_fields: Annotated[
        dict[str, Any], shaped_as("Pod", allow_unknown=True), AfterValidator(_not_ours)
    ] = Field(default_factory=dict)
    """A piece of a pod's manifest with fields that this plugin does not know, laid over the pod."""

    @classmethod
    def conflicts(cls, given: dict[str, Any]) -> Iterator[Mistake]:
        requests, limits = _quantities(given.get("requests")), _quantities(given.get("limits"))
        for kind, request in requests.items():
            if kind in limits and amount(request) > amount(limits[kind]):
                yield (
                    ("requests", kind),
                    f"the request {request} is above its limit {limits[kind]}: "
                    "raise the limit or lower the request",
                )
            elif kind in limits and is_device(kind) and amount(request) < amount(limits[kind]):
                yield ("requests", kind), "must equal its limit: remove it, and keep the limit"
        most = _quantities(given.get("on_oom")).get("max")
        size = limits.get("memory") or requests.get("memory")
        if most and size and amount(most) < amount(size):
            yield ("on_oom", "max"), f"is below the {size} that the pod starts with: raise it"
        for section, quantities in (("requests", requests), ("limits", limits)):
            for kind, quantity in quantities.items():
                if kind != "cpu" and quantity.endswith("m") and amount(quantity) % 1:
                    yield (section, kind), f"`m` means a thousandth: write {quantity[:-1]}Mi"
                elif is_device(kind) and amount(quantity) % 1:
                    yield (section, kind), "a device cannot be split: write a whole number"


def _quantities(given: Any) -> dict[str, str]:
    """The entries of `requests` or `limits` that are valid quantities."""
    quantities = {}
    for kind, quantity in given.items() if isinstance(given, dict) else ():
        with suppress(ValueError):
            amount(str(quantity))
            quantities[kind] = str(quantity)
    return quantities


def is_device(kind: str) -> bool:
    return "/" in kind or kind.startswith("hugepages-")


def with_device_limits(profile: Profile) -> dict[str, str]:
    """Kubernetes refuses a request for a GPU that has no equal limit."""
    return profile.limits | {k: v for k, v in profile.requests.items() if is_device(k)}


class Secret(Section):
    secret: DnsName
    """The Kubernetes Secret's name."""
    deploy_type: Literal["env", "volume"] = "env"
    """Whether it becomes environment variables or files."""
    deploy_target: str | None = None
    """The variable's name, or the folder to mount at."""
    key: (
        Annotated[str, matching(r"(?a)[-.\w]+", "a Secret's key: use letters, digits, - _ .")]
        | None
    ) = None
    """One key of the Secret; unset exposes them all."""

    @model_validator(mode="after")
    def _has_a_target(self) -> "Secret":
        if self.deploy_type == "volume" and not (self.deploy_target or "").startswith("/"):
            raise ValueError("a secret volume needs an absolute folder as `deploy_target`")
        name = self.deploy_target or self.key
        if self.deploy_type == "env" and self.key and not re.fullmatch(r"(?a)[-.\w]+", str(name)):
            raise ValueError(
                f"{name!r} is not a variable name: for a file, set `deploy_type: volume`"
            )
        return self


class Volume(Section):
    """The volume that holds a run's local files, and its hand-offs when there is no storage.url."""

    null_has_meaning = ("owner",)

    disabled: bool = False
    """Use no volume."""
    storageclass: DnsName | None = None
    """The PVC's storage class; unset takes the cluster's default."""
    size: Quantity = "1Gi"
    """The PVC's size."""
    access_modes: list[Literal["ReadWriteOnce", "ReadWriteMany"]] = Field(
        default=["ReadWriteOnce"], min_length=1
    )
    """The PVC's access modes, also those of `existing_claim`."""
    skip_init: bool = False
    """Do not copy the image's data folder to the volume."""
    seed_in: Literal["init_container", "task_container"] = "init_container"
    """Where that copy is made. `task_container` is faster, but must be able to replace `data/`."""
    owner: NonNegativeInt | None = 0
    """The pods' `fsGroup`. `null` leaves it out, for a cluster that assigns its own."""
    existing_claim: DnsName | None = None
    """A PVC that all runs share, in place of one for each run."""
    mount_path: AbsolutePath = "/home/kedro/data"
    """The project's data folder inside the image."""

    @property
    def one_node(self) -> bool:
        return "ReadWriteMany" not in self.access_modes

    @property
    def outlives_runs(self) -> bool:
        return bool(self.existing_claim) and not self.disabled

    def path_in_pod(self, path: str) -> str:
        """The absolute path in a pod, for a path that may be relative to the project."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(self.mount_path), path))


class PodTemplate(Section):
    """What the nodes tagged `k8s_template.NAME` get."""

    template: Annotated[str, AfterValidator(checked_template)] | None = None
    """A pod's YAML, rendered by Airflow's Jinja. The plugin's own settings are laid over it."""
    image: Image | None = None
    """Wins over every other image setting."""
