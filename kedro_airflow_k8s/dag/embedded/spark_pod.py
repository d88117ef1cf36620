"""The operator whose pod is Spark's driver."""

import copy
import json
from typing import Any

from kedro_airflow_k8s.dag.embedded.pod import KedroPodOperator

SPARK_DRIVER = "kedro_airflow_k8s.runtime.spark_driver"
SPARK_CONTAINER = ["python", "-m", "kedro_airflow_k8s.runtime.spark_container"]


def executor_pod(driver: dict[str, Any], extras: dict[str, Any]) -> dict[str, Any]:
    """The driver's placement, volumes and environment. Spark adds the size and the role."""
    pod = copy.deepcopy(driver)
    metadata, spec = pod["metadata"], pod["spec"]
    pod["metadata"] = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
    starters = [c for c in spec.pop("initContainers", []) if c["name"] != "data-volume-init"]
    if starters:
        spec["initContainers"] = starters
    container = spec["containers"][0]
    container["args"] = SPARK_CONTAINER
    container.pop("resources", None)
    if extras:
        spec.setdefault("volumes", []).extend(extras["volumes"])
        container.setdefault("volumeMounts", []).extend(extras["volumeMounts"])
    return pod


class SparkDriverOperator(KedroPodOperator):
    """Without `executor_extras`, Spark stays inside the pod."""

    def __init__(
        self,
        *,
        spark_conf: dict[str, str],
        executor_extras: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spark_conf = spark_conf
        self.executor_extras = executor_extras

    def manifest_for(self, context: Any) -> dict[str, Any]:
        pod = super().manifest_for(context)
        settings: dict[str, Any] = {"format": 1, "conf": self.spark_conf}
        fields = {}
        if self.executor_extras is not None:
            settings["executor"] = executor_pod(pod, self.executor_extras)
            fields = {
                "KEDRO_POD_IP": "status.podIP",
                "KEDRO_POD_NAME": "metadata.name",
                "KEDRO_POD_NAMESPACE": "metadata.namespace",
            }
        pod["spec"]["containers"][0]["env"] += [
            {"name": "KEDRO_SPARK", "value": json.dumps(settings).replace("$", "\\u0024")},
            *({"name": k, "valueFrom": {"fieldRef": {"fieldPath": v}}} for k, v in fields.items()),
        ]
        return pod

    def build_pod_request_obj(self, context: Any = None, **kwargs: Any) -> Any:
        pod = super().build_pod_request_obj(context, **kwargs)
        if context is not None:
            arguments = pod.spec.containers[0].args
            arguments[arguments.index("-m") + 1] = SPARK_DRIVER
        return pod
