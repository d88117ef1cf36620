"""`dataproc`: each task is a PySpark job on a Google Cloud Dataproc cluster."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from kedro_airflow_k8s.config.files import deep_merge
from kedro_airflow_k8s.config.spark import Spark
from kedro_airflow_k8s.contract.names import RUN_LABEL, google_label
from kedro_airflow_k8s.contract.workflow import Arguments
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.spark import cloud
from kedro_airflow_k8s.spark.backend import ClusterClient, LiveCluster
from kedro_airflow_k8s.spark.outside import Release
from kedro_airflow_k8s.workflow.part import without_empty

# Dataproc's own ten minutes are short for a project's requirements.
_INSTALL_TIMEOUT = {"seconds": 1800}
_WHERE = "run_config.spark.cluster_config"
# Spark, and the Pythons that Kedro can use, by image version.
_IMAGES = {"2.1": ("3.3", ("3.10",)), "2.2": ("3.5", ("3.11",)), "2.3": ("3.5", ("3.11",))}
# Machines of later images have no external address unless they ask for one.
_WITH_EXTERNAL_ADDRESSES = ("2.0", "2.1")
# The fields whose own keys are the user's.
_MAPS = {"labels", "metadata", "properties", "resource_manager_tags"}
_MAPS |= {"user_service_account_mapping"}


class DataprocBackend(cloud.CloudBackend):
    keys_read = cloud.CLOUD_KEYS | {"project_id"}
    extension, provider, scheme = "DataprocCluster", "google", "gs://"

    def check_tasks(self, plan: Plan, tasks: Sequence[Task]) -> Iterator[Finding]:
        yield from super().check_tasks(plan, tasks)
        if self.spark.idle_timeout < timedelta(minutes=5):
            yield Finding("run_config.spark.idle_timeout: Dataproc needs 5m or more.", fatal=True)
        if self.spark.existing_cluster:
            return
        if problems := list(_in_camel_case(self.spark.pass_through, _WHERE)):
            yield from (Finding(problem, fatal=True) for problem in problems)
            return
        image = self._given("software_config", "image_version")
        if image is None and not self._given("master_config", "image_uri"):
            yield Finding(
                f"{_WHERE}: Spark and Python change whenever Google changes its default image. "
                "Choose one, as in `software_config: {image_version: 2.3-debian12}`."
            )
        elif not isinstance(image, str | None):
            message = f"{_WHERE}.software_config.image_version: write it as text, '{image}'."
            yield Finding(message, fatal=True)
        is_spelled_out = self._given("gce_cluster_config", "internal_ip_only") is not None
        if not is_spelled_out and self._image_version not in _WITH_EXTERNAL_ADDRESSES:
            yield Finding(
                f"{_WHERE}: by default Dataproc's machines have only internal addresses, so pip "
                "cannot reach PyPI and the cluster fails to start. Set `gce_cluster_config: "
                "{internal_ip_only: false}`. Set it to true if the subnet has Cloud NAT, or if "
                "`spark.user_init_path` gives pip an index inside your network."
            )

    def release(self) -> Release:
        if self.spark.existing_cluster or (version := self._image_version) not in _IMAGES:
            return Release()
        return Release(*_IMAGES[version], f"Dataproc's `image_version` is {version}")

    @property
    def _image_version(self) -> str:
        """Its first two numbers, as in 2.3."""
        given = str(self._given("software_config", "image_version"))
        return ".".join(re.split("[.-]", given)[:2])

    def _given(self, section: str, key: str) -> object:
        fields = self.spark.pass_through.get(section)
        return fields.get(key) if isinstance(fields, dict) else None

    def connection(self) -> dict[str, str | None]:
        return {
            "gcp_conn_id": self.spark.conn_id or "google_cloud_default",
            "region": self.spark.required("region"),
            "project_id": self.spark.project_id,
        }

    def cluster_request(self, init_script: str) -> Arguments:
        given = self.spark.pass_through
        earlier = given.get("initialization_actions") or []
        if not isinstance(earlier, list):
            raise PluginError(
                "run_config.spark.cluster_config.initialization_actions: expected a list, as in "
                "[{executable_file: gs://bucket/script.sh}]."
            )
        install = {"executable_file": init_script, "execution_timeout": _INSTALL_TIMEOUT}
        idle = {"idle_delete_ttl": {"seconds": int(self.spark.idle_timeout.total_seconds())}}
        actions = {"initialization_actions": [*earlier, install]}
        return dict(deep_merge({"lifecycle_config": idle}, given | actions))

    def job(self, launcher: str) -> Arguments:
        return without_empty({"main_python_file_uri": launcher, "properties": self.spark.conf})

    @contextmanager
    def cluster_client(self) -> Iterator[ClusterClient]:
        with cloud.cloud_errors("dataproc", "google"):
            yield _Client(self.spark)


def _in_camel_case(value: object, where: str) -> Iterator[str]:
    """A message for each field in the REST reference's camelCase, which the client refuses."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _in_camel_case(item, f"{where}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            name = re.sub("(?<=[a-z0-9])([A-Z])", r"_\1", str(key)).lower()
            if name != str(key):
                yield f"{where}.{key}: Google's Python client knows this field as `{name}`."
            if name not in _MAPS:
                yield from _in_camel_case(item, f"{where}.{key}")


class _Client:
    def __init__(self, spark: Spark) -> None:
        from google.cloud.dataproc_v1 import ClusterControllerClient

        region = spark.required("region")
        self._place = {"project_id": spark.required("project_id"), "region": region}
        prefix = "" if region == "global" else f"{region}-"
        options = {"api_endpoint": f"{prefix}dataproc.googleapis.com:443"}
        self._client = ClusterControllerClient(client_options=options)

    def live(self) -> list[LiveCluster]:
        found = []
        request = {**self._place, "filter": f"labels.{google_label(RUN_LABEL)} = *"}
        for each in self._client.list_clusters(request=request):
            name, state = each.cluster_name, each.status.state.name
            tags = {key: each.labels.get(google_label(key), "") for key in cloud.RUN_MARKS}
            created = min(s.state_start_time for s in (each.status, *each.status_history))
            found += cloud.made_by_a_run(name, name, state, created, tags)
        return [cluster for cluster in found if cluster.state != "DELETING"]

    def terminate(self, cluster: LiveCluster) -> None:
        self._client.delete_cluster(request={**self._place, "cluster_name": cluster.id})
