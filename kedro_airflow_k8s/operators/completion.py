"""Keeps a run from ending green while a node has not run.

Airflow knows a task only by its id, and a later DAG file may give that id more nodes. So a task
that succeeds leaves an XCom with the nodes that it had, and later tasks compare it with the DAG.
"""

import uuid
from collections.abc import Iterable

from kedro_airflow_k8s.contract.events import event_line
from kedro_airflow_k8s.contract.hashes import digest, name_hashes, not_among
from kedro_airflow_k8s.contract.names import CHECK_TASK, FINISHED_XCOM
from kedro_airflow_k8s.contract.payload import CheckSpec
from kedro_airflow_k8s.contract.workflow import KedroTask, Workflow
from kedro_airflow_k8s.operators.compat import AirflowFailException, Context


def work_of(workflow: Workflow, task_id: str) -> list[str]:
    """A task's nodes. For the check of savepoints, each node with the task that it is in."""
    task = workflow.tasks[task_id]
    if isinstance(task, KedroTask) and isinstance(task.spec, CheckSpec):
        return [f"{n} in {k}" for k, each in task.spec.checks.items() for n in each.nodes]
    return task.spec.nodes if isinstance(task, KedroTask) else []


def note_finished(workflow: Workflow, task_id: str, context: Context) -> None:
    own = {"nodes": name_hashes(work_of(workflow, task_id)), "try": uuid.uuid4().hex[:12]}
    context["ti"].xcom_push(key=FINISHED_XCOM, value=own)


def require_finished(workflow: Workflow, tasks: Iterable[str], context: Context) -> str:
    """Fail if a task succeeded without a node that it has now. Returns a digest of their tries."""
    tries = {}
    for task_id in sorted(set(tasks)):
        # There is none if the task was marked as a success, or ran under release 1.0.
        if isinstance(noted := context["ti"].xcom_pull(task_ids=task_id, key=FINISHED_XCOM), dict):
            tries[task_id] = noted["try"]
            if missed := sorted(not_among(work_of(workflow, task_id), noted["nodes"])):
                event = event_line("incomplete", context["task"].task_id, stale_task=task_id)
                context["task"].log.info("%s", event)
                raise AirflowFailException(
                    f"The task '{task_id}' succeeded before the DAG gave it "
                    f"{', '.join(map(repr, missed[:5]))}, so the run is not complete. Clear "
                    "that task with its downstream tasks, or use `kedro airflow-k8s runs retry`."
                )
    return digest(tries, 12)


def basis_of(workflow: Workflow, task_id: str, is_checked: bool, context: Context) -> str:
    """Check the tasks that this one builds on. If it may resume, return a digest of their tries."""
    task = workflow.kedro_task(task_id)
    before = {*task.upstream, *(read.producer for read in task.spec.reads.values())}
    before |= {sender for senders in task.spec.fetches.values() for sender in senders}
    before = {each for each in before if isinstance(workflow.tasks[each], KedroTask)} - {CHECK_TASK}
    resumes = task.resumes and len(task.spec.nodes) > 1
    if not resumes:
        before = {each for each in before if workflow.kedro_task(each).fused}
    if is_checked and task_id != CHECK_TASK and CHECK_TASK in workflow.tasks:
        before.add(CHECK_TASK)
    tries = require_finished(workflow, before, context)
    return tries if resumes else ""
