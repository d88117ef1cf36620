"""Compile a Kedro pipeline into an Airflow DAG of Kubernetes pods and Spark jobs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kedro_airflow_k8s.pipeline_job import PipelineJob

__version__ = "1.0.0"
__all__ = ["PipelineJob", "__version__"]


def __getattr__(name: str) -> Any:
    # Kedro imports every plugin on every command, so nothing heavy may load with the package.
    if name == "PipelineJob":
        from kedro_airflow_k8s.pipeline_job import PipelineJob

        return PipelineJob
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
