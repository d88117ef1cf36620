"""Checks the volumes that profiles mount above, at or inside data/, beside the run's own."""

from collections.abc import Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import DATA_FOLDER
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.data import own_mount
from kedro_airflow_k8s.planning.mounts import lasting_mount, pod_volumes
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task


def check_data_mounts(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Warn if a profile's volume takes the place of one that tasks count on."""
    tasks = {task.id: task for task in plan.tasks if task.id in plan.volume.mounts}
    apart = set()
    for crossing in plan.crossings:
        if not {crossing.producer, crossing.consumer} <= tasks.keys():
            continue
        paths = [crossing.written.path] if crossing.written.place == "data" else []
        paths += [DATA_FOLDER] if crossing.needs_store and not settings.storage.url else []
        ends = tasks[crossing.producer], tasks[crossing.consumer]
        for path in paths:
            writers, readers = (_source(path, task, plan, settings) for task in ends)
            apart |= {crossing.written.name} if writers != readers else set()
    if apart:
        yield Finding(
            f"The readers of {some(apart)} may not find what was written, because the tasks' "
            "profiles mount different volumes at or inside data/. Mount the volume in all of "
            "them, under `profile_defaults`."
        )
    claim = settings.volume.existing_claim
    unused = [t.id for t in tasks.values() if _source(DATA_FOLDER, t, plan, settings) != claim]
    if claim and unused:
        yield Finding(
            f"`volume.existing_claim` is not mounted in {some(unused)}, whose profile mounts "
            "another volume at data/. Remove one of the two."
        )


def if_hidden(path: str | None, task: Task, plan: Plan, settings: RunConfig) -> str:
    """A sentence to add to a finding if the run's volume hides the profile's at this path."""
    mount = lasting_mount(path, task.group.placement, settings) if path else None
    if not mount or task.id not in plan.volume.mounts or own_mount(path, task, plan, settings):
        return ""
    return (
        f" The volume '{mount['name']}' does not count, because the run's volume hides its data/. "
        "It would if it were mounted at or inside data/."
    )


def _source(path: str | None, task: Task, plan: Plan, settings: RunConfig) -> object:
    """What tells apart the volumes that may hold the path: a PVC's name, or else the manifest."""
    if not (mount := own_mount(path, task, plan, settings)):
        return settings.volume.existing_claim
    volume = pod_volumes(task.group.placement, settings).get(mount["name"], {})
    match volume:
        case {"persistentVolumeClaim": {"claimName": claim}}:
            return claim
    return volume | {"name": ""}
