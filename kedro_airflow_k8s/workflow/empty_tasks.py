"""The tasks that do nothing, and are there because users' sensors and scripts know their ids.

They take no worker. But each task that waits for one loses a loop of Airflow's scheduler.
"""

from collections.abc import Mapping
from dataclasses import replace

from kedro_airflow_k8s.contract.names import (
    CREATE_CLUSTER,
    CREATE_VOLUME,
    EMPTY_OPERATOR,
    SEED_VOLUME,
)
from kedro_airflow_k8s.contract.workflow import DagTask

_BEFORE_THE_WORK = (CREATE_VOLUME, SEED_VOLUME, CREATE_CLUSTER)


def without_empty_tasks(tasks: Mapping[str, DagTask]) -> dict[str, DagTask]:
    return {
        task_id: replace(task, upstream=_past_empty_tasks(task, tasks))
        for task_id, task in tasks.items()
        if task.operator != EMPTY_OPERATOR
    }


def with_no_wait_for_empty_tasks(tasks: Mapping[str, DagTask]) -> dict[str, DagTask]:
    """Rewire the tasks so that none is held up by an empty one.

    Empty tasks that come before the work end as the run starts. Their edges stay, so that clearing
    one with its downstream tasks clears the work.
    """
    early = {i for i in _BEFORE_THE_WORK if i in tasks and tasks[i].operator == EMPTY_OPERATOR}
    rewired = {}
    for task_id, task in tasks.items():
        kept = tuple(each for each in task.upstream if each in early)
        awaited = () if task_id in early else _past_empty_tasks(task, tasks)
        rewired[task_id] = task = replace(task, upstream=(*kept, *awaited))
        if kept and not awaited and task_id not in early:
            rewired[task_id] = replace(task, arguments={**task.arguments, "trigger_rule": "always"})
    return rewired


def _past_empty_tasks(task: DagTask, tasks: Mapping[str, DagTask]) -> tuple[str, ...]:
    """The task's upstream tasks, with each empty one replaced by those that it waits for."""
    found: list[str] = []
    for each in task.upstream:
        is_empty = tasks[each].operator == EMPTY_OPERATOR
        found += _past_empty_tasks(tasks[each], tasks) if is_empty else [each]
    return tuple(dict.fromkeys(found))
