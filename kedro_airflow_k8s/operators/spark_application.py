"""The operator that hands a group of Kedro nodes to the Kubeflow Spark operator."""

import re
from collections.abc import Callable
from functools import cached_property

from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from kubernetes.client import ApiClient, CustomObjectsApi

from kedro_airflow_k8s.contract.names import SPARK_CONTAINER
from kedro_airflow_k8s.contract.payload import SparkSetup
from kedro_airflow_k8s.contract.pods import Manifest, lay_over, main_container
from kedro_airflow_k8s.contract.task_pods import executor_pod, spark_variable
from kedro_airflow_k8s.operators.compat import Context
from kedro_airflow_k8s.operators.pod_manager import KedroPodManager, reviewed_event
from kedro_airflow_k8s.operators.pod_manifest import SHOWN_FIELDS, pod_arguments, task_manifest
from kedro_airflow_k8s.operators.project import KedroProject, NotesItsEnd, run_labels
from kedro_airflow_k8s.operators.spark_driver import spark_pod


class ApplicationsApi(CustomObjectsApi):
    """Reports each new SparkApplication at once: the provider returns only when its driver runs."""

    def __init__(self, client: ApiClient, on_created: Callable[[Manifest], None]) -> None:
        super().__init__(client)
        self.on_created = on_created

    def create_namespaced_custom_object(self, *, body: Manifest, **place: str) -> Manifest:
        created: Manifest = super().create_namespaced_custom_object(body=body, **place)
        try:
            self.on_created(created)
        except Exception:
            self.delete_namespaced_custom_object(name=created["metadata"]["name"], **place)
            raise
        return created


class SparkApplicationOperator(NotesItsEnd, SparkKubernetesOperator):
    """Runs a task's Kedro nodes as a SparkApplication, adding the run's pods to `template_spec`.

    The pods are given as templates, so the Spark operator's webhook is not needed.
    """

    template_fields = SHOWN_FIELDS
    # Otherwise Airflow would take a label that ends in "json" for the name of a template file.
    template_ext = ()

    def __init__(self, *, task_id: str, project: KedroProject, **kwargs: object) -> None:
        own = pod_arguments(project.workflow.pod_of(task_id), SparkKubernetesOperator)
        super().__init__(task_id=task_id, **own | kwargs)
        self.project = project

    @cached_property
    def pod_manager(self) -> KedroPodManager:
        return KedroPodManager(self)

    def trigger_reentry(self, context: Context, event: dict[str, object]) -> object:
        return super().trigger_reentry(context, reviewed_event(self, event))

    def execute(self, context: Context) -> object:
        if not self.project.prepare_pod(self, context):
            return None
        self.running_in = context
        self.template_spec: Manifest = self.application(context)
        # Spark makes the names of a Service and of pods from this one.
        self.name = re.sub("[^a-z0-9]+", "-", self.task_id.lower())[:36].rstrip("-")
        return super().execute(context)

    @property
    def custom_obj_api(self) -> CustomObjectsApi:
        # The provider's own ignores the connection.
        return ApplicationsApi(
            self.hook.api_client,
            lambda created: self.project.pod_created(created, self, self.running_in),
        )

    def application(self, context: Context) -> Manifest:
        spark, driver = spark_pod(self), task_manifest(self, context)
        executor = executor_pod(driver, spark.executor or {})
        container = main_container(driver)
        # The project's hook must not undo these. The driver adds the master that it was given.
        imposed = {k: v for k, v in spark.spark_conf.items() if not k.startswith("spark.jars")}
        container["env"].append(spark_variable(SparkSetup(conf=imposed)))
        container["args"] = ["python", "-m", SPARK_CONTAINER]
        spec = {
            "image": container["image"],
            "imagePullPolicy": container["imagePullPolicy"],
            "arguments": self.project.payload(self.task_id, context).arguments(),
            "sparkConf": spark.spark_conf,
        }
        for role, pod in (("driver", driver), ("executor", executor)):
            main_container(pod)["name"] = f"spark-kubernetes-{role}"
            spec[role] = {
                "template": {"metadata": executor["metadata"], "spec": pod["spec"]},
                "labels": dict(executor["metadata"]["labels"]),
                "serviceAccount": pod["spec"].get("serviceAccountName", "default"),
            }
        return lay_over(
            self.template_spec, {"metadata": {"labels": run_labels(context)}, "spec": spec}
        )
