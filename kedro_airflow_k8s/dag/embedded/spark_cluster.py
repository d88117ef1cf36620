"""The life of a Spark cluster in a cloud, and of a task's job on it.

Nothing is remembered between tasks or tries: clusters and jobs are found again by their names.
The three operators are mixed into a provider's own, whose `execute` makes the request.
"""

import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from airflow.providers.common.compat.sdk import AirflowException, BaseOperator

from kedro_airflow_k8s.dag.embedded.run import KedroProject, run_labels, short_hash
from kedro_airflow_k8s.dag.embedded.spark_order import spark_order

# EMR allows a step 10,240 characters in all.
INLINE_ORDER = 4000
FAILED_POLLS = 10


class Progress(NamedTuple):
    state: str
    """`waiting`, `done`, `cancelled` or `failed`. A cluster is done when it can take jobs."""
    detail: str = ""


class SparkJob(NamedTuple):
    id: str
    name: str
    state: str


class SparkCluster:
    """With `existing`, that cluster is used, and none is created or ended."""

    def __init__(
        self, name: str, orders: str, poll_seconds: int, existing: str | None = None
    ) -> None:
        self.name = name
        self.orders = orders
        self.poll_seconds = poll_seconds
        self.existing = existing

    def of_run(self, context: Any) -> dict[str, str]:
        """The name of each live cluster that the run created, by its id."""
        raise NotImplementedError

    def find_existing(self) -> str:
        raise NotImplementedError

    def create(self, name: str, context: Any) -> str:
        raise NotImplementedError

    def progress(self, cluster: str) -> Progress:
        raise NotImplementedError

    def end(self, cluster: str) -> None:
        raise NotImplementedError

    def jobs(self, cluster: str, context: Any) -> list[SparkJob]:
        """At least those of this run."""
        raise NotImplementedError

    def job_progress(self, cluster: str, job: str) -> Progress:
        raise NotImplementedError

    def cancel(self, cluster: str, job: str) -> None:
        raise NotImplementedError

    def store(self, url: str, content: str | None) -> None:
        """Write a file, or with None delete it."""
        raise NotImplementedError

    def name_for(self, context: Any) -> str:
        return f"{self.name}-{run_labels(context)['kedro-airflow-k8s/run']}"

    def shared(self, context: Any) -> str | None:
        """The cluster that the run's tasks have in common, if it is there."""
        wanted = self.name_for(context)
        return next((key for key, name in self.of_run(context).items() if name == wanted), None)

    def wait(self, log: Any, what: str, ask: Callable[[], Progress]) -> Progress:
        """For as long as it takes. An outage of the API is not a failure of the job."""
        failures, last = 0, None
        while True:
            try:
                progress, failures = ask(), 0
            except AirflowException:
                raise
            except Exception as error:
                if (failures := failures + 1) == FAILED_POLLS:
                    raise
                progress = Progress("waiting", f"no answer ({error})")
            if progress != last:
                log.info("%s: %s", what, progress.detail)
            if (last := progress).state != "waiting":
                return progress
            time.sleep(self.poll_seconds)

    def wait_until_ready(self, log: Any, cluster: str) -> None:
        progress = self.wait(log, f"Cluster {cluster}", lambda: self.progress(cluster))
        if progress.state != "done":
            raise AirflowException(f"The cluster {cluster} cannot take jobs: {progress.detail}")

    def end_after_timeout(self, context: Any) -> None:
        """The DAG's failure callback: `dagrun_timeout` skips the task that ends the cluster."""
        if context.get("reason") == "timed_out":
            for cluster in self.of_run(context):
                self.end(cluster)


class ClusterOperator(BaseOperator):
    template_fields = ()

    def __init__(self, *, project: KedroProject, cluster: SparkCluster, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.project = project
        self.cluster = cluster
        self.running_in: Any = None


class CreatesCluster(ClusterOperator):
    def aim(self, name: str, context: Any) -> None:
        raise NotImplementedError

    def id_from(self, answer: Any) -> str:
        return str(answer)

    def execute(self, context: Any) -> str | None:
        if not self.project.has_work(self.task_id, context):
            return None
        self.running_in = context
        try:
            if not (cluster := self.cluster.shared(context)):
                self.aim(self.cluster.name_for(context), context)
                cluster = self.id_from(super().execute(context))
            self.cluster.wait_until_ready(self.log, cluster)
        finally:
            self.running_in = None
        return cluster

    def on_kill(self) -> None:
        if self.running_in and (cluster := self.cluster.shared(self.running_in)):
            self.cluster.end(cluster)


class EndsClusters(ClusterOperator):
    def aim(self, cluster: str) -> None:
        raise NotImplementedError

    def execute(self, context: Any) -> None:
        if self.project.has_work(self.task_id, context):
            for cluster in self.cluster.of_run(context):
                self.aim(cluster)
                super().execute(context)


class SubmitsJob(ClusterOperator):
    def __init__(self, *, spec: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.submitted: tuple[str, str] | None = None
        self.killed = False

    def aim(self, cluster: str, name: str, order: str, context: Any) -> None:
        raise NotImplementedError

    def id_from(self, answer: Any) -> str:
        return str(answer)

    def execute(self, context: Any) -> str | None:
        if not self.project.has_work(self.task_id, context):
            return None
        order, secret = spark_order(self.project, self, self.spec, context)
        key = short_hash(self.dag_id, context["run_id"], self.task_id)
        self.running_in, self.killed = context, False
        with ExitStack() as afterwards:
            afterwards.callback(setattr, self, "running_in", None)
            cluster = self.obtain_cluster(key, afterwards, context)
            self.cluster.wait_until_ready(self.log, cluster)
            url = f"{self.cluster.orders}/{key}"
            # Whoever may list the cluster's jobs can read their arguments.
            if in_a_file := secret or len(order) > INLINE_ORDER:
                self.cluster.store(url, order)
                afterwards.callback(self.forget, url)
            job, progress = self.run_job(cluster, key, url if in_a_file else order, context)
        if progress.state != "done":
            raise AirflowException(f"The job {job} on {cluster} did not succeed: {progress.detail}")
        return job

    def obtain_cluster(self, key: str, afterwards: ExitStack, context: Any) -> str:
        if self.cluster.existing:
            return self.cluster.find_existing()
        stem = f"{self.cluster.name_for(context)}-{key[:6]}"
        live = self.cluster.of_run(context)
        cluster = next((each for each, name in live.items() if name.startswith(stem)), None)
        if not cluster and (shared := self.cluster.shared(context)):
            return shared
        # Clearing a failed task runs neither the task that creates nor the one that ends.
        self.log.info("The run's cluster is gone. This task uses one of its own, and ends it.")
        cluster = cluster or self.cluster.create(f"{stem}-{context['ti'].try_number}", context)
        afterwards.callback(self.cluster.end, cluster)
        return cluster

    def run_job(self, cluster: str, key: str, order: str, context: Any) -> tuple[str, Progress]:
        # Tries share a round until somebody clears the task, which raises `max_tries`.
        ti = context["ti"]
        round_ = short_hash(str(ti.max_tries), str(context["dag_run"].start_date))[:6]
        stem = f"{re.sub('[^A-Za-z0-9]+', '-', self.task_id)[:60]}_{key}_"
        for job in self.cluster.jobs(cluster, context):
            if job.name.startswith(stem + round_) and job.state in ("waiting", "done"):
                self.log.info("An earlier try submitted the job %s. Taking it over.", job.id)
                progress = self.follow(cluster, job.id)
                if progress.state != "cancelled" or self.killed:
                    return job.id, progress
            elif job.name.startswith(stem) and job.state == "waiting":
                self.log.info("The job %s is from before the task was cleared.", job.id)
                self.cluster.cancel(cluster, job.id)
                self.follow(cluster, job.id)
        name = f"{stem}{round_}_{ti.try_number}"
        self.aim(cluster, name, order, context)
        submitted = self.id_from(super().execute(context))
        self.submitted = cluster, submitted
        # boto repeats a request whose answer was lost, and EMR then has the step twice.
        for job in self.cluster.jobs(cluster, context):
            if job.name == name and job.id != submitted and job.state == "waiting":
                self.cluster.cancel(cluster, job.id)
        return submitted, self.follow(cluster, submitted)

    def follow(self, cluster: str, job: str) -> Progress:
        self.submitted = cluster, job
        return self.cluster.wait(
            self.log, f"Job {job}", lambda: self.cluster.job_progress(cluster, job)
        )

    def forget(self, url: str) -> None:
        try:
            self.cluster.store(url, None)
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
            if (context := self.running_in) and not self.cluster.existing:
                mine = self.submitted and self.submitted[1]
                for cluster in self.cluster.of_run(context):
                    jobs = self.cluster.jobs(cluster, context)
                    if all(job.id == mine or job.state != "waiting" for job in jobs):
                        self.cluster.end(cluster)
