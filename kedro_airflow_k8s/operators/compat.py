"""The names that moved between Airflow's versions. A DAG holds only the blocks that it uses."""

# ruff: noqa: F401

from functools import cache

import airflow

from kedro_airflow_k8s.contract.providers import is_older

try:
    from airflow.sdk import DAG, Asset, BaseOperator, Context, Param, TaskGroup, Variable
except ImportError:
    from airflow.datasets import Dataset as Asset
    from airflow.models import DAG, BaseOperator, Param, Variable
    from airflow.utils.context import Context
    from airflow.utils.task_group import TaskGroup

try:
    from airflow.sdk import BaseHook
except ImportError:
    from airflow.hooks.base import BaseHook

try:
    from airflow.sdk.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowRescheduleException,
        AirflowSkipException,
    )
except ImportError:
    from airflow.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowRescheduleException,
        AirflowSkipException,
    )

try:
    from airflow.providers.standard.operators.empty import EmptyOperator
except ImportError:
    from airflow.operators.empty import EmptyOperator

try:
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
except ImportError:
    from airflow.sensors.external_task import ExternalTaskSensor

try:
    from airflow.sdk.bases.sensor import BaseSensorOperator
except ImportError:
    from airflow.sensors.base import BaseSensorOperator

try:
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
except ImportError:
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator

try:
    from airflow.sdk.log import mask_secret
except ImportError:
    try:
        from airflow.sdk.execution_time.secrets_masker import mask_secret
    except ImportError:
        from airflow.utils.log.secrets_masker import mask_secret


@cache
def is_airflow_3() -> bool:
    return not is_older(airflow.__version__, "3")


@cache
def inlets_are_safe() -> bool:
    """Airflow 3 before 3.1.5 deactivates an asset that is only an inlet, then fails its task."""
    return not is_airflow_3() or not is_older(airflow.__version__, "3.1.5")


def can_reschedule() -> bool:
    """Whether a task that is not a sensor may ask to be started again.

    Early releases of Airflow 3 start it at once, and can take the first process's end for its own.
    """
    return not is_airflow_3() or not is_older(airflow.__version__, "3.1.8")
