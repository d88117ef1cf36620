"""One run of a compiled pipeline on Airflow, driven from Python."""

import builtins
import datetime
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kedro_airflow_k8s.contract.hashes import is_of_release_one
from kedro_airflow_k8s.contract.names import CONF_LOAD_VERSIONS, DEFAULT_PIPELINE
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.remote import calendar, deployment, job_options, retrying, runs
from kedro_airflow_k8s.remote.api import AirflowApi, ignoring
from kedro_airflow_k8s.remote.connection import AirflowConnection
from kedro_airflow_k8s.remote.logs import Failure, LogReader, failed_tasks, read_failure
from kedro_airflow_k8s.remote.parsing import hash_of
from kedro_airflow_k8s.remote.queues import ensure_pools_of
from kedro_airflow_k8s.remote.records import Run, TaskRun
from kedro_airflow_k8s.remote.transport import Unavailable, poll

_log = logging.getLogger(__name__)


class JobFailed(PluginError, RuntimeError):
    """The run ended as failed. `failures` has each failed task's `task_id`, `node` and `lines`."""

    def __init__(self, job_id: str, url: str, failures: Sequence[Failure]) -> None:
        causes = list(map(str, failures)) or ["No task failed: it was cancelled, or timed out."]
        super().__init__("\n".join([f"The run '{job_id}' failed.", *causes, f"See {url}"]))
        self.failures = tuple(failures)
        self.failed_tasks = [failure.task_id for failure in failures]


class JobTimeout(PluginError, TimeoutError):
    """The wait ended before the run did. The run goes on."""


@dataclass(frozen=True)
class JobStatus:
    """A run and its tasks at one moment, the tasks in the order of their start."""

    run: Run
    tasks: list[TaskRun]


class PipelineJob:
    """One run of a compiled DAG. Give either `template_path` or `dag_id`.

    Args:
        display_name: A name for people; it is stored with the run.
        template_path: A compiled DAG, as a path or any fsspec URL. `run` uploads it.
        dag_id: A DAG that Airflow already has.
        job_id: Airflow's run id; by default the DAG's or named pipeline's, and a timestamp.
        parameter_values: Overrides of Kedro parameters.
        labels: Kubernetes labels for the run's pods.
        pipeline_root: This run's store, in place of `storage.url`.
        enable_caching: Turns savepoints on or off for this run.
        to_outputs: Run only what these datasets need.
        date: The day to run for, which becomes the run's `ds`; by default today.
        load_versions: For versioned datasets by name, the version to load.
        connection: By default, that of the Kedro project in the current folder.
        report: Takes each notice; by default they are logged.
    """

    def __init__(
        self,
        display_name: str,
        template_path: str | Path | deployment.DagFile | None = None,
        *,
        dag_id: str | None = None,
        job_id: str | None = None,
        parameter_values: Mapping[str, object] | None = None,
        labels: Mapping[str, str] | None = None,
        pipeline_root: str | None = None,
        enable_caching: bool | None = None,
        to_outputs: Sequence[str] | None = None,
        date: datetime.date | str | None = None,
        load_versions: Mapping[str, str] | None = None,
        connection: AirflowConnection | None = None,
        report: Callable[[str], None] = _log.warning,
    ) -> None:
        if not (isinstance(display_name, str) and display_name.strip()):
            raise PluginError("A job needs a display name.")
        if bool(template_path) == bool(dag_id):
            raise PluginError("Give a job either template_path, a compiled DAG, or dag_id.")
        self.display_name = display_name
        self.dag_id = name = dag_id or ""
        self._file = deployment.DagFile.at(template_path) if template_path else None
        if self._file:
            header = self._file.header
            self.dag_id = header.dag_id
            name = header.dag_id if header.pipeline == DEFAULT_PIPELINE else header.pipeline
        self.job_id = (
            job_options.default_job_id(name)
            if job_id is None
            else job_options.checked_job_id(job_id)
        )
        self._conf = job_options.run_conf(
            parameter_values, labels, pipeline_root, enable_caching, to_outputs, load_versions
        )
        self._day = None if date is None else job_options.checked_day(date)
        self._connection = connection
        self._report = report
        self._run: Run | None = None

    @classmethod
    def get(
        cls,
        dag_id: str,
        job_id: str,
        *,
        connection: AirflowConnection | None = None,
        report: Callable[[str], None] = _log.warning,
    ) -> "PipelineJob":
        """The job of any run, also of one that the schedule or Airflow's UI started."""
        connection = connection or AirflowConnection.from_project()
        return cls._of(runs.existing_run(connection.api, dag_id, job_id), connection, report)

    @classmethod
    def list(
        cls,
        dag_id: str | None = None,
        *,
        state: str | None = None,
        limit: int | None = None,
        connection: AirflowConnection | None = None,
    ) -> builtins.list["PipelineJob"]:
        """The jobs of one DAG, or of all that this plugin compiled, newest first."""
        connection = connection or AirflowConnection.from_project()
        found = islice(runs.listed(connection.api, dag_id, state), limit)
        return [cls._of(run, connection, _log.warning) for run in found]

    def run(
        self,
        sync: bool = True,
        *,
        unpause: bool = False,
        drop_schedule: bool = False,
        force: bool = False,
        parse_timeout: float = deployment.PARSE_TIMEOUT,
    ) -> None:
        """Upload the DAG if it is a file, start the run and, with `sync`, wait for it.

        Args:
            unpause: Unpause the DAG even though that starts its schedule or its earlier runs.
            drop_schedule: Replace a DAG that has a schedule with one that has none.
            force: Replace the DAG file of another pipeline or project.
            parse_timeout: Seconds that Airflow may take to load the uploaded file.
        """
        if self._run:
            raise PluginError(f"The job '{self.job_id}' has run already. Make a new job.")
        api, consent = self._api, deployment.Consent(unpause, drop_schedule, force)
        # A login that has only some DAGs is refused until Airflow has loaded this one.
        with ignoring(403):
            if api.run(self.dag_id, self.job_id):
                raise runs.id_is_taken(self.dag_id, self.job_id)
        if self._file is None:
            dag = deployment.usable_dag(api, self.dag_id)
            ensure_pools_of(api, self.dag_id, self._connected.pool_sizes, self._report)
        elif folder := self._connected.dag_folder:
            file = self._file
            dag, version = deployment.deploy(
                api, file, folder, consent, parse_timeout, self._report
            )
            self._conf |= job_options.version_conf(version, file.shipment)
        else:
            raise PluginError(
                "A DAG file must be uploaded, and Airflow's DAG folder is not known. Set `output` "
                "in airflow-k8s.yaml, or the connection's dag_folder."
            )
        dates = calendar.dates_of_day(api, dag, self._day) if self._day else None
        calendar.refuse_outside_the_dag(dag, dates["logical_date"] if dates else api.http.now())
        if CONF_LOAD_VERSIONS in self._conf and is_of_release_one(hash_of(dag) or ""):
            raise PluginError(
                f"The DAG '{self.dag_id}' is of release 1.0, and would load the latest versions. "
                "Deploy it again."
            )
        deployment.unpause(api, dag, consent, self._report)
        if others := [run.run_id for run in api.runs(self.dag_id, ["running"])]:
            self._report(f"Still running: {some(others)}. This run may have to wait its turn.")
        # A sensor looks for the other DAG's run at this one's logical date.
        exact = bool(dates) and api.task_graph(self.dag_id).has_sensors
        self._run = runs.start(
            api, self.dag_id, self.job_id, self.display_name, self._conf, self._report, dates, exact
        )
        if sync:
            self.wait()

    def wait(self, timeout: float | None = None) -> None:
        """Return when the run has succeeded; raise JobFailed, or JobTimeout after `timeout` s."""
        self._mention_pause()
        for run in poll(self._refresh, timeout, self._report, longest_pause=10):
            if run.state == "failed":
                raise JobFailed(self.job_id, self.url, self.failures())
            if run.finished:
                return
        raise JobTimeout(
            f"The run '{self.job_id}' is still {self._started.state}, and goes on. See {self.url}"
        )

    def watch(self, timeout: float | None = None) -> Iterator[JobStatus]:
        """Yield the status every few seconds, until the run or `timeout` ends."""
        self._mention_pause()
        for status in poll(self.status, timeout, self._report, longest_pause=3):
            yield status
            if status.run.finished:
                return

    def status(self) -> JobStatus:
        # The run comes first: once it has ended, the tasks that are read after it are final.
        run = self._refresh()
        return JobStatus(run, runs.in_order(self._api.tasks(self.dag_id, self.job_id)))

    @property
    def state(self) -> str:
        """queued, running, success or failed, as Airflow says now."""
        return self._refresh().state

    @property
    def has_failed(self) -> bool:
        return self.state == "failed"

    @property
    def url(self) -> str:
        """The run's page in Airflow's UI."""
        run = self._started
        return self._api.run_url(run.dag_id, run.run_id)

    def failures(self) -> builtins.list[Failure]:
        """Why each failed task failed."""
        return [read_failure(self._api, task) for task in failed_tasks(self.status().tasks)]

    def logs(self, task_id: str | None = None, follow: bool = False) -> Iterator[tuple[str, str]]:
        """Yield (task id, line) from each task's latest try; with `follow`, to the end."""
        self._refresh()
        reader = LogReader(self._api)

        def read() -> tuple[bool, builtins.list[TaskRun]]:
            status = self.status()
            tasks = runs.chosen(status.tasks, task_id)
            return status.run.finished or all(task.finished for task in tasks), tasks

        return reader.stream(read, follow, self._report)

    def cancel(self) -> None:
        """Stop the run's work, which removes its pods. After any clean-up, it ends as failed."""
        run = self._refresh()
        if runs.cancel(self._api, run, self._report):
            self._mention_pause()

    def retry(self, sync: bool = True, *, unpause: bool = False) -> builtins.list[str]:
        """Run again what did not succeed in a failed run, and return those tasks' ids."""
        run = self._refresh()
        tasks = retrying.tasks_to_retry(self._api, run)
        retrying.run_again(self._api, run, tasks, unpause, self._report)
        if sync:
            self.wait()
        return sorted(tasks)

    def load(self, name: str) -> object:
        """The value of a dataset that the run wrote. It needs the project, for its catalog."""
        # These import Kedro, which a job does without otherwise.
        from kedro_airflow_k8s.remote.run_catalog import load_result

        status = self.status()
        return load_result(name, status.run, status.tasks, self._connected, self._report)

    def __repr__(self) -> str:
        return f"PipelineJob({self.display_name!r}, dag_id={self.dag_id!r}, job_id={self.job_id!r})"

    @classmethod
    def _of(
        cls, run: Run, connection: AirflowConnection, report: Callable[[str], None]
    ) -> "PipelineJob":
        job = cls(run.display_name, dag_id=run.dag_id, connection=connection, report=report)
        job.job_id, job._run = run.run_id, run
        return job

    @property
    def _connected(self) -> AirflowConnection:
        self._connection = self._connection or AirflowConnection.from_project()
        return self._connection

    @property
    def _api(self) -> AirflowApi:
        return self._connected.api

    @property
    def _started(self) -> Run:
        if self._run is None:
            raise PluginError(f"The job '{self.job_id}' has not run yet. Call run() first.")
        return self._run

    def _mention_pause(self) -> None:
        if self._started.finished:
            return
        with suppress(Unavailable):
            if (dag := self._api.dag(self.dag_id)) and dag.paused:
                self._report(f"The DAG '{dag.dag_id}' is paused, so the run goes no further.")

    def _refresh(self) -> Run:
        run = self._started
        self._run = runs.existing_run(self._api, run.dag_id, run.run_id)
        return self._run
