"""The operator that runs a group of Kedro nodes in a pod."""

import copy
from typing import Any

import yaml
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

from kedro_airflow_k8s.dag.embedded.run import KedroProject, pack, render, run_conf, run_labels


class KedroPodOperator(KubernetesPodOperator):
    # Text stays text: Jinja sees only macros and pod templates, and sees them in `manifest_for`.
    template_fields = ()

    def __init__(
        self,
        *,
        project: KedroProject,
        spec: dict[str, Any],
        manifest: dict[str, Any],
        template: str | None = None,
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
            base = yaml.safe_load(render(self, self.template, context))
            pod = lay_over(base, pod)
        labels = pod.setdefault("metadata", {}).setdefault("labels", {})
        labels |= (run_conf(context).get("kedro_labels") or {}) | run_labels(context)
        pod["spec"]["containers"][0].setdefault("env", []).extend(
            {"name": name, "value": value.replace("$", "$$")}
            for name, value in self.project.environment(context).items()
        )
        if self.volume:
            self.volume.attach(pod, context, self.seeds_volume)
        return pod


def lay_over(base: Any, over: Any, key: str = "") -> Any:
    """Mappings merge, lists add up, and the first containers are one container."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: lay_over(base.get(name), item, name) for name, item in over.items()}
    if not (base and isinstance(base, list) and isinstance(over, list)):
        return over
    if key == "containers":
        return [lay_over(base[0], over[0]), *base[1:]]
    return [*base, *(item for item in over if item not in base)]
