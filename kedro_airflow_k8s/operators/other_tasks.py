"""Reads and sets the states of the run's other tasks."""

from kedro_airflow_k8s.operators.compat import Context, is_airflow_3


def task_states(context: Context) -> dict[str, str]:
    run_id, instance = context["run_id"], context["ti"]
    if is_airflow_3():
        return dict(instance.get_task_states(dag_id=instance.dag_id, run_ids=[run_id])[run_id])
    return {each.task_id: each.state for each in context["dag_run"].get_task_instances()}


def skip_task(task_id: str, context: Context) -> None:
    """Skip a later task. Call it last: on Airflow 3 it ends this task, as a success."""
    if is_airflow_3():
        try:
            from airflow.sdk.exceptions import DownstreamTasksSkipped
        except ImportError:
            from airflow.exceptions import DownstreamTasksSkipped
        raise DownstreamTasksSkipped(tasks=[task_id])
    from airflow.models.skipmixin import SkipMixin

    SkipMixin().skip(context["dag_run"], None, [context["dag"].get_task(task_id)])
