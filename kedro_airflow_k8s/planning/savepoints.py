"""What the check for savepoints must be told, and the plans in which savepoints cannot work."""

from collections.abc import Iterator, Mapping
from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.planning.data import in_kubernetes, mounted_elsewhere
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.runtime.spec import CHECK_TASK, TaskSpec


def check_spec(plan: Plan, verdict: str, more: Mapping[str, Mapping[str, Any]]) -> TaskSpec:
    """`more` holds, by task, what only the place where it runs can add."""
    checks = {
        task.id: {"nodes": [node.name for node in task.group.nodes], **more.get(task.id, {})}
        for task in plan.tasks
    }
    # As a Spark task it has all of the project's hooks, though it lets none start a JVM.
    return TaskSpec(CHECK_TASK, [], spark=True, checks=checks, verdict=verdict)


def check_savepoints(plan: Plan, run: RunConfig) -> Iterator[Finding]:
    url = (run.caching.url or "").removeprefix("file://")
    if not url:
        return
    outside = [task.id for task in plan.tasks if not in_kubernetes(task, run)]
    if not run.storage.url and (outside or run.volume.disabled):
        cause = f"{some(outside)} cannot mount it" if outside else "it is disabled"
        yield Finding(
            "Savepoints reach the tasks through the run's store. That would be the volume, but "
            f"{cause}. Set `storage.url`, or remove `caching.url`.",
            fatal=True,
        )
    if url.startswith(("/", "memory://")):
        unreached = [task.id for task in plan.tasks if not _lasts(url, task, plan, run)]
        if unreached:
            yield Finding(
                f"`caching.url` is {url}, which for {some(unreached)} is on no volume that "
                "outlives a run, so nothing would be reused. Use an object store, or mount a "
                "claim there under `profile_defaults`."
            )


def _lasts(folder: str, task: Task, plan: Plan, run: RunConfig) -> bool:
    shared = run.volume.existing_claim and task.id in plan.volume.mounts
    if shared and f"{folder}/".startswith(f"{run.volume.mount_path}/"):
        return True
    return mounted_elsewhere(DatasetSpec("", "", "local", folder), task, run) is not None
