"""Compile a Kedro pipeline into an Airflow DAG of Kubernetes pods and Spark jobs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kedro_airflow_k8s.errors import PluginError
    from kedro_airflow_k8s.pipeline_job import JobFailed, JobTimeout, PipelineJob
    from kedro_airflow_k8s.remote.connection import AirflowConnection

__version__ = "1.0.0"
__all__ = ["AirflowConnection", "JobFailed", "JobTimeout", "PipelineJob", "PluginError"]

_HOMES = {
    "AirflowConnection": "remote.connection",
    "JobFailed": "pipeline_job",
    "JobTimeout": "pipeline_job",
    "PipelineJob": "pipeline_job",
    "PluginError": "errors",
}


def __getattr__(name: str) -> Any:
    # Kedro imports every plugin on every command, so nothing heavy may load with the package.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
