"""The MLflow run that a DAG run's tasks log to, and the tasks that start and end it."""

from kedro_airflow_k8s.contract.features import Mlflow
from kedro_airflow_k8s.contract.names import START_MLFLOW
from kedro_airflow_k8s.contract.workflow import Arguments, DagTask
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN
from kedro_airflow_k8s.planning import tracking
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.workflow.part import HOUSEKEEPING_RETRIES, Inputs, Part, without_empty
from kedro_airflow_k8s.workflow.pods import project_image

END_MLFLOW = DagTask(
    "EndMlflowRunOperator", arguments=HOUSEKEEPING_RETRIES | {"trigger_rule": "all_done"}
)


def start_mlflow(inputs: Inputs) -> Part:
    plan, settings = inputs.plan, inputs.settings
    if not tracking.is_tracked(plan, settings):
        return Part()
    restore = tracking.mlflow_setting(plan, "tracking.experiment.restore_if_deleted")
    feature = Mlflow(
        experiment=slug(settings.experiment_name or inputs.dag_id) or inputs.dag_id,
        uri=tracking.tracking_uri(plan) or None,
        run_name=str(tracking.mlflow_setting(plan, "tracking.run.name") or "") or None,
        image=project_image(plan.tasks[0].group.placement, settings),
        variables=tuple(tracking.login_variables(settings)),
        workspace=next(iter(tracking.workspaces(plan, settings)), None),
        google=settings.authentication.type == "GoogleOAuth2",
        new_experiment=_new_experiment(plan),
        restore=restore is not False,
    )
    start = DagTask("StartMlflowRunOperator", arguments=HOUSEKEEPING_RETRIES)
    return Part({START_MLFLOW: start}, features=(feature,))


def _new_experiment(plan: Plan) -> Arguments:
    section = "tracking.experiment.create_experiment_kwargs"
    given = tracking.mlflow_setting(plan, f"{section}.tags") or {}
    if not isinstance(given, dict):
        raise PluginError(
            f"mlflow.yml: {section}.tags: expected keys and values, as in {{team: data}}."
        )
    tags = [{"key": str(k), "value": str(v)} for k, v in given.items() if UNKNOWN not in str(v)]
    location = tracking.mlflow_setting(plan, f"{section}.artifact_location")
    return without_empty({"artifact_location": location, "tags": tags})
