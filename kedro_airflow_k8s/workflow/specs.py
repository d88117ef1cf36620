"""What the runtime must be told about the project and about each task."""

from collections import defaultdict

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.hashes import name_hashes, nodes_digest, wiring_label
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.contract.payload import (
    CodeSpec,
    ConnectSpec,
    ProjectSpec,
    Read,
    Stored,
    TaskSpec,
)
from kedro_airflow_k8s.planning.data import (
    folders_that_spark_writes,
    in_kubernetes,
    link_target,
    shared_resolvers,
)
from kedro_airflow_k8s.planning.plan import Plan, Task


def project_spec(plan: Plan, settings: RunConfig, code: CodeSpec | None = None) -> ProjectSpec:
    snapshot = plan.snapshot
    return ProjectSpec(
        env=snapshot.env,
        env_variable=snapshot.env_variable,
        pipeline=snapshot.pipeline,
        conf_source=snapshot.conf_source,
        store=settings.storage.url,
        keep_days=settings.storage.keep_days,
        tasks=len(plan.tasks),
        tidy=_tasks_tidy_the_store(plan, settings),
        spark_hooks=settings.spark_hooks,
        savepoints=settings.caching.url,
        lasting_volume=bool(settings.caching.url and settings.volume.existing_claim),
        tags=list(snapshot.tags),
        node_hashes=name_hashes(node.name for node in snapshot.graph.nodes),
        wiring_hashes=name_hashes(
            wiring_label(node.name, node.inputs, node.outputs) for node in snapshot.graph.nodes
        ),
        code=code,
        resolvers=dict(settings.resolvers),
        credentials=list(settings.delivered_credentials),
        store_credentials=settings.storage.credentials,
        savepoints_credentials=settings.caching.credentials,
        secret_params=list(settings.variables_params),
        connect=_connect_spec(plan, settings),
    )


def _connect_spec(plan: Plan, settings: RunConfig) -> ConnectSpec | None:
    if (spark := settings.spark).runs_in != "connect server":
        return None
    folders = {task.id: folders_that_spark_writes(task, plan, settings) for task in plan.tasks}
    return ConnectSpec(spark.credentials, dict(spark.conf), {k: v for k, v in folders.items() if v})


def task_specs(plan: Plan, settings: RunConfig) -> dict[str, TaskSpec]:
    reads: dict[str, dict[str, Read]] = defaultdict(dict)
    writes: dict[str, dict[str, Stored]] = defaultdict(dict)
    for crossing in plan.crossings:
        written, read = crossing.written, crossing.read
        writes[crossing.producer][written.name] = written.stored
        alias = written.name if base_name(read.name) != base_name(written.name) else None
        reads[crossing.consumer][read.name] = Read(
            read.place, read.versioned, producer=crossing.producer, written_as=alias
        )
    sends: dict[str, set[str]] = defaultdict(set)
    fetches: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for transfer in plan.transfers:
        sends[transfer.producer].add(transfer.written)
        fetches[transfer.consumer][transfer.used][transfer.producer] = None
    leaves, target = {task.id for task in plan.leaves}, link_target(plan, settings)
    specs = {}
    for task in plan.tasks:
        subpipelines, nodes = _subpipelines(task), task.group.nodes
        specs[task.id] = TaskSpec(
            nodes=[node.name for node in nodes],
            spark=task.kind == "pyspark",
            runner=settings.profiles[task.group.placement.profile].runner,
            reads=reads[task.id],
            writes=writes[task.id],
            volume=settings.volume.mount_path if task.id in plan.volume.mounts else None,
            seeds=target if task.id in plan.volume.seeders else None,
            sweeps=task is plan.tasks[0],
            last=task.id in leaves,
            imports=subpipelines if settings.lean_imports else [],
            digest=nodes_digest(node.signature for node in nodes) if subpipelines else "",
            remote=bool(settings.caching.url or settings.code.ship)
            and not in_kubernetes(task, settings),
            sends=sorted(sends[task.id]),
            fetches={name: list(senders) for name, senders in fetches[task.id].items()},
        )
    return specs


def _tasks_tidy_the_store(plan: Plan, settings: RunConfig) -> bool:
    """Whether tasks delete the run's files in the store. A run's own PVC is deleted whole."""
    lasting = bool(settings.storage.url or settings.volume.existing_claim)
    handed_off = bool(plan.transfers) or any(
        each.needs_store
        or (each.written.cached and (settings.storage.url or each.written.place == "data"))
        for each in plan.crossings
    )
    keeps_records = settings.caching.url or settings.code.ship or shared_resolvers(plan, settings)
    return lasting and bool(keeps_records or handed_off)


def _subpipelines(task: Task) -> list[str]:
    subpipelines = {node.subpipeline or "" for node in task.group.nodes}
    return [] if "" in subpipelines else sorted(subpipelines)
