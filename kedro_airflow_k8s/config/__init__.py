"""Validated settings, and how they are loaded."""

from kedro_airflow_k8s.config.loading import ConfigError, load_config
from kedro_airflow_k8s.config.model import PluginConfig, RunConfig

__all__ = ["ConfigError", "PluginConfig", "RunConfig", "load_config"]
