"""Finds and ends the Spark clusters that compiled DAGs have created."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from kedro_airflow_k8s.config.spark import Spark
from kedro_airflow_k8s.errors import PluginError

_MARK = "kedro-airflow-k8s"
_LIVE_ON_EMR = ["STARTING", "BOOTSTRAPPING", "RUNNING", "WAITING"]


@dataclass(frozen=True)
class Cluster:
    id: str
    name: str
    state: str
    created: datetime
    dag_id: str
    run_id: str


class Clusters(Protocol):
    def live(self) -> list[Cluster]: ...

    def terminate(self, cluster: Cluster) -> None: ...


@contextmanager
def open_clusters(spark: Spark) -> Iterator[Clusters]:
    """With this machine's own credentials for the cloud."""
    if spark.type not in ("emr", "dataproc"):
        raise PluginError(
            f"`spark.type` is {spark.type}, and the plugin creates clusters only for emr and "
            "dataproc. Choose the environment that uses one with --env."
        )
    try:
        yield _Emr(spark) if spark.type == "emr" else _Dataproc(spark)
    except ImportError as error:
        raise PluginError(
            f"{error}. Install this plugin again, with its `{spark.type}` extra."
        ) from None
    except Exception as error:
        if not type(error).__module__.startswith(("botocore", "google")):
            raise
        raise PluginError(
            f"The request to {spark.type} failed: {error} Check this machine's credentials for "
            "the cloud, and `spark.region`."
        ) from None


class _Emr:
    def __init__(self, spark: Spark) -> None:
        import boto3

        self._client = boto3.client("emr", region_name=spark.region)

    def live(self) -> list[Cluster]:
        pages = self._client.get_paginator("list_clusters").paginate(ClusterStates=_LIVE_ON_EMR)
        found = []
        for each in pages.search("Clusters"):
            described = self._client.describe_cluster(ClusterId=each["Id"])["Cluster"]
            tags = {tag["Key"]: tag["Value"] for tag in described.get("Tags", [])}
            if marks := _marks(tags, "/", each["Name"]):
                status = each["Status"]
                created = status["Timeline"]["CreationDateTime"]
                found.append(Cluster(each["Id"], each["Name"], status["State"], created, *marks))
        return found

    def terminate(self, cluster: Cluster) -> None:
        self._client.terminate_job_flows(JobFlowIds=[cluster.id])


class _Dataproc:
    def __init__(self, spark: Spark) -> None:
        from google.cloud.dataproc_v1 import ClusterControllerClient

        region = spark.required("region")
        self._place = {"project_id": spark.required("project_id"), "region": region}
        prefix = "" if region == "global" else f"{region}-"
        options = {"api_endpoint": f"{prefix}dataproc.googleapis.com:443"}
        self._client: Any = ClusterControllerClient(client_options=options)

    def live(self) -> list[Cluster]:
        found = []
        request = {**self._place, "filter": f"labels.{_MARK}-run = *"}
        for each in self._client.list_clusters(request=request):
            name, state = each.cluster_name, each.status.state.name
            if state != "DELETING" and (marks := _marks(dict(each.labels), "-", name)):
                created = min(s.state_start_time for s in (each.status, *each.status_history))
                found.append(Cluster(name, name, state, created, *marks))
        return found

    def terminate(self, cluster: Cluster) -> None:
        self._client.delete_cluster(request={**self._place, "cluster_name": cluster.id})


def _marks(tags: dict[str, str], separator: str, name: str) -> list[str]:
    """Empty unless a run made the cluster. A clone that somebody renamed keeps the tags."""
    run, *others = (tags.get(f"{_MARK}{separator}{key}", "") for key in ("run", "dag-id", "run-id"))
    return others if run and run in name else []
