"""Adds savepoints to the DAG."""

from collections.abc import Mapping

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.dag.blueprint import Blueprint
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.runtime.spec import TaskSpec


def add_savepoints(
    blueprint: Blueprint, plan: Plan, run: RunConfig, specs: Mapping[str, TaskSpec]
) -> None:
    """Called when the Kedro and Spark tasks are in place, and before the volume's tasks are."""
