"""The Spark back ends: one module for each, behind one function."""

from collections.abc import Mapping

from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.dag.blueprint import Blueprint, Operator
from kedro_airflow_k8s.dag.pods import pod_operator
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.runtime.spec import TaskSpec


def add_spark_tasks(
    blueprint: Blueprint, plan: Plan, config: PluginConfig, specs: Mapping[str, TaskSpec]
) -> None:
    tasks = [task for task in plan.tasks if task.kind == "pyspark"]
    if not tasks:
        return
    for task in tasks:
        call = pod_operator(blueprint, plan, config.run_config, task, specs[task.id])
        blueprint.operators[task.id] = Operator(call, "kedro", list(task.upstream))
    blueprint.add_empty("create-spark-cluster")
    blueprint.add_empty("delete-spark-cluster")
    blueprint.order(["create-spark-cluster"], [task.id for task in tasks])
    blueprint.order([task.id for task in tasks], ["delete-spark-cluster"])
