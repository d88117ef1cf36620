"""Gets a DAG file from its upload to the point where a new run is sure to have its tasks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from kedro_airflow_k8s.contract.hashes import plan_part
from kedro_airflow_k8s.contract.header import Header, read_header
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.files.urls import Artifact
from kedro_airflow_k8s.remote import upload
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.ownership import refuse_to_replace_another
from kedro_airflow_k8s.remote.parsing import ParseWatch, broken, hash_of, import_error_of
from kedro_airflow_k8s.remote.queues import ensure_pools
from kedro_airflow_k8s.remote.records import Dag, Fields
from kedro_airflow_k8s.remote.shipping import Shipment
from kedro_airflow_k8s.remote.transport import Report

PARSE_TIMEOUT = 420.0
"""Seconds to wait. Airflow looks for new files every 300 s, and keeps a version for 30 s."""
SHORT_PARSE_TIMEOUT = 60.0
"""For a command that can go on without the new version."""


@dataclass(frozen=True)
class Consent:
    """What the user allows besides the one run."""

    unpause: bool = False
    drop_schedule: bool = False
    replace_another: bool = False


@dataclass(frozen=True)
class DagFile:
    source: bytes
    header: Header
    artifacts: Mapping[str, Artifact] = field(default_factory=dict)
    """Other files that the DAG needs, by the URL that it expects them at."""
    shipment: Shipment | None = None
    """Its code, if that is shipped. The run then names the archive itself."""

    @classmethod
    def at(cls, place: "str | Path | DagFile") -> "DagFile":
        if isinstance(place, DagFile):
            return place
        if (source := upload.read_file(str(place))) is None:
            raise PluginError(
                f"There is no file {upload.without_login(str(place))}. "
                "Make it with `kedro airflow-k8s compile`."
            )
        return cls(source, read_header(source.decode(errors="replace")))


def deploy(
    api: AirflowApi, file: DagFile, folder: str, consent: Consent, timeout: float, report: Report
) -> tuple[Dag, Fields]:
    """Upload the DAG, and return once Airflow serves it, or one that differs only in shipped code.

    Also returns what a worker needs to tell whether its copy of the file is that version.
    """
    header = file.header
    target = upload.dag_file_url(folder, header.dag_id)
    shown = upload.without_login(target)
    (before, refusal), replaced = api.dag_if_allowed(header.dag_id), upload.read_file(target)
    if refusal and replaced not in (None, file.source):
        raise PluginError(
            f"{refusal} {shown} may be someone else's, and is left as it is. Use another "
            "--dag-name, or replace it with `upload-pipeline`."
        )
    if not consent.replace_another:
        refuse_to_replace_another(replaced, file.source, target)
    if not consent.drop_schedule:
        _refuse_to_drop_schedule(header, before, replaced)
    if before and before.paused and not consent.unpause:
        _refuse_to_start_backlog(api, before.dag_id, scheduled=header.scheduled)
    ensure_pools(api, header.pools, report)
    for url, artifact in file.artifacts.items():
        upload.write_file(url, artifact.content, **artifact.options)
    if file.shipment:
        report(file.shipment.upload())
    plan, old = plan_part(header.hash), upload.header_of(replaced)
    version = {
        "plan": plan,
        "replaced": old and plan_part(old.hash),
        "at": api.http.now().timestamp(),
    }
    if before and before.usable and (served := hash_of(before)):
        if replaced == file.source and served == header.hash:
            return before, version
        if file.shipment and version["replaced"] == plan == plan_part(served):
            report("The DAG file stays as it is: the run brings its own code.")
            return before, version
    watch = ParseWatch(api, header.dag_id, before, folder)
    if file.shipment:
        file.shipment.note_deployed()
    upload.write_file(target, file.source)
    report(f"Uploaded {shown}. Waiting for Airflow to load it.")
    if dag := watch.wait(lambda dag: hash_of(dag) == header.hash, timeout, report):
        return dag, version
    raise PluginError(
        f"Airflow did not load {shown} within {timeout:g} s, so no run was started: "
        + watch.reason()
    )


def await_version(
    api: AirflowApi, dag_id: str, is_wanted: Callable[[Dag], bool], timeout: float, report: Report
) -> None:
    """Return once Airflow serves a version of the DAG that gets there by other means."""
    before, _ = api.dag_if_allowed(dag_id)
    if before and before.usable and is_wanted(before):
        return
    report(f"Waiting for Airflow to load this version of '{dag_id}'.")
    watch = ParseWatch(api, dag_id, before, None)
    if not watch.wait(is_wanted, timeout, report):
        raise PluginError(
            f"Airflow did not load this version within {timeout:g} s, so no run was started: "
            + watch.reason()
        )


def await_upload(api: AirflowApi, dag_id: str, folder: str | None, report: Report) -> None:
    """Give Airflow time to load the DAG's file in `folder`, if it has not loaded that version."""
    header = None
    with suppress(PluginError):
        header = upload.deployed_header(folder, dag_id)
    if not header:
        return
    wanted, (before, refusal) = header.hash, api.dag_if_allowed(dag_id)
    if refusal or (before and hash_of(before) == wanted):
        return
    report(f"Waiting for Airflow to load the latest upload of '{dag_id}'.")
    watch = ParseWatch(api, dag_id, before, folder)
    if not watch.wait(lambda dag: hash_of(dag) == wanted, SHORT_PARSE_TIMEOUT, report):
        report(f"Airflow has not loaded it within {SHORT_PARSE_TIMEOUT:g} s: {watch.reason()}")


def usable_dag(api: AirflowApi, dag_id: str) -> Dag:
    dag = api.dag(dag_id)
    if dag and dag.usable:
        return dag
    if error := import_error_of(api, PurePosixPath(dag.file).name if dag else f"{dag_id}.py"):
        raise broken(error)
    raise no_such_dag(api, dag_id)


def no_such_dag(api: AirflowApi, dag_id: str) -> PluginError:
    return PluginError(
        f"Airflow at {api.http.host} has no DAG '{dag_id}'. "
        "See `kedro airflow-k8s list-pipelines`, or upload it with `upload-pipeline`."
    )


def unpause(api: AirflowApi, dag: Dag, consent: Consent, report: Report) -> None:
    """Unpause the DAG if it is paused, since it would leave a new run queued for ever."""
    if dag.paused:
        if not consent.unpause:
            _refuse_to_start_backlog(api, dag.dag_id, scheduled=dag.schedule is not None)
        api.set_paused(dag.dag_id, False)
        report(f"Unpaused the DAG '{dag.dag_id}'.")


def _refuse_to_drop_schedule(header: Header, dag: Dag | None, replaced: bytes | None) -> None:
    if header.scheduled:
        return
    # Airflow may not have read the file yet, or may be behind it.
    old = upload.header_of(replaced)
    scheduled = old.scheduled if old else bool(dag and dag.schedule and (dag.usable or replaced))
    if scheduled:
        raise PluginError(
            f"The DAG '{header.dag_id}' is deployed with a schedule, which this upload would "
            f"remove. Run beside it under another name (--dag-name {header.dag_id}-once), or "
            "allow that with --drop-schedule (in Python, drop_schedule=True)."
        )


def _refuse_to_start_backlog(api: AirflowApi, dag_id: str, *, scheduled: bool) -> None:
    waiting = [run.run_id for run in api.runs(dag_id, ("queued", "running"))]
    if waiting or scheduled:
        backlog = f"its unfinished runs ({some(waiting)})" if waiting else "its schedule"
        raise PluginError(
            f"The DAG '{dag_id}' is paused, and unpausing it would also start {backlog}. "
            "Allow that with --unpause (in Python, unpause=True)"
            + (", or end them with `kedro airflow-k8s runs cancel`." if waiting else ".")
        )
