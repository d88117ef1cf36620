"""One MLflow run for each DAG run, through MLflow's REST API."""

import os
import time
import uuid
from collections.abc import Mapping
from typing import Any

import requests

from kedro_airflow_k8s.contract.features import Mlflow
from kedro_airflow_k8s.contract.names import (
    MLFLOW_RUN_VARIABLE,
    MLFLOW_RUN_XCOM,
    RUN_LABEL,
    START_MLFLOW,
)
from kedro_airflow_k8s.operators.base import KedroOperator
from kedro_airflow_k8s.operators.compat import (
    AirflowException,
    AirflowFailException,
    Context,
    Variable,
    mask_secret,
)
from kedro_airflow_k8s.operators.other_tasks import task_states
from kedro_airflow_k8s.operators.project import Extension
from kedro_airflow_k8s.operators.this_run import run_labels, short_hash, variable

AIRFLOW_ID_VARIABLE = "kedro_airflow_k8s_id"


class MlflowError(Exception):
    def __init__(self, response: requests.Response) -> None:
        hint = " Check run_config.authentication." if response.status_code in (401, 403) else ""
        super().__init__(f"MLflow answered {response.status_code}: {response.text[:500]}{hint}")
        self.status = response.status_code


class MlflowTracking(Extension[Mlflow]):
    """Tells each task which MLflow run to log to, and how to reach the server."""

    def login(self) -> dict[str, str]:
        """The variables with which MLflow's own client would reach the server."""
        values = {name: variable(name) for name in self.settings.variables}
        values["MLFLOW_TRACKING_URI"] = self.settings.uri or variable("MLFLOW_TRACKING_URI")
        if workspace := self.settings.workspace or os.environ.get("MLFLOW_WORKSPACE"):
            values.setdefault("MLFLOW_WORKSPACE", workspace)
        if self.settings.google:
            from google.auth.transport.requests import Request
            from google.oauth2.id_token import fetch_id_token

            if not (audience := os.environ.get("GOOGLE_AUDIENCE")):
                raise AirflowFailException("GoogleOAuth2 needs GOOGLE_AUDIENCE set in Airflow.")
            values["MLFLOW_TRACKING_TOKEN"] = fetch_id_token(Request(), audience)
            mask_secret(values["MLFLOW_TRACKING_TOKEN"])
        return values

    def run_id(self, context: Context) -> str:
        return str(context["ti"].xcom_pull(task_ids=START_MLFLOW, key=MLFLOW_RUN_XCOM) or "")

    def name(self, context: Context) -> str:
        return self.settings.run_name or str(context["run_id"])

    def environment(self, context: Context) -> dict[str, str]:
        if not (run_id := self.run_id(context)):
            raise AirflowFailException(f"This run has no MLflow run. Clear {START_MLFLOW}.")
        return self.login() | {
            "MLFLOW_RUN_ID": run_id,
            "MLFLOW_EXPERIMENT_NAME": self.settings.experiment,
            MLFLOW_RUN_VARIABLE: self.name(context),
        }


class MlflowApi:
    def __init__(self, login: Mapping[str, str]) -> None:
        given = {
            k.removeprefix("MLFLOW_TRACKING_"): v
            for k, v in {**os.environ, **login}.items()
            if k.startswith("MLFLOW_TRACKING_")
        }
        self.root = given["URI"].rstrip("/") + "/api/2.0/mlflow/"
        workspace = login.get("MLFLOW_WORKSPACE", "").strip()
        self.options: dict[str, Any] = {
            "timeout": 120,
            "verify": given.get("SERVER_CERT_PATH"),
            "cert": given.get("CLIENT_CERT_PATH"),
            "headers": {"X-MLFLOW-WORKSPACE": workspace} if workspace else {},
        }
        if given.get("INSECURE_TLS", "").lower() in ("true", "1"):
            self.options["verify"] = False
        if given.get("USERNAME") and given.get("PASSWORD"):
            self.options["auth"] = (given["USERNAME"].encode(), given["PASSWORD"].encode())
        elif given.get("TOKEN"):
            self.options["headers"]["Authorization"] = f"Bearer {given['TOKEN'].strip()}"

    def get(self, path: str, **query: str) -> Any:
        return self._answer(requests.get(self.root + path, params=query, **self.options))

    def post(self, path: str, **body: Any) -> Any:
        return self._answer(requests.post(self.root + path, json=body, **self.options))

    def _answer(self, response: requests.Response) -> Any:
        # A proxy's login page comes with the status 200.
        if not (response.ok and "json" in response.headers.get("Content-Type", "")):
            raise MlflowError(response)
        return response.json()


def key_values(values: Mapping[str, object]) -> list[dict[str, str]]:
    return [{"key": key, "value": str(value)} for key, value in values.items()]


def airflow_id() -> str:
    """A random name for this Airflow, made on first use. Others have the same DAG and run ids."""
    if found := Variable.get(AIRFLOW_ID_VARIABLE, None):
        return str(found)
    purpose = "Tells this Airflow's MLflow runs from another's. Do not copy it to another Airflow."
    Variable.set(AIRFLOW_ID_VARIABLE, uuid.uuid4().hex, purpose)
    time.sleep(1)  # Runs that start together, as a backfill's do, must all read the last value.
    if found := Variable.get(AIRFLOW_ID_VARIABLE, None):
        return str(found)
    raise AirflowException(
        f"The Airflow Variable {AIRFLOW_ID_VARIABLE!r} could not be made. Create it, with a "
        "value that no other Airflow has."
    )


class StartMlflowRunOperator(KedroOperator):
    """Starts the MLflow run. After a retry or a clear, it finds the one that it made before."""

    def execute(self, context: Context) -> None:
        tracking = self.project.extension(MlflowTracking)
        api = MlflowApi(tracking.login())
        experiment = self.experiment_id(api, tracking.settings)
        mark = short_hash(
            airflow_id(), self.project.workflow.project.env, self.dag_id, context["run_id"]
        )
        if mlflow_run := self.earlier_run(api, experiment, mark, context):
            api.post("runs/update", run_id=mlflow_run["info"]["run_id"], status="RUNNING")
        else:
            mlflow_run = api.post(
                "runs/create",
                experiment_id=experiment,
                run_name=tracking.name(context),
                start_time=int(time.time() * 1000),
                tags=key_values({RUN_LABEL: mark, "airflow_run_id": context["run_id"]}),
            )["run"]
        run_id = mlflow_run["info"]["run_id"]
        date = self.project.render("{{ ts }}", context)
        params = {"image": tracking.settings.image, "dag_id": self.dag_id, "execution_date": date}
        # MLflow refuses a second value for a parameter.
        for logged in mlflow_run.get("data", {}).get("params", []):
            params.pop(logged["key"], None)
        api.post("runs/log-batch", run_id=run_id, params=key_values(params))
        context["ti"].xcom_push(key=MLFLOW_RUN_XCOM, value=run_id)
        self.log.info("The MLflow run is %s", run_id)

    def earlier_run(
        self, api: MlflowApi, experiment: object, mark: str, context: Context
    ) -> dict[str, Any] | None:
        """The MLflow run that an earlier try of this task made."""

        def marked(value: str) -> dict[str, Any] | None:
            query = f"tags.`{RUN_LABEL}` = '{value}'"
            found = api.post("runs/search", experiment_ids=[experiment], filter=query)
            return next(iter(found.get("runs", ())), None)

        if (run := marked(mark)) or context["ti"].try_number <= 1:
            return run
        # A DAG of 1.0 marked its run by the ids alone. The new mark keeps other Airflows off it.
        if run := marked(run_labels(context)[RUN_LABEL]):
            api.post("runs/set-tag", run_id=run["info"]["run_id"], key=RUN_LABEL, value=mark)
        return run

    def experiment_id(self, api: MlflowApi, settings: Mlflow) -> object:
        name = settings.experiment
        try:
            experiment = api.get("experiments/get-by-name", experiment_name=name)["experiment"]
        except MlflowError as error:
            if error.status != 404:
                raise
            # If another run makes it first, this task's retry finds it.
            return api.post("experiments/create", name=name, **settings.new_experiment)[
                "experiment_id"
            ]
        if experiment["lifecycle_stage"] == "deleted":
            if not settings.restore:
                raise AirflowFailException(f"The MLflow experiment {name} is deleted. Restore it.")
            api.post("experiments/restore", experiment_id=experiment["experiment_id"])
        return experiment["experiment_id"]


class EndMlflowRunOperator(KedroOperator):
    """Ends the MLflow run. It fails if any task did, so that the DAG run fails too."""

    def execute(self, context: Context) -> None:
        tracking = self.project.extension(MlflowTracking)
        states = task_states(context)
        failed = sorted(t for t, state in states.items() if state in ("failed", "upstream_failed"))
        if run_id := tracking.run_id(context):
            MlflowApi(tracking.login()).post(
                "runs/update",
                run_id=run_id,
                status="FAILED" if failed else "FINISHED",
                end_time=int(time.time() * 1000),
            )
        if failed:
            # The task that failed has sent its own alert.
            self.on_failure_callback: list[object] = []
            raise AirflowFailException(f"These tasks did not succeed: {', '.join(failed)}")
