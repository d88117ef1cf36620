"""What all of the plugin's operators share, and how the last task finishes its run."""

from collections.abc import Collection

from kedro_airflow_k8s.contract.names import FINISH_RUN, OWN_SCHEME
from kedro_airflow_k8s.contract.workflow import KedroTask
from kedro_airflow_k8s.operators.compat import AirflowException, BaseOperator, Context, is_airflow_3
from kedro_airflow_k8s.operators.other_tasks import skip_task, task_states
from kedro_airflow_k8s.operators.project import KedroProject


class NotesItsEnd:
    """Records a task's success in `post_execute`, which Airflow calls for deferred tasks too."""

    project: KedroProject
    task_id: str

    def prepare_for_execution(self) -> BaseOperator:
        task = super().prepare_for_execution()  # type: ignore[misc]
        uris = (getattr(each, "uri", OWN_SCHEME) for each in (*task.inlets, *task.outlets))
        if is_airflow_3() and not all(uri.startswith(OWN_SCHEME) for uri in uris):
            # Airflow would fail the task if another DAG had named one of its assets first.
            task.inlets, task.outlets = [], []
        return task

    def post_execute(self, context: Context, result: object = None) -> None:
        # Airflow 3 lets a task go on after `on_kill`, and the provider then reports no failure.
        if getattr(self, "_killed", False):
            raise AirflowException("The task was stopped before its pod had succeeded.")
        super().post_execute(context, result)  # type: ignore[misc]
        self.project.finished(self.task_id, context)
        tasks = self.project.workflow.tasks
        if not (isinstance(task := tasks[self.task_id], KedroTask) and task.spec.last):
            return
        if FINISH_RUN not in tasks:
            try_to_finish_run(self.project, (), context)
        # Airflow 3 drops the result of a task that skips another.
        elif not context["task"].do_xcom_push:
            others = set(tasks[FINISH_RUN].upstream) - {self.task_id}
            if try_to_finish_run(self.project, others, context):
                skip_task(FINISH_RUN, context)


def try_to_finish_run(project: KedroProject, awaited: Collection[str], context: Context) -> bool:
    """Finish the run if the `awaited` tasks have succeeded. Returns whether that is done."""
    try:
        states = task_states(context) if awaited else {}
        if is_last := all(states.get(each) == "success" for each in awaited):
            project.finish_run(context)
    except Exception as error:
        # The task's own work has succeeded. `finish_run` tries again, or a later run sweeps.
        context["task"].log.warning("This task could not finish the run: %s", error)
        return False
    return is_last


class KedroOperator(NotesItsEnd, BaseOperator):
    """The base of the plugin's operators that start no pod."""

    def __init__(self, *, project: KedroProject, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.project = project


class FinishRunOperator(KedroOperator):
    """Finishes a run that its last task has not: two ended at once, or none had to run again."""

    def execute(self, context: Context) -> None:
        self.project.finish_run(context)
