"""Adds the run's volume to the DAG."""

from datetime import timedelta

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.dag.blueprint import Blueprint, present
from kedro_airflow_k8s.dag.literals import Call, Code
from kedro_airflow_k8s.dag.manifests import image_of
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.planning.plan import Plan

_CLUSTER_ARGUMENTS = ("in_cluster", "cluster_context", "config_file")
_RETRY = timedelta(seconds=10)


def add_volume(blueprint: Blueprint, plan: Plan, run: RunConfig) -> None:
    if not plan.volume.mounts:
        return
    volume = run.volume
    claim_spec = {
        "accessModes": volume.access_modes,
        "resources": {"requests": {"storage": volume.size}},
        "storageClassName": volume.storageclass,
    }
    stem = slug(plan.snapshot.project_name)[:40].strip("-") or "kedro"
    first = next(task for task in plan.tasks if task.id in plan.volume.mounts)
    settings = {
        "name": volume.existing_claim or stem,
        "namespace": run.required("namespace"),
        "mount_path": volume.mount_path,
        "owner": volume.owner,
        "one_node": volume.one_node,
        "seed_image": run.image or image_of(first.group.placement, run),
        "claim_spec": None if volume.existing_claim else present(claim_spec),
        "keep_days": run.storage.keep_days,
    }
    blueprint.constants["VOLUME"] = Call(blueprint.use(".volume", "RunVolume"), present(settings))

    given = run.profiles[first.group.placement.profile].operator_args
    cluster = {key: value for key, value in given.items() if key in _CLUSTER_ARGUMENTS}
    cluster["conn_id"] = run.kubernetes_conn_id or "kubernetes_default"
    shared = {"volume": Code("VOLUME"), "cluster": cluster, "retries": 2, "retry_delay": _RETRY}

    later = blueprint.roots()
    if not volume.skip_init:
        # The first pods seed the volume themselves; the id stays for sensors that wait for it.
        blueprint.add_empty("data_volume_init")
        blueprint.order(["data_volume_init"], later)
        later = ["data_volume_init"]
    blueprint.add("create_pipeline_storage", "CreateVolumeOperator", **shared)
    blueprint.order(["create_pipeline_storage"], later)
    if not volume.existing_claim:
        keep = {"holds_results": True} if plan.volume.holds_results else {}
        blueprint.add("delete_pipeline_storage", "DeleteVolumeOperator", **shared, **keep)
        blueprint.order([task.id for task in plan.leaves], ["delete_pipeline_storage"])
