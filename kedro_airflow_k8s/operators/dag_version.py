"""Keeps a worker from running an older copy of the DAG file than the one that a run was meant for.

Each worker parses its own copy, and on a managed Airflow copies arrive late.
"""

import os
import time
from datetime import datetime, timedelta, timezone

from kedro_airflow_k8s.contract.hashes import plan_part
from kedro_airflow_k8s.contract.names import JOB_DAG
from kedro_airflow_k8s.operators.compat import (
    AirflowException,
    AirflowRescheduleException,
    Context,
    can_reschedule,
)
from kedro_airflow_k8s.operators.this_run import job_conf

SYNC_SECONDS = 300


def require_uploaded_version(content_hash: str, context: Context) -> None:
    """Reschedule or fail the task if this DAG file is older than the one that was uploaded."""
    own, log = plan_part(content_hash), context["task"].log
    match job_conf(context).get(JOB_DAG):
        case {"plan": plan, "replaced": replaced, "at": int(at) | float(at)} if plan != own:
            versions = f"This worker has version {own} of the DAG file, and the run is for {plan}"
        case _:
            return
    may_wait = can_reschedule() and time.time() < at + SYNC_SECONDS
    # The version before may arrive late, or be deployed again. Only waiting tells which it is.
    may_be_late = may_wait and own == replaced and not context["dag_run"].clear_number
    if not may_be_late and os.path.getmtime(context["dag"].fileloc) > at:
        log.warning("%s. The worker's arrived after the run began, so it is used.", versions)
    elif may_wait:
        log.warning("%s. Waiting for that to arrive.", versions)
        # Airflow 2 starts a task that is not a sensor again at once, whatever the date says.
        time.sleep(5)
        raise AirflowRescheduleException(datetime.now(timezone.utc) + timedelta(seconds=10))
    else:
        raise AirflowException(
            f"{versions}, which has not reached it in {time.time() - at:.0f} s. Once "
            "the file is copied to the workers, use `kedro airflow-k8s runs retry`."
        )
