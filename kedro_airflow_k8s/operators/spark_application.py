"""The operator that hands a group of Kedro nodes to the Kubeflow Spark operator."""

import re
import time
from functools import cached_property

from airflow.providers.cncf.kubernetes.operators.custom_object_launcher import CustomObjectLauncher
from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from kubernetes.client import CustomObjectsApi, V1Pod
from kubernetes.client.rest import ApiException

from kedro_airflow_k8s.contract.names import SPARK_CONTAINER
from kedro_airflow_k8s.contract.payload import SparkSetup
from kedro_airflow_k8s.contract.pods import Manifest, lay_over, main_container
from kedro_airflow_k8s.contract.task_pods import executor_pod, spark_properties, spark_variable
from kedro_airflow_k8s.operators.api_server import ignoring, with_retries
from kedro_airflow_k8s.operators.base import NotesItsEnd
from kedro_airflow_k8s.operators.compat import AirflowException, AirflowFailException, Context
from kedro_airflow_k8s.operators.pod_manager import KedroPodManager, reviewed_event
from kedro_airflow_k8s.operators.pod_manifest import SHOWN_FIELDS, pod_arguments, task_manifest
from kedro_airflow_k8s.operators.project import KedroProject
from kedro_airflow_k8s.operators.spark_driver import spark_pod
from kedro_airflow_k8s.operators.this_run import run_labels

APPLICATIONS = {
    "group": "sparkoperator.k8s.io",
    "version": "v1beta2",
    "plural": "sparkapplications",
}


class SparkApplicationOperator(NotesItsEnd, SparkKubernetesOperator):
    """Runs a task's Kedro nodes as a SparkApplication, adding the run's pods to `template_spec`.

    The pods are given as templates, so the Spark operator's webhook is not needed.
    """

    template_fields = SHOWN_FIELDS
    # Otherwise Airflow would take a label that ends in "json" for the name of a template file.
    template_ext = ()
    application_name = ""  # set once the SparkApplication exists

    def __init__(self, *, task_id: str, project: KedroProject, **kwargs: object) -> None:
        own = pod_arguments(project.workflow.pod_of(task_id), SparkKubernetesOperator) | kwargs
        # Unlike its parent, the provider's Spark operator would allow two minutes.
        own.setdefault("schedule_timeout_seconds", own["startup_timeout_seconds"])
        super().__init__(task_id=task_id, **own)
        self.project = project

    @cached_property
    def pod_manager(self) -> KedroPodManager:
        return KedroPodManager(self)

    @property
    def custom_obj_api(self) -> CustomObjectsApi:
        # The provider's own ignores the connection.
        return CustomObjectsApi(self.hook.api_client)

    def trigger_reentry(self, context: Context, event: dict[str, object]) -> object:
        return super().trigger_reentry(context, reviewed_event(self, event))

    def execute(self, context: Context) -> object:
        if not self.project.prepare_pod(self, context):
            return None
        self.template_spec: Manifest = self.application(context)
        # Spark makes the names of a Service and of pods from this one.
        self.name = re.sub("[^a-z0-9]+", "-", self.task_id.lower())[:36].rstrip("-")
        try:
            return super().execute(context)
        except Exception:
            # An application with no driver has no log to keep, and might yet start.
            if self.application_name and (self.delete_on_termination or not self.pod):
                self.delete_application(self.application_name)
            raise

    def get_or_create_spark_crd(self, launcher: CustomObjectLauncher, context: Context) -> V1Pod:
        """Create the application, and return its driver's pod as soon as that exists.

        The provider would go on until the driver runs, within `startup_timeout` and without
        deferring, although the pod may be waiting in a queue.
        """
        if self.reattach_on_restart and (driver := self.find_spark_job(context)):
            return driver
        launcher.spark_obj_spec = created = self.create_application(launcher.body)
        self.application_name = created["metadata"]["name"]
        self.project.pod_created(created, self, context)
        launcher.pod_spec = driver = self.await_driver(self.application_name)
        return driver

    def create_application(self, body: Manifest) -> Manifest:
        create = self.custom_obj_api.create_namespaced_custom_object
        try:
            created: Manifest = create(namespace=self.namespace, body=body, **APPLICATIONS)
        except ApiException as error:
            # For a missing namespace, the answer is a Status that names it.
            if error.status != 404 or "namespaces" in str(error.body):
                raise
            raise AirflowFailException(
                "The cluster does not know SparkApplications. Install the Kubeflow Spark "
                "operator, or set `spark.type: k8s`, which needs none."
            ) from None
        return created

    def await_driver(self, name: str) -> V1Pod:
        deadline = time.monotonic() + self.startup_timeout_seconds
        read = self.custom_obj_api.get_namespaced_custom_object_status
        while True:
            found = with_retries(read, namespace=self.namespace, name=name, **APPLICATIONS)
            status = found.get("status", {}).get("applicationState", {})
            with ignoring(404):
                return with_retries(
                    self.client.read_namespaced_pod, f"{name}-driver", self.namespace
                )
            state = status.get("state")
            if state in ("FAILED", "FAILING", "SUBMISSION_FAILED"):
                raise AirflowException(
                    f"The Spark operator could not start {name}: {status.get('errorMessage')}"
                )
            if time.monotonic() > deadline:
                within = f"within {self.startup_timeout_seconds} s (`startup_timeout`)"
                raise AirflowException(
                    f"The SparkApplication {name} got no driver {within}, and is {state}. See the "
                    "Spark operator's log."
                    if state
                    else f"No Spark operator took up the SparkApplication {name} {within}. Check "
                    f"that one runs, and watches the namespace {self.namespace}: its Helm chart "
                    "watches only `default`, unless `spark.jobNamespaces` names others."
                )
            time.sleep(1)

    def process_pod_deletion(self, pod: V1Pod | None, *, reraise: bool = True) -> None:
        # The provider drops "-driver" anywhere in the name, and older ones fail after deferring.
        if pod and self.delete_on_termination:
            self.delete_application(pod.metadata.name.removesuffix("-driver"))

    def delete_application(self, name: str) -> None:
        delete = self.custom_obj_api.delete_namespaced_custom_object
        with ignoring(404):
            with_retries(delete, namespace=self.namespace, name=name, **APPLICATIONS)
            self.log.info("Deleted the SparkApplication %s", name)

    def application(self, context: Context) -> Manifest:
        driver = task_manifest(self, context)
        spark, container = spark_pod(self), main_container(driver)
        executor = executor_pod(driver, spark.executor or {})
        # The project's hook must not undo these. The driver adds the master that it was given.
        conf = spark_properties(driver, spark)
        imposed = {k: v for k, v in conf.items() if not k.startswith("spark.jars")}
        container["env"].append(spark_variable(SparkSetup(conf=imposed)))
        container["args"] = ["python", "-m", SPARK_CONTAINER]
        # The Spark operator logs `arguments`, and the payload may hold the values of Variables.
        # So the arguments only name the driver's variables, which the kubelet expands.
        parts = self.project.payload(self.task_id, context).arguments()
        payload = {f"KEDRO_PAYLOAD_{index}": part for index, part in enumerate(parts)}
        container["env"] += [{"name": name, "value": part} for name, part in payload.items()]
        spec = {
            "image": container["image"],
            "imagePullPolicy": self.image_pull_policy or container["imagePullPolicy"],
            "arguments": [f"$({name})" for name in payload],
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
