"""Reads from a pod's status why it waits, or why it ended."""

import re
from typing import Literal, NamedTuple

from kubernetes.client import V1Pod

# The reasons that a kubelet or a controller gives for a pod that it has evicted.
EVICTION_REASONS = re.compile(
    r"Evicted|Preempt\w+|Terminated|\w*Shutdown|Node(Lost|Affinity)|OutOf.+|UnexpectedAdmissionError"
)
STARTING = ("ContainerCreating", "PodInitializing")


class Ending(NamedTuple):
    cause: Literal["disrupted", "out of memory", "failed"]
    detail: str  # what Kubernetes says, as a sentence
    note: str = ""  # what the container says: the Kedro node that it was in, and any error


def exit_code(pod: V1Pod, container: str) -> int | None:
    """The container's exit code, or None if it has not ended."""
    for status in pod.status.container_statuses or ():
        if status.name == container and status.state.terminated:
            return int(status.state.terminated.exit_code)
    return None


def has_ended(pod: V1Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def waiting_reason(pod: V1Pod) -> str:
    """What holds a pending pod back. Empty if nothing does, or if nothing is known yet."""
    if pod.status.phase != "Pending":
        return ""
    for condition in pod.status.conditions or ():
        if (condition.type, condition.status) == ("PodScheduled", "False"):
            return str(condition.message or condition.reason).partition(" preemption: ")[0]
    for status in (pod.status.init_container_statuses or []) + (
        pod.status.container_statuses or []
    ):
        if (waiting := status.state.waiting) and waiting.reason not in STARTING:
            return f"{waiting.reason}: {waiting.message}"
    return ""


def ending_of(pod: V1Pod, container: str, is_gone: bool = False) -> Ending | None:
    """Why the pod did not succeed. None if nothing is wrong with it.

    Exit code 137 alone says nothing: a pod that was pre-empted has it too.
    """
    status = pod.status
    own = (each for each in status.container_statuses or () if each.name == container)
    ended = {s.name: s.state.terminated for s in (*(status.init_container_statuses or ()), *own)}
    failed = [(name, state) for name, state in ended.items() if state and state.exit_code]
    name, state = min(failed, key=lambda each: each[0] != container, default=(container, None))
    subject = f"The pod {pod.metadata.name}"
    subject += f" on the cluster node {pod.spec.node_name}" if pod.spec.node_name else ""
    whose = "" if name == container else f" of its container {name}"
    code = f"exit code {state.exit_code} ({state.reason}){whose}" if state else ""
    note, suffix = (state and state.message) or "", f", and ended with {code}." if code else "."
    marks = ("DisruptionTarget", "TerminationTarget")  # the second is Kueue's
    targets = [c for c in status.conditions or () if c.type in marks and c.status == "True"]
    said = next(iter(targets), status)
    why = ": ".join(filter(None, [said.reason, said.message])).strip().rstrip(".")
    # After a signal the runtime exits with 128 or more, so a lower code is the task's own failure.
    was_stopped = not state or state.exit_code >= 128
    if re.search(r"exceed\w* [^.]*limit", why) or status.reason == "DeadlineExceeded":
        return Ending("failed", f"{subject} went over its own limit ({why}){suffix}", note)
    if was_stopped and (targets or EVICTION_REASONS.fullmatch(status.reason or "")):
        return Ending("disrupted", f"{subject} was evicted ({why}){suffix}", note)
    if state and state.reason == "OOMKilled" and name == container:
        return Ending("out of memory", f"{subject} ran out of memory{suffix}", note)
    if was_stopped and (is_gone or pod.metadata.deletion_timestamp):
        return Ending("disrupted", f"{subject} was deleted{suffix}", note)
    if state:
        return Ending("failed", f"{subject} ended with {code}.", note)
    if reason := waiting_reason(pod):
        return Ending("failed", f"{subject} did not start: {reason}")
    return Ending("failed", f"{subject} failed: {why}.") if status.phase == "Failed" else None
