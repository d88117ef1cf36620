"""Clusters and jobs on Google Cloud Dataproc."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Any

from airflow.providers.common.compat.sdk import AirflowException
from airflow.providers.google.cloud.hooks.dataproc import DataprocHook
from airflow.providers.google.cloud.hooks.gcs import GCSHook
from airflow.providers.google.cloud.operators.dataproc import (
    DataprocCreateClusterOperator,
    DataprocDeleteClusterOperator,
    DataprocSubmitJobOperator,
)
from google.api_core.exceptions import FailedPrecondition, NotFound

from kedro_airflow_k8s.dag.embedded.run import run_labels
from kedro_airflow_k8s.dag.embedded.spark_cluster import (
    CreatesCluster,
    EndsClusters,
    Progress,
    SparkCluster,
    SparkJob,
    SubmitsJob,
)

DATAPROC_RUN = "kedro-airflow-k8s-run"
DATAPROC_CLUSTER_STATES = {
    **dict.fromkeys(("CREATING", "STARTING"), "waiting"),
    **dict.fromkeys(("RUNNING", "UPDATING", "REPAIRING"), "done"),
}
DATAPROC_JOB_STATES = {"DONE": "done", "ERROR": "failed", "CANCELLED": "cancelled"}


def dataproc_labels(context: Any) -> dict[str, str]:
    labels = run_labels(context) | {
        "kedro-airflow-k8s/dag-id": context["dag"].dag_id,
        "kedro-airflow-k8s/run-id": context["run_id"],
    }
    return {
        key.replace("/", "-"): re.sub("[^a-z0-9_-]", "-", value.lower())[:63].strip("-_")
        for key, value in labels.items()
    }


class DataprocCluster(SparkCluster):
    def __init__(
        self, connection: dict[str, Any], request: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.connection = connection
        self.request = request or {}

    @cached_property
    def hook(self) -> Any:
        return DataprocHook(gcp_conn_id=self.connection["gcp_conn_id"])

    @property
    def place(self) -> dict[str, str]:
        project = self.connection.get("project_id") or self.hook.project_id
        return {"project_id": project, "region": self.connection["region"]}

    def run_filter(self, context: Any) -> str:
        return f"labels.{DATAPROC_RUN} = {dataproc_labels(context)[DATAPROC_RUN]}"

    def of_run(self, context: Any) -> dict[str, str]:
        return {
            cluster.cluster_name: cluster.cluster_name
            for cluster in self.hook.list_clusters(filter_=self.run_filter(context), **self.place)
            if cluster.status.state.name != "DELETING"
            and cluster.cluster_name.startswith(self.name_for(context))
        }

    def find_existing(self) -> str:
        return str(self.existing)

    def create(self, name: str, context: Any) -> str:
        labels = dataproc_labels(context)
        self.hook.create_cluster(
            cluster_name=name, cluster_config=self.request, labels=labels, **self.place
        )
        return name

    def progress(self, cluster: str) -> Progress:
        try:
            status = self.hook.get_cluster(cluster_name=cluster, **self.place).status
        except NotFound:
            raise AirflowException(
                f"Dataproc has no cluster {cluster!r} in {self.connection['region']}. Start it, or "
                "correct `spark.existing_cluster` and `spark.region`."
            ) from None
        state = DATAPROC_CLUSTER_STATES.get(status.state.name, "failed")
        return Progress(state, ". ".join(filter(None, [status.state.name, status.detail])))

    def end(self, cluster: str) -> None:
        with suppress(NotFound):
            self.hook.delete_cluster(cluster_name=cluster, **self.place)

    def jobs(self, cluster: str, context: Any) -> list[SparkJob]:
        request = {"cluster_name": cluster, "filter": self.run_filter(context), **self.place}
        found = self.hook.get_job_client(region=request["region"]).list_jobs(request=request)
        return [
            SparkJob(name, name, DATAPROC_JOB_STATES.get(job.status.state.name, "waiting"))
            for job in found
            for name in [job.reference.job_id]
        ]

    def job_progress(self, cluster: str, job: str) -> Progress:
        found = self.hook.get_job(job_id=job, **self.place)
        state = DATAPROC_JOB_STATES.get(found.status.state.name, "waiting")
        words = [found.status.state.name, found.status.details]
        if found.driver_output_resource_uri:
            words.append(f"Its log is {found.driver_output_resource_uri}")
        return Progress(state, ". ".join(filter(None, words)))

    def cancel(self, cluster: str, job: str) -> None:
        # Dataproc refuses to cancel a job that has ended.
        with suppress(FailedPrecondition):
            self.hook.cancel_job(job_id=job, **self.place)

    def store(self, url: str, content: str | None) -> None:
        hook = GCSHook(gcp_conn_id=self.connection["gcp_conn_id"])
        bucket, _, name = url.removeprefix("gs://").partition("/")
        if content is None:
            hook.delete(bucket, name)
        else:
            hook.upload(bucket, name, data=content)


class KedroDataprocCreateOperator(CreatesCluster, DataprocCreateClusterOperator):
    def aim(self, name: str, context: Any) -> None:
        self.cluster_name = name
        self.labels = dataproc_labels(context)

    def id_from(self, answer: Any) -> str:
        return self.cluster_name


class KedroDataprocJobOperator(SubmitsJob, DataprocSubmitJobOperator):
    job: dict[str, Any]

    def aim(self, cluster: str, name: str, order: str, context: Any) -> None:
        self.job = {
            "reference": {"job_id": name},
            "placement": {"cluster_name": cluster},
            "labels": dataproc_labels(context),
            "pyspark_job": self.job["pyspark_job"] | {"args": [order]},
        }


class KedroDataprocDeleteOperator(EndsClusters, DataprocDeleteClusterOperator):
    def aim(self, cluster: str) -> None:
        self.cluster_name = cluster
