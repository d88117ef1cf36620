"""Checks that every task can reach its data, and that no result is lost without a warning."""

from collections import defaultdict
from collections.abc import Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.planning.data import (
    in_kubernetes,
    mounted_elsewhere,
    on_a_volume,
    outlives_the_run,
    own_mount,
    results,
)
from kedro_airflow_k8s.planning.mount_checks import if_hidden
from kedro_airflow_k8s.planning.plan import Crossing, Finding, Plan, Task
from kedro_airflow_k8s.planning.shared_files import overlaps
from kedro_airflow_k8s.planning.transfers import can_travel

_TOGETHER = "or keep both nodes in one task by giving them the same `group.NAME` tag"
_SHARED = "point its catalog entry at shared storage, such as s3://"


def check_reach(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    tasks = {task.id: task for task in plan.tasks}
    reported = set()
    for crossing in plan.crossings:
        ends = tasks[crossing.producer], tasks[crossing.consumer]
        if crossing.written.name not in reported and (
            why := _obstacle(crossing, ends, plan, settings)
        ):
            reported |= {crossing.written.name, crossing.read.name}
            yield Finding(
                f"'{crossing.written.name}' cannot get from the task '{crossing.producer}' to "
                f"'{crossing.consumer}': {why}, {_TOGETHER}.",
                fatal=True,
            )
    for task in plan.tasks:
        if not in_kubernetes(task, settings):
            for name in sorted({*task.inputs, *task.outputs} - reported):
                dataset = plan.datasets[name]
                # The archive that goes to the cluster has conf/ and the source, but not data/.
                if files := [f for f in dataset.files_to_load if f is dataset or f.place == "data"]:
                    yield Finding(
                        f"The task '{task.id}' runs on {settings.spark.type}, which cannot see the "
                        f"local file of '{name}' ({files[0].path}): {_SHARED}.",
                        fatal=True,
                    )


def check_unknown_classes(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    unknown = [end for c in plan.crossings for end in (c.written, c.read) if end.unknown]
    if unknown:
        yield Finding(
            f"The plugin cannot tell where {some((each.name for each in unknown), limit=20)} "
            f"({some(each.type for each in unknown)}) keep their data, which other tasks read, "
            "and assumes shared storage. Say where in each catalog entry, as in `metadata: "
            "{kedro-airflow-k8s: {stored_in: shared}}`; the other places are `process`, and "
            "`local` with a `path`. The class's `__init__` must accept `metadata`."
        )


def _obstacle(
    crossing: Crossing, ends: tuple[Task, Task], plan: Plan, settings: RunConfig
) -> str | None:
    no_volume, in_pods = None, all(in_kubernetes(task, settings) for task in ends)
    if not in_pods:
        no_volume = f"{settings.spark.type} cannot see the run's volume"
    elif settings.volume.disabled:
        no_volume = "the run has no volume (`volume.disabled`)"
    written = crossing.written
    if written.place == "data" and no_volume and not (in_pods and settings.storage.url):
        remedy = f"set `storage.url` for it to travel through, {_SHARED}" if in_pods else _SHARED
        return f"it is the local file {written.path}, and {no_volume}. To fix this, {remedy}"
    if written.place == "local":
        volumes = {mounted_elsewhere(written, task, plan, settings) for task in ends}
        if None in volumes or len(volumes) > 1:
            return (
                f"it is the local file {written.path}, outside the data folder. Move it under "
                f"data/, mount one volume there in both tasks, {_SHARED}"
            )
    if crossing.needs_store and no_volume and not settings.storage.url:
        what = "the version written must be recorded" if written.versioned else "it is in memory"
        return f"{what}, and {no_volume}. Set `storage.url`"
    return None


def check_shared_files(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    tasks = {task.id: task for task in plan.tasks}
    apart = [
        use.dataset.name
        for pair in overlaps(plan)
        for use in pair
        if not on_a_volume(use.dataset, tasks[use.user], plan, settings)
        if not can_travel(use.dataset, tasks[use.user], settings)
    ]
    if apart:
        yield Finding(
            f"{some(apart)} use the same local files from tasks that share no volume, so each "
            f"sees only its own. Keep them under data/, with the volume on or `storage.url` set, "
            f"{_TOGETHER}."
        )


def check_store(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    path = (settings.storage.url or "").removeprefix("file://")
    if path.startswith("/"):
        blind = {task.id: task for task in plan.tasks if not _lasts(path, task, plan, settings)}
        if blind:
            yield Finding(
                f"`storage.url` is a local path, which for {some(blind)} is on no volume that "
                "outlives a run, so what they store is lost. Use a URL such as s3://, or mount a "
                "PVC there under `profile_defaults`."
                + if_hidden(path, blind[min(blind)], plan, settings)
            )


def check_savepoints(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    url = (settings.caching.url or "").removeprefix("file://")
    if not url:
        return
    outside = [task.id for task in plan.tasks if not in_kubernetes(task, settings)]
    if not settings.storage.url and (outside or settings.volume.disabled):
        cause = f"{some(outside)} cannot mount it" if outside else "it is disabled"
        yield Finding(
            "Savepoints reach the tasks through the run's store. That would be the volume, but "
            f"{cause}. Set `storage.url`, or remove `caching.url`.",
            fatal=True,
        )
    if url.startswith(("/", "memory://")):
        unreached = {task.id: task for task in plan.tasks if not _lasts(url, task, plan, settings)}
        if unreached:
            yield Finding(
                f"`caching.url` is {url}, which for {some(unreached)} is on no volume that "
                "outlives a run, so nothing would be reused. Use an object store, or mount a "
                "PVC there under `profile_defaults`."
                + if_hidden(url, unreached[min(unreached)], plan, settings)
            )


def _lasts(folder: str, task: Task, plan: Plan, settings: RunConfig) -> bool:
    if mount := own_mount(folder, task, plan, settings):
        return not mount.is_per_pod
    has_claim = bool(settings.volume.existing_claim) and task.id in plan.volume.mounts
    return has_claim and is_within(folder, settings.volume.mount_path)


def check_state(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Local files that one run leaves for the next need a volume that outlives the run."""
    claim = (
        "set `volume.existing_claim`" + " in place of `volume.disabled`" * settings.volume.disabled
    )
    reported = set()
    for task, dataset, role in _state(plan):
        is_new = dataset.local and dataset.content not in reported
        if is_new and not outlives_the_run(dataset, task, plan, settings):
            reported.add(dataset.content)
            yield Finding(
                f"'{dataset.name}' {role} at {dataset.path}, which must outlive the run, but the "
                f"task '{task.id}' starts afresh in each run. Keep it under data/ and {claim}, or "
                f"{_SHARED}." + if_hidden(dataset.path, task, plan, settings),
                fatal=True,
            )


def _state(plan: Plan) -> Iterator[tuple[Task, DatasetSpec, str]]:
    produced = plan.written
    read_first: dict[object, list[tuple[Task, DatasetSpec]]] = defaultdict(list)
    written: set[object] = set()
    for task in plan.tasks:
        for node in task.group.nodes:
            for name in node.confirms:
                if checkpoint := plan.datasets[name].checkpoint:
                    yield task, checkpoint, "keeps its checkpoint"
            for dataset in (plan.datasets[n] for n in node.inputs if base_name(n) not in produced):
                if dataset.path and dataset.content not in written:
                    read_first[dataset.content].append((task, dataset))
            for dataset in map(plan.datasets.__getitem__, node.outputs):
                written.add(dataset.content)
                if dataset.checkpoint and not dataset.partitioned:
                    yield task, dataset.checkpoint, "keeps its checkpoint"
                if dataset.appends:
                    yield task, dataset, "appends to a file"
                elif dataset.content in read_first:
                    yield task, dataset, "rewrites a file that the pipeline first reads"
                for reader, read in read_first.get(dataset.content, ()):
                    yield reader, read, "reads a file that the pipeline later writes"


def check_results(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    kept, lost = [], []
    for task, dataset in results(plan):
        on_volume = on_a_volume(dataset, task, plan, settings)
        on_claim = on_volume and settings.volume.existing_claim
        if on_claim or mounted_elsewhere(dataset, task, plan, settings):
            continue
        if not settings.storage.keep_days or not (on_volume or settings.storage.url):
            lost.append(dataset.name)
        elif not settings.storage.url:
            kept.append(dataset.name)
    if kept:
        yield Finding(
            f"The local files of {some(kept)} stay on the run's volume for only "
            f"{settings.storage.keep_days} days (`storage.keep_days`). Set `storage.url` to "
            "keep a copy."
        )
    if lost:
        remedy = "Set `storage.url`" if settings.storage.keep_days else "Raise `storage.keep_days`"
        yield Finding(
            f"The local files of {some(lost)} are lost when the run ends. {remedy} to keep them, "
            "or write them to shared storage."
        )


def check_inputs(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    produced = plan.written
    unfed, hidden = set(), set()
    for task in plan.tasks:
        for name in (name for name in task.inputs if base_name(name) not in produced):
            dataset = plan.datasets[name]
            in_data = any(file.place == "data" for file in dataset.files_to_load)
            if dataset.place == "memory":
                unfed.add(name)
            elif in_data and task.id in plan.volume.mounts and not dataset.changed_by_readers:
                hidden.add(name)
    if unfed:
        yield Finding(
            f"No node writes {some(unfed)}, and the catalog does not persist them, so their "
            "readers will fail. Add catalog entries; if a hook adds them, pass --with-hooks."
        )
    if hidden and settings.volume.skip_init and not settings.volume.existing_claim:
        yield Finding(
            f"With `volume.skip_init`, an empty volume hides the image's files of {some(hidden)}. "
            "Remove that setting, or read them from shared storage."
        )
