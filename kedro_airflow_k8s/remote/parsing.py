"""Watches Airflow parse a DAG file, and prompts it to."""

import re
import time
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from kedro_airflow_k8s.contract.names import GENERATOR_TAG, HASH_HEADING
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote import upload
from kedro_airflow_k8s.remote.api import AirflowApi, ignoring
from kedro_airflow_k8s.remote.records import Dag, DagImportError
from kedro_airflow_k8s.remote.transport import Report, poll

_AIRFLOW_2_CACHE_SECONDS = 10
# Each prompt makes Airflow 3 fetch a whole bundle again, so the pauses between them grow.
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0


def hash_of(dag: Dag) -> str | None:
    # Tags and the source change up to 30 s before the tasks do; the documentation does not.
    match = re.search(rf"{HASH_HEADING}`([^`]+)`\s*$", dag.doc)
    return match[1] if match else None


def import_error_of(api: AirflowApi, file_name: str) -> DagImportError | None:
    return next((f for f in api.import_errors() if PurePosixPath(f.file).name == file_name), None)


def broken(error: DagImportError) -> PluginError:
    return PluginError(f"Airflow cannot import {error.file}: {error.cause}")


def _neighbours(api: AirflowApi, folder: str) -> list[Dag]:
    """A DAG of the bundle that `folder` belongs to, if that can be told.

    Asked to parse that DAG, Airflow 3 scans its bundle for new files.
    """
    dags: list[Dag] = []
    if api.http.major == 3:
        with ignoring(403):
            # A bundle that has versions, as one from git does, takes no uploads.
            dags = [dag for dag in api.dags() if not dag.bundle_version]
    if len({dag.bundle for dag in dags}) > 1:
        names = upload.names_in(folder)
        dags = [dag for dag in dags if _lies_in(dag, folder, names)]
    ours_last = sorted(dags, key=lambda dag: dag.tag(GENERATOR_TAG) is not None)
    return list({dag.bundle: dag for dag in ours_last}.values())


def _lies_in(dag: Dag, folder: str, names: Collection[str]) -> bool:
    """Whether the DAG's file seems to be in the folder, which holds `names`, or below it."""
    path = PurePosixPath(dag.file_in_bundle)
    is_its_folder = folder.rstrip("/").endswith(f"/{path.parent}") and path.name in names
    return is_its_folder or dag.file_in_bundle.partition("/")[0] in names


class ParseWatch:
    """Waits for a version of a DAG. Make it before an upload, so that it knows the old state.

    `folder` is where the file is uploaded to, or None if it gets to Airflow by other means.
    """

    def __init__(
        self, api: AirflowApi, dag_id: str, before: Dag | None, folder: str | None
    ) -> None:
        self._api = api
        self._dag_id = dag_id
        self._before = self._dag = before
        self._is_upload = folder is not None
        self._neighbours = _neighbours(api, folder) if folder and not before else []
        self._forbidden = False
        self._file_name = f"{dag_id}.py"
        self._old_error = import_error_of(api, self._file_name)
        self._sightings = {self._old_error.seen_at} if self._old_error else set()
        self._next_prompt, self._pause = 0.0, _FIRST_PAUSE

    def wait(self, is_wanted: Callable[[Dag], bool], timeout: float, report: Report) -> Dag | None:
        """The DAG, once a new run would get the wanted version. None if the time runs out."""
        before = self._before
        for dag in poll(lambda: self._check(is_wanted), timeout, report, longest_pause=2):
            if dag:
                if self._api.http.major == 2 and before and hash_of(before) != hash_of(dag):
                    # The scheduler may hold the version before for this long, and would drop the
                    # new tasks from the run.
                    time.sleep(_AIRFLOW_2_CACHE_SECONDS)
                return dag
        return None

    def reason(self) -> str:
        """What Airflow has instead."""
        dag = self._dag
        check = (
            "`output` is Airflow's DAG folder"
            if self._is_upload
            else "the DAG was compiled with these settings and options, and deployed"
        )
        if error := import_error_of(self._api, self._file_name):
            return f"it cannot import {error.file}: {error.cause}"
        if self._forbidden:
            return (
                f"it has no DAG '{self._dag_id}' that this login may read. Check that {check}, "
                "and that the login's role has that DAG, as `dag_args.access_control` can arrange."
            )
        if dag is None:
            return (
                f"it has no DAG '{self._dag_id}'. Check that {check}, and that its DAG processor "
                "is running. Unprompted, it finds new files every 5 minutes."
            )
        parsed = f"{dag.parsed_at:%Y-%m-%d %H:%M:%S %Z}" if dag.parsed_at else "an unknown time"
        return (
            f"it has {'another' if dag.usable else 'no working'} version of '{dag.dag_id}', "
            f"read from {dag.file} at {parsed}. Check that {check}, that no other file has the "
            "same DAG id, and that Airflow's DAG processor is running."
        )

    def _check(self, is_wanted: Callable[[Dag], bool]) -> Dag | None:
        dag, refusal = self._api.dag_if_allowed(self._dag_id)
        self._dag, self._forbidden = dag, refusal is not None
        parsed_before = self._before.parsed_at if self._before else None
        if dag and dag.parsed_at != parsed_before and dag.usable and is_wanted(dag):
            return dag
        if (error := import_error_of(self._api, self._file_name)) and self._is_new(error):
            raise broken(error)
        if time.monotonic() >= self._next_prompt:
            for known in [dag] if dag else self._neighbours:
                self._api.request_parse(known)
            self._next_prompt = time.monotonic() + self._pause
            self._pause = min(self._pause * 1.5, _LONGEST_PAUSE)
        return None

    def _is_new(self, error: DagImportError) -> bool:
        if self._old_error is None or error.trace != self._old_error.trace:
            return True
        # The first repeat of an old error may come from a parse that began before the upload.
        self._sightings.add(error.seen_at)
        # With no upload, the fixed file may arrive at any time.
        return self._is_upload and len(self._sightings) > 2
