"""What makes runs take turns with the datasets that they share."""

from dataclasses import replace

from kedro_airflow_k8s.contract.features import SharedDatasets, Turns
from kedro_airflow_k8s.contract.names import CHECK_TASK, WAIT_FOR_TURN, base_name
from kedro_airflow_k8s.contract.workflow import DagTask, KedroTask
from kedro_airflow_k8s.planning.turns import shared_between_runs
from kedro_airflow_k8s.workflow.part import A_YEAR, HOUSEKEEPING_RETRIES, Inputs, Part

_ONE_AT_A_TIME = {"max_active_tis_per_dag": 1}


def turns_between_runs(inputs: Inputs, work: Part) -> tuple[Part, Part]:
    """The phase in which a run waits for its turn, if it needs one, and `work` made to fit."""
    shared = shared_between_runs(inputs.plan, inputs.settings)
    if not shared:
        return Part(), work
    if only := _only_user(shared, inputs, work):
        task = work.tasks[only]
        limited = replace(task, arguments={**task.arguments, **_ONE_AT_A_TIME})
        return Part(), work | Part({only: limited})
    # If both are cleared, Airflow holds a task back only for one that comes right before it.
    waiting = {
        task_id: replace(task, upstream=(*task.upstream, WAIT_FOR_TURN))
        for task_id, task in work.tasks.items()
        if any(task_id in each.users for each in shared)
    }
    if inputs.settings.caching.url:
        shared = list(map(_with_the_check, shared))
    arguments = {"mode": "reschedule", "timeout": A_YEAR, **_ONE_AT_A_TIME, **HOUSEKEEPING_RETRIES}
    wait = DagTask("WaitForTurnOperator", arguments=arguments)
    return Part({WAIT_FOR_TURN: wait}, features=(Turns(shared=shared),)), work | Part(waiting)


def _with_the_check(shared: SharedDatasets) -> SharedDatasets:
    """The check for savepoints looks at the datasets, and may restore them."""
    users = {task_id: [*writers, CHECK_TASK] for task_id, writers in shared.users.items()}
    return replace(shared, users={CHECK_TASK: [], **users})


def _only_user(shared: list[SharedDatasets], inputs: Inputs, work: Part) -> str | None:
    """The one task that writes the datasets, if no node reads them. A limit on it is enough."""
    first, *others = shared
    if others or first.parameters or len(first.users) > 1 or inputs.settings.caching.url:
        return None
    (user,) = (task for task in inputs.plan.tasks if task.id in first.users)
    job = work.tasks[user.id]
    pod = isinstance(job, KedroTask) and job.pod and work.pods[job.pod]
    # Airflow may not count a deferred task against the limit.
    if not pod or pod.arguments.get("deferrable"):
        return None
    is_read = first.users[user.id] or any(base_name(n) in first.datasets for n in user.inputs)
    return None if is_read else user.id
