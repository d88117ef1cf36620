"""A made-up run: its ids, and the values that Airflow would give its templates."""

import json
import os
from collections.abc import Callable
from datetime import datetime, timezone
from types import SimpleNamespace

from jinja2 import StrictUndefined

from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import (
    DAG_ID_LABEL,
    DAG_LABEL,
    PVC_XCOM,
    RUN_ID_LABEL,
    RUN_LABEL,
)
from kedro_airflow_k8s.contract.parameters import date_macros
from kedro_airflow_k8s.contract.templates import Finalize
from kedro_airflow_k8s.contract.workflow import Workflow
from kedro_airflow_k8s.workflow.stand_ins import render_as_airflow, variable_name

RUN_ID = "doctor"


class _Variables:
    """A template's `var.value` or `var.json`. A default is not used, as Airflow's may differ."""

    def __init__(self, parse: Callable[[str], object]) -> None:
        self._parse = parse

    def __getattr__(self, name: str) -> object:
        return self.get(name)

    def get(self, name: str, default: object = None) -> object:
        if (text := os.environ.get(variable_name(name))) is None:
            return StrictUndefined(f"it reads the Variable '{name}': set {variable_name(name)}")
        return self._parse(text)


class TrialRun:
    """What Airflow would know of a run that is triggered now, with no conf."""

    def __init__(self, workflow: Workflow) -> None:
        self._dag = dag = workflow.dag
        self._moment = datetime.now(timezone.utc)
        run_label, volume = digest([dag.dag_id, RUN_ID], 12), workflow.feature(Volume)
        self.labels = {DAG_LABEL: digest([dag.dag_id], 12), RUN_LABEL: run_label}
        self.ids = {DAG_ID_LABEL: dag.dag_id, RUN_ID_LABEL: RUN_ID}
        self.claim = volume.claim_name(run_label) if volume else None
        self._params = {
            **dag.arguments.get("params", {}),
            **dict.fromkeys(workflow.parameters.form),
        }
        values = {
            name: os.environ.get(variable_name(name)) for name in workflow.parameters.env_vars
        }
        self.environment = {name: value for name, value in values.items() if value is not None}
        self.unknown_variables = [name for name in values if name not in self.environment]

    def render(self, template: str, task_id: str, finalize: Finalize) -> str:
        """Render a pod template. A name that only Airflow has raises Jinja's UndefinedError."""
        ids = {"dag_id": self._dag.dag_id, "run_id": RUN_ID}
        instance = SimpleNamespace(**ids, task_id=task_id, try_number=1, xcom_pull=self._xcom)
        context = {
            **date_macros(self._moment, self._dag.dag_id, task_id),
            **dict.fromkeys(("ti", "task_instance"), instance),
            "dag": SimpleNamespace(dag_id=self._dag.dag_id),
            "dag_run": SimpleNamespace(**ids, conf={}),
            "params": self._params,
            "run_id": RUN_ID,
            "task": SimpleNamespace(task_id=task_id),
            "var": {"value": _Variables(str), "json": _Variables(json.loads)},
        }
        return render_as_airflow(template, context, finalize)

    def _xcom(self, task_ids: object = None, key: str = "") -> object:
        return self.claim if key == PVC_XCOM else RUN_ID
