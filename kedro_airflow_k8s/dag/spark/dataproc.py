"""`dataproc`: each task is a PySpark job on a Google Cloud Dataproc cluster."""

from typing import Any

from kedro_airflow_k8s.config.files import deep_merge
from kedro_airflow_k8s.config.spark import Spark
from kedro_airflow_k8s.dag.blueprint import present
from kedro_airflow_k8s.dag.literals import Code
from kedro_airflow_k8s.dag.spark.artifacts import add_artifacts
from kedro_airflow_k8s.dag.spark.backend import SparkOperators, SparkWork
from kedro_airflow_k8s.dag.spark.cloud import add_cluster, create_call, delete_call, job_call
from kedro_airflow_k8s.errors import PluginError

# Dataproc's own ten minutes are short for a project's requirements.
_INSTALL_SECONDS = 1800


def operators(work: SparkWork) -> SparkOperators:
    spark = work.spark
    connection = {
        "gcp_conn_id": spark.conn_id or "google_cloud_default",
        "region": spark.required("region"),
        "project_id": spark.project_id,
    }
    uploaded = add_artifacts(work)
    add_cluster(
        work,
        work.blueprint.use(".dataproc", "DataprocCluster"),
        connection=present(connection),
        request=None if spark.existing_cluster else _cluster_config(spark, uploaded.init_script),
    )
    jobs = {}
    for task in work.tasks:
        main = {"main_python_file_uri": uploaded.launchers[task.id], "properties": spark.conf}
        job = {"pyspark_job": present(main)}
        jobs[task.id] = job_call(work, task, "KedroDataprocJobOperator", job=job, asynchronous=True)
    if spark.existing_cluster:
        return SparkOperators(jobs)
    name = Code("CLUSTER.name")
    return SparkOperators(
        jobs,
        create_call(
            "KedroDataprocCreateOperator", cluster_name=name, cluster_config=Code("CLUSTER.request")
        ),
        delete_call("KedroDataprocDeleteOperator", cluster_name=name),
    )


def _cluster_config(spark: Spark, init_script: str) -> dict[str, Any]:
    given = spark.pass_through
    earlier = given.get("initialization_actions") or []
    if not isinstance(earlier, list):
        raise PluginError(
            "run_config.spark.cluster_config.initialization_actions: expected a list, as in "
            "[{executable_file: gs://bucket/script.sh}]."
        )
    install = {"executable_file": init_script, "execution_timeout": {"seconds": _INSTALL_SECONDS}}
    idle = {"idle_delete_ttl": {"seconds": int(spark.idle_timeout.total_seconds())}}
    actions = {"initialization_actions": [*earlier, install]}
    return dict(deep_merge({"lifecycle_config": idle}, given | actions))
