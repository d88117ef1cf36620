"""`connect`: each task is an ordinary pod, whose Spark session is on a Spark Connect server."""

from collections.abc import Iterator, Sequence

from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.data import mounted_elsewhere, outlives_the_run
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.spark.backend import SparkBackend
from kedro_airflow_k8s.workflow.part import Inputs, Part
from kedro_airflow_k8s.workflow.pods import pod_tasks

_DATABRICKS_FOLDERS = ("/Volumes/", "/dbfs/")


class ConnectBackend(SparkBackend):
    keys_read = frozenset({"credentials"})

    def make_jobs(self, inputs: Inputs, tasks: Sequence[Task], project: Project) -> Part:
        return pod_tasks(inputs, tasks)

    def check_tasks(self, plan: Plan, tasks: Sequence[Task]) -> Iterator[Finding]:
        if "spark.remote" in self.spark.conf:
            yield Finding(
                "run_config.spark.conf: spark.remote would be written into the DAG file, with any "
                "token. Remove it, and name the server in `spark.credentials`.",
                fatal=True,
            )
        settings, unseen, unmounted = self.settings, set(), set()
        for task in plan.tasks:
            for dataset in map(plan.datasets.__getitem__, (*task.inputs, *task.outputs)):
                if dataset.local and dataset.spark:
                    # Whether the server mounts a lasting volume, only the task can find out.
                    if not outlives_the_run(dataset, task, plan, settings):
                        unseen.add(dataset.name)
                elif (
                    dataset.local
                    and str(dataset.path).startswith(_DATABRICKS_FOLDERS)
                    and not mounted_elsewhere(dataset, task, plan, settings)
                ):
                    unmounted.add(dataset.name)
        if unseen:
            yield Finding(
                f"The Spark Connect server cannot see the local files of {some(unseen)}. Point "
                "these catalog entries at shared storage, such as s3:// or /Volumes, or set "
                "`volume.existing_claim` to a claim that the server mounts at the same path.",
                fatal=True,
            )
        if unmounted:
            yield Finding(
                f"{some(unmounted)} are not Spark datasets, so they are opened in the task's pod, "
                "where /Volumes and /dbfs are not those of Databricks. Use a Spark dataset, or a "
                "URL such as s3://."
            )
        handed = plan.spark_handoffs
        if handed and not (settings.storage.url or settings.volume.existing_claim):
            yield Finding(
                f"{some(handed)} pass in memory between Spark tasks, and the Spark Connect server "
                "cannot see the run's volume. Set `storage.url` to a store that the pods and the "
                "server both reach.",
                fatal=True,
            )
