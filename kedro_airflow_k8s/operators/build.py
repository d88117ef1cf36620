"""Builds Airflow's DAG from a Workflow."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache, partial
from itertools import groupby
from typing import Any

import pendulum

from kedro_airflow_k8s.contract.features import Assets
from kedro_airflow_k8s.contract.names import AIRFLOW_OPERATORS, HASH_HEADING, NODES_HEADING
from kedro_airflow_k8s.contract.workflow import DagTask, KedroTask, Workflow
from kedro_airflow_k8s.operators.assets import asset_at
from kedro_airflow_k8s.operators.compat import (
    DAG,
    Asset,
    Context,
    Param,
    TaskGroup,
    inlets_are_safe,
)
from kedro_airflow_k8s.operators.project import KedroProject


def build_dag(
    workflow: Workflow, classes: Mapping[str, Callable[..., Any]], content_hash: str
) -> DAG:
    """Make the DAG. `classes` has the operators and extensions that the Workflow names."""
    extensions = [classes[each.extension](each) for each in workflow.features]
    project = KedroProject(workflow, extensions, content_hash)
    asset = cache(partial(asset_at, assets=workflow.feature(Assets)))
    arguments = dag_arguments(workflow, content_hash, asset)
    for extension in extensions:
        extension.edit_dag(arguments)
    operators = {}
    if workflow.pods:
        arguments.setdefault("on_failure_callback", []).append(delete_leftover_pods)
    with DAG(**arguments) as dag:
        for group, tasks in groupby(workflow.tasks.items(), lambda item: item[1].group):
            with TaskGroup(group, prefix_group_id=False) if group else nullcontext():
                for task_id, task in tasks:
                    own = operator_arguments(task, project, asset)
                    operators[task_id] = classes[task.operator](task_id=task_id, dag=dag, **own)
    for task_id, task in workflow.tasks.items():
        operators[task_id].set_upstream([operators[other] for other in task.upstream])
    # Set last, because Airflow copies the DAG's params several times into each new operator.
    dag.params.update({name: Param(None, **own) for name, own in workflow.parameters.form.items()})
    return dag


def delete_leftover_pods(context: Context) -> None:
    """Runs when a run has failed, in the process that parses DAGs."""
    tasks = (task for task in context["dag"].tasks if hasattr(task, "delete_leftovers"))
    places = {(t.kubernetes_conn_id, t.cluster_context, t.namespace): t for t in tasks}
    for task in places.values():
        task.delete_leftovers(context)


def dag_arguments(
    workflow: Workflow, content_hash: str, asset: Callable[[str], Asset]
) -> dict[str, Any]:
    dag, schedule = workflow.dag, workflow.dag.schedule
    is_cron = isinstance(schedule, str | None)
    return {
        "dag_id": dag.dag_id,
        "schedule": schedule if is_cron else [asset(uri) for uri in schedule or ()],
        "start_date": pendulum.parse(dag.start_date, tz=dag.timezone),
        "end_date": dag.end_date and pendulum.parse(dag.end_date, tz=dag.timezone),
        "catchup": dag.catchup,
        "max_active_runs": dag.max_active_runs,
        "description": dag.description,
        "doc_md": f"{dag.doc}\n\n{HASH_HEADING}`{content_hash}`",
        "tags": list(dag.tags),
        "default_args": dict(dag.default_args),
        **dag.arguments,
    }


def operator_arguments(
    task: DagTask, project: KedroProject, asset: Callable[[str], Asset]
) -> dict[str, object]:
    own: dict[str, object] = {} if task.operator in AIRFLOW_OPERATORS else {"project": project}
    if isinstance(task, KedroTask):
        # As an inlet, a reference fails its task if no DAG declares the asset.
        inlets = [a for a in map(asset, task.inlets) if isinstance(a, Asset) and inlets_are_safe()]
        own |= {"inlets": inlets, "outlets": [*map(asset, task.outlets)]}
        if task.fused:
            own["doc_md"] = f"{NODES_HEADING}\n" + "".join(f"\n- `{n}`" for n in task.spec.nodes)
    return {**own, **task.arguments}
