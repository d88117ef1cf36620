"""From a snapshot and settings to a checked plan."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import PluginError, raise_together
from kedro_airflow_k8s.planning import (
    credentials,
    data_checks,
    executor_checks,
    image_checks,
    mount_checks,
    placement_checks,
    project_checks,
    queues,
    shared_files,
    tracking,
    turns,
    type_checks,
)
from kedro_airflow_k8s.planning.classify import Inference
from kedro_airflow_k8s.planning.costs import Costs
from kedro_airflow_k8s.planning.data import find_crossings, plan_volume
from kedro_airflow_k8s.planning.file_locks import take_turns
from kedro_airflow_k8s.planning.grouping import group_nodes
from kedro_airflow_k8s.planning.ids import task_ids
from kedro_airflow_k8s.planning.inference import check_plain_readers, infer_spark, withdrawn
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.planning.sizes import need_of, tuned_memory
from kedro_airflow_k8s.planning.transfers import plan_transfers
from kedro_airflow_k8s.project.snapshot import Snapshot

Check = Callable[[Plan, RunConfig], Iterator[Finding]]
_Attempt = tuple[Plan, list[Finding]]

_ALWAYS: tuple[Check, ...] = (
    data_checks.check_inputs,
    data_checks.check_unknown_classes,
    shared_files.check_order,
    project_checks.check_hooks,
    type_checks.check_frames,
    project_checks.check_seeds,
    project_checks.check_resolvers,
)
_ON_A_CLUSTER: tuple[Check, ...] = (
    data_checks.check_reach,
    executor_checks.check_executors,
    data_checks.check_shared_files,
    mount_checks.check_shared_paths,
    mount_checks.check_claim,
    data_checks.check_store,
    data_checks.check_state,
    data_checks.check_results,
    turns.check_overlap,
    placement_checks.check_one_node,
    project_checks.check_parameters,
    project_checks.check_conf_source,
    image_checks.check_image,
    placement_checks.check_mounts,
    project_checks.check_resolvers_have_a_store,
    project_checks.check_caches,
    tracking.check_tracking,
    credentials.check_credentials,
    queues.check_queues,
    data_checks.check_savepoints,
    check_plain_readers,
)


def make_plan(
    snapshot: Snapshot,
    settings: RunConfig,
    on_cluster: bool = True,
    check_spark: Callable[[Plan], Iterable[Finding]] = lambda plan: (),
) -> Plan:
    """Plan and check the tasks. With `on_cluster` false, they share one machine's files."""
    heading = f"The pipeline '{snapshot.pipeline}' cannot be compiled"
    graph = snapshot.graph
    profiles, templates = settings.resources, settings.kubernetes_pod_templates
    raise_together(heading, placement_checks.unknown_tags(graph, profiles, templates))

    def attempt(inference: Inference, on_cluster: bool, fuses: bool = False) -> _Attempt:
        plan = _lay_out(snapshot, settings, inference, on_cluster, fuses)
        checks = (*_ALWAYS, *_ON_A_CLUSTER) if on_cluster else _ALWAYS
        findings = [finding for check in checks for finding in check(plan, settings)]
        return plan, [*findings, *(check_spark(plan) if on_cluster else ())]

    def trial(inference: Inference, fuses: bool = False) -> tuple[_Attempt | None, str | None]:
        """The plan for a cluster, or else its first error."""
        try:
            made = attempt(inference, True, fuses)
        except PluginError as error:
            return None, str(error)
        problem = next((finding.message for finding in made[1] if finding.fatal), None)
        return (None if problem else made), problem

    # Neither inferring nor tuning may break a pipeline that compiles without it. The cluster's
    # checks decide that for a local run too, so that it has the same tasks.
    inference = infer_spark(snapshot, settings)
    sound, problem = trial(inference) if inference.spark else (None, None)
    if problem and trial(Inference())[0]:
        inference = withdrawn(inference, problem)
    is_tuned = snapshot.usage and settings.grouping_mode == "auto"
    fused, problem = trial(inference, fuses=True) if is_tuned else (None, None)
    sound = fused or sound
    plan, findings = sound if sound and on_cluster else attempt(inference, on_cluster, bool(fused))
    raise_together(heading, [finding.message for finding in findings if finding.fatal])
    warnings = tuple(finding.message for finding in findings)
    return replace(plan, warnings=warnings, not_fused_because=problem)


def _lay_out(
    snapshot: Snapshot, settings: RunConfig, inference: Inference, on_cluster: bool, fuses: bool
) -> Plan:
    """Group the nodes into tasks, and route the data between those."""
    graph, spark_in_pod = snapshot.graph, settings.spark.runs_in == "task pod"
    name_last = settings.fused_task_ids == "first_to_last"
    costs = Costs(snapshot, settings) if snapshot.usage else None
    groups = group_nodes(
        graph, settings.grouping_mode, spark_in_pod, name_last, inference, costs if fuses else None
    )
    ids = task_ids(groups)
    tasks = tuple(
        Task(task_id, group, tuple(ids[parent] for parent in group.parents))
        for task_id, group in zip(ids, groups, strict=True)
    )
    if costs:
        tasks = tuple(
            replace(t, memory=tuned_memory(t.group, need_of(t.group, snapshot, costs), settings))
            for t in tasks
        )
    crossings = tuple(find_crossings(tasks, graph.datasets))
    plan = Plan(snapshot, tasks, crossings, inference=inference, costs=costs, fused_by_costs=fuses)
    if on_cluster:
        plan = replace(plan, volume=plan_volume(plan, settings))
    plan = take_turns(plan, settings, on_cluster)
    return plan_transfers(plan, settings) if on_cluster else plan
