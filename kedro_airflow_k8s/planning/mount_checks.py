"""Checks that tasks with volumes of their own still find each other's files."""

import posixpath
from collections.abc import Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import DATA_FOLDER
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.data import own_mount
from kedro_airflow_k8s.planning.mounts import innermost_mount, sure_mounts
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.planning.shared_files import overlaps

_REMEDY = "Mount one PVC there in all tasks, under `profile_defaults`, or remove the mount."


def check_shared_paths(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Warn if a path that two tasks share leads each of them to another place."""
    if not any(sure_mounts(each, settings) for each in {t.group.placement for t in plan.tasks}):
        return
    reported = set()
    for name, path, one, other in _shared_paths(plan, settings):
        places = {_place(path, task, plan, settings) for task in (one, other)}
        if name not in reported and len(places) > 1 and None not in places:
            reported.add(name)
            first, second = (_describe(path, task, plan, settings) for task in (one, other))
            yield Finding(
                f"The readers of {name} may not find what was written, because {path} is {first}, "
                f"and {second}. {_REMEDY}"
            )


def check_claim(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Warn if a task's own volume takes the place of `volume.existing_claim`."""
    claim = settings.volume.existing_claim
    tasks = (task for task in plan.tasks if claim and task.id in plan.volume.mounts)
    mounts = {task.id: own_mount(DATA_FOLDER, task, plan, settings) for task in tasks}
    if unused := [task for task, mount in mounts.items() if mount and mount.source != claim]:
        yield Finding(
            f"`volume.existing_claim` is not mounted in {some(unused)}, whose profile or pod "
            "template mounts another volume at data/. Remove one of the two."
        )


def if_hidden(path: str | None, task: Task, plan: Plan, settings: RunConfig) -> str:
    """A sentence to add to a finding, if the task mounts a volume that does not keep the path."""
    if mount := own_mount(path, task, plan, settings):
        return f" The volume '{mount.name}' at {mount.folder} is lost with its pod: remove it."
    mount = innermost_mount(path, task.group.placement, settings) if path else None
    if not mount or mount.is_per_pod or task.id not in plan.volume.mounts:
        return ""
    return (
        f" The volume '{mount.name}' does not count, because the run's volume hides its data/. "
        "It would if it were mounted at or inside data/."
    )


def _shared_paths(plan: Plan, settings: RunConfig) -> Iterator[tuple[str, str, Task, Task]]:
    """What two tasks share: its name in a message, its path, and the tasks."""
    tasks = {task.id: task for task in plan.tasks}
    pairs = [(each.written, each.read, each.producer, each.consumer) for each in plan.crossings]
    pairs += [(one.dataset, two.dataset, one.user, two.user) for one, two in overlaps(plan)]
    for file, read, writer, reader in pairs:
        if not (file.local and file.path):
            continue
        ends = tasks[writer], tasks[reader]
        path = max(file.path, read.path or "", key=len)
        # A dataset may be a folder, with a volume mounted inside it.
        folders = (m.folder for task in ends for m in sure_mounts(task.group.placement, settings))
        inside = [each for each in folders if is_within(each, settings.volume.path_in_pod(path))]
        yield from ((f"'{file.name}'", each, *ends) for each in (path, *inside))
    for crossing in plan.crossings:
        if crossing.needs_store and not settings.storage.url:
            ends = tasks[crossing.producer], tasks[crossing.consumer]
            yield f"'{crossing.written.name}'", DATA_FOLDER, *ends
    for key, url in (("storage", settings.storage.url), ("caching", settings.caching.url)):
        if (path := (url or "").removeprefix("file://")).startswith("/"):
            yield from ((f"`{key}.url`", path, plan.tasks[0], task) for task in plan.tasks[1:])


def _place(path: str, task: Task, plan: Plan, settings: RunConfig) -> tuple[str, str] | None:
    """The volume that holds the path, and the path on it. None is left to the other checks."""
    in_pod, data = settings.volume.path_in_pod(path), settings.volume.mount_path
    on_run_volume = task.id in plan.volume.mounts and is_within(in_pod, data)
    if not (mount := own_mount(path, task, plan, settings)):
        claim = settings.volume.existing_claim or ""
        return (claim, posixpath.relpath(in_pod, data)) if on_run_volume else None
    if mount.is_per_pod:
        return (f"the pod of {task.id}", "") if on_run_volume else None
    below = posixpath.relpath(in_pod, mount.folder)
    return mount.source, posixpath.normpath(posixpath.join(mount.sub_path, below))


def _describe(path: str, task: Task, plan: Plan, settings: RunConfig) -> str:
    if not (mount := own_mount(path, task, plan, settings)):
        return f"on the run's volume in the task '{task.id}'"
    detail = f" with the subPath {mount.sub_path}" if mount.sub_path else ""
    detail += ", which is lost with its pod," * mount.is_per_pod
    return f"on {mount.title} at {mount.folder}{detail} in the task '{task.id}'"
