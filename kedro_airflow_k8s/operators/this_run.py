"""Reads what Airflow knows of a task's own run: its ids and labels, its conf, and Variables."""

from typing import Any

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import (
    CONF_JOB,
    CONF_LOAD_VERSIONS,
    DAG_ID_LABEL,
    DAG_LABEL,
    RUN_ID_LABEL,
    RUN_LABEL,
)
from kedro_airflow_k8s.operators.compat import AirflowFailException, Context, Variable


def short_hash(*parts: str) -> str:
    return digest(parts, 12)


def run_labels(context: Context) -> dict[str, str]:
    """The labels by which a run finds its pods, PVC and clusters again."""
    dag_id = context["dag"].dag_id
    return {DAG_LABEL: short_hash(dag_id), RUN_LABEL: short_hash(dag_id, context["run_id"])}


def run_ids(context: Context) -> dict[str, str]:
    """The DAG's and the run's id, for people who look at a PVC or a cluster."""
    return {DAG_ID_LABEL: context["dag"].dag_id, RUN_ID_LABEL: context["run_id"]}


def raw_conf(context: Context) -> dict[str, Any]:
    return dict(getattr(context.get("dag_run"), "conf", None) or {})


def run_conf(context: Context) -> dict[str, Any]:
    """The run's conf, with the trigger form's booleans as booleans."""
    conf = raw_conf(context)
    form = context["dag"].params
    for key, value in conf.items():
        # Airflow 2's form sends an optional boolean as text.
        is_field = value in ("true", "false") and key in form
        if is_field and "boolean" in form.get_param(key).schema.get("type", ()):
            conf[key] = value == "true"
    return conf


def job_conf(context: Context) -> dict[str, Any]:
    """What `run-once` and PipelineJob have noted in the run's conf."""
    job = raw_conf(context).get(CONF_JOB)
    return job if isinstance(job, dict) else {}


def load_versions(conf: dict[str, Any]) -> dict[str, str]:
    given = conf.get(CONF_LOAD_VERSIONS) or {}
    if not (isinstance(given, dict) and all(isinstance(each, str) for each in given.values())):
        raise AirflowFailException(
            f"In the run's conf, {CONF_LOAD_VERSIONS} must map datasets' names to their versions."
        )
    return given


def variable(name: str) -> str:
    value = Variable.get(name, None)
    if value is None:
        raise AirflowFailException(f"The Airflow Variable {name!r} does not exist. Create it.")
    return str(value)
