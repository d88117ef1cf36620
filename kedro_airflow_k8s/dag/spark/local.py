"""`local`: Spark runs inside the task's own pod."""

from dataclasses import replace

from kedro_airflow_k8s.dag.literals import Call
from kedro_airflow_k8s.dag.pods import pod_operator
from kedro_airflow_k8s.dag.spark.backend import SparkOperators, SparkWork
from kedro_airflow_k8s.planning.plan import Task


def operators(work: SparkWork) -> SparkOperators:
    return SparkOperators({task.id: _job(work, task) for task in work.tasks})


def _job(work: SparkWork, task: Task) -> Call:
    call = pod_operator(work.blueprint, work.plan, work.run, task, work.specs[task.id])
    if not work.spark.conf:
        return call
    function = work.blueprint.use(".spark_pod", "SparkDriverOperator")
    return replace(
        call, function=function, arguments={**call.arguments, "spark_conf": work.spark.conf}
    )
