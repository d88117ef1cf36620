"""`k8s`: the task's pod is Spark's driver, and starts the executors."""

from kedro_airflow_k8s.dag.spark.backend import SparkOperators, SparkWork
from kedro_airflow_k8s.dag.spark.driver_pods import driver_operator


def operators(work: SparkWork) -> SparkOperators:
    function = work.blueprint.use(".spark_pod", "SparkDriverOperator")
    return SparkOperators({task.id: driver_operator(work, task, function) for task in work.tasks})
