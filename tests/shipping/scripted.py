"""An Airflow with scripted answers about the DAG `tiny`."""

from tests.remote.scripted import Scripted

DAG = "GET /api/v2/dags/tiny"
LOGIN = {"AIRFLOW_API_TOKEN": "dummy"}


def serving(archive="", runs=(), state="failed") -> Scripted:
    """It has the DAG that names the archive, and a run named `run` for each conf."""
    runs = [{"dag_id": "tiny", "dag_run_id": "run", "state": state, "conf": each} for each in runs]
    return Scripted(
        {
            DAG: [(200, {"dag_id": "tiny"})],
            f"{DAG}/details": [(200, {"doc_md": f"Content hash: `plan.{archive[:12]}.ab`"})],
            f"{DAG}/dagRuns": [(200, {"dag_runs": runs, "total_entries": len(runs)})],
            **{f"{DAG}/dagRuns/run": [(200, run)] for run in runs},
        }
    )


def failed_run(archive, conf) -> Scripted:
    """Its run can be retried."""
    airflow, ids = serving(archive, [conf]), {"dag_id": "tiny", "dag_run_id": "run"}
    tasks = [{"task_id": "second", "state": "failed", "downstream_task_ids": [], **ids}]
    airflow.routes |= {
        f"{DAG}/tasks": [(200, {"tasks": tasks, "total_entries": 1})],
        f"{DAG}/dagRuns/run/taskInstances": [(200, {"task_instances": tasks, "total_entries": 1})],
        "POST /api/v2/dags/tiny/clearTaskInstances": [(200, {})],
    }
    return airflow
