"""The operator that runs a group of Kedro nodes in a pod."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property, partial

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from kubernetes.client import ApiClient, V1Pod, V1ResourceRequirements
from kubernetes.client.rest import ApiException

from kedro_airflow_k8s.contract.events import event_line
from kedro_airflow_k8s.contract.names import RUNTIME
from kedro_airflow_k8s.contract.paths import is_same_folder
from kedro_airflow_k8s.contract.pods import (
    MAIN_CONTAINER,
    Manifest,
    main_container,
)
from kedro_airflow_k8s.operators.api_server import ignoring
from kedro_airflow_k8s.operators.base import NotesItsEnd
from kedro_airflow_k8s.operators.compat import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    Context,
)
from kedro_airflow_k8s.operators.pod_manager import KedroPodManager, reviewed_event
from kedro_airflow_k8s.operators.pod_manifest import (
    SHOWN_FIELDS,
    missing_fields,
    pod_arguments,
    secure_xcom_sidecar,
    task_manifest,
)
from kedro_airflow_k8s.operators.pod_status import Ending, has_ended
from kedro_airflow_k8s.operators.project import KedroProject
from kedro_airflow_k8s.operators.restarts import Restarts, memory_of, next_restart
from kedro_airflow_k8s.operators.this_run import run_labels


class KedroPodOperator(NotesItsEnd, KubernetesPodOperator):
    """Runs a task's Kedro nodes in a pod."""

    template_fields = SHOWN_FIELDS
    runtime_module = RUNTIME
    remote_pod: V1Pod
    restarts = Restarts()
    current_pod: tuple[str, str] | None = None  # its name and namespace

    def __init__(self, *, task_id: str, project: KedroProject, **kwargs: object) -> None:
        own = pod_arguments(project.workflow.pod_of(task_id), KubernetesPodOperator)
        super().__init__(task_id=task_id, **own | kwargs)
        self.project = project

    @cached_property
    def pod_manager(self) -> KedroPodManager:
        return KedroPodManager(self, callbacks=self.callbacks)

    def execute(self, context: Context) -> object:
        if not self.project.prepare_pod(self, context):
            return None
        return self.with_restarts(partial(super().execute, context), context)

    def defer(self, *, kwargs: dict[str, object] | None = None, **others: object) -> None:
        own = {} if self.restarts == Restarts() else {"restarts": asdict(self.restarts)}
        super().defer(kwargs=(kwargs or {}) | own, **others)

    def trigger_reentry(
        self, context: Context, event: dict[str, object], restarts: Manifest | None = None
    ) -> object:
        self.restarts = Restarts(**restarts or {})
        self.current_pod = str(event.get("name")), str(event.get("namespace"))
        resume = super().trigger_reentry
        return self.with_restarts(lambda: resume(context, reviewed_event(self, event)), context)

    def with_restarts(self, follow: Callable[[], object], context: Context) -> object:
        """Follow the pod. If the cluster ended it, start another; else fail with the cause."""
        while True:
            try:
                return follow()
            except (AirflowFailException, AirflowSkipException):
                raise
            except Exception as error:
                # Airflow 3 lets a task go on after `on_kill`, which has deleted its pod.
                if self._killed or not self.current_pod:
                    raise
                if not (ending := self.pod_manager.ending(*self.current_pod)):
                    raise
                self.restarts = self.restart_after(ending, error)
            self.pod = self.pod_request_obj = self.remote_pod = self.current_pod = None
            self.project.prepare_pod(self, context)
            follow = partial(self.execute_async if self.deferrable else self.execute_sync, context)

    def restart_after(self, ending: Ending, error: Exception) -> Restarts:
        name, _ = self.current_pod or ("", "")
        last = self.pod_manager.seen.get(name)
        containers = (c for c in (last.spec.containers if last else ()) if c.name == MAIN_CONTAINER)
        resources: Manifest = next((c.resources.to_dict() for c in containers if c.resources), {})
        bounds = {bound: resources.get(bound) or {} for bound in ("requests", "limits")}
        compiled = self.project.workflow.pod_of(self.task_id)
        restarts, advice = next_restart(self.restarts, ending, compiled, bounds)
        detail = f"{ending.detail} {advice}".strip()
        values = {"cause": ending.cause, "detail": detail, "restarted": bool(restarts)}
        self.log.info("%s", event_line("pod_end", self.task_id, memory=memory_of(bounds), **values))
        if ending.note.startswith(("in the node", "after the node", "\n")):
            verb = "failed" if ending.cause == "failed" else "was stopped"
            detail = f"The task {verb} {ending.note}\n{detail}"
        elif ending.note:
            detail = f"{detail}\n{ending.note}"
        if not restarts:
            raise AirflowException(detail) from (None if ending.note else error)
        self.log.warning("%s", detail)
        return restarts

    def invoke_defer_method(self, *args: object, **kwargs: object) -> None:
        # The triggerer does not say why a pod waits, so look at it here until that is known.
        with suppress(ApiException):
            self.pod_manager.poll(self.pod, lambda pod: bool(pod.status.conditions), seconds=3)
        super().invoke_defer_method(*args, **kwargs)

    def delete_leftovers(self, context: Context) -> None:
        """Delete the pods that a failed run has left running, as after a worker's death."""
        labels = run_labels(context) | {"kubernetes_pod_operator": "True"}
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        ended = context["dag_run"].end_date
        for pod in self.client.list_namespaced_pod(self.namespace, label_selector=selector).items:
            # The run may have been retried since.
            if ended and pod.metadata.creation_timestamp <= ended and not has_ended(pod):
                with ignoring(404):
                    self.client.delete_namespaced_pod(pod.metadata.name, self.namespace)

    def get_or_create_pod(self, pod_request_obj: V1Pod, context: Context) -> V1Pod:
        namespace = pod_request_obj.metadata.namespace
        if self.restarts != Restarts() or context["ti"].try_number > 1:
            selector = self._build_find_pod_label_selector(context, exclude_checked=False)
            may_reattach = self.reattach_on_restart and self.restarts == Restarts()
            self.pod_manager.await_others_end(namespace, selector, may_reattach)
        pod = super().get_or_create_pod(pod_request_obj, context)
        self.current_pod = pod.metadata.name, namespace
        self.log.info("%s", event_line("pod_start", self.task_id, **self.whereabouts(pod)))
        if self.project.has_credentials(self.task_id):
            try:
                created = ApiClient().sanitize_for_serialization(self.pod_manager.read_pod(pod))
                self.project.pod_created(created, self, context)
            except Exception:
                # It would wait for its Secret for ever.
                self.pod_manager.delete_pod(pod)
                raise
        return pod

    def whereabouts(self, pod: V1Pod) -> dict[str, object]:
        """What `runs fetch` needs to reach the run's volume."""
        own = min(pod.spec.containers, key=lambda each: each.name != MAIN_CONTAINER)
        spec = self.project.workflow.spec_of(self.task_id)
        path, mounts = spec.seeds or spec.volume, own.volume_mounts or ()
        mounted = {each.name for each in mounts if path and is_same_folder(each.mount_path, path)}
        claims = (v.persistent_volume_claim for v in pod.spec.volumes or () if v.name in mounted)
        claim = next((each.claim_name for each in claims if each), "")
        return {
            "pod": pod.metadata.name,
            "namespace": pod.metadata.namespace,
            "image": own.image,
            "claim": claim,
        }

    def build_pod_request_obj(self, context: Context | None = None, **kwargs: object) -> V1Pod:
        pod = self.project.workflow.pod_of(self.task_id).whole_manifest()
        kept = ApiClient().sanitize_for_serialization(PodGenerator.deserialize_model_dict(pod))
        if unknown := ", ".join(missing_fields(pod, kept)):
            raise AirflowFailException(
                f"Airflow's Kubernetes client does not know the pod's field {unknown}, and would "
                "drop it. Upgrade the `kubernetes` package in Airflow, or correct the field."
            )
        if context is not None:
            payload = self.project.payload(self.task_id, context)
            self.arguments = ["python", "-m", self.runtime_module, *payload.arguments()]
            pod = self.manifest_for(context)
            # The provider would replace a pod template's resources, rather than add to them.
            for bound, amount in (self.restarts.memory or {}).items():
                main_container(pod).setdefault("resources", {}).setdefault(bound, {})["memory"] = (
                    amount
                )
            if resources := main_container(pod).get("resources"):
                self.container_resources = V1ResourceRequirements(**resources)
        self.pod_template_dict = pod
        request = super().build_pod_request_obj(context, **kwargs)
        secure_xcom_sidecar(request)
        return request

    def manifest_for(self, context: Context) -> Manifest:
        return task_manifest(self, context)
