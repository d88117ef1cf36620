"""Follows a task's pod, and judges it by the task's own container, whatever its sidecars do."""

import inspect
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.triggers.pod import KubernetesPodTrigger
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager
from kubernetes.client import CoreV1Api, V1Pod
from kubernetes.client.rest import ApiException
from kubernetes.utils import parse_quantity
from urllib3.exceptions import HTTPError

from kedro_airflow_k8s.contract.events import event_line
from kedro_airflow_k8s.operators.api_server import ignoring, with_retries
from kedro_airflow_k8s.operators.compat import AirflowException
from kedro_airflow_k8s.operators.pod_status import (
    Ending,
    ending_of,
    exit_code,
    has_ended,
    waiting_reason,
)

CHECKED = "already_checked"  # the provider's label for a pod that no later try may follow


class KedroPodManager(PodManager):
    def __init__(self, operator: KubernetesPodOperator, **kwargs: object) -> None:
        super().__init__(operator.client, **kwargs)
        self.kube_client: CoreV1Api = operator.client
        self.own_container = operator.base_container_name
        self.operator = operator
        self.seen: dict[str, V1Pod] = {}
        self.deleted: dict[str, Ending | None] = {}
        self.waiting_for = ""
        self.follows_log = False

    def run_pod_async(self, pod: V1Pod, **kwargs: object) -> V1Pod:
        """Create the pod. While the namespace's quota is full, wait as for a cluster node."""
        deadline = time.monotonic() + self.operator.startup_timeout_seconds
        while True:
            try:
                # The provider would log a pod that the API refuses, with the values of Variables.
                create = self.kube_client.create_namespaced_pod
                created = create(pod.metadata.namespace, pod, **kwargs)
                self.seen[pod.metadata.name] = created
                return created
            except ApiException as error:
                if not (full := re.search(r'exceeded quota: [^"]*', str(error.body))):
                    raise
                if time.monotonic() > deadline or can_never_fit(full[0]):
                    raise AirflowException(
                        f"The namespace {pod.metadata.namespace} has no room for the pod: "
                        f"{full[0]}. Raise the quota, or ask for less."
                    ) from None
                self.note_waiting(full[0])
                time.sleep(2)

    def read_pod(self, pod: V1Pod) -> V1Pod:
        self.seen[pod.metadata.name] = found = super().read_pod(pod)
        self.note_waiting(waiting_reason(found))
        return found

    def note_waiting(self, reason: str) -> None:
        if reason != self.waiting_for:
            self.waiting_for = reason
            self.log.info("%s", event_line("pod_waiting", self.operator.task_id, reason=reason))

    def delete_pod(self, pod: V1Pod) -> None:
        with suppress(ApiException, HTTPError):
            self.deleted[pod.metadata.name] = self.ending(pod.metadata.name, pod.metadata.namespace)
        super().delete_pod(pod)

    def ending(self, name: str, namespace: str) -> Ending | None:
        """Why the pod ended. If this task deleted it, the answer is from just before that."""
        if name in self.deleted:
            return self.deleted[name]
        with ignoring(404):
            self.seen[name] = with_retries(self.kube_client.read_namespaced_pod, name, namespace)
            return ending_of(self.seen[name], self.own_container)
        if name in self.seen:
            return ending_of(self.seen[name], self.own_container, is_gone=True)
        return Ending("disrupted", f"The pod {name} was deleted.")

    def await_others_end(self, namespace: str, selector: str, may_reattach: bool) -> None:
        """Delete the task's earlier pods and wait for them, except one that will be followed."""
        deadline = time.monotonic() + self.operator.startup_timeout_seconds
        while True:
            pods = with_retries(
                self.kube_client.list_namespaced_pod, namespace, label_selector=selector
            )
            alive = [
                each.metadata
                for each in pods.items
                if not has_ended(each)
                and exit_code(each, self.own_container) is None
                and (
                    each.metadata.deletion_timestamp
                    or not may_reattach
                    or CHECKED in each.metadata.labels
                )
            ]
            if not alive:
                return
            if time.monotonic() > deadline:
                raise AirflowException(
                    f"The task's earlier pod {alive[0].name} has not ended, so no other is "
                    "started. If its cluster node is gone, delete it with --force, and retry."
                )
            self.note_waiting(f"its earlier pod {alive[0].name} has not ended yet")
            for each in (each for each in alive if not each.deletion_timestamp):
                with ignoring(404):
                    with_retries(self.kube_client.delete_namespaced_pod, each.name, namespace)
            time.sleep(1)

    def fetch_container_logs(self, pod: V1Pod, container_name: str, **kwargs: object) -> object:
        """Read a sidecar's log without following it, as it may never end."""
        if container_name != self.own_container:
            starters = {each.name: each for each in self.read_pod(pod).spec.init_containers or ()}
            if container_name not in starters:
                self.await_own_container(pod)
            if container_name not in starters or starters[container_name].restart_policy:
                kwargs["follow"] = False
        self.follows_log = container_name == self.own_container and bool(kwargs.get("follow"))
        try:
            return super().fetch_container_logs(pod, container_name, **kwargs)
        finally:
            self.follows_log = False

    def container_is_running(self, pod: V1Pod, container_name: str) -> bool:
        # A log ends a moment before the status says so. The provider would then sleep for a
        # second, and repeat the last lines.
        if self.follows_log:
            self.poll(pod, self.is_done, seconds=2)
        return bool(super().container_is_running(pod, container_name))

    def _log_message(self, message: str, *args: object, **kwargs: object) -> None:
        # The provider prints the marks of a fold, and Airflow 3 then puts them among later lines.
        if message.startswith(("::group::", "::endgroup::")):
            self.log.info("%s", message)
        else:
            super()._log_message(message, *args, **kwargs)

    def await_pod_completion(self, pod: V1Pod, *args: object, **kwargs: object) -> V1Pod:
        """Wait for the task's container, stop its sidecars, and give its outcome as the phase."""
        pod = self.await_own_container(pod)
        if (code := exit_code(pod, self.own_container)) is None:
            return pod
        try:
            self.stop_sidecars(pod)
            # Until the pod has ended, it takes a share of the quota that the next task may need.
            if code or not self.operator.project.workflow.spec_of(self.operator.task_id).last:
                pod = self.poll(pod, has_ended, seconds=10)
        except ApiException as error:
            self.log.warning("The pod %s may still be running: %s", pod.metadata.name, error.reason)
        pod.status.phase = "Failed" if code else "Succeeded"
        return pod

    def await_own_container(self, pod: V1Pod) -> V1Pod:
        # The logs have ended, so the container is about to. The provider would look every 2 s.
        if self.is_done(pod := self.poll(pod, self.is_done, seconds=2)):
            return pod
        # Told that there is an Istio sidecar, the provider waits only for the named container.
        return super().await_pod_completion(pod, True, self.own_container)

    def is_done(self, pod: V1Pod) -> bool:
        return has_ended(pod) or exit_code(pod, self.own_container) is not None

    def stop_sidecars(self, pod: V1Pod) -> None:
        """Let the pod's deadline pass. That needs no exec, and leaves the logs of a kept pod."""
        if any(not status.state.terminated for status in pod.status.container_statuses):
            self.log.info("The task's container has ended. Stopping its sidecars.")
            passed = {"spec": {"activeDeadlineSeconds": 1}}
            self.kube_client.patch_namespaced_pod(pod.metadata.name, pod.metadata.namespace, passed)

    def poll(self, pod: V1Pod, condition: Callable[[V1Pod], bool], seconds: int) -> V1Pod:
        for _ in range(seconds * 4):
            if condition(pod := self.read_pod(pod)):
                break
            time.sleep(0.25)
        return pod


def can_never_fit(refusal: str) -> bool:
    """Whether a quota's message says that the pod alone asks for more than all of the quota."""
    asked, _, allowed = refusal.partition("used: ")
    wanted = dict(re.findall(r"([\w./-]+)=(\w+)", asked))
    limits = re.findall(r"([\w./-]+)=(\w+)", allowed.partition("limited: ")[2])
    return any(parse_quantity(wanted.get(kind, 0)) > parse_quantity(most) for kind, most in limits)


def reviewed_event(operator: KubernetesPodOperator, event: dict[str, object]) -> dict[str, object]:
    """A deferred task's event, corrected where the trigger gave up on a pod that has not failed."""
    with suppress(ApiException):
        if event["status"] in ("failed", "timeout"):
            pod = operator.hook.get_pod(event["name"], event["namespace"])
            if exit_code(pod, operator.base_container_name) == 0:
                # Newer providers go by the pod's phase, which a sidecar's failure decides too.
                return event | {"status": "success"}
            if event["status"] == "timeout" and has_time_to_start(operator, pod):
                operator.pod = pod
                operator.convert_config_file_to_dict()
                operator.invoke_defer_method()
    return event


def has_time_to_start(operator: KubernetesPodOperator, pod: V1Pod) -> bool:
    """Whether the trigger is of an older provider, and took the wait for a node for start-up."""
    if "schedule_timeout" in inspect.signature(KubernetesPodTrigger.__init__).parameters:
        return False
    since, seconds = pod.metadata.creation_timestamp, operator.schedule_timeout_seconds
    for condition in pod.status.conditions or ():
        if (condition.type, condition.status) == ("PodScheduled", "True"):
            since, seconds = condition.last_transition_time, operator.startup_timeout_seconds
    return bool((datetime.now(timezone.utc) - since).total_seconds() < seconds)
