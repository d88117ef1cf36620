"""The DAG's own settings: when it runs, what it waits for, and how it is described."""

from datetime import timedelta
from urllib.parse import unquote

from kedro_airflow_k8s.contract.features import AssetSchedule
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import (
    COMMIT_TAG,
    GENERATOR_TAG,
    SENSOR_OPERATOR,
    START_OTHER_DAYS,
    ZONE_HEADING,
    base_name,
)
from kedro_airflow_k8s.contract.version import __version__
from kedro_airflow_k8s.contract.workflow import Arguments, DagSettings, DagTask
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.kedro_api.dataset_paths import RUN_PARAMETER, location_of
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.planning.data import outlives_the_run
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.workflow.assets import asset_uris, object_uri
from kedro_airflow_k8s.workflow.part import HOUSEKEEPING_RETRIES, Inputs, Part, without_empty

_MAX_TAG_LENGTH = 100


def dag_settings(inputs: Inputs, scheduled: bool = True) -> DagSettings:
    dag_id, snapshot, settings = inputs.dag_id, inputs.plan.snapshot, inputs.settings
    tags = [
        f"{COMMIT_TAG}:{snapshot.commit}",
        f"{GENERATOR_TAG}:{__version__}",
        f"experiment_name:{slug(settings.experiment_name or dag_id)}",
    ]
    given: Arguments = settings.dag_args
    zone = "" if settings.timezone == "UTC" else f"\n\n{ZONE_HEADING}`{settings.timezone}`"
    return DagSettings(
        dag_id=dag_id,
        schedule=tuple(_triggers(inputs) if scheduled else ()) or settings.cron_expression,
        timezone=settings.timezone,
        start_date=str(settings.start_date),
        end_date=f"{settings.end_date} 23:59" if settings.end_date else None,
        catchup=settings.catchup,
        max_active_runs=settings.max_active_runs,
        description=settings.description,
        doc=f"The Kedro pipeline `{snapshot.pipeline}` of `{snapshot.package_name}`.{zone}",
        tags=(*(tag[:_MAX_TAG_LENGTH] for tag in tags), *given.get("tags", ())),
        default_args={"owner": "airflow", **given.get("default_args", {})},
        arguments={k: v for k, v in given.items() if k not in ("tags", "default_args")},
    )


def follow_assets(inputs: Inputs) -> Part:
    """What gives a run the dates of its assets' event, and a run to each other event's dates."""
    if not (uris := _triggers(inputs)):
        return Part()
    start = DagTask("StartOtherDaysOperator", arguments=HOUSEKEEPING_RETRIES)
    is_dated = any(not m.startswith(("prev_", "run_id")) for m in inputs.settings.macros.values())
    tasks = {START_OTHER_DAYS: start} if is_dated else {}
    dated = [uri for uri, dataset in uris.items() if dataset and _has_a_dated_path(dataset, inputs)]
    return Part(clean_up=tasks, features=(AssetSchedule(uris=tuple(uris), dated=dated),))


def _triggers(inputs: Inputs) -> dict[str, DatasetSpec | None]:
    """The URIs that the DAG is scheduled on, each with its dataset if the pipeline has one."""
    if not (names := dict.fromkeys(inputs.settings.schedule_on_assets)):
        return {}
    plan = inputs.plan
    persisted = [each for each in plan.datasets.values() if each.place != "memory"]
    by_uri = {uri: each for each in reversed(persisted) for uri in asset_uris(each, inputs)}
    read = {base_name(d.name): d for d in persisted if base_name(d.name) not in plan.written}
    return dict(_trigger(name, inputs, by_uri, read) for name in names)


def _trigger(
    name: str, inputs: Inputs, by_uri: dict[str, DatasetSpec], read: dict[str, DatasetSpec]
) -> tuple[str, DatasetSpec | None]:
    plan = inputs.plan
    pipeline = plan.snapshot.pipeline
    if "://" in name:
        name = object_uri(unquote(name)) or name
        if not (dataset := by_uri.get(name)):
            return name, None
    elif not (dataset := read.get(base_name(name))):
        raise PluginError(
            f"run_config.schedule_on_assets: '{name}' is neither a URI nor a persisted input "
            f"of the pipeline '{pipeline}'. {suggest(name, read)}"
        )
    if plan.snapshot.writers_name(dataset) in plan.written:
        raise PluginError(
            f"run_config.schedule_on_assets: the pipeline '{pipeline}' writes {name} itself, so "
            "each run would start another. Remove it."
        )
    _refuse_a_file_of_one_run(dataset, inputs)
    return asset_uris(dataset, inputs)[-1], dataset


def _has_a_dated_path(dataset: DatasetSpec, inputs: Inputs) -> bool:
    found = RUN_PARAMETER.findall(location_of(inputs.plan.snapshot.without_defaults(dataset)))
    return any(name in inputs.settings.macros for name, _ in found)


def _refuse_a_file_of_one_run(dataset: DatasetSpec, inputs: Inputs) -> None:
    snapshot = inputs.plan.snapshot
    writer = snapshot.writing_pipelines.get(snapshot.writers_name(dataset))
    readers = (task for task in inputs.plan.tasks if dataset.name in task.inputs)
    if writer and not all(
        outlives_the_run(dataset, task, inputs.plan, inputs.settings) for task in readers
    ):
        raise PluginError(
            f"run_config.schedule_on_assets: '{dataset.name}' is the local file {dataset.path}. "
            f"Each run of the pipeline '{writer}' writes its own, which this DAG cannot read. "
            "Point its catalog entry at shared storage, such as s3://, or give both DAGs one "
            "`volume.existing_claim`."
        )


def wait_for_other_dags(inputs: Inputs) -> Part:
    sensors: dict[str, DagTask] = {}
    for i, other in enumerate(inputs.settings.external_dependencies):
        task_id = f"wait_for_{other.dag_id}_{other.task_id}"
        if task_id in sensors or len(task_id) > 240:
            task_id = f"{task_id[:230]}-{digest([task_id, i])}"
        arguments = {
            "external_dag_id": other.dag_id,
            "external_task_id": other.task_id,
            "timeout": other.timeout * 60,
            "execution_delta": timedelta(minutes=other.execution_delta),
            "check_existence": other.check_existence,
            "mode": "reschedule",
        }
        sensors[task_id] = DagTask(
            SENSOR_OPERATOR, group="external_pipelines", arguments=without_empty(arguments)
        )
    return Part(sensors)
