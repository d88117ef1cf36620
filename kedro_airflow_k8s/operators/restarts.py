"""Decides whether a task's pod is started again, within one of Airflow's tries."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal

from kubernetes.utils import parse_quantity

from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.workflow import Pod
from kedro_airflow_k8s.operators.pod_status import Ending


@dataclass(frozen=True)
class Restarts:
    """What a try has been through so far. A deferred task carries it along."""

    disruptions: int = 0
    memory: dict[str, str] | None = None  # `requests` and `limits`, once they have been raised


def memory_of(resources: Manifest) -> str | None:
    """A container's memory limit, or else its request. None if it has neither."""
    limits, requests = (resources.get(bound, {}) for bound in ("limits", "requests"))
    memory: str | None = limits.get("memory") or requests.get("memory")
    return memory


def next_restart(
    so_far: Restarts, ending: Ending, pod: Pod, resources: Manifest
) -> tuple[Restarts | None, str]:
    """The state for another pod, or None for no other, and what to tell the user."""
    if ending.cause == "disrupted":
        count, most = so_far.disruptions + 1, pod.disruption_retries
        if count > most:
            return None, f"It is not started again, as `disruption_retries` is {most}."
        return replace(so_far, disruptions=count), f"Starting it again ({count} of {most})."
    if ending.cause != "out of memory":
        return None, ""
    had = {bound: own["memory"] for bound, own in resources.items() if "memory" in own}
    size = memory_of(resources)
    if not (pod.on_oom and size):
        limit = f"Its limit was {had['limits']}. " if "limits" in had else ""
        return None, f"{limit}Raise the memory of its resource profile, or set `on_oom` there."
    most_bytes, factor = parse_quantity(pod.on_oom["max"]), Decimal(str(pod.on_oom["factor"]))
    if parse_quantity(size) >= most_bytes:
        return None, f"It had {size}, and `on_oom.max` allows no more. Raise that, or use less."

    def raised(amount: str) -> str:
        mebibytes = math.ceil(parse_quantity(amount) * factor / 2**20)
        if mebibytes * 2**20 >= most_bytes:
            return str(pod.on_oom["max"])
        return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"

    memory = {bound: raised(amount) for bound, amount in sorted(had.items(), reverse=True)}
    setting = ", ".join(f"{bound}: {{memory: {amount}}}" for bound, amount in memory.items())
    return replace(so_far, memory=memory), (
        f"Starting it again with more. To start with that, set resources.{pod.profile}: "
        f"{{{setting}}}"
    )
