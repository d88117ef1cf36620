"""Works out a task's memory from the measured peaks, where the user has not set it."""

import re
from functools import cache
from math import ceil, inf
from typing import NamedTuple

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.templates import outline
from kedro_airflow_k8s.planning.classify import Placement
from kedro_airflow_k8s.planning.costs import MEMORY_MARGIN, Costs, mebibytes
from kedro_airflow_k8s.planning.grouping import Group, load_of
from kedro_airflow_k8s.project.snapshot import Snapshot, Usage

_RESOURCES = re.compile(r"""(?<![\w./-])resources["']?\s*:""")
_LIMIT_MARGIN = 2
_LEAST_HEADROOM_MIB = 64
_LEAST_LIMIT_MIB = 1024


class Need(NamedTuple):
    """The memory that runs showed a task to need, in MiB."""

    peak: int
    killed_at: int
    on_cluster: bool
    """Whether all of its nodes ran to their end on a cluster, and so with real data."""

    @property
    def request(self) -> int:
        return _rounded_up(max(self.peak * MEMORY_MARGIN, self.peak + _LEAST_HEADROOM_MIB))

    @property
    def limit(self) -> int:
        return _rounded_up(max(self.peak * _LIMIT_MARGIN, _LEAST_LIMIT_MIB))


def need_of(group: Group, snapshot: Snapshot, costs: Costs) -> Need | None:
    """The task's memory. None if a node was not measured, unless one ran out of memory."""
    usages = [snapshot.usage.get(node.name, Usage()) for node in group.nodes]
    killed_at = max(usage.killed_at_mib for usage in usages)
    if not (killed_at or all(usage.peak_mib for usage in usages)):
        return None
    on_cluster = all(usage.on_cluster for usage in usages)
    return Need(load_of(group, costs).memory + group.held_beside, killed_at, on_cluster)


def has_own_pod(group: Group, settings: RunConfig) -> bool:
    """False where `spark.cluster_config` sizes the process that runs the nodes."""
    return group.kind == "default" or settings.spark.runs_in in ("task pod", "connect server")


def tuned_memory(group: Group, need: Need | None, settings: RunConfig) -> dict[str, str]:
    """The memory to add to the pod's `requests` and `limits`."""
    profile = settings.profiles[group.placement.profile]
    # Under a limit alone, Kubernetes makes the request equal to it. That is the user's choice too.
    if not (need and has_own_pod(group, settings)) or "memory" in profile.limits:
        return {}
    most = mebibytes(profile.on_oom.max) if profile.on_oom else inf
    if need.request > most or may_set_resources(group.placement, settings):
        return {}
    own = profile.requests.get("memory")
    memory = {} if own else {"requests": quantity(need.request)}
    # Sample data says nothing about a limit, and the peaks of a JVM or of workers are not all seen.
    if need.on_cluster and group.kind == "default" and profile.runner != "parallel":
        limit = max(need.limit, ceil(mebibytes(own or "0")))
        memory |= {"limits": quantity(limit)} if limit <= most else {}
    return memory


def may_set_resources(placement: Placement, settings: RunConfig) -> bool:
    """Whether a pod template or an unchecked setting may have a say in the pod's resources."""
    profile = settings.profiles[placement.profile]
    template = settings.kubernetes_pod_templates.get(placement.template)
    return _template_may_set_resources((template and template.template) or "") or bool(
        profile.unchecked_operator_args or _RESOURCES.search(str(profile.unchecked_pod_fields))
    )


@cache
def _template_may_set_resources(text: str) -> bool:
    inserts_yaml = "{" in text and ("tojson" in text or "safe" in text or outline(text) is None)
    return inserts_yaml or bool(_RESOURCES.search(text))


def quantity(mib: int) -> str:
    return f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"


def _rounded_up(mib: float) -> int:
    """To one of four sizes between two powers of two, so that tasks share a few kinds of pod."""
    step = max(64, 1 << max(0, ceil(mib).bit_length() - 3))
    return ceil(mib / step) * step
