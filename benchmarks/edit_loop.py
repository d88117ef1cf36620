"""`run-once -w` after a one-line edit, with shipped code, against one hand-written pod."""

import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from benchmarks.measuring import compared, in_turn
from kedro_airflow_k8s import AirflowConnection, PipelineJob
from tests.support.airflow_server import PASSWORD, AirflowServer
from tests.support.cluster import Cluster
from tests.support.project import Project
from tests.support.s3 import S3Server

_ONE_TASK = "pipeline = Pipeline([node(lambda: 'v0', None, 'out', name='only')])"
_BY_HAND = """\
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

with DAG("by_hand", schedule=None, is_paused_upon_creation=False) as dag:
    KubernetesPodOperator(
        task_id="run", namespace={namespace!r}, image={image!r}, arguments=["kedro", "run"]
    )
"""


def after_an_edit(folder: Path, repeats: int) -> Iterator[str]:
    """Ours is timed as a whole command, and theirs from its trigger to its end."""
    project = Project.create(folder / "edit-loop", _ONE_TASK)
    settings = {"DAG_PROCESSOR__REFRESH_INTERVAL": "5"}
    with Cluster() as cluster, S3Server() as s3, AirflowServer(3, settings=settings) as airflow:
        image = cluster.deploy(project)
        project.configure(
            {"host": airflow.url, "output": str(airflow.dags)},
            code={"ship": True},
            storage={"url": "s3://bucket/runs"},
            volume={"disabled": True},
            profile_defaults={"env": s3.admin.env(cluster.expose(s3.port))},
        )
        by_hand = _BY_HAND.format(namespace=cluster.namespace, image=image)
        (airflow.dags / "by_hand.py").write_text(by_hand)
        connection = AirflowConnection(airflow.url, username="admin", password=PASSWORD)
        while not connection.api.dag("by_hand"):
            time.sleep(1)
        versions = count()

        def ours() -> float:
            version = next(versions)
            project.edit("src/tiny/nodes.py", f"'v{version}'", f"'v{version + 1}'")
            start = time.monotonic()
            project.kedro("airflow-k8s", "run-once", "-w", env=airflow.login | s3.admin.env())
            seconds = time.monotonic() - start
            _say_time(PipelineJob.list("tiny", limit=1, connection=connection)[0], seconds)
            return seconds

        def theirs() -> float:
            job, start = (
                PipelineJob("By hand", dag_id="by_hand", connection=connection),
                time.monotonic(),
            )
            job.run(sync=False)
            while (state := job.state) != "success":
                assert state != "failed"
                time.sleep(0.25)
            _say_time(job, seconds := time.monotonic() - start)
            return seconds

        samples = in_turn(ours, theirs, repeats)
    yield compared("`run-once -w` after an edit, against a hand-written pod's run", *samples)


def _say_time(job: PipelineJob, seconds: float) -> None:
    run = job.status().run
    assert run.started and run.ended
    own = (run.ended - run.started).total_seconds()
    print(
        f"{job.dag_id}: {seconds:.1f} s, of which Airflow's run took {own:.1f} s", file=sys.stderr
    )
