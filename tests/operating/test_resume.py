"""A task's next try goes on from the node that failed, and ends as `kedro run` does."""

import pytest

from kedro_airflow_k8s.contract.names import CHECK_TASK
from tests.operating.fused import Fused, json_file, record_of, with_steps
from tests.shipping.deployed import SOURCE

CHAIN = """
    pipeline = Pipeline([
        step("a", lambda start: [start], "params:start", "x"),
        step("b", lambda x: [*x, 2], "x", "y"),
        step("c", lambda y: [*y, 3], "y", "z"),
        step("d", lambda x, z: x + z, ["x", "z"], "out"),
    ])
"""
SEEDED = """
    import numpy

    def seed():
        random.seed(1), numpy.random.seed(2)
        return 0

    def draw(before):
        return [before, random.random(), numpy.random.rand()]

    pipeline = Pipeline([
        step("a", seed, None, "x"), step("b", draw, "x", "y"), step("c", draw, "y", "out")
    ])
"""
SPOILS_ITS_INPUT = """
    def spoil(y):
        y.append("once")
        trip("late")
        return y

    pipeline = Pipeline([
        step("a", lambda: 1, None, "x"),
        step("b", lambda x: [x], "x", "y"),
        step("c", spoil, "y", "out"),
    ])
"""
SETS_A_GLOBAL = """
    SEEN = {}

    pipeline = Pipeline([
        step("a", lambda: SEEN.setdefault("rate", 7), None, "x"),
        step("b", lambda x: x, "x", "y"),
        step("c", lambda y: SEEN.get("rate"), "y", "out"),
    ])
"""
SHARES_AN_OBJECT = """
    def build():
        return {"weights": (weights := [0])}, {"tunes": weights}

    pipeline = Pipeline([
        step("a", build, None, ["x", "y"]),
        step("b", lambda: 1, None, "one"),
        step("c", lambda one: one, "one", "two"),
        step("d", lambda x, y, _: y["tunes"].append(5) or x, ["x", "y", "two"], "out"),
    ])
"""
PASSES = """
    import pathlib, tempfile, threading

    def scratch_file():
        (file := pathlib.Path(tempfile.mkdtemp(), "note")).write_text("kept")
        return file

    pipeline = Pipeline([
        step("a", lambda: 1, None, "x"),
        step("b", lambda x: {made}, "x", "y"),
        step("c", lambda y: {read}, "y", "out"),
    ])
"""


@pytest.fixture
def fused(commands, make_project):
    def make(source=CHAIN, catalog=None, **settings):
        entries = json_file("out") | (catalog or {})
        project = make_project(with_steps(source), catalog=entries, parameters={"start": 1})
        return Fused(commands, project, **settings)

    return make


def uncopied(name):
    return {name: {"type": "MemoryDataset", "copy_mode": "assign"}}


@pytest.mark.parametrize(
    ("source", "catalog", "trips", "again"),
    [
        (CHAIN, {}, {"c": "raise"}, "cd"),
        (CHAIN, {}, {"c": "SIGTERM"}, "cd"),
        (CHAIN, {}, {"c": "SIGKILL"}, "abcd"),
        (CHAIN, json_file("x") | json_file("y", versioned=True), {"c": "raise"}, "cd"),
        (SEEDED, {}, {"c": "raise"}, "c"),
        (SPOILS_ITS_INPUT, {}, {"late": "raise"}, "c"),
        (SPOILS_ITS_INPUT, uncopied("y"), {"late": "raise"}, "abc"),
        (SETS_A_GLOBAL, {}, {"c": "raise"}, "abc"),
        (SHARES_AN_OBJECT, uncopied("x") | uncopied("y"), {"c": "raise"}, "abcd"),
    ],
    ids=["values", "stopped", "killed", "files", "seeds", "copied", "changed", "global", "one"],
)
def test_a_retry_gives_kedro_runs_outputs(fused, source, catalog, trips, again):
    task = fused(source, catalog)
    task.attempt(**trips)

    assert task.attempt().ran == set(again)
    assert task.results == task.kedro_runs_outputs()


@pytest.mark.parametrize(
    ("made", "read", "why"),
    [
        ("threading.Lock()", "y.locked()", "it cannot be stored"),
        ("scratch_file()", "y.read_text()", "it names a file that goes with the pod"),
        ("__import__('numpy').zeros(1 << 28)", "len(y)", "it is larger than the 1024 MiB"),
    ],
)
def test_a_value_that_cannot_be_kept_is_named_and_made_again(fused, made, read, why):
    task = fused(PASSES.format(made=made, read=read), uncopied("y"))

    said = task.attempt(c="raise").output

    assert f"because 'y' cannot be restored: {why}" in said
    assert {"b", "c"} <= task.attempt().ran
    assert task.results == task.kedro_runs_outputs()


def test_each_failure_moves_the_point_on_and_the_record_has_every_node(fused):
    task = fused()

    tries = task.attempt(b="raise"), task.attempt(d="raise"), task.attempt(d="raise")
    tries += (task.attempt(),)

    assert [each.ran for each in tries] == [set("ab"), set("bcd"), {"d"}, {"d"}]
    assert task.results == task.kedro_runs_outputs()
    nodes = record_of(*tries).nodes.values()
    assert [(node.state, bool(node.task_peak_bytes)) for node in nodes] == [("succeeded", True)] * 4


@pytest.mark.parametrize("change", [{"basis": "other"}, {"run": {"params": {"start": 5}}}])
def test_nothing_is_kept_once_an_earlier_task_ran_again_or_parameters_changed(fused, change):
    task = fused()
    task.attempt(c="raise")

    assert task.attempt(**change).ran == set("abcd")


def test_a_catalog_entry_for_a_finished_nodes_output_ends_the_resume(fused):
    task = fused()
    task.attempt(c="raise")
    for project in (task.project, task.image):
        project.write("conf/base/catalog.yml", json_file("out") | json_file("y"))
    task.upload()

    assert "entry of 'y' has changed" in task.attempt(unused="raise").output
    assert task.attempt().ran == set("abcd")
    assert task.results == task.kedro_runs_outputs()


def test_a_task_that_is_cleared_after_its_success_runs_from_its_start(fused):
    task = fused()
    task.attempt(c="raise")
    task.attempt()

    assert not [file for file in task.work if "resume" in file.parts]
    assert task.attempt().ran == set("abcd")


def test_a_successful_task_stores_no_value_for_a_retry(fused):
    task = fused()

    task.attempt()

    assert not [file for file in task.work if {"values", "resume"} & set(file.parts)]


def test_an_edit_to_a_finished_node_is_mentioned(fused):
    task = fused(
        """
        RATE = 1

        def scale(): return RATE
        def first(): return scale()

        pipeline = Pipeline([node(first, None, "x", name="a"), step("b", int, "x", "out")])
        """
    )
    task.attempt(b="raise")
    task.image.edit(SOURCE, "RATE = 1", "RATE = 2")

    done = task.attempt()

    assert "The code of 'a' has changed since" in done.output
    assert "runs retry --from-node a" in done.output and done.ran == {"b"}


def test_savepoints_of_a_try_that_was_killed_serve_the_next(fused, tmp_path):
    task = fused(
        """
        def a(): return [1]
        def b(x): return [*x, 2]
        def c(y):
            trip("c")
            return [*y, 3]

        pipeline = Pipeline([
            node(a, None, "x", name="a"), node(b, "x", "y", name="b"), node(c, "y", "out", name="c")
        ])
        """,
        caching={"enabled": True, "url": f"file://{tmp_path}/savepoints"},
    )
    cached = {"cache": True, "checked": True}
    task.task(CHECK_TASK, **cached)
    task.attempt(run=cached, c="SIGKILL")

    assert task.attempt(run=cached).ran == {"c"}
    assert task.results == task.kedro_runs_outputs()
