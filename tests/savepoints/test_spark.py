"""Savepoints beside Spark."""

import json

import pytest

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
