"""Writes down, from a plan, what the runtime must be told about the project and each task."""

from collections import defaultdict

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.names import base_name, name_hashes, nodes_digest
from kedro_airflow_k8s.planning.data import in_kubernetes
from kedro_airflow_k8s.planning.plan import Plan, Task
from kedro_airflow_k8s.planning.resolvers import shared_resolvers
from kedro_airflow_k8s.runtime.spec import ProjectSpec, TaskSpec


def project_spec(plan: Plan, run: RunConfig) -> ProjectSpec:
    snapshot = plan.snapshot
    return ProjectSpec(
        env=snapshot.env,
        pipeline=snapshot.pipeline,
        conf_source=snapshot.conf_source,
        store=run.storage.url,
        keep_days=run.storage.keep_days,
        tasks=len(plan.tasks),
        tidy=_tasks_tidy_the_store(plan, run),
        spark_hooks=run.spark_hooks,
        savepoints=run.caching.url,
        lasting_volume=bool(run.caching.url and run.volume.existing_claim),
        tags=list(snapshot.tags),
        node_hashes=name_hashes(node.name for node in snapshot.graph.nodes),
        resolvers=dict(run.resolvers),
    )


def task_specs(plan: Plan, run: RunConfig) -> dict[str, TaskSpec]:
    reads: dict[str, dict[str, list[str]]] = defaultdict(dict)
    writes: dict[str, dict[str, str]] = defaultdict(dict)
    for crossing in plan.crossings:
        written, read = crossing.written, crossing.read
        writes[crossing.producer][written.name] = written.stored
        reads[crossing.consumer][read.name] = [read.stored, crossing.producer]
        if base_name(read.name) != base_name(written.name):
            reads[crossing.consumer][read.name].append(written.name)
    leaves = {task.id for task in plan.leaves}
    specs = {}
    for task in plan.tasks:
        homes = _homes(task)
        specs[task.id] = TaskSpec(
            id=task.id,
            nodes=[node.name for node in task.group.nodes],
            spark=task.kind == "pyspark",
            runner=run.profiles[task.group.placement.profile].runner,
            reads=reads[task.id],
            writes=writes[task.id],
            volume=run.volume.mount_path if task.id in plan.volume.mounts else None,
            sweeps=task is plan.tasks[0],
            last=task.id in leaves,
            imports=homes if run.lean_imports else [],
            digest=nodes_digest(node.signature for node in task.group.nodes) if homes else "",
            remote=bool(run.caching.url) and not in_kubernetes(task, run),
        )
    return specs


def _tasks_tidy_the_store(plan: Plan, run: RunConfig) -> bool:
    """A volume made for the run goes as a whole. Any other store is tidied by the tasks."""
    lasting = bool(run.storage.url or run.volume.existing_claim)
    handed_off = any(
        each.needs_store
        or (each.written.cached and (run.storage.url or each.written.place == "data"))
        for each in plan.crossings
    )
    return lasting and bool(run.caching.url or handed_off or shared_resolvers(plan, run))


def _homes(task: Task) -> list[str]:
    homes = {node.home or "" for node in task.group.nodes}
    return [] if "" in homes else sorted(homes)
