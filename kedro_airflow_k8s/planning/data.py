"""Finds the data that crosses tasks, and the tasks that need the run's volume for it."""

from collections.abc import Iterator, Mapping, Sequence

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import PVC_XCOM, base_name
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.planning.mounts import Mount, innermost_mount
from kedro_airflow_k8s.planning.plan import Crossing, Plan, Task, VolumeUse
from kedro_airflow_k8s.planning.shared_files import overlaps


def find_crossings(tasks: Sequence[Task], datasets: Mapping[str, DatasetSpec]) -> list[Crossing]:
    by_name: dict[str, tuple[str, DatasetSpec]] = {}
    # Two entries may name one file. The pipeline shows no edge then, but the file must travel.
    by_path: dict[object, tuple[str, DatasetSpec]] = {}
    crossings = []
    for task in tasks:
        for written in map(datasets.__getitem__, task.outputs):
            by_name[base_name(written.name)] = task.id, written
            if written.local or (written.versioned and written.path):
                by_path[written.content] = task.id, written
        for read in map(datasets.__getitem__, task.inputs):
            source = by_name.get(base_name(read.name)) or by_path.get(read.content)
            if source and source[0] != task.id:
                crossings.append(Crossing(source[1], read, source[0], task.id))
    return crossings


def in_kubernetes(task: Task, settings: RunConfig) -> bool:
    return task.kind == "default" or settings.spark.runs_in != "outside"


def own_mount(path: str | None, task: Task, plan: Plan, settings: RunConfig) -> Mount | None:
    """The mount of the task's profile or pod template that holds the path, if one does."""
    if not (path and in_kubernetes(task, settings)):
        return None
    mount, data = innermost_mount(path, task.group.placement, settings), settings.volume.mount_path
    if mount and task.id in plan.volume.mounts and not is_within(mount.folder, data):
        # The run's volume hides the data/ of a volume that is mounted further up.
        return None if is_within(settings.volume.path_in_pod(path), data) else mount
    return mount


def lasting_mount(path: str | None, task: Task, plan: Plan, settings: RunConfig) -> Mount | None:
    """The task's `own_mount` of the path, unless its volume is lost with the pod."""
    mount = own_mount(path, task, plan, settings)
    return None if mount and mount.is_per_pod else mount


def mounted_elsewhere(
    dataset: DatasetSpec, task: Task, plan: Plan, settings: RunConfig
) -> str | None:
    """The name of the task's own lasting volume that holds the file, if one does."""
    mount = lasting_mount(dataset.path, task, plan, settings)
    return mount.name if mount else None


def outlives_the_run(dataset: DatasetSpec, task: Task, plan: Plan, settings: RunConfig) -> bool:
    """Whether other runs, and other DAGs, find the dataset where the task has it."""
    if dataset.local and (mount := own_mount(dataset.path, task, plan, settings)):
        return not mount.is_per_pod
    return dataset.place == "shared" or (dataset.place == "data" and settings.volume.outlives_runs)


def on_a_volume(file: DatasetSpec, task: Task, plan: Plan, settings: RunConfig) -> bool:
    """Whether the task's file is on a volume that outlives its pod."""
    if mount := own_mount(file.path, task, plan, settings):
        return not mount.is_per_pod
    return file.place == "data" and task.id in plan.volume.mounts


def folders_that_spark_writes(task: Task, plan: Plan, settings: RunConfig) -> list[str]:
    """Where the volumes are mounted that hold the task's local Spark outputs."""
    folders = set()
    for file in (d for d in map(plan.datasets.__getitem__, task.outputs) if d.spark and d.local):
        if mount := lasting_mount(file.path, task, plan, settings):
            folders.add(mount.folder)
        else:
            # In shipped code data/ is a link, and only SparkDatasetV2 follows it.
            folders.add(settings.volume.mount_path if file.type.endswith("V2") else "data")
    return sorted(folders)


def results(plan: Plan) -> Iterator[tuple[Task, DatasetSpec]]:
    """The local files that the run writes."""
    for task in plan.tasks:
        yield from ((task, plan.datasets[n]) for n in task.outputs if plan.datasets[n].local)


def shared_resolvers(plan: Plan, settings: RunConfig) -> list[str]:
    """The resolvers whose value all tasks of a run must share, through the run's store."""
    if len(plan.tasks) == 1 and not settings.caching.url:
        return []
    varying = {name for name, kind in plan.snapshot.resolvers.items() if kind != "steady"}
    choices = dict.fromkeys(varying, "per_run") | settings.resolvers
    return sorted(name for name, choice in choices.items() if choice == "per_run")


def plan_volume(plan: Plan, settings: RunConfig) -> VolumeUse:
    if settings.volume.disabled:
        return VolumeUse()
    written = {task.id for task, dataset in results(plan) if dataset.place == "data"}
    keeps = bool(written) and not settings.storage.url and settings.storage.keep_days > 0
    needed = set(written) if keeps else set()
    for crossing in plan.crossings:
        if crossing.written.place == "data" or (crossing.needs_store and not settings.storage.url):
            needed |= {crossing.producer, crossing.consumer}
    for write, other in overlaps(plan):
        if write.dataset.place == "data":
            needed |= {write.user, other.user}
    if settings.volume.existing_claim and needed and not settings.storage.url:
        # Each task notes in the run's store that it is done, so that the last can tidy it.
        needed = {task.id for task in plan.tasks}
    if (settings.caching.url or shared_resolvers(plan, settings)) and not settings.storage.url:
        # The run's store holds what the check for savepoints decides, and the resolvers' values.
        needed = {task.id for task in plan.tasks}
    needed.update(task.id for task in plan.tasks if _needs_volume_itself(task, plan, settings))

    mounts, seeders = set(), set()
    seeded: set[str] = set()
    for task in plan.tasks:
        if seeded.intersection(task.upstream):
            seeded.add(task.id)
        if task.id in needed and in_kubernetes(task, settings):
            mounts.add(task.id)
            if task.id not in seeded and not settings.volume.skip_init:
                seeders.add(task.id)
                seeded.add(task.id)
    return VolumeUse(frozenset(mounts), frozenset(seeders), keeps)


def link_target(plan: Plan, settings: RunConfig) -> str | None:
    """Where the volume is mounted if the first tasks seed it in their own containers.

    They cannot mount it over the image's `data/`, so they replace that folder with a link.
    """
    volume = settings.volume
    # The check for savepoints has init containers of its own, which need the seeded volume.
    if volume.seed_in == "init_container" or settings.caching.url or not plan.volume.seeders:
        return None
    seeders = (task for task in plan.tasks if task.id in plan.volume.seeders)
    return f"{volume.mount_path}-volume" if all(_can_link(t, settings) for t in seeders) else None


def _can_link(task: Task, settings: RunConfig) -> bool:
    """Whether the task has the project's image, and nothing else may mount at its `data/`."""
    placement = task.group.placement
    profile = settings.profiles[placement.profile]
    mounts = [str(each.get("mountPath")) for each in profile.volume_mounts]
    mounts += [each.deploy_target for each in settings.secrets if each.deploy_target]
    data = settings.volume.mount_path
    return not (
        (task.kind == "pyspark" and settings.spark.runs_in != "task pod")
        or placement.template in settings.kubernetes_pod_templates
        or profile.image not in (None, settings.image)
        or profile.container_security_context.get("readOnlyRootFilesystem")
        or profile.unchecked_pod_fields
        or any(is_within(each, data) or is_within(data, each) for each in mounts)
    )


def _needs_volume_itself(task: Task, plan: Plan, settings: RunConfig) -> bool:
    template = settings.kubernetes_pod_templates.get(task.group.placement.template)
    if template and PVC_XCOM in (template.template or ""):
        return True
    if settings.volume.existing_claim:
        names = [*task.inputs, *task.outputs, *(n for o in task.group.nodes for n in o.confirms)]
    else:
        # Executors write their parts of a file from pods of their own.
        has_executors = task.kind == "pyspark" and settings.spark.runs_in == "executor pods"
        names = task.outputs if has_executors else []
    datasets = [plan.datasets[name] for name in names]
    return any(each and each.place == "data" for d in datasets for each in (d, d.checkpoint))
