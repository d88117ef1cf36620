"""Checks that an image has what its Spark tasks need."""

from collections.abc import Iterator, Sequence

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.doctor.probe import Found
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.plan import Plan, Task
from kedro_airflow_k8s.runtime.hadoop_connectors import connectors_for, how_to_add

# With these, Spark gets more jars when it starts, which no look at the image can show.
_MORE_JARS = ("spark.jars", "spark.jars.packages", "spark.driver.extraClassPath")


def hadoop_urls(plan: Plan, settings: RunConfig, tasks: Sequence[Task] = ()) -> list[str]:
    """What Spark itself opens in the pods of these tasks, or of all."""
    spark = settings.spark
    given = {**plan.snapshot.spark_conf, **spark.given_conf}
    adds_jars = (
        spark.kubernetes.jars or spark.kubernetes.packages or any(map(given.get, _MORE_JARS))
    )
    if adds_jars or spark.runs_in not in ("task pod", "executor pods"):
        return []
    own = [task for task in tasks or plan.tasks if task.kind == "pyspark"]
    used = (plan.datasets[name] for task in own for name in (*task.inputs, *task.outputs))
    urls = [dataset.path for dataset in used if dataset.spark and dataset.path]
    if own and plan.spark_handoffs and spark.runs_in == "executor pods" and settings.storage.url:
        urls.append(settings.storage.url)
    return urls


def spark_problems(
    found: Found, tasks: Sequence[Task], plan: Plan, settings: RunConfig
) -> Iterator[str]:
    if not any(task.kind == "pyspark" for task in tasks):
        return
    if not found["spark"] and settings.spark.runs_in == "connect server":
        yield (
            "it runs Spark nodes, but lacks Spark Connect's client. Install `pyspark-client`, "
            "`pyspark[connect]` or `databricks-connect`."
        )
    elif not found["spark"]:
        yield "it runs Spark nodes, but lacks Java or pyspark. Install both."
    missing = set(found.get("connectors", ()))
    urls = hadoop_urls(plan, settings, tasks)
    if unserved := [url for url in urls if missing.intersection(connectors_for([url]))]:
        yield (
            f"its Spark has no Hadoop connector for {some(unserved)}. {how_to_add(*unserved)} If "
            "a hook adds the connector, name it in `spark.conf` as `spark.jars.packages` too."
        )
