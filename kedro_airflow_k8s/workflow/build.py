"""Puts the parts of all features together into one Workflow."""

from collections.abc import Mapping
from dataclasses import replace

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.features import Slack
from kedro_airflow_k8s.contract.names import (
    CHECK_TASK,
    DEFAULT_PROFILE,
    DELETE_VOLUME,
    EMPTY_OPERATOR,
    FINAL,
    FINISH_RUN,
)
from kedro_airflow_k8s.contract.workflow import WORKFLOW_FORMAT, DagTask, KedroTask, Pod, Workflow
from kedro_airflow_k8s.planning.plan import Plan, Task
from kedro_airflow_k8s.workflow.assets import declared_assets
from kedro_airflow_k8s.workflow.credentials import give_credentials
from kedro_airflow_k8s.workflow.empty_tasks import with_no_wait_for_empty_tasks, without_empty_tasks
from kedro_airflow_k8s.workflow.mlflow import END_MLFLOW, start_mlflow
from kedro_airflow_k8s.workflow.parameters import parameter_form, parameter_sources
from kedro_airflow_k8s.workflow.part import HOUSEKEEPING_RETRIES, Inputs, Part, SparkJobs
from kedro_airflow_k8s.workflow.pods import pod_tasks, pod_templates
from kedro_airflow_k8s.workflow.savepoints import check_savepoints, local_check
from kedro_airflow_k8s.workflow.schedule import dag_settings, follow_assets, wait_for_other_dags
from kedro_airflow_k8s.workflow.turns import turns_between_runs
from kedro_airflow_k8s.workflow.volume import prepare_volume

LOCAL_DAG = "local"
# What stands in for an operator in a run on this machine.
_PROCESS = "process"


def build_workflow(inputs: Inputs, spark: SparkJobs) -> Workflow:
    plan, settings = inputs.plan, inputs.settings
    work = pod_tasks(inputs, [task for task in plan.tasks if task.kind == "default"]) | spark
    turn, work = turns_between_runs(inputs, work)
    # A run goes through these phases in order.
    phases = _in_sequence(
        wait_for_other_dags(inputs),
        turn,
        tracking := start_mlflow(inputs),
        prepare_volume(inputs, work),
        check_savepoints(inputs, work, spark),
        work,
    )
    # Extensions edit a pod in the order of their features, and a template must come first.
    whole = pod_templates(phases.pods.values(), settings) | parameter_form(inputs) | phases
    whole |= give_credentials(inputs) | _alerts(settings)
    whole |= declared_assets(inputs) | follow_assets(inputs)
    # The user's own tasks come first in the file.
    tasks = {
        task.id: _with_retry_rules(whole.tasks[task.id], task, settings) for task in plan.tasks
    }
    tasks |= {k: t for k, t in whole.tasks.items() if k not in tasks} | dict(whole.clean_up)
    if not settings.task_group:
        tasks = {task_id: replace(task, group=None) for task_id, task in tasks.items()}
    tasks |= _endings(plan, tasks, tracked=bool(tracking.tasks))
    rewire = with_no_wait_for_empty_tasks if settings.empty_tasks else without_empty_tasks
    return Workflow(
        format=WORKFLOW_FORMAT,
        dag=dag_settings(inputs),
        pods=whole.pods,
        tasks=rewire(tasks),
        project=inputs.project,
        parameters=replace(parameter_sources(settings), form=whole.form),
        features=whole.features,
        pools=whole.pools,
        providers=dict(sorted(whole.providers.items())),
    )


def local_workflow(plan: Plan, settings: RunConfig) -> Workflow:
    """The Workflow of a run on this machine, where a task is a process with its pod's `env`."""
    inputs = Inputs(plan, settings, LOCAL_DAG)
    tasks = {CHECK_TASK: KedroTask(_PROCESS, pod=DEFAULT_PROFILE, spec=local_check(inputs))}
    for task in plan.tasks:
        spec, pod = replace(inputs.specs[task.id], remote=False), task.group.placement.profile
        tasks[task.id] = KedroTask(_PROCESS, task.upstream, pod=pod, spec=spec)
    return Workflow(
        format=WORKFLOW_FORMAT,
        dag=dag_settings(inputs, scheduled=False),
        pods={name: Pod(env=profile.env) for name, profile in settings.profiles.items()},
        tasks=tasks,
        # The runner deletes the hand-offs itself.
        project=replace(inputs.project, tasks=0),
        parameters=parameter_sources(settings),
    )


def _in_sequence(*phases: Part) -> Part:
    """Make the first tasks of each phase wait for the last ones of the phase before."""
    whole, earlier = Part(), tuple[str, ...]()
    for part in phases:
        linked = {
            k: t
            if part.tasks.keys() & t.upstream
            else replace(t, upstream=tuple(dict.fromkeys((*earlier, *t.upstream))))
            for k, t in part.tasks.items()
        }
        whole |= replace(part, tasks=linked)
        earlier = _leaves(linked) or earlier
    return whole


def _with_retry_rules(made: DagTask, task: Task, settings: RunConfig) -> DagTask:
    """Say what a later try must know, whichever back end made the task."""
    assert isinstance(made, KedroTask)
    first, *others = task.group.nodes
    return replace(
        made,
        fused=bool(others) or task.group.name != first.name,
        resumes=settings.profiles[task.group.placement.profile].resume,
    )


def _alerts(settings: RunConfig) -> Part:
    handlers = settings.failure_handlers
    alerts = tuple(
        Slack(connection_id=h.connection_id, message=h.message_template) for h in handlers
    )
    return Part(features=alerts, providers={"slack": ""} if alerts else {})


def _endings(plan: Plan, tasks: Mapping[str, DagTask], tracked: bool) -> dict[str, DagTask]:
    """`final`, and `finish_run` if the last task cannot always finish the run itself."""
    last = tuple(task.id for task in plan.leaves)
    # Regrouping can move a failed node into a finished task, and leave no other task to run.
    has_fused = any(isinstance(task, KedroTask) and task.fused for task in tasks.values())
    # Airflow judges a run by its leaves, and a cluster's deletion succeeds after a failure too.
    awaited = {each for t in tasks.values() if t.operator != EMPTY_OPERATOR for each in t.upstream}
    is_followed = not awaited.isdisjoint(last)
    # Of two tasks that end together, neither may know that it should delete the claim.
    may_leave_claim = DELETE_VOLUME in tasks and len(last) > 1
    finish = {}
    if has_fused or is_followed or may_leave_claim:
        finish[FINISH_RUN] = DagTask("FinishRunOperator", last, arguments=HOUSEKEEPING_RETRIES)
    if tracked:
        # A leaf is marked upstream_failed while other branches still run, so wait for every task.
        return finish | {FINAL: replace(END_MLFLOW, upstream=(*tasks, *finish))}
    # If `final` followed `finish_run`, it would be skipped with it.
    return finish | {FINAL: DagTask(EMPTY_OPERATOR, tuple(dict.fromkeys((*last, *_leaves(tasks)))))}


def _leaves(tasks: Mapping[str, DagTask]) -> tuple[str, ...]:
    awaited = {parent for task in tasks.values() for parent in task.upstream}
    return tuple(task_id for task_id in tasks if task_id not in awaited)
