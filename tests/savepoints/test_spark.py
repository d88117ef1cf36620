"""Savepoints beside Spark."""

import json
import shutil
import sys

import pytest

from tests.support.processes import run

RUNTIME = (sys.executable, "-m", "kedro_airflow_k8s.runtime")
HOOKS = """
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

    class Hooks:
        @hook_impl
        def after_context_created(self):
            conf = SparkConf().setAll([("spark.ui.enabled", "false"), ("spark.master", "local[1]")])
            SparkSession.builder.config(conf=conf).getOrCreate().sparkContext.setLogLevel("WARN")
"""


def test_the_check_starts_no_jvm_though_a_hook_asks_for_one(cached_project, commands):
    project = cached_project(hooks=HOOKS)
    project.configure(spark_hooks=["Hooks"])
    no_java = {"JAVA_HOME": "/nonexistent"}

    assert commands.run(project, env=no_java).ran == {"first"}
    assert commands.run(project, env=no_java).ran == set()


@pytest.mark.slow
def test_inside_a_spark_group_a_frame_is_restored_and_not_computed_again(cached_project, commands):
    source = """
        from pyspark.sql import DataFrame, SparkSession

        def draw() -> DataFrame:
            return SparkSession.builder.getOrCreate().sql("select uuid() as id, 2 as x")

        def scale(frame: DataFrame, n):
            return frame.withColumn("x", frame.x * n).first().asDict()

        pipeline = Pipeline([
            node(draw, None, "frame", name="draw"),
            node(scale, ["frame", "params:n"], "row", name="scale"),
        ])
    """
    catalog = {"row": {"type": "json.JSONDataset", "filepath": "data/row.json"}}
    project = cached_project(source, catalog=catalog, hooks=HOOKS, grouping="spark")

    assert "JAVA_TOOL_OPTIONS" in commands.run(project, "--params", "n=1").output
    first = json.loads(project.read("data/row.json"))

    assert commands.run(project, "--params", "n=3").ran == {"scale"}
    assert json.loads(project.read("data/row.json")) == first | {"x": 6}
    assert "JAVA_TOOL_OPTIONS" not in commands.run(project, "--params", "n=1").output
    assert json.loads(project.read("data/row.json")) == first


@pytest.mark.slow
@pytest.mark.extended
def test_code_sent_to_a_cloud_cluster_counts_whole_only_if_the_image_differs(
    make_project, airflow3, tmp_path
):
    source = """
        pipeline = Pipeline([
            node(lambda: "heavy", None, "a", name="heavy", tags="kedro-airflow-k8s.group.pyspark"),
            node(lambda a: "light", "a", "b", name="light"),
        ])
    """
    project = make_project(source)
    project.configure(
        spark={"type": "emr", "region": "us-east-1", "artifacts_path": "s3://bucket/code"},
        storage={"url": str(tmp_path / "store")},
        caching={"enabled": True, "url": str(tmp_path / "savepoints")},
    )

    def check(image):
        """Run the pod's command in the folder `image`."""
        project.cli("compile")
        tasks = airflow3.load_one(project.path / "dags/tiny.py")["tasks"]
        payload = json.loads(tasks["check_savepoints"]["pod"]["spec"]["containers"][0]["args"][-1])
        payload["task"]["verdict"] = str(tmp_path / "verdict")
        return payload, run(*RUNTIME, json.dumps(payload), cwd=image).stdout

    payload, _ = check(project.path)
    payload["task"] = {"id": "kedro-pyspark-0", "nodes": ["heavy"], "remote": True}
    run(*RUNTIME, json.dumps(payload), cwd=project.path)

    project.edit("src/tiny/nodes.py", 'a: "light"', 'a: "lighter"')
    assert "Savepoint hit: heavy" in check(project.path)[1]

    image = shutil.copytree(project.path, tmp_path / "image")
    project.edit("src/tiny/nodes.py", 'lambda: "heavy"', 'lambda: "heavier"')
    assert "miss: heavy: the Spark cluster's code, which is not the image's" in check(image)[1]
