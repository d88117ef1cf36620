"""Asks Airflow about the DAG's other runs. Only Airflow 2 lets a task read its database."""

from kedro_airflow_k8s.operators.compat import Context, is_airflow_3


def is_running_with(run_id: str, task_id: str, states: list[str], context: Context) -> bool:
    """Whether the run is running, with that task in one of these states."""
    ti = context["ti"]
    if is_airflow_3():
        which = {"dag_id": ti.dag_id, "run_ids": [run_id]}
        is_running = ti.get_dr_count(**which, states=["running"])
        return bool(is_running and ti.get_ti_count(**which, task_ids=[task_id], states=states))
    run = context["dag"].get_dagrun(run_id=run_id)
    task = run and run.state == "running" and run.get_task_instance(task_id)
    return bool(task and task.state in states)


def run_exists(run_id: str, context: Context) -> bool:
    if is_airflow_3():
        return bool(context["ti"].get_dr_count(dag_id=context["ti"].dag_id, run_ids=[run_id]))
    return context["dag"].get_dagrun(run_id=run_id) is not None
