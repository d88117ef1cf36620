"""Puts a profile's tasks in their queue."""

from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.dag.blueprint import Blueprint


def join_queue(blueprint: Blueprint, profile: str, run: RunConfig, pod: dict[str, Any]) -> None:
    """Add to `pod`, the operator arguments of the profile's tasks, and to `blueprint.pools`."""
    if name := run.profiles[profile].queue:
        pod["pool"] = name
        blueprint.pools[name] = run.queues[name].slots
