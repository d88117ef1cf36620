"""Reads the Spark properties that a project keeps in spark.yml."""

from kedro.config import AbstractConfigLoader

from kedro_airflow_k8s.project.configuration import read_section
from kedro_airflow_k8s.project.snapshot import Graph


def read_spark_conf(loader: AbstractConfigLoader, graph: Graph) -> dict[str, object]:
    """Empty unless a dataset depends on them. They only silence warnings, so no fault is fatal."""
    if not any(dataset.spark_service for dataset in graph.datasets.values()):
        return {}
    getattr(loader, "config_patterns", {}).setdefault("spark", ["spark*", "spark*/**"])
    try:
        return read_section(loader, "spark")
    except Exception:
        return {}
