"""`tune` learns from a real run, and plans follow it."""

import json
import re
import sys
from dataclasses import dataclass

import pytest

from kedro_airflow_k8s.planning.classify import DEFAULT_TAG
from kedro_airflow_k8s.runtime.spark_sightings import holds_spark

FILE = "conf/airflow-k8s-tuning.json"
# This object of Spark's needs no JVM. The last test has frames.
SOURCE = """
    from pyspark import StorageLevel

    def make(): return {"levels": [StorageLevel.DISK_ONLY]}
    def count(held): return 1
    def tell(total): pass

    main = Pipeline([
        node(make, None, "held", name="make", tags="group.both"),
        node(count, "held", "total", name="count", tags="group.both"),
        node(tell, "total", None, name="tell"),
    ])
    other = Pipeline([node(lambda: 1, None, "one", name="make")])
    pipelines = {"__default__": main, "other": other}
"""

ENTRY = {"name": "a", "inputs": [], "outputs": []}
TWICE = json.dumps({"format": 1, "nodes": [ENTRY, ENTRY | {"peak_mib": 9}]}).encode()


def spark_nodes(commands, project, *shared):
    output = commands(project, *shared, "plan", "--format", "json").output
    plan = json.loads(output[output.index('{\n  "format"') :])
    return {name for task in plan["tasks"] for name in task["spark_reasons"]}


def entries(project):
    return [(each["name"], each["spark"]) for each in json.loads(project.read(FILE))["nodes"]]


@pytest.fixture
def tuned(make_project, commands):
    project = make_project(SOURCE)
    output = commands.run(project).output
    assert "The node 'count' is handed a Spark frame or model in 'held'" in output
    assert "tune` to put 'count', 'make' in Spark tasks" in output
    assert "Seen with Spark values: 'count', 'make'" in commands(project, "tune").output
    return project


def test_after_tuning_the_plan_follows_the_run_and_nothing_is_left_to_say(tuned, commands):
    assert entries(tuned) == [("count", ["held"]), ("make", ["held"]), ("tell", [])]
    assert spark_nodes(commands, tuned) == {"make", "count"}
    assert not re.search("tune`|is handed", commands.run(tuned).output)
    assert "with Spark values" not in commands(tuned, "tune").output
    assert "is up to date" in commands(tuned, "tune").output


def test_fifty_small_nodes_in_five_chains_become_one_task(make_project, commands):
    source = """
        def step(x=0): return x + 1

        pipeline = Pipeline([
            node(step, f"c{c}_{i - 1}" if i else None, f"c{c}_{i}", name=f"step_{c}_{i}")
            for c in range(5)
            for i in range(10)
        ])
    """
    catalog = {"c{chain}_9": {"type": "pickle.PickleDataset", "filepath": "data/{chain}.pkl"}}
    project = make_project(source, catalog=catalog, config={"run_config": {"grouping": "auto"}})
    commands.run(project)
    results = {file: file.read_bytes() for file in project.path.glob("data/*.pkl")}

    output = commands(project, "tune").output

    assert re.search(r"Expected time: \S+ s in 5 tasks before, \S+ s in 1 task after", output)
    assert "50 nodes in 1 task\nExpected time" in commands(project, "plan").output
    for file in results:
        file.unlink()
    assert len(commands.run(project).ran) == 50
    assert len(results) == 5 and all(file.read_bytes() == was for file, was in results.items())


def test_pipelines_share_the_file_even_where_their_nodes_share_a_name(tuned, commands):
    assert spark_nodes(commands, tuned, "-p", "other") == set()

    commands(tuned, "-p", "other", "run-local")
    commands(tuned, "-p", "other", "tune")

    assert entries(tuned) == [("count", ["held"]), ("make", ["held"]), ("make", []), ("tell", [])]


def test_the_entry_of_a_changed_node_is_ignored_and_then_dropped(tuned, commands):
    tuned.edit("src/tiny/nodes.py", '"total"', '"sum"')

    assert spark_nodes(commands, tuned) == {"make"}
    assert "other datasets: 'count', 'tell'" in commands(tuned, "tune").output
    assert entries(tuned) == [("make", ["held"])]


def test_a_node_that_failed_on_a_spark_value_is_learned_too(make_project, commands):
    project = make_project(SOURCE.replace("return 1", "return 1 / 0"))

    assert "tune` to put" in commands.run(project, check=False).output
    assert "The run stopped in 'count'" in commands(project, "tune").output

    assert entries(project) == [("count", ["held"]), ("make", ["held"])]


@pytest.mark.parametrize("settings", [{}, {"code": {"ship": True}, "storage": {"url": "s3://b"}}])
def test_the_file_is_not_part_of_the_projects_code(make_project, commands, settings):
    project = make_project(config={"run_config": settings})
    commands(project, "compile")
    before = project.read("dags/tiny.py")
    entry = {"name": "first", "inputs": [], "outputs": ["one"], "spark": [], "seconds": 1}
    project.write(FILE, json.dumps({"format": 1, "nodes": [entry]}))

    commands(project, "compile")

    assert project.read("dags/tiny.py") == before


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (b"<<<<<<< HEAD\n", "is damaged (Invalid JSON"),
        (b"\xff", "is damaged"),
        (b'{"format": 1, "nodes": [{"name": "a"}]}', "is damaged (nodes[0].inputs"),
        (b'{"format": 1, "nodes": [], "start_up": {"default": {"seconds": 0}}}', "is damaged"),
        (TWICE, "has two entries for the node 'a'"),
        (b'\xef\xbb\xbf{"format": 2}', "has format 2, and this release reads format 1. Upgrade"),
    ],
)
def test_a_file_that_cannot_be_read_is_an_error_and_is_left_alone(
    make_project, commands, content, fault
):
    project = make_project(files={FILE: content})

    for command in ("plan", "tune"):
        outcome = commands(project, command, check=False)
        assert outcome.status == 1 and f"{FILE} {fault}" in outcome.output
    assert (project.path / FILE).read_bytes() == content


def test_without_a_run_that_shows_something_no_file_is_written(make_project, commands):
    project = make_project()
    assert "Use `run-local` first" in commands(project, "tune", check=False).output

    commands.run(project)
    project.edit("src/tiny/nodes.py", "'first'", "'renamed'")

    assert "The run shows nothing" in commands(project, "tune", check=False).output
    assert not (project.path / FILE).exists()


def test_spark_values_are_found_inside_others_but_rows_are_plain_data(monkeypatch):
    @dataclass
    class Bundle:
        part: object

    monkeypatch.setitem(sys.modules, "pyspark", sys.modules.get("pyspark", sys))
    rdd = type("RDD", (), {"__module__": "pyspark.core.rdd"})()
    row = type("Row", (tuple,), {"__module__": "pyspark.sql.types"})()
    circle = [1.5] * 10_000
    circle[0] = circle
    lazy = iter([rdd])

    assert all(map(holds_spark, [rdd, [1, rdd], {"a": (rdd,)}, Bundle({"a": Bundle(rdd)})]))
    assert not any(map(holds_spark, [None, "text", [row], circle, Bundle(1), sys, lazy]))
    assert next(lazy) is rdd


@pytest.mark.slow
@pytest.mark.extended
def test_a_run_with_real_spark_corrects_the_plan_in_both_directions(make_project, commands):
    source = """
        def keep(frame): return frame
        def count(frame): return frame.count()
        def double(number): return 2 * number

        def to_frame(number):
            from pyspark.sql import SparkSession
            return SparkSession.getActiveSession().range(number).coalesce(1)

        pipeline = Pipeline([
            node(keep, "raw", "frame", name="load"),
            node(count, "frame", "rows", name="count"),
            node(double, "rows", "twice", name="double"),
            node(double, "twice", "more", name="again"),
            node(to_frame, "more", "out", name="save"),
            node(count, "frame", "seen", name="look", tags="group.aside"),
            node(count, "frame", "checked", name="check", tags="group.aside"),
        ])
    """
    project = make_project(
        source,
        config={"run_config": {"spark": {"type": "k8s"}}},
        files={"data/raw.csv": "1\n2\n3\n"},
        catalog="""
            raw: {type: spark.SparkDatasetV2, filepath: data/raw.csv, file_format: csv}
            out: {type: spark.SparkDatasetV2, filepath: data/out, file_format: csv}
        """,
    )
    assert spark_nodes(commands, project) == {"load", "count", "double", "again", "save"}

    output = project.cli("run-local", "-v", merge=True).stdout

    (warning,) = [line for line in output.splitlines() if "is handed a Spark frame" in line]
    assert "The node 'check' is handed a Spark frame or model in 'frame'" in warning
    moves = "'check', 'look' in Spark tasks, and 'again', 'double' outside Spark tasks"
    assert f"Run `kedro airflow-k8s tune` to put {moves}." in output
    assert len("".join(f.read_text() for f in project.path.glob("data/out/*.csv")).split()) == 12

    assert moves in commands(project, "tune").output
    assert spark_nodes(commands, project) == {"load", "count", "save", "look", "check"}

    project.edit("src/tiny/nodes.py", '"group.aside"', f'"{DEFAULT_TAG}"')
    assert spark_nodes(commands, project) == {"load", "count", "save"}
