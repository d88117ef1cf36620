"""Warns of outputs that are shared and lasting only if Spark has a metastore or a file system."""

import re
from collections.abc import Iterator, Mapping

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.planning.data import mounted_elsewhere
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task

# Each is searched for in `key=value`, where the key of a nested setting is its dotted path.
_METASTORE = re.compile(
    r"hive\.metastore\.(uris|client\.factory\.class)=|jdo\.option\.ConnectionURL=(?!jdbc:derby:(?!//))"
    r"|spark\.sql\.(defaultCatalog=(?!spark_catalog)|catalog\.\w+\.(uri|warehouse|catalog-impl)=)"
    r"|metastore_?config|hive-metastore-instance",
    re.IGNORECASE,
)
_FILE_SYSTEM = re.compile(r"fs\.(defaultFS|default\.name)=(?!file:|hdfs:(///|//localhost\b|/*$))")
_SPARK_CONNECT = re.compile(r"spark\.remote=|SPARK_REMOTE=|DATABRICKS_HOST=")
_ANSWER = "If Spark is set up for it elsewhere, say so in the catalog entry's `metadata`: "
_SHARED = "{kedro-airflow-k8s: {stored_in: shared}}."


def check_storage(plan: Plan, settings: RunConfig, cluster: object = None) -> Iterator[Finding]:
    """Find outputs that would be lost. `cluster` has the settings of one that a run creates."""

    def is_set(setting: re.Pattern[str], task: Task) -> bool:
        own = settings.profiles[task.group.placement.profile].env if cluster is None else cluster
        lines = _lines([plan.snapshot.spark_conf, settings.spark.given_conf, own], "")
        # Only this back end leaves the project's own session as it is.
        patterns = [setting, _SPARK_CONNECT] if settings.spark.runs_in == "task pod" else [setting]
        return any(pattern.search(line) for line in lines for pattern in patterns)

    def is_lost(dataset: DatasetSpec, task: Task) -> bool:
        # In a pod, hdfs:/// fails unless Hadoop's own files name a server.
        lasts = str(dataset.path).startswith("hdfs:") or mounted_elsewhere(
            dataset, task, plan, settings
        )
        return not (cluster is None and lasts) and not is_set(_FILE_SYSTEM, task)

    tables, files = [], []
    for task in plan.tasks:
        for dataset in map(plan.datasets.__getitem__, task.outputs):
            if dataset.spark_service == "metastore" and not is_set(_METASTORE, task):
                tables.append(dataset.name)
            elif dataset.spark_service == "file system" and is_lost(dataset, task):
                files.append(dataset.name)
    where = "the pod that writes them" if cluster is None else "the cluster that the run deletes"
    if tables:
        yield Finding(
            f"The tables of {some(tables)} are lost with {where}: no setting gives Spark a "
            "metastore. Set `spark.hadoop.hive.metastore.uris` in `spark.conf`, or write files "
            f"to shared storage. {_ANSWER}{_SHARED}"
        )
    if files:
        yield Finding(
            f"The files of {some(files)} are lost with {where}: no setting gives Spark a file "
            f"system that lasts. Write them to shared storage, such as s3://. {_ANSWER}{_SHARED}"
        )


def _lines(value: object, key: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _lines(item, f"{key}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, key)
    elif value not in (None, ""):
        yield f"{key}={value}"
