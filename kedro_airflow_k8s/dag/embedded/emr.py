"""Clusters and steps on Amazon EMR."""

import re
from functools import cached_property
from typing import Any

from airflow.providers.amazon.aws.hooks.emr import EmrHook
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.emr import (
    EmrAddStepsOperator,
    EmrCreateJobFlowOperator,
    EmrTerminateJobFlowOperator,
)
from airflow.providers.common.compat.sdk import AirflowException

from kedro_airflow_k8s.dag.embedded.run import run_labels
from kedro_airflow_k8s.dag.embedded.spark_cluster import (
    CreatesCluster,
    EndsClusters,
    Progress,
    SparkCluster,
    SparkJob,
    SubmitsJob,
)

EMR_CLUSTER_STATES = {
    "STARTING": "waiting",
    "BOOTSTRAPPING": "waiting",
    "RUNNING": "done",
    "WAITING": "done",
}
EMR_STEP_STATES = {
    "PENDING": "waiting",
    "CANCEL_PENDING": "waiting",
    "RUNNING": "waiting",
    "COMPLETED": "done",
    "CANCELLED": "cancelled",
}


class EmrCluster(SparkCluster):
    def __init__(
        self,
        connection: dict[str, Any],
        request: dict[str, Any] | None = None,
        upload_options: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.connection = connection
        self.request = request or {}
        self.upload_options = upload_options or {}

    @cached_property
    def hook(self) -> Any:
        return EmrHook(emr_conn_id=None, **self.connection)

    def request_for(self, name: str, context: Any) -> dict[str, Any]:
        tags = run_labels(context) | {
            "kedro-airflow-k8s/dag-id": context["dag"].dag_id,
            "kedro-airflow-k8s/run-id": context["run_id"],
        }
        own = [{"Key": k, "Value": re.sub(r"[^\w.:/=+@-]", "_", v)} for k, v in tags.items()]
        return self.request | {"Name": name, "Tags": [*self.request.get("Tags", []), *own]}

    def of_run(self, context: Any) -> dict[str, str]:
        pages = self.hook.conn.get_paginator("list_clusters")
        stem = self.name_for(context)
        return {
            cluster["Id"]: cluster["Name"]
            for cluster in pages.paginate(ClusterStates=[*EMR_CLUSTER_STATES]).search("Clusters")
            if cluster["Name"].startswith(stem)
        }

    def find_existing(self) -> str:
        wanted = str(self.existing)
        if re.fullmatch("j-[A-Z0-9]+", wanted):
            return wanted
        if found := self.hook.get_cluster_id_by_name(wanted, [*EMR_CLUSTER_STATES]):
            return str(found)
        raise AirflowException(
            f"No running EMR cluster is named {wanted!r}. Start it, or correct "
            "`spark.existing_cluster` and `spark.region`."
        )

    def create(self, name: str, context: Any) -> str:
        return str(self.hook.create_job_flow(self.request_for(name, context))["JobFlowId"])

    def progress(self, cluster: str) -> Progress:
        status = self.hook.conn.describe_cluster(ClusterId=cluster)["Cluster"]["Status"]
        state = EMR_CLUSTER_STATES.get(status["State"], "failed")
        words = [status["State"], status.get("StateChangeReason", {}).get("Message")]
        if state == "failed":
            words.append(self.logs(cluster, "node/"))
        return Progress(state, ". ".join(filter(None, words)))

    def end(self, cluster: str) -> None:
        self.hook.conn.terminate_job_flows(JobFlowIds=[cluster])

    def jobs(self, cluster: str, context: Any) -> list[SparkJob]:
        # The newest come first, and at most 256 are active.
        pages = self.hook.conn.get_paginator("list_steps")
        steps = pages.paginate(ClusterId=cluster, PaginationConfig={"MaxItems": 500})
        return [
            SparkJob(step["Id"], step["Name"], EMR_STEP_STATES.get(step["Status"]["State"], ""))
            for step in steps.search("Steps")
        ]

    def job_progress(self, cluster: str, job: str) -> Progress:
        status = self.hook.conn.describe_step(ClusterId=cluster, StepId=job)["Step"]["Status"]
        state = EMR_STEP_STATES.get(status["State"], "failed")
        failure = status.get("FailureDetails", {})
        words = [status["State"], failure.get("Reason"), failure.get("Message")]
        if state in ("failed", "cancelled"):
            words.append(self.logs(cluster, f"steps/{job}/stdout.gz"))
        return Progress(state, ". ".join(filter(None, words)))

    def logs(self, cluster: str, path: str) -> str:
        folder = self.hook.conn.describe_cluster(ClusterId=cluster)["Cluster"].get("LogUri")
        if not folder:
            return "The cluster has no log URI, so look under /mnt/var/log on its primary machine"
        return f"Its log is {re.sub('^s3n:', 's3:', folder).rstrip('/')}/{cluster}/{path}"

    def cancel(self, cluster: str, job: str) -> None:
        self.hook.conn.cancel_steps(
            ClusterId=cluster, StepIds=[job], StepCancellationOption="SEND_INTERRUPT"
        )

    def store(self, url: str, content: str | None) -> None:
        client = S3Hook(**self.connection).get_conn()
        bucket, key = S3Hook.parse_s3_url(url)
        if content is None:
            client.delete_object(Bucket=bucket, Key=key)
        else:
            client.put_object(Bucket=bucket, Key=key, Body=content, **self.upload_options)


class KedroEmrCreateOperator(CreatesCluster, EmrCreateJobFlowOperator):
    cluster: EmrCluster

    def aim(self, name: str, context: Any) -> None:
        self.job_flow_overrides = self.cluster.request_for(name, context)


class KedroEmrStepOperator(SubmitsJob, EmrAddStepsOperator):
    def __init__(self, *, command: list[str], **kwargs: Any) -> None:
        super().__init__(job_flow_id="", **kwargs)
        self.command = command

    def aim(self, cluster: str, name: str, order: str, context: Any) -> None:
        step = {"Jar": "command-runner.jar", "Args": [*self.command, order]}
        self.job_flow_id = cluster
        self.steps = [{"Name": name, "ActionOnFailure": "CONTINUE", "HadoopJarStep": step}]

    def id_from(self, answer: Any) -> str:
        return str(answer[0])


class KedroEmrTerminateOperator(EndsClusters, EmrTerminateJobFlowOperator):
    def aim(self, cluster: str) -> None:
        self.job_flow_id = cluster
