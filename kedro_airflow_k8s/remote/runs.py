"""Finds, starts and cancels runs."""

import heapq
import random
import uuid
from collections.abc import Iterable, Iterator
from datetime import timedelta
from math import inf

from kedro_airflow_k8s.contract.dates import Dates, encode_dates
from kedro_airflow_k8s.contract.names import CONF_DATES, CONF_JOB
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.remote.api import AirflowApi, ignoring
from kedro_airflow_k8s.remote.deployment import no_such_dag
from kedro_airflow_k8s.remote.records import FAILED_STATES, Fields, Run, TaskGraph, TaskRun
from kedro_airflow_k8s.remote.transport import LONGEST_OUTAGE, Refused, Report, poll

JOB_FORMAT = 1
RUN_STATES = ("queued", "running", "success", "failed")
_CANCEL_ROUNDS = 20
_CANCEL_SECONDS = 20  # for the scheduler to end the run; it leaves a paused DAG alone


def existing_run(api: AirflowApi, dag_id: str, run_id: str) -> Run:
    if run := api.run(dag_id, run_id):
        return run
    raise PluginError(
        f"The DAG '{dag_id}' has no run '{run_id}'. See `kedro airflow-k8s runs list`."
    )


def listed(api: AirflowApi, dag_id: str | None, state: str | None) -> Iterator[Run]:
    """Newest first: the runs of one DAG, or of every DAG that this plugin compiled."""
    if state not in (None, *RUN_STATES):
        raise PluginError(f"No run has the state '{state}'. {suggest(str(state), RUN_STATES)}")
    states = [state] if state else []
    if dag_id:
        if api.dag(dag_id) is None:
            raise no_such_dag(api, dag_id)
        return api.runs(dag_id, states)
    # One list for each DAG: a shared Airflow may hold far more runs of other DAGs.
    lists = [api.runs(dag.dag_id, states) for dag in api.compiled_dags()]
    return heapq.merge(*lists, key=_age, reverse=True)


def in_order(tasks: Iterable[TaskRun]) -> list[TaskRun]:
    """The tasks sorted by their start, with those that have not started last."""
    return sorted(tasks, key=lambda t: (t.started.timestamp() if t.started else inf, t.task_id))


def chosen(tasks: list[TaskRun], task_id: str | None) -> list[TaskRun]:
    found = [task for task in tasks if task_id in (None, task.task_id)]
    if task_id is not None and not found:
        known = [task.task_id for task in tasks]
        raise PluginError(f"The run has no task '{task_id}'. {suggest(task_id, known)}")
    return found


def id_is_taken(dag_id: str, run_id: str) -> PluginError:
    return PluginError(f"The DAG '{dag_id}' already has a run '{run_id}'. Choose another job id.")


def start(
    api: AirflowApi,
    dag_id: str,
    run_id: str,
    display_name: str,
    conf: Fields,
    report: Report,
    dates: Dates | None = None,
    exact: bool = False,
) -> Run:
    """Start the run exactly once, even when Airflow's answer is lost.

    A DAG has one run for each logical date. So unless `dates` must be `exact`, the run gets one a
    moment later, and its conf has the true ones.
    """
    request = uuid.uuid4().hex
    job = {"format": JOB_FORMAT, "display_name": display_name, "request": request}
    conf = {**conf, CONF_JOB: job | conf.get(CONF_JOB, {})}
    if dates and not exact:
        conf[CONF_DATES] = encode_dates(dates)

    def trigger() -> Run | None:
        # The scheduler orders waiting tasks by logical date, and leaves runs that have none
        # unordered. It also holds back a run whose date lies ahead of its own clock.
        given = {"logical_date": api.http.now(), **(dates or {})}
        if dates and not exact:
            later = dates["logical_date"] + timedelta(microseconds=random.randint(1, 999_999))
            given["logical_date"] = min(later, api.http.now())
        try:
            return api.trigger(dag_id, run_id, given, conf)
        except Refused as refusal:
            if refusal.status != 409:
                raise
        run = api.run(dag_id, run_id)
        if run and run.job.get("request") != request:
            raise id_is_taken(dag_id, run_id)
        # With no such run, another one had the same logical date.
        if exact and not run:
            day = f"{given['logical_date']:%Y-%m-%d}"
            raise PluginError(
                f"The DAG '{dag_id}' has a run for {day} already. To repeat it, use `kedro "
                f"airflow-k8s backfill --from {day} --to {day} --rerun`."
            )
        return run

    for run in poll(trigger, LONGEST_OUTAGE, report):
        if run:
            return run
    raise PluginError(f"Airflow keeps refusing the run '{run_id}' as a duplicate. Try again.")


def cancel(api: AirflowApi, run: Run, report: Report) -> bool:
    """Stop the run's work. Return whether clean-up tasks go on, after which the run fails."""
    if run.finished:
        raise PluginError(f"The run '{run.run_id}' has already ended ({run.state}).")
    graph = api.task_graph(run.dag_id)
    tasks = api.tasks(run.dag_id, run.run_id)
    if all(task.state == "pending" for task in tasks):
        api.fail_run(run)
        return False
    cleans_up = not all(task.finished for task in tasks if task.task_id in graph.clean_up)
    # Failing the run would skip the clean-up and all later tasks. Airflow takes skipped tasks for
    # successes once the failed ones are cleared. Failing the work leaves the rest to the scheduler.
    stopped = False
    for _ in range(_CANCEL_ROUNDS):
        if not (live := _able_to_run(tasks, graph)):
            break
        for task in live:
            with ignoring(404):  # A later upload removed the task.
                api.fail_task(task)
        stopped = True
        tasks = api.tasks(run.dag_id, run.run_id)
    else:
        api.fail_run(run)
        return False
    if not cleans_up:
        later = poll(lambda: existing_run(api, run.dag_id, run.run_id), _CANCEL_SECONDS, report)
        if next((each.state for each in later if each.finished), None) != "failed":
            api.fail_run(run)
        return False
    if not stopped and not any(task.state in FAILED_STATES for task in tasks):
        raise PluginError(
            f"It is too late to cancel '{run.run_id}': its work is done, and it is cleaning up."
        )
    if existing_run(api, run.dag_id, run.run_id).state == "success":
        api.fail_run(run)
        return False
    return True


def _age(run: Run) -> float:
    return run.due.timestamp() if run.due else inf


def _able_to_run(tasks: list[TaskRun], graph: TaskGraph) -> list[TaskRun]:
    """The tasks that are running or next in line. Those downstream of them fail by themselves.

    Marking those too would be worse than slow: Airflow resets the failed tasks downstream of a
    task that is marked.
    """
    work = [task for task in tasks if not task.finished and task.task_id not in graph.clean_up]
    doomed = {task.task_id for task in work}
    doomed |= {task.task_id for task in tasks if task.state in FAILED_STATES}
    return [
        task
        for task in work
        if task.state != "pending" or doomed.isdisjoint(graph.parents[task.task_id])
    ]
