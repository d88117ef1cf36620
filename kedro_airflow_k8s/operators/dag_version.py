"""Keeps a worker from running an older copy of the DAG file than the one that a run was meant for.

Each worker parses its own copy, and on a managed Airflow copies arrive late.
"""

import os
import time
from datetime import datetime, timedelta, timezone

from kedro_airflow_k8s.contract.names import CONF_JOB, JOB_DAG, plan_part
from kedro_airflow_k8s.operators.compat import (
    AirflowException,
    AirflowRescheduleException,
    Context,
    can_reschedule,
)

SYNC_SECONDS = 300


def require_uploaded_version(content_hash: str, context: Context) -> None:
    """Go on with the uploaded version or a later one. With an older one, start again or fail."""
    run, own, log = context.get("dag_run"), plan_part(content_hash), context["task"].log
    wanted = ((getattr(run, "conf", None) or {}).get(CONF_JOB) or {}).get(JOB_DAG)
    if not wanted or wanted["plan"] == own:
        return
    versions = f"This worker has version {own} of the DAG file, and the run is for {wanted['plan']}"
    was_replaced = own == wanted["replaced"] and not run.clear_number
    if not was_replaced and os.path.getmtime(context["dag"].fileloc) > wanted["at"]:
        log.warning("%s. The worker's arrived after the run began, so it is used.", versions)
    elif can_reschedule() and time.time() < wanted["at"] + SYNC_SECONDS:
        log.warning("%s. Waiting for that to arrive.", versions)
        # Airflow 2 starts a task that is no sensor again at once, whatever the date says.
        time.sleep(5)
        raise AirflowRescheduleException(datetime.now(timezone.utc) + timedelta(seconds=10))
    else:
        raise AirflowException(
            f"{versions}, which has not reached it in {time.time() - wanted['at']:.0f} s. Once "
            "the file is copied to the workers, use `kedro airflow-k8s runs retry`."
        )
