"""Savepoints in real Airflow, with real pods."""

import json
import re
from dataclasses import replace
from shutil import copytree

import boto3
import pytest

from tests.support.outputs import assert_same_outputs
from tests.support.project import Project

pytestmark = pytest.mark.cluster


class Runs:
    """Runs a DAG, and asks the cluster which pods and claims each run made."""

    def __init__(self, airflow, cluster):
        self._airflow, self._cluster = airflow, cluster

    def __call__(self, dag, **options):
        pods, claims = self._pods(), self._cluster.names("persistentvolumeclaims")
        self.last = self._airflow.run(dag, **options)
        assert self.last.state == "success", self.last
        assert "No savepoint" not in self.last.output, self.last
        self.pods = {name.rpartition("-")[0] for name in self._pods() - pods}
        self.pod_count = len(self._pods() - pods)
        self.claims = self._cluster.names("persistentvolumeclaims") - claims
        self.nodes = set(re.findall(r"Node (\S+) started", self.last.output))
        self.jvms = {task for task, log in self.last.logs.items() if "JAVA_TOOL_OPTIONS" in log}
        return self

    def _pods(self):
        events = self._cluster.get("events", "--field-selector", "reason=Scheduled")
        return {event["involvedObject"]["name"] for event in events}


@pytest.mark.extended
def test_the_example_repeats_only_what_changed(airflow3, cluster, tmp_path):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    cluster.apply({**kind, "metadata": {"name": "savepoints"}, "spec": claim})
    example = Project.example(tmp_path / "flights")
    example.configure(
        caching={"enabled": True, "url": "/savepoints"},
        profile_defaults={
            "volumes": [{"name": "kept", "persistentVolumeClaim": {"claimName": "savepoints"}}],
            "volume_mounts": [{"name": "kept", "mountPath": "/savepoints"}],
        },
        # Fewer pods make the first run quicker.
        grouping="auto",
    )
    cluster.deploy(example)
    dag, runs = example.compile(), Runs(airflow3, cluster)

    assert len(runs(dag).nodes) == 12
    assert runs.jvms
    (first,) = runs.claims

    runs(dag)
    assert (runs.pod_count, runs.pods, runs.jvms) == (1, {"check-savepoints"}, set())
    assert {task for task, state in runs.last.states.items() if state != "success"} == {
        "finish_run"
    }
    (second,) = runs.claims
    assert_same_outputs(
        cluster.read_claim(second, tmp_path / "second"),
        cluster.read_claim(first, tmp_path / "first"),
    )

    runs(dag, conf={"training.regularisation": 0.001})
    assert (runs.nodes, runs.jvms) == ({"modelling.train", "modelling.evaluate"}, set())
    assert "parameter training.regularisation changed" in runs.last.logs["check_savepoints"]

    example.edit("src/flights/pipelines/modelling/nodes.py", "chance), 6)", "chance), 4)")
    cluster.deploy(example)
    runs(example.compile())
    assert (runs.nodes, runs.jvms) == ({"modelling.evaluate"}, set())


@pytest.mark.extended
def test_with_an_object_store_and_a_second_image(
    airflow2, cluster, make_project, s3, s3_port, tmp_path
):
    source = """
        def first(raw): return [raw + 1] * 2
        def second(value): return value * 10

        pipeline = Pipeline([
            node(first, "raw", ["value", "early"], name="first"),
            node(second, "value", "late", name="second", tags="resources.other"),
        ])
    """
    catalog = {
        name: {"type": "json.JSONDataset", "filepath": f"data/{name}.json"}
        for name in ("raw", "early", "late")
    }
    project = make_project(source, catalog=catalog, files={"data/raw.json": "1"})
    other = replace(project, path=copytree(project.path, tmp_path / "other"))
    cluster.deploy(project)
    project.configure(
        storage={"url": "s3://bucket/runs"},
        caching={"url": "s3://bucket/savepoints"},
        profile_defaults={"env": {"AWS_ENDPOINT_URL": f"http://{cluster.expose(s3_port)}"}},
    )
    runs = Runs(airflow2, cluster)

    def with_the_other_image():
        project.configure(resources={"other": {"image": cluster.build_image(other.path)}})
        return project.compile()

    dag = with_the_other_image()
    assert runs(dag, skip="first|second").pods == set()
    assert runs(dag, conf={"kedro_cache": True}).nodes == {"first", "second"}
    s3.rm("bucket/runs", recursive=True)

    other.edit("src/tiny/nodes.py", "* 10", "* 100")
    runs(with_the_other_image(), conf={"kedro_cache": True})

    assert runs.pods == {"check-savepoints", "second"}
    assert "second: code tiny.nodes.second changed" in runs.last.logs["check_savepoints"]
    kept = (path for path in s3.find("bucket/runs") if "/records/" not in path)
    left = {path.rpartition("/")[2]: json.loads(s3.cat(path)) for path in kept}
    assert left == {"early.json": 2, "late.json": 200}


@pytest.mark.extended
def test_no_spark_cluster_is_created_when_no_spark_task_has_work(
    airflow3, cluster, make_project, s3, s3_port
):
    project = make_project("""
        pipeline = Pipeline([
            node(lambda: 1, None, "a", name="light"),
            node(lambda a: 2, "a", "b", name="heavy", tags="kedro-airflow-k8s.group.pyspark"),
        ])
    """)
    cluster.deploy(project)
    project.configure(
        spark={"type": "emr", "region": "us-east-1", "artifacts_path": "s3://bucket/code"},
        storage={"url": "s3://bucket/runs"},
        caching={"enabled": True, "url": "s3://bucket/savepoints"},
        profile_defaults={"env": {"AWS_ENDPOINT_URL": f"http://{cluster.expose(s3_port)}"}},
    )
    project.cli("compile")
    endpoint = f"http://127.0.0.1:{s3_port}"

    runs = Runs(airflow3, cluster)(
        project.path / "dags/tiny.py",
        conf={"kedro_to_outputs": ["a"]},
        env={"AWS_ENDPOINT_URL": endpoint},
    )

    assert runs.pods == {"check-savepoints", "light"}
    assert runs.last.states["create-spark-cluster"] == "success"
    assert boto3.client("emr", endpoint_url=endpoint).list_clusters()["Clusters"] == []
