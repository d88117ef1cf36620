"""Whole runs under a real scheduler: `grouping: auto` against a pod for every node."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import faster_by, in_turn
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
_PICKLE = {"type": "pickle.PickleDataset", "filepath": "data/{name}.pkl"}
_PICKLED = """
{name}:
  type: pickle.PickleDataset
  filepath: data/{name}.pkl
"""
_SPARK_FRAME = """
{name}:
  type: spark.SparkDatasetV2
  filepath: data/{name}
  save_args: {{mode: overwrite}}
"""
_BY_HAND = """\
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG
from kubernetes.client import models as k8s

UPSTREAM = {upstream!r}
claim = k8s.V1PersistentVolumeClaimVolumeSource(claim_name="by-hand")

with DAG("by_hand", schedule=None, is_paused_upon_creation=False) as dag:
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
    ours = Project.create(folder / "chains", _CHAINS, catalog={"c{name}_9": _PICKLE})
    by_hand = Project.create(folder / "chains-by-hand", _CHAINS, catalog={"c{name}": _PICKLE})
    yield faster_by("A run of 50 small nodes in five chains", *_race(ours, by_hand, repeats), 6)


def example(folder: Path, repeats: int) -> Iterator[str]:
    ours, by_hand = (Project.example(folder / name) for name in ("example", "example-by-hand"))
    by_hand.configure(grouping="none")
    plan = by_hand.plan()
    spark = {task["id"] for task in plan["tasks"] if task["kind"] == "pyspark"}
    in_memory = {c["dataset"]: c["from"] for c in plan["crossings"] if c["via"] == "hand-off"}
    entries = [
        (_SPARK_FRAME if producer in spark else _PICKLED).format(name=name)
        for name, producer in in_memory.items()
    ]
    by_hand.write("conf/base/catalog_persisted.yml", "".join(entries))
    yield faster_by("A run of the example", *_race(ours, by_hand, repeats), 2.5)


def _race(ours: Project, by_hand: Project, repeats: int) -> tuple[list[float], list[float]]:
    settings = {
        "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "DAG_PROCESSOR__REFRESH_INTERVAL": "5",
    }
    with Cluster() as cluster, AirflowServer(3, settings=settings) as airflow:
        cluster.deploy(ours)
        ours.configure(grouping="auto", cron_expression=None, run_name="ours")
        ours.cli("upload-pipeline", "-o", airflow.dags)
        (airflow.dags / "by_hand.py").write_text(_hand_written(by_hand, cluster))
        connection = AirflowConnection(airflow.url, username="admin", password=PASSWORD)
        while not (connection.api.dag("ours") and connection.api.dag("by_hand")):
            time.sleep(1)
        return in_turn(
            partial(_seconds, "ours", connection),
            partial(_seconds, "by_hand", connection),
            repeats,
            warm_up=False,
        )


def _hand_written(project: Project, cluster: Cluster) -> str:
    """Its claim is made and filled beforehand, off the clock. Our DAG does that in each run."""
    project.configure(grouping="none")
    tasks = project.plan()["tasks"]
    names = {task["id"]: task["nodes"][0] for task in tasks}
    image = cluster.build_image(project.path)
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    filler = {
        "name": "fill",
        "image": image,
        "command": ["cp", "-r", "data/.", "/claim"],
        "volumeMounts": [{"name": "claim", "mountPath": "/claim"}],
    }
    volumes = [{"name": "claim", "persistentVolumeClaim": {"claimName": "by-hand"}}]
    pod = {"containers": [filler], "volumes": volumes, "restartPolicy": "Never"}
    named = {"apiVersion": "v1", "metadata": {"name": "by-hand"}}
    cluster.apply(
        named | {"kind": "PersistentVolumeClaim", "spec": claim},
        named | {"kind": "Pod", "spec": pod},
    )
    cluster.kubectl(
        "wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/by-hand", "--timeout=5m"
    )
    upstream = {names[task["id"]]: [names[other] for other in task["upstream"]] for task in tasks}
    return _BY_HAND.format(upstream=upstream, namespace=cluster.namespace, image=image)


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
