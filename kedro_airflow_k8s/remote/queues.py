"""Queues as Airflow holds them: pools, and the tasks that wait for their slots."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.config.scheduling import queue_name
from kedro_airflow_k8s.errors import PluginError, some, suggest
from kedro_airflow_k8s.remote.api import EVERY, AirflowApi, ignoring
from kedro_airflow_k8s.remote.records import Pool, TaskRun
from kedro_airflow_k8s.remote.transport import Refused, Report

_HOLDING_STATES = ["queued", "running", "deferred"]


@dataclass(frozen=True)
class QueueState:
    pool: Pool
    holding: list[TaskRun]
    waiting: list[TaskRun]
    """Next first."""
    paused_dags: set[str]


def ensure_pools(api: AirflowApi, pools: Mapping[str, int], report: Report) -> None:
    """Create the pools that are missing. Others may share a pool, so none is changed."""
    if not pools:
        return
    missing = dict(pools)
    try:
        for pool in api.pools():
            if pool.name in missing:
                _compare(pool, missing.pop(pool.name), report)
        for name, slots in list(missing.items()):
            api.create_pool(name, slots)
            del missing[name]
            report(f"Created the queue '{name}' of size {slots}.")
    except Refused as refusal:
        if refusal.status != 403:
            raise
        report(manual_steps(missing, str(refusal)))


def ensure_pools_of(api: AirflowApi, dag_id: str, sizes: Mapping[str, int], report: Report) -> None:
    """Create the missing pools of a deployed DAG. Its tasks name them, but give no `sizes`."""
    with ignoring(403):
        used = api.task_graph(dag_id).pools
        ensure_pools(api, {name: sizes[name] for name in used if name in sizes}, report)
        if unsized := used.keys() - sizes.keys():
            missing = sorted(unsized - {pool.name for pool in api.pools()})
            if missing:
                cause = f"The settings give no size for {some(missing)}."
                report(manual_steps({name: used[name] for name in missing}, cause))


def pool_sizes(config: PluginConfig) -> dict[str, int]:
    """The size of each queue that is a pool. The chosen pipeline's sizes win over the others'."""
    return {
        queue_name(name): queue.slots
        for settings in (*config.pipelines.values(), config.run_config)
        for name, queue in settings.queues.items()
        if queue.slots
    }


def pool_command(name: str, slots: int) -> str:
    return f"airflow pools set {shlex.quote(name)} {slots} 'Kedro queue' --include-deferred"


def manual_steps(pools: Mapping[str, int], cause: str) -> str:
    commands = (f"  {pool_command(name, slots)}" for name, slots in pools.items())
    return "\n".join(
        [
            f"Warning: the queues' pools were not set up. {cause}",
            "A task in a missing pool waits for ever. Unless they exist, run this on Airflow:",
            *commands,
        ]
    )


def find_pool(api: AirflowApi, name: str) -> Pool:
    pools = {pool.name: pool for pool in api.pools()}
    if pool := pools.get(name) or pools.get(queue_name(name)):
        return pool
    raise PluginError(
        f"Airflow has no queue '{queue_name(name)}'; uploading a DAG that uses a queue creates "
        f"it. {suggest(queue_name(name), pools)}"
    )


def queue_state(api: AirflowApi, name: str) -> QueueState:
    pool = find_pool(api, name)
    tasks = api.tasks(EVERY, EVERY, pool=pool.name, state=["scheduled", *_HOLDING_STATES])
    waiting = [task for task in tasks if task.state == "scheduled"]
    dags = map(api.dag, {task.dag_id for task in waiting})
    paused = {dag.dag_id for dag in dags if dag and dag.paused}

    def turn(task: TaskRun) -> tuple[object, ...]:
        # The scheduler's own order, in which PostgreSQL puts runs with no logical date last.
        age = task.logical_date.timestamp() if task.logical_date else float("inf")
        return (task.dag_id in paused, -task.priority, age, task.run_id, task.task_id)

    holding = [task for task in tasks if task.state in _HOLDING_STATES]
    return QueueState(pool, sorted(holding, key=turn), sorted(waiting, key=turn), paused)


def remove_waiting(
    api: AirflowApi, name: str, run_id: str, dag_id: str | None, task_id: str | None
) -> list[TaskRun]:
    """Fail a run's tasks that wait in the queue, and return them."""
    state = queue_state(api, name)

    def meant(task: TaskRun) -> bool:
        chosen = dag_id in (None, task.dag_id) and task_id in (None, task.task_id)
        return chosen and task.run_id == run_id

    tasks = list(filter(meant, state.waiting))
    if not tasks and any(map(meant, state.holding)):
        raise PluginError(
            f"The run '{run_id}' has already got its slot in '{state.pool.name}'. "
            "Stop it with `kedro airflow-k8s runs cancel`."
        )
    if not tasks:
        raise PluginError(
            f"No {f'task {task_id!r}' if task_id else 'task'} of the run '{run_id}' waits in "
            f"'{state.pool.name}'. See `kedro airflow-k8s queue show {state.pool.name}`."
        )
    if len(dag_ids := {task.dag_id for task in tasks}) > 1:
        raise PluginError(
            f"The DAGs {some(dag_ids)} each have a run '{run_id}' here. Choose with --dag-name."
        )
    for task in tasks:
        api.fail_task(task)
    return tasks


def _compare(pool: Pool, slots: int, report: Report) -> None:
    remedy = f"`kedro airflow-k8s queue resize {pool.name} {slots}` fixes that."
    if pool.slots != slots:
        report(
            f"The queue '{pool.name}' has size {pool.slots} in Airflow, but {slots} in the "
            f"settings; a task larger than Airflow's size never starts. {remedy}"
        )
    elif not pool.counts_deferred:
        report(f"The pool '{pool.name}' lets deferred tasks give up their slots. {remedy}")
