"""Clusters and steps on Amazon EMR."""

import random
import re
from datetime import timedelta
from functools import cached_property

from airflow.providers.amazon.aws.hooks.emr import EmrHook
from airflow.providers.amazon.aws.hooks.s3 import S3Hook

from kedro_airflow_k8s.contract.names import EMR_READY, EMR_STARTING
from kedro_airflow_k8s.contract.workflow import Arguments
from kedro_airflow_k8s.operators.cluster import SparkCluster, SparkJob, State, Status
from kedro_airflow_k8s.operators.compat import AirflowException, Context
from kedro_airflow_k8s.operators.this_run import run_ids, run_labels

EMR_CLUSTER_STATES: dict[str, State] = {
    **dict.fromkeys(EMR_STARTING, "waiting"),
    **dict.fromkeys(EMR_READY, "done"),
}
EMR_STEP_STATES: dict[str, State] = {
    **dict.fromkeys(("PENDING", "CANCEL_PENDING", "RUNNING"), "waiting"),
    "COMPLETED": "done",
    "CANCELLED": "cancelled",
}
EMR_THROTTLED_TRIES = 30


def pause_when_throttled(
    response: tuple[object, Arguments] | None, attempts: int, **_: object
) -> float | None:
    """Seconds until boto repeats a call. A whole account may make only about one in two seconds."""
    is_throttled = response and response[1].get("Error", {}).get("Code") == "ThrottlingException"
    if is_throttled and attempts < EMR_THROTTLED_TRIES:
        return random.uniform(0, min(attempts, 20))
    return None


class EmrCluster(SparkCluster):
    @cached_property
    def hook(self) -> EmrHook:
        hook = EmrHook(emr_conn_id=None, **self.settings.connection)
        # A `config` with more retries would replace the connection's own, with its proxies.
        hook.conn.meta.events.register_last("needs-retry.emr", pause_when_throttled)
        return hook

    def of_run(self, context: Context) -> dict[str, str]:
        pages = self.hook.conn.get_paginator("list_clusters")
        stem = self.name_for(context)
        return {
            cluster["Id"]: cluster["Name"]
            for cluster in pages.paginate(ClusterStates=[*EMR_CLUSTER_STATES]).search("Clusters")
            if cluster["Name"].startswith(stem)
        }

    def find(self, name: str) -> str:
        if re.fullmatch("j-[A-Z0-9]+", name):
            return name
        if found := self.hook.get_cluster_id_by_name(name, [*EMR_CLUSTER_STATES]):
            return str(found)
        raise AirflowException(
            f"No running EMR cluster is named {name!r}. Start it, or correct "
            "`spark.existing_cluster` and `spark.region`."
        )

    def create(self, name: str, context: Context) -> str:
        request, marks = self.settings.request, run_labels(context) | run_ids(context)
        tags = [{"Key": k, "Value": re.sub(r"[^\w.:/=+@-]", "_", v)} for k, v in marks.items()]
        request = {**request, "Name": name, "Tags": [*request.get("Tags", []), *tags]}
        return str(self.hook.create_job_flow(request)["JobFlowId"])

    def status(self, cluster: str) -> Status:
        status = self.hook.conn.describe_cluster(ClusterId=cluster)["Cluster"]["Status"]
        state = EMR_CLUSTER_STATES.get(status["State"], "failed")
        words = [status["State"], status.get("StateChangeReason", {}).get("Message")]
        if state == "failed":
            words.append(self.logs(cluster, "node/"))
        return Status(state, ". ".join(filter(None, words)))

    def end(self, cluster: str, wait: bool = False) -> None:
        self.hook.conn.terminate_job_flows(JobFlowIds=[cluster])

    def submit(
        self, cluster: str, name: str, job: Arguments, argument: str, context: Context
    ) -> str:
        jar = {**job, "Args": [*job["Args"], argument]}
        step = {"Name": name, "ActionOnFailure": "CONTINUE", "HadoopJarStep": jar}
        return str(self.hook.conn.add_job_flow_steps(JobFlowId=cluster, Steps=[step])["StepIds"][0])

    def jobs(self, cluster: str, context: Context) -> list[SparkJob]:
        pages = self.hook.conn.get_paginator("list_steps")
        steps: dict[str, Arguments] = {}
        # Airflow's clock may be ahead of Amazon's.
        start = context["dag_run"].start_date - timedelta(minutes=15)
        # The newest come first. Of those before the run, or before a clear, only live ones matter.
        for page in pages.paginate(ClusterId=cluster):
            steps |= {step["Id"]: step for step in page["Steps"]}
            times = (step["Status"]["Timeline"]["CreationDateTime"] for step in page["Steps"])
            if page.get("Marker") and any(created < start for created in times):
                live = [name for name, state in EMR_STEP_STATES.items() if state == "waiting"]
                older = pages.paginate(ClusterId=cluster, StepStates=live).search("Steps")
                steps |= {step["Id"]: step for step in older}
                break
        return [
            SparkJob(key, step["Name"], EMR_STEP_STATES.get(step["Status"]["State"], "failed"))
            for key, step in steps.items()
        ]

    def job_status(self, cluster: str, job: str) -> Status:
        status = self.hook.conn.describe_step(ClusterId=cluster, StepId=job)["Step"]["Status"]
        state = EMR_STEP_STATES.get(status["State"], "failed")
        failure = status.get("FailureDetails", {})
        words = [status["State"], failure.get("Reason"), failure.get("Message")]
        if state in ("failed", "cancelled"):
            words.append(self.logs(cluster, f"steps/{job}/stdout.gz"))
        return Status(state, ". ".join(filter(None, words)))

    def logs(self, cluster: str, path: str) -> str:
        folder = self.hook.conn.describe_cluster(ClusterId=cluster)["Cluster"].get("LogUri")
        if not folder:
            return "The cluster has no log URI, so look under /mnt/var/log on its primary machine"
        return f"Its log is {re.sub('^s3n:', 's3:', folder).rstrip('/')}/{cluster}/{path}"

    def cancel(self, cluster: str, job: str) -> None:
        # This lets spark-submit end its YARN application. The Python driver ends with it.
        self.hook.conn.cancel_steps(
            ClusterId=cluster, StepIds=[job], StepCancellationOption="SEND_INTERRUPT"
        )

    def write_file(self, url: str, content: str) -> None:
        bucket, key = S3Hook.parse_s3_url(url)
        client = S3Hook(**self.settings.connection).get_conn()
        client.put_object(Bucket=bucket, Key=key, Body=content, **self.settings.upload_options)

    def delete_file(self, url: str) -> None:
        bucket, key = S3Hook.parse_s3_url(url)
        S3Hook(**self.settings.connection).get_conn().delete_object(Bucket=bucket, Key=key)
