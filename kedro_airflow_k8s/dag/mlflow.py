"""Adds the MLflow run that a DAG run's tasks share."""

from datetime import timedelta
from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.dag.blueprint import Blueprint, present
from kedro_airflow_k8s.dag.literals import Call, Code
from kedro_airflow_k8s.dag.manifests import image_of
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.planning.tracking import (
    is_tracked,
    login_variables,
    mlflow_setting,
    tracking_uri,
)

START = "start_mlflow_run"
_SHARED = {"tracking": Code("MLFLOW"), "retries": 2, "retry_delay": timedelta(seconds=10)}


def add_mlflow(blueprint: Blueprint, plan: Plan, run: RunConfig) -> None:
    """Called when all tasks but the sensors and `final` are in place."""
    if not is_tracked(plan, run):
        return
    dag_id = blueprint.dag["dag_id"]
    settings = {
        "experiment": slug(run.experiment_name or dag_id) or dag_id,
        "uri": tracking_uri(plan) or None,
        "run_name": str(mlflow_setting(plan, "tracking.run.name") or "") or None,
        "variables": login_variables(run),
        "google": run.authentication.type == "GoogleOAuth2" or None,
    }
    blueprint.extend(Call(blueprint.use(".mlflow", "MlflowTracking"), present(settings)))
    position = len(blueprint.project["extensions"]) - 1
    blueprint.constants["MLFLOW"] = Code(f"KEDRO.extensions[{position}]")

    restore = mlflow_setting(plan, "tracking.experiment.restore_if_deleted")
    arguments = {
        "image": run.image or image_of(plan.tasks[0].group.placement, run),
        "new_experiment": _new_experiment(plan),
        "restore": False if restore is False else None,
    }
    later = blueprint.roots()
    blueprint.add(START, "StartMlflowRunOperator", **_SHARED, **present(arguments))
    blueprint.order([START], later)


def add_mlflow_end(blueprint: Blueprint, task_id: str) -> None:
    """It waits for every task: a leaf is marked upstream_failed while other branches still run."""
    earlier = list(blueprint.operators)
    blueprint.add(task_id, "EndMlflowRunOperator", **_SHARED, trigger_rule="all_done")
    blueprint.order(earlier, [task_id])


def _new_experiment(plan: Plan) -> dict[str, Any]:
    section = "tracking.experiment.create_experiment_kwargs"
    given = mlflow_setting(plan, f"{section}.tags") or {}
    tags = {key: value for key, value in given.items() if UNKNOWN not in str(value)}
    return present(
        {
            "artifact_location": mlflow_setting(plan, f"{section}.artifact_location"),
            "tags": [{"key": str(key), "value": str(value)} for key, value in tags.items()],
        }
    )
