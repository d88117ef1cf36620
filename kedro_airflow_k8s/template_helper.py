"""Public: the base class of a project's own Spark back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from kedro_airflow_k8s.contract.names import TASK_ARGUMENT

if TYPE_CHECKING:
    from kedro_airflow_k8s.config import PluginConfig
    from kedro_airflow_k8s.task_group import TaskGroup

__all__ = ["SparkOperatorFactoryBase"]


class SparkOperatorFactoryBase(ABC):
    """Writes the Airflow operators of Spark tasks, as source. Methods are called with keywords."""

    task_argument = TASK_ARGUMENT
    """Give this to the job as its last argument. Airflow replaces it with the run's values."""

    @property
    @abstractmethod
    def imports_statement(self) -> str:
        """The imports that the three operators need."""

    @abstractmethod
    def create_cluster_operator(
        self,
        project_name: str,
        config: PluginConfig,
        init_script_path: str,
        cluster_config: dict[str, Any],
    ) -> str:
        """Starts the cluster. The script installs the project on the machine that runs it."""

    @abstractmethod
    def submit_operator(
        self,
        project_name: str,
        node: TaskGroup,
        pipeline: str,
        config: PluginConfig,
        main_python_file_path: str,
    ) -> str:
        """Runs the file as a PySpark job, and waits for it. Called once for each group."""

    @abstractmethod
    def delete_cluster_operator(self, project_name: str, config: PluginConfig) -> str:
        """Ends the cluster. Give it `trigger_rule="all_done"`, to follow a failure too."""
