"""The operator that hands a group of Kedro nodes to the Kubeflow Spark operator."""

import json
import re
from typing import Any

from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from kubernetes.client import CustomObjectsApi

from kedro_airflow_k8s.dag.embedded.pod import KedroPodOperator
from kedro_airflow_k8s.dag.embedded.run import pack, run_labels
from kedro_airflow_k8s.dag.embedded.spark_pod import SPARK_CONTAINER, executor_pod


class SparkApplicationOperator(KedroPodOperator, SparkKubernetesOperator):
    """The pods are given as templates, so the operator's webhook is not needed."""

    def __init__(
        self, *, spark_conf: dict[str, str], executor_extras: dict[str, Any], **kwargs: Any
    ) -> None:
        # The hook reads `template_spec` before there is a run to fill it in.
        super().__init__(template_spec={"spec": {}}, **kwargs)
        self.spark_conf = spark_conf
        self.executor_extras = executor_extras

    def execute(self, context: Any) -> Any:
        if not self.project.has_work(self.task_id, context):
            return None
        self.template_spec = self.application(context)
        # Spark makes the names of a Service and of pods from this one.
        self.name = re.sub("[^a-z0-9]+", "-", self.task_id.lower())[:36].rstrip("-")
        return super().execute(context)

    @property
    def custom_obj_api(self) -> Any:
        # The provider's own ignores the connection.
        return CustomObjectsApi(self.hook.api_client)

    def application(self, context: Any) -> dict[str, Any]:
        driver = self.manifest_for(context)
        executor = executor_pod(driver, self.executor_extras)
        settings = json.dumps({"format": 1, "conf": self.imposed()}).replace("$", "\\u0024")
        container = driver["spec"]["containers"][0]
        container["env"].append({"name": "KEDRO_SPARK", "value": settings})
        container["args"] = SPARK_CONTAINER
        driver["metadata"] = dict(executor["metadata"])
        roles = {}
        for role, pod in (("driver", driver), ("executor", executor)):
            pod["spec"]["containers"][0]["name"] = f"spark-kubernetes-{role}"
            roles[role] = {
                "template": {"metadata": pod["metadata"], "spec": pod["spec"]},
                "labels": dict(pod["metadata"]["labels"]),
                "serviceAccount": pod["spec"].get("serviceAccountName", "default"),
                **self.size(role),
            }
        conf = self.spark_conf
        if (
            conf.get("spark.dynamicAllocation.enabled") != "true"
            or "spark.executor.instances" in conf
        ):
            roles["executor"]["instances"] = int(conf.get("spark.executor.instances", 1))
        return {
            "apiVersion": "sparkoperator.k8s.io/v1beta2",
            "kind": "SparkApplication",
            "metadata": {"labels": run_labels(context)},
            "spec": {
                "type": "Python",
                "mode": "cluster",
                # The operator asks only whether it is 3 or more. The image decides the version.
                "sparkVersion": "3.5.0",
                "image": self.image,
                "imagePullPolicy": container["imagePullPolicy"],
                "mainApplicationFile": "local:///kedro-airflow-k8s/driver.py",
                "arguments": pack(self.project.payload(self, self.spec, context)),
                "sparkConf": conf,
                # Retries are Airflow's.
                "restartPolicy": {"type": "Never"},
                **roles,
            },
        }

    def imposed(self) -> dict[str, str]:
        """What the project's hook must not undo. The driver adds the master that it was given."""
        return {k: v for k, v in self.spark_conf.items() if not k.startswith("spark.jars")}

    def size(self, role: str) -> dict[str, Any]:
        """The operator fills these with defaults, which would win over `sparkConf`."""
        conf = self.spark_conf
        fields = {"memory": f"spark.{role}.memory", "cores": f"spark.{role}.cores"}
        size: dict[str, Any] = {name: conf[key] for name, key in fields.items() if key in conf}
        if "cores" in size:
            size["cores"] = int(size["cores"])
        return size
