"""Clusters and jobs on Google Cloud Dataproc."""

from contextlib import suppress
from functools import cached_property

from airflow.providers.google.cloud.hooks.dataproc import DataprocHook
from airflow.providers.google.cloud.hooks.gcs import GCSHook
from google.api_core.exceptions import FailedPrecondition, NotFound

from kedro_airflow_k8s.contract.names import RUN_LABEL, google_label
from kedro_airflow_k8s.contract.workflow import Arguments
from kedro_airflow_k8s.operators.cluster import SparkCluster, SparkJob, State, Status
from kedro_airflow_k8s.operators.compat import AirflowException, Context
from kedro_airflow_k8s.operators.this_run import run_ids, run_labels

DATAPROC_CLUSTER_STATES: dict[str, State] = {
    **dict.fromkeys(("CREATING", "STARTING"), "waiting"),
    **dict.fromkeys(("RUNNING", "UPDATING", "REPAIRING", "ERROR_DUE_TO_UPDATE"), "done"),
}
DATAPROC_JOB_STATES: dict[str, State] = {
    "DONE": "done",
    "ERROR": "failed",
    "CANCELLED": "cancelled",
}


def dataproc_labels(context: Context) -> dict[str, str]:
    labels = run_labels(context) | run_ids(context)
    return {google_label(key): google_label(value) for key, value in labels.items()}


class DataprocCluster(SparkCluster):
    @cached_property
    def hook(self) -> DataprocHook:
        return DataprocHook(gcp_conn_id=self.settings.connection["gcp_conn_id"])

    @cached_property
    def storage(self) -> GCSHook:
        return GCSHook(gcp_conn_id=self.settings.connection["gcp_conn_id"])

    @property
    def place(self) -> dict[str, str | None]:
        project = self.settings.connection.get("project_id") or self.hook.project_id
        return {"project_id": project, "region": self.settings.connection["region"]}

    def run_filter(self, context: Context) -> str:
        return f"labels.{google_label(RUN_LABEL)} = {run_labels(context)[RUN_LABEL]}"

    def of_run(self, context: Context) -> dict[str, str]:
        return {
            cluster.cluster_name: cluster.cluster_name
            for cluster in self.hook.list_clusters(filter_=self.run_filter(context), **self.place)
            if cluster.status.state.name != "DELETING"
            and cluster.cluster_name.startswith(self.name_for(context))
        }

    def find(self, name: str) -> str:
        return name

    def create(self, name: str, context: Context) -> str:
        request = {"cluster_config": self.settings.request, "labels": dataproc_labels(context)}
        self.hook.create_cluster(cluster_name=name, **request, **self.place)
        return name

    def status(self, cluster: str) -> Status:
        try:
            status = self.hook.get_cluster(cluster_name=cluster, **self.place).status
        except NotFound:
            raise AirflowException(
                f"Dataproc has no cluster {cluster!r} in {self.place['region']}. Start it, or "
                "correct `spark.existing_cluster` and `spark.region`."
            ) from None
        state = DATAPROC_CLUSTER_STATES.get(status.state.name, "failed")
        return Status(state, ". ".join(filter(None, [status.state.name, status.detail])))

    def end(self, cluster: str, wait: bool = False) -> None:
        with suppress(NotFound):
            operation = self.hook.delete_cluster(cluster_name=cluster, **self.place)
            if wait:
                operation.result()

    def submit(
        self, cluster: str, name: str, job: Arguments, argument: str, context: Context
    ) -> str:
        request = {
            "reference": {"job_id": name},
            "placement": {"cluster_name": cluster},
            "labels": dataproc_labels(context),
            "pyspark_job": {**job, "args": [argument]},
        }
        return str(self.hook.submit_job(job=request, **self.place).reference.job_id)

    def jobs(self, cluster: str, context: Context) -> list[SparkJob]:
        request = {"cluster_name": cluster, "filter": self.run_filter(context), **self.place}
        found = self.hook.get_job_client(region=request["region"]).list_jobs(request=request)
        return [
            SparkJob(name, name, DATAPROC_JOB_STATES.get(job.status.state.name, "waiting"))
            for job in found
            for name in [job.reference.job_id]
        ]

    def job_status(self, cluster: str, job: str) -> Status:
        found = self.hook.get_job(job_id=job, **self.place)
        state = DATAPROC_JOB_STATES.get(found.status.state.name, "waiting")
        words = [found.status.state.name, found.status.details]
        if found.driver_output_resource_uri:
            words.append(f"Its log is {found.driver_output_resource_uri}")
        return Status(state, ". ".join(filter(None, words)))

    def cancel(self, cluster: str, job: str) -> None:
        # Dataproc refuses to cancel a job that has ended.
        with suppress(FailedPrecondition):
            self.hook.cancel_job(job_id=job, **self.place)

    def write_file(self, url: str, content: str) -> None:
        self.storage.upload(*url.removeprefix("gs://").split("/", 1), data=content)

    def delete_file(self, url: str) -> None:
        self.storage.delete(*url.removeprefix("gs://").split("/", 1))
