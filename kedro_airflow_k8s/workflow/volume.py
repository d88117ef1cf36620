"""The run's volume. The tasks that use it create and seed it, and the last one deletes it."""

from dataclasses import replace

from kedro_airflow_k8s.contract import names
from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.workflow import DagTask
from kedro_airflow_k8s.planning.data import link_target
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.workflow.part import HOUSEKEEPING_RETRIES, Inputs, Part, without_empty
from kedro_airflow_k8s.workflow.pods import project_image

_CONNECTION_ARGUMENTS = ("in_cluster", "cluster_context", "config_file")


def prepare_volume(inputs: Inputs, work: Part) -> Part:
    plan, settings, volume = inputs.plan, inputs.settings, inputs.settings.volume
    if not plan.volume.mounts:
        return Part()
    claim_spec = {
        "accessModes": volume.access_modes,
        "resources": {"requests": {"storage": volume.size}},
        "storageClassName": volume.storageclass,
    }
    first = next(task for task in plan.tasks if task.id in plan.volume.mounts).group.placement
    given = settings.profiles[first.profile].operator_args
    feature = Volume(
        name=volume.existing_claim or slug(plan.snapshot.project_name)[:40].strip("-") or "kedro",
        namespace=settings.required("namespace"),
        mount_path=volume.mount_path,
        owner=volume.owner,
        one_node=volume.one_node,
        seed_image=project_image(first, settings),
        link_target=link_target(plan, settings),
        claim_spec=None if volume.existing_claim else without_empty(claim_spec),
        keep_days=settings.storage.keep_days,
        holds_results=plan.volume.holds_results,
        connection={
            "conn_id": settings.kubernetes_conn_id or "kubernetes_default",
            **{key: value for key, value in given.items() if key in _CONNECTION_ARGUMENTS},
        },
    )
    empty = DagTask(names.EMPTY_OPERATOR)
    create = DagTask("CreateVolumeOperator", arguments=HOUSEKEEPING_RETRIES)
    tasks = {names.CREATE_VOLUME: create if _reads_its_xcom(inputs, work) else empty}
    if not volume.skip_init:
        tasks[names.SEED_VOLUME] = replace(empty, upstream=(names.CREATE_VOLUME,))
    delete = replace(empty, upstream=tuple(task.id for task in plan.leaves))
    clean_up = {} if volume.existing_claim else {names.DELETE_VOLUME: delete}
    return Part(tasks, clean_up, features=(feature,))


def _reads_its_xcom(inputs: Inputs, work: Part) -> bool:
    """Whether the user's own text gets the claim's name from `create_pipeline_storage`."""
    templates = inputs.settings.kubernetes_pod_templates.values()
    sources = (str(task.arguments.get("source", "")) for task in work.tasks.values())
    return any(names.PVC_XCOM in source for source in sources) or any(
        names.CREATE_VOLUME in (each.template or "") for each in templates
    )
