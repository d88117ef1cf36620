"""Creates a Spark cluster in a cloud, runs a task's job on it, and ends it.

Nothing is remembered between tasks or tries: clusters and jobs are found again by their names.
"""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from logging import Logger
from typing import Any, Literal, NamedTuple

from kedro_airflow_k8s.contract.features import Cluster
from kedro_airflow_k8s.contract.names import RUN_LABEL
from kedro_airflow_k8s.contract.workflow import Arguments
from kedro_airflow_k8s.operators.base import KedroOperator
from kedro_airflow_k8s.operators.compat import AirflowException, Context
from kedro_airflow_k8s.operators.project import Extension, KedroProject
from kedro_airflow_k8s.operators.this_run import run_labels, short_hash

# EMR allows a step 10,240 characters in all.
LONGEST_ARGUMENT = 4000
FAILED_POLLS = 10

State = Literal["waiting", "done", "cancelled", "failed"]


class Status(NamedTuple):
    state: State  # a cluster is done when it can take jobs
    detail: str = ""


class SparkJob(NamedTuple):
    id: str
    name: str
    state: State


class SparkCluster(Extension[Cluster], ABC):
    """One cloud's API for Spark clusters and their jobs."""

    @abstractmethod
    def of_run(self, context: Context) -> dict[str, str]:
        """The name of each live cluster that the run created, by its id."""

    @abstractmethod
    def find(self, name: str) -> str:
        """The id of the running cluster that has this name or id."""

    @abstractmethod
    def create(self, name: str, context: Context) -> str:
        """Ask for a cluster, and return its id."""

    @abstractmethod
    def status(self, cluster: str) -> Status: ...

    @abstractmethod
    def end(self, cluster: str, wait: bool = False) -> None:
        """End the cluster. With `wait`, return only when its name can be used again."""

    @abstractmethod
    def submit(
        self, cluster: str, name: str, job: Arguments, argument: str, context: Context
    ) -> str:
        """Start the job with one argument, and return its id."""

    @abstractmethod
    def jobs(self, cluster: str, context: Context) -> list[SparkJob]:
        """The cluster's jobs, or at least those of this run."""

    @abstractmethod
    def job_status(self, cluster: str, job: str) -> Status: ...

    @abstractmethod
    def cancel(self, cluster: str, job: str) -> None: ...

    @abstractmethod
    def write_file(self, url: str, content: str) -> None: ...

    @abstractmethod
    def delete_file(self, url: str) -> None: ...

    def name_for(self, context: Context) -> str:
        return f"{self.settings.name}-{run_labels(context)[RUN_LABEL]}"

    def run_cluster(self, context: Context) -> str | None:
        """The id of the cluster that the run created for all of its tasks, if it is live."""
        wanted = self.name_for(context)
        return next((key for key, name in self.of_run(context).items() if name == wanted), None)

    def wait(self, log: Logger, what: str, ask: Callable[[], Status]) -> Status:
        """Poll until the state is no longer `waiting`. A short outage of the API is retried."""
        failures, last = 0, None
        while True:
            try:
                status, failures = ask(), 0
            except AirflowException:
                raise
            except Exception as error:
                if (failures := failures + 1) == FAILED_POLLS:
                    raise
                status = Status("waiting", f"no answer ({error})")
            if status != last:
                log.info("%s: %s", what, status.detail)
            if (last := status).state != "waiting":
                return status
            time.sleep(self.settings.poll_seconds)

    def wait_until_ready(self, log: Logger, cluster: str) -> None:
        status = self.wait(log, f"Cluster {cluster}", lambda: self.status(cluster))
        if status.state != "done":
            raise AirflowException(f"The cluster {cluster} cannot take jobs: {status.detail}")

    def edit_dag(self, arguments: dict[str, Any]) -> None:
        def end_after_timeout(context: Context) -> None:
            # `dagrun_timeout` skips the task that ends the cluster.
            for cluster in self.of_run(context) if context.get("reason") == "timed_out" else ():
                self.end(cluster)

        if not self.settings.existing:
            arguments.setdefault("on_failure_callback", []).append(end_after_timeout)


class ClusterOperator(KedroOperator):
    running_in: Context | None = None  # set while `execute` runs, for `on_kill`

    @property
    def cluster(self) -> SparkCluster:
        return self.project.extension(SparkCluster)  # type: ignore[type-abstract]


class CreateClusterOperator(ClusterOperator):
    """Creates the run's cluster, unless an earlier try did, and waits until it is ready."""

    def execute(self, context: Context) -> str | None:
        if not self.project.has_work(self.task_id, context):
            return None
        api, self.running_in = self.cluster, context
        try:
            cluster = api.run_cluster(context) or api.create(api.name_for(context), context)
            try:
                api.wait_until_ready(self.log, cluster)
            except AirflowException:
                # A retry needs a new cluster.
                api.end(cluster, wait=True)
                raise
        finally:
            self.running_in = None
        return cluster

    def on_kill(self) -> None:
        if self.running_in and (cluster := self.cluster.run_cluster(self.running_in)):
            self.cluster.end(cluster)


class DeleteClusterOperator(ClusterOperator):
    """Ends every cluster that the run created."""

    def execute(self, context: Context) -> None:
        if self.project.has_work(self.task_id, context):
            for cluster in self.cluster.of_run(context):
                self.log.info("Ending the cluster %s", cluster)
                self.cluster.end(cluster, wait=True)


class SparkJobOperator(ClusterOperator):
    """Runs a task's Kedro nodes as a job on the cluster, and waits for it."""

    def __init__(self, *, job: Arguments, project: KedroProject, **kwargs: object) -> None:
        super().__init__(project=project, **kwargs)
        self.job = job
        self.submitted: tuple[str, str] | None = None
        self.killed = False

    def execute(self, context: Context) -> str | None:
        if not self.project.has_work(self.task_id, context):
            return None
        argument = self.project.job_argument(self.task_id, context)
        key = short_hash(self.dag_id, context["run_id"], self.task_id)
        self.running_in, self.killed = context, False
        with ExitStack() as afterwards:
            afterwards.callback(setattr, self, "running_in", None)
            cluster = self.obtain_cluster(key, afterwards, context)
            self.cluster.wait_until_ready(self.log, cluster)
            url = f"{self.cluster.settings.argument_folder}/{key}"
            # Whoever may list the cluster's jobs can read their arguments.
            is_secret = self.project.has_secrets(self.task_id, context)
            if in_a_file := is_secret or len(argument) > LONGEST_ARGUMENT:
                self.cluster.write_file(url, argument)
                afterwards.callback(self.delete_file, url)
            job, status = self.run_job(cluster, key, url if in_a_file else argument, context)
        if status.state != "done":
            raise AirflowException(f"The job {job} on {cluster} did not succeed: {status.detail}")
        return job

    def obtain_cluster(self, key: str, afterwards: ExitStack, context: Context) -> str:
        if existing := self.cluster.settings.existing:
            return self.cluster.find(existing)
        stem = f"{self.cluster.name_for(context)}-{key[:6]}"
        live = self.cluster.of_run(context)
        cluster = next((each for each, name in live.items() if name.startswith(stem)), None)
        if not cluster and (common := self.cluster.run_cluster(context)):
            return common
        # Clearing a failed task runs neither the task that creates nor the one that ends.
        self.log.info("The run's cluster is gone. This task uses one of its own, and ends it.")
        cluster = cluster or self.cluster.create(f"{stem}-{context['ti'].try_number}", context)
        afterwards.callback(self.cluster.end, cluster)
        return cluster

    def run_job(
        self, cluster: str, key: str, argument: str, context: Context
    ) -> tuple[str, Status]:
        # A retry takes over the job, and a clear, which raises `max_tries`, starts a new one.
        ti = context["ti"]
        attempts = short_hash(str(ti.max_tries), str(context["dag_run"].start_date))[:6]
        stem = f"{re.sub('[^A-Za-z0-9]+', '-', self.task_id)[:60]}_{key}_"
        for job in self.cluster.jobs(cluster, context):
            if job.name.startswith(stem + attempts) and job.state in ("waiting", "done"):
                self.log.info("An earlier try submitted the job %s. Taking it over.", job.id)
                status = self.follow(cluster, job.id)
                if status.state != "cancelled" or self.killed:
                    return job.id, status
            elif job.name.startswith(stem) and job.state == "waiting":
                self.log.info("The job %s is from before the task was cleared.", job.id)
                self.cluster.cancel(cluster, job.id)
                self.follow(cluster, job.id)
        name = f"{stem}{attempts}_{ti.try_number}"
        submitted = self.cluster.submit(cluster, name, self.job, argument, context)
        self.submitted = cluster, submitted

        def cancel_copies() -> Status:
            # boto repeats a request whose answer was lost, and EMR then has the step twice.
            for job in self.cluster.jobs(cluster, context):
                if job.name == name and job.id != submitted and job.state == "waiting":
                    self.cluster.cancel(cluster, job.id)
            return Status("done", "submitted")

        # The job is live by now, so an outage must not fail the task.
        self.cluster.wait(self.log, f"Job {submitted}", cancel_copies)
        return submitted, self.follow(cluster, submitted)

    def follow(self, cluster: str, job: str) -> Status:
        self.submitted = cluster, job
        return self.cluster.wait(
            self.log, f"Job {job}", lambda: self.cluster.job_status(cluster, job)
        )

    def delete_file(self, url: str) -> None:
        try:
            self.cluster.delete_file(url)
        except Exception as error:
            self.log.warning("%s may hold secrets, and could not be deleted: %s", url, error)

    def on_kill(self) -> None:
        self.killed = True
        try:
            if self.submitted:
                self.cluster.cancel(*self.submitted)
        finally:
            # After `execution_timeout`, `execute` is over and the run goes on. A signal may mean
            # that the run was marked failed, which skips the task that ends the cluster.
            if (context := self.running_in) and not self.cluster.settings.existing:
                mine = self.submitted and self.submitted[1]
                for cluster in self.cluster.of_run(context):
                    jobs = self.cluster.jobs(cluster, context)
                    if all(job.id == mine or job.state != "waiting" for job in jobs):
                        self.cluster.end(cluster)
