"""Whole runs under a real scheduler, with `init`'s settings, against DAGs written by hand."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import compared, faster_by, in_turn
from kedro_airflow_k8s import AirflowConnection, PipelineJob
from tests.support.airflow_server import PASSWORD, AirflowServer
from tests.support.cluster import Cluster
from tests.support.project import Project

_CHAINS = """
    def step(total=0):
        return total + 1

    pipeline = Pipeline([
        node(step, f"c{c}_{i - 1}" if i else None, f"c{c}_{i}", name=f"step_{c}_{i}")
        for c in range(5)
        for i in range(10)
    ])
"""
# Each branch has five small nodes, one that waits, and five more.
_BRANCHES = """
    import time

    def step(total=0):
        return total + 1

    def wait(total):
        time.sleep(60)
        return total

    pipeline = Pipeline([
        node(work, f"c{c}_{i - 1}" if i else None, f"c{c}_{i}", name=f"step_{c}_{i}")
        for c in range(4)
        for i, work in enumerate([step] * 5 + [wait] + [step] * 5)
    ])
"""
_PICKLE = {"type": "pickle.PickleDataset", "filepath": "data/{name}.pkl"}
_IMPORTS = """\
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG
from kubernetes.client import models as k8s
"""
_ONE_POD = """
with DAG("by_hand", schedule=None):
    KubernetesPodOperator(
        task_id="run", namespace={namespace!r}, image={image!r}, arguments=["kedro", "run"]
    )
"""
_POD_FOR_EACH_NODE = """
UPSTREAM = {upstream!r}
claim = k8s.V1PersistentVolumeClaimVolumeSource(claim_name="by-hand")

with DAG("by_hand", schedule=None):
    tasks = {{
        name: KubernetesPodOperator(
            task_id=name,
            namespace={namespace!r},
            image={image!r},
            arguments=["kedro", "run", "--nodes", name],
            volumes=[k8s.V1Volume(name="data", persistent_volume_claim=claim)],
            volume_mounts=[k8s.V1VolumeMount(name="data", mount_path="/home/kedro/data")],
        )
        for name in UPSTREAM
    }}
for name, upstream in UPSTREAM.items():
    tasks[name].set_upstream([tasks[other] for other in upstream])
"""


def chains(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.create(folder / "chains", _CHAINS, catalog={"c{name}_9": _PICKLE})
    samples = _race(project, partial(_one_pod, project), repeats, tuned=True)
    yield compared("50 small nodes in five chains, tuned, against one pod", *samples)


def untuned_chains(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.create(folder / "untuned", _CHAINS, catalog={"c{name}_9": _PICKLE})
    by_hand = Project.create(folder / "untuned-by-hand", _CHAINS, catalog={"c{name}": _PICKLE})
    samples = _race(project, partial(_pod_for_each_node, by_hand), repeats, tuned=False)
    yield faster_by("The same, not tuned, against a pod for each node", *samples)


def example(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.example(folder / "example")
    samples = _race(project, partial(_one_pod, project), repeats, tuned=True)
    yield compared("The example, tuned, against one pod", *samples)


def branches(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.create(folder / "branches", _BRANCHES, catalog={"c{name}_10": _PICKLE})
    samples = _race(project, partial(_one_pod, project), repeats, tuned=True)
    title = "Four branches that each wait 60 s, with 40 small nodes, tuned, against one pod"
    yield faster_by(title, *samples)


def _race(
    project: Project, by_hand: Callable[[Cluster], str], repeats: int, tuned: bool
) -> tuple[list[float], list[float]]:
    """Airflow's scheduler sleeps for its default of a second when it is idle."""
    settings = {
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "DAG_PROCESSOR__REFRESH_INTERVAL": "5",
        "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "1",
    }
    project.cli("init", "--force")
    with Cluster() as cluster:
        # The images are built first, so that they do not hold the results of the local run.
        cluster.deploy(project)
        hand_written = _IMPORTS + by_hand(cluster)
        project.configure(cron_expression=None, run_name="ours")
        if tuned:
            project.cli("run-local")
            project.cli("tune")
        with AirflowServer(3, settings=settings) as airflow:
            project.cli("upload-pipeline", "-o", airflow.dags)
            (airflow.dags / "by_hand.py").write_text(hand_written)
            connection = AirflowConnection(airflow.url, username="admin", password=PASSWORD)
            while not (connection.api.dag("ours") and connection.api.dag("by_hand")):
                time.sleep(1)
            ours, theirs = (partial(_seconds, name, connection) for name in ("ours", "by_hand"))
            ours()  # A new Airflow is slow to start its first task.
            return in_turn(ours, theirs, repeats, warm_up=False)


def _one_pod(project: Project, cluster: Cluster) -> str:
    """It has no volume, and so keeps no result."""
    return _ONE_POD.format(namespace=cluster.namespace, image=cluster.build_image(project.path))


def _pod_for_each_node(project: Project, cluster: Cluster) -> str:
    """Its claim is made beforehand, off the clock. Our DAG makes one in each run."""
    project.configure(grouping="none")
    tasks = project.plan()["tasks"]
    names = {task["id"]: task["nodes"][0] for task in tasks}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    head = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "by-hand"}}
    cluster.apply(head | {"spec": claim})
    upstream = {names[task["id"]]: [names[other] for other in task["upstream"]] for task in tasks}
    image = cluster.build_image(project.path)
    return _POD_FOR_EACH_NODE.format(upstream=upstream, namespace=cluster.namespace, image=image)


def _seconds(dag_id: str, connection: AirflowConnection) -> float:
    """From the run's start to its end, by Airflow's own clock. Its tasks go to standard error."""
    job = PipelineJob(dag_id, dag_id=dag_id, connection=connection)
    job.run()
    status = job.status()
    run = status.run
    assert run.started and run.ended
    for task in status.tasks:
        start, end = (
            ((t or run.ended) - run.started).total_seconds() for t in (task.started, task.ended)
        )
        print(f"{dag_id}: {task.task_id} ran from {start:.1f} s to {end:.1f} s", file=sys.stderr)
    return (run.ended - run.started).total_seconds()
