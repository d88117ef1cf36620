"""Chooses the tasks of a retry, and clears them."""

import json
from collections.abc import Collection
from contextlib import suppress
from functools import cache

from kedro_airflow_k8s.contract.hashes import not_among
from kedro_airflow_k8s.contract.names import (
    CHECK_TASK,
    CREATE_CLUSTER,
    DELETE_CLUSTER,
    FINISHED_XCOM,
    IDLE_TASKS_XCOM,
    TURN_XCOM,
    WAIT_FOR_TURN,
)
from kedro_airflow_k8s.contract.turns import turns_variable
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.remote import deployment
from kedro_airflow_k8s.remote.api import AirflowApi, ignoring
from kedro_airflow_k8s.remote.logs import LogReader, failed_tasks
from kedro_airflow_k8s.remote.recording import runs_nodes
from kedro_airflow_k8s.remote.records import Run, TaskGraph, TaskRun
from kedro_airflow_k8s.remote.transport import Report


def require_failed(run: Run) -> None:
    if run.state != "failed":
        raise PluginError(
            f"Only a failed run can be retried, and '{run.run_id}' is in the state {run.state}."
            + ("" if run.finished else " Wait for its end, or cancel it.")
        )


def tasks_to_retry(api: AirflowApi, run: Run, redo: Collection[str] = ()) -> set[str]:
    """The tasks that did not succeed, and what has to happen again around them.

    Those in `redo` run again with all that follows them, as does a task that has gained a node.
    So does what follows a task that is new in the DAG.
    """
    require_failed(run)
    graph, tasks = api.task_graph(run.dag_id), api.tasks(run.dag_id, run.run_id)
    states = {task.task_id: task.state for task in tasks}
    # Skipped tasks too: cancelling leaves them, and Airflow's `only_failed` would miss them.
    again = {task for task, state in states.items() if state not in ("success", "removed")}
    added = set(filter(runs_nodes, graph.tasks - states.keys())) - {CHECK_TASK}
    stale = {*redo, *added, *_incomplete(api, run, graph, tasks)}
    if stale and CHECK_TASK in states and _was_checked(api, run):
        # It has decided which nodes run, and must decide again.
        stale.add(CHECK_TASK)
    again |= stale | graph.below(stale)
    if again.intersection(graph.children[WAIT_FOR_TURN]):
        again |= {WAIT_FOR_TURN, *_overwritten(api, run, graph, again)}
    if not again:
        raise PluginError(f"Every task of '{run.run_id}' succeeded, so there is none to retry.")
    needs_cluster = again.intersection(graph.children[CREATE_CLUSTER]) - {DELETE_CLUSTER}
    if needs_cluster:
        again.add(CREATE_CLUSTER)
    clean_up = graph.clean_up & graph.below(again)
    if not needs_cluster and CREATE_CLUSTER not in again:
        clean_up.discard(DELETE_CLUSTER)
    return (again | clean_up) & states.keys()


def run_again(api: AirflowApi, run: Run, tasks: set[str], unpause: bool, report: Report) -> None:
    dag = deployment.usable_dag(api, run.dag_id)
    deployment.unpause(api, dag, deployment.Consent(unpause), report)
    api.clear(run, tasks)


def _was_checked(api: AirflowApi, run: Run) -> bool:
    return api.xcom(run, CHECK_TASK, IDLE_TASKS_XCOM) is not None


def _overwritten(api: AirflowApi, run: Run, graph: TaskGraph, again: set[str]) -> set[str]:
    """The tasks that must write again what another run has replaced, and all that follow them."""
    ticket, turns = api.xcom(run, WAIT_FOR_TURN, TURN_XCOM), None
    with suppress(KeyError, ValueError):
        turns = json.loads(api.variable(turns_variable(run.dag_id)) or "")["turns"]

    @cache
    def is_current(writer: str, name: str, key: str, own: str) -> bool:
        if writer == CHECK_TASK and not _was_checked(api, run):
            return True
        noted = api.xcom(run, writer, TURN_XCOM)
        # If this login may not read the Variable, the reader fails, and the next retry knows.
        latest = own if turns is None else turns.get(key, {}).get("id")
        return not isinstance(noted, dict) or noted.get(name) == latest

    found: set[str] = set()
    while stale := {
        writer
        for name, turn in (ticket.items() if isinstance(ticket, dict) else ())
        for reader in turn["users"].keys() & (again | found)
        for writer in set(turn["users"][reader]) - again - found
        if not is_current(writer, name, turn["key"], turn["id"])
    }:
        found |= stale | graph.below(stale)
    return found


def _incomplete(api: AirflowApi, run: Run, graph: TaskGraph, tasks: list[TaskRun]) -> set[str]:
    """The tasks that succeeded, and that the deployed DAG has since given another node."""
    found, succeeded = set(), {task.task_id for task in tasks if task.state == "success"}
    for task_id in succeeded & graph.nodes.keys():
        noted = api.xcom(run, task_id, FINISHED_XCOM)
        if isinstance(noted, dict) and not_among(graph.nodes[task_id], str(noted.get("nodes"))):
            found.add(task_id)
    # What this login cannot see, the DAG's own check has said.
    for task in failed_tasks(tasks):
        with ignoring(403):
            events = events_in(LogReader(api).new_lines(task))
            found |= {event.stale_task for event in events if event.kind == "incomplete"}
    return found & succeeded
