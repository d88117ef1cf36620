"""Checks that Spark's executors, which have pods of their own, see the files that Spark uses."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.kubernetes import UNKNOWN_VALUE
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.path_patterns import may_meet
from kedro_airflow_k8s.planning.data import results
from kedro_airflow_k8s.planning.mounts import (
    container_mounts,
    is_per_pod,
    pod_volumes,
    template_outline,
)
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.runtime.spark_sessions import is_local_master

# Who sees a file. "unknown" is a cluster node's folder, or a volume that only a run can name.
Reach = Literal["one pod", "all pods", "unknown"]

_SPARK_MOUNT = re.compile(r"spark\.kubernetes\.executor\.volumes\.((\w+)\..+)\.mount\.path")


def check_executors(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    conf = {**plan.snapshot.spark_conf, **settings.spark.given_conf}
    is_local = is_local_master(settings.spark.given_conf.get("spark.master", ""))
    if settings.spark.runs_in != "executor pods" or is_local:
        return
    has_default = not str(conf.get("spark.hadoop.fs.defaultFS", "file:")).startswith("file:")
    tasks = [task for task in plan.tasks if task.kind == "pyspark"]
    written = {file.path for _, file in results(plan) if file.path}
    doubtful: list[str] = []
    for task in tasks:
        mounts, unseen = _mounts(task, plan, settings), []
        for file in _changing_files(task, plan, written):
            reach = _reach(file, mounts, settings)
            # Spark looks for a bare path there, unless SparkDatasetV2 has put file:// before it.
            if has_default and str(file.path).startswith("/") and not file.type.endswith("V2"):
                continue
            # With no volume there, a path such as /user/x is left to the check of Spark's storage.
            unseen += [file] * (reach == "one pod" and file.local)
            doubtful += [file.name] * (reach == "unknown")
        if unseen:
            yield Finding(_unseen(task, unseen, settings), fatal=True)
    if doubtful:
        yield Finding(
            f"The files of {some(doubtful)} are on a hostPath volume, or on one that only a run "
            "can name. Unless all cluster nodes share it, what an executor writes there is lost. "
            "Use a ReadWriteMany PVC. If they do share it, say so in the catalog entry's "
            "`metadata`: {kedro-airflow-k8s: {stored_in: shared}}."
        )
    tied = [task.id for task in tasks if task.id in plan.volume.mounts]
    if tied and settings.volume.one_node and (count := _most_executors(plan, settings)) > 1:
        yield Finding(
            f"The {count} executors of {some(tied)} must all fit on the driver's cluster node, "
            "because the run's volume is ReadWriteOnce; those that do not fit never start. Set "
            "`volume.access_modes: [ReadWriteMany]` with a storage class that offers it, or keep "
            "these tasks' data in shared storage and set `storage.url`."
        )


def _changing_files(task: Task, plan: Plan, written: set[str]) -> Iterator[DatasetSpec]:
    """The local files that executors open, except those that every pod has from its image."""
    outputs = task.outputs
    for dataset in map(plan.datasets.__getitem__, (*task.inputs, *outputs)):
        if not dataset.spark:
            continue
        if dataset.name in outputs:
            yield from (each for each in (dataset, dataset.checkpoint) if each and _is_a_path(each))
        elif dataset.local and any(may_meet(dataset.path or "", path) for path in written):
            yield dataset


def _is_a_path(file: DatasetSpec) -> bool:
    return file.local or (file.spark_service == "file system" and str(file.path).startswith("/"))


def _reach(file: DatasetSpec, mounts: Mapping[str, Reach], settings: RunConfig) -> Reach:
    path = settings.volume.path_in_pod(file.path or "")
    above = [each for each in mounts if is_within(path, each)]
    return mounts[max(above, key=len)] if above else "one pod"


def _mounts(task: Task, plan: Plan, settings: RunConfig) -> dict[str, Reach]:
    """The folders at which both the driver and its executors mount a volume, with no final /."""
    placement = task.group.placement
    volumes, template = pod_volumes(placement, settings), template_outline(placement, settings)
    mounts: dict[str, Reach] = {"": "unknown"} if template is None else {}
    if task.id in plan.volume.mounts:
        mounts[settings.volume.mount_path.rstrip("/")] = "all pods"
    for mount in container_mounts(placement, settings):
        folder = str(mount.get("mountPath"))
        reach = _reach_of_volume(volumes.get(str(mount.get("name")), {}))
        if UNKNOWN_VALUE in folder:
            mounts[""] = "unknown"
        mounts[folder.rstrip("/")] = reach
    conf = settings.spark.given_conf
    for key, folder in conf.items():
        if found := _SPARK_MOUNT.fullmatch(key):
            name, kind = found.groups()
            claim = conf.get(f"spark.kubernetes.executor.volumes.{name}.options.claimName")
            folder = folder.rstrip("/")
            drivers = conf.get(f"spark.kubernetes.driver.volumes.{name}.mount.path", "")
            is_applied = settings.spark.makes_the_drivers_pod and drivers.rstrip("/") == folder
            driver_has_it = is_applied or mounts.get(folder) == "all pods"
            is_shared = driver_has_it and claim != "OnDemand"
            mounts[folder] = _reach_of_volume({kind: {}}) if is_shared else "one pod"
    return mounts


def _reach_of_volume(volume: Manifest) -> Reach:
    if not volume or "hostPath" in volume:
        return "unknown"
    return "one pod" if is_per_pod(volume) else "all pods"


def _unseen(task: Task, files: list[DatasetSpec], settings: RunConfig) -> str:
    if not settings.volume.disabled:
        cause, remedy = f"share no volume at {files[0].path}", "Keep the files under data/, point"
    else:
        cause, remedy = "the run has no volume (`volume.disabled`)", "Point"
    return (
        f"The task '{task.id}' cannot use the local files of {some(f.name for f in files)}: "
        f"Spark's executors have pods of their own, and {cause}. {remedy} these catalog entries "
        "at shared storage, such as s3a://, mount a ReadWriteMany PVC there, or keep Spark in "
        "one pod with `spark.type: local`. If they are shared, say so in the entry's `metadata`: "
        "{kedro-airflow-k8s: {stored_in: shared}}."
    )


def _most_executors(plan: Plan, settings: RunConfig) -> int:
    cluster = settings.spark.kubernetes
    own = {
        "spark.executor.instances": cluster.num_executors,
        "spark.dynamicAllocation.maxExecutors": cluster.dynamic_allocation.max_executors,
    }
    given, projects = settings.spark.given_conf, plan.snapshot.spark_conf
    counts = (str(given.get(key) or count or projects.get(key)) for key, count in own.items())
    return max((int(count) for count in counts if count.isdecimal()), default=1)
