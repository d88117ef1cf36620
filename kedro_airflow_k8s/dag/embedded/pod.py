"""The operator that runs a group of Kedro nodes in a pod."""

import copy
import time
from functools import cached_property
from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager

from kedro_airflow_k8s.dag.embedded.run import KedroProject, pack, run_conf, run_labels


class KedroPodManager(PodManager):
    def run_pod_async(self, pod: Any, **kwargs: Any) -> Any:
        # The provider logs a pod that the API refuses, with the values of Airflow Variables.
        return self._client.create_namespaced_pod(pod.metadata.namespace, pod, **kwargs)

    def await_pod_completion(self, pod: Any, *args: Any, **kwargs: Any) -> Any:
        # The logs have ended, so the pod is about to. The provider would look only every 2 s.
        for _ in range(10):
            if self.read_pod(pod).status.phase in ("Succeeded", "Failed"):
                break
            time.sleep(0.25)
        return super().await_pod_completion(pod, *args, **kwargs)


class KedroPodOperator(KubernetesPodOperator):
    # Text stays text: Jinja sees only macros and pod templates, and sees them in `manifest_for`.
    template_fields = ()

    def __init__(
        self,
        *,
        project: KedroProject,
        spec: dict[str, Any],
        manifest: dict[str, Any],
        template: Any = None,
        volume: Any = None,
        seeds_volume: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.project = project
        self.spec = spec
        self.manifest = manifest
        self.template = template
        self.volume = volume
        self.seeds_volume = seeds_volume

    @cached_property
    def pod_manager(self) -> PodManager:
        return KedroPodManager(kube_client=self.client, callbacks=self.callbacks)

    def execute(self, context: Any) -> Any:
        if not self.project.has_work(self.task_id, context):
            return None
        if self.volume:
            self.volume.ensure(self.client, context)
        return super().execute(context)

    def build_pod_request_obj(self, context: Any = None, **kwargs: Any) -> Any:
        if context is None:
            self.pod_template_dict = self.manifest
        else:
            payload = pack(self.project.payload(self, self.spec, context))
            self.arguments = ["python", "-m", "kedro_airflow_k8s.runtime", *payload]
            self.pod_template_dict = self.manifest_for(context)
        return super().build_pod_request_obj(context, **kwargs)

    def manifest_for(self, context: Any) -> dict[str, Any]:
        pod = copy.deepcopy(self.manifest)
        if self.template:
            pod = self.template.under(pod, self, context)
        labels = pod.setdefault("metadata", {}).setdefault("labels", {})
        labels |= (run_conf(context).get("kedro_labels") or {}) | run_labels(context)
        pod["spec"]["containers"][0].setdefault("env", []).extend(
            {"name": name, "value": value.replace("$", "$$")}
            for name, value in self.project.environment(context).items()
        )
        if self.volume:
            self.volume.attach(pod, context, self.seeds_volume)
        return pod
