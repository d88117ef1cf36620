"""What a run records of its nodes, and what `runs report` makes of it."""

import json
import re
import tempfile

import pytest

from kedro_airflow_k8s.contract.events import event_line
from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.record.run import RunRecord
from tests.operating.fused import Fused, json_file, record_of, with_steps
from tests.support.tasks import run_task

HUNGRY = """
    import time, pandas

    def hungry():
        return len(b"x" * 500_000_000)

    def busy(count):
        until = time.process_time() + 0.3
        while time.process_time() < until:
            pass
        return pandas.DataFrame({"n": range(1000)})

    def idle(table):
        time.sleep(0.3)
        return list(table.n)

    pipeline = Pipeline([
        node(hungry, None, "count", name="hungry"),
        node(busy, "count", "table", name="busy"),
        node(idle, "table", "out", name="idle"),
    ])
"""
THREE = """
    pipeline = Pipeline([
        step("a", lambda: 1, None, "x"), step("b", int, "x", "y"), step("c", int, "y", "out")
    ])
"""


def local_report(project, *options) -> str:
    return project.cli("runs", "report", "--local", *options).stdout


@pytest.mark.parametrize("runner", ["sequential", "thread", "parallel"])
@pytest.mark.slow
def test_each_node_has_its_own_memory_cpu_time_and_sizes(commands, make_project, runner):
    project = make_project(HUNGRY, catalog=json_file("out", versioned=True))

    task = Fused(commands, project, profile_defaults={"runner": runner})

    # The parallel runner needs a short path for its socket.
    done = task.task(task.task_id, env={"TMPDIR": tempfile.gettempdir()})

    hungry, busy, idle = record_of(done).nodes.values()
    assert hungry.peak_bytes == pytest.approx(500e6, rel=0.2) and idle.peak_bytes < 100e6
    assert hungry.task_peak_bytes - idle.task_peak_bytes == pytest.approx(500e6, rel=0.2)
    assert busy.cpu_seconds >= 0.3 > idle.cpu_seconds and idle.seconds >= 0.3
    assert idle.outputs["out"].bytes > 3000 and idle.outputs["out"].version
    if runner != "parallel":
        assert (busy.outputs["table"].rows, idle.inputs["table"].rows) == (1000, 1000)


def test_the_record_survives_a_node_that_hides_its_output_and_an_odd_error(commands, make_project):
    source = """
        import os, sys

        def odd():
            sys.stdout = open(os.devnull, "w")
            raise ValueError(os.fsdecode(b"no file \\x80"))

        pipeline = Pipeline([node(odd, None, "x", name="odd")])
    """
    task = Fused(commands, make_project(source))

    (node,) = record_of(task.task(task.task_id, check=False)).nodes.values()

    assert (node.state, node.error[-1]) == ("failed", r"ValueError: no file \udc80")


def test_a_cluster_without_psutil_records_its_nodes(make_project):
    source = """
        import sys, time

        sys.modules["psutil"] = None
        pipeline = Pipeline([node(lambda: time.sleep(0.3) or 1, None, "out", name="idle")])
    """
    project = make_project(source, catalog=json_file("out"))

    done = run_task(project, {"id": "idle", "nodes": ["idle"]}, version=2)

    (idle,) = RunRecord.of(events_in((done.stdout + done.stderr).splitlines())).nodes.values()
    assert idle.state == "succeeded" and idle.seconds >= 0.3


@pytest.mark.slow
def test_a_local_run_is_reported_as_a_table_and_as_json(make_project):
    source = "pipeline = Pipeline([node(lambda n: len(b'x' * n), 'params:n', 'x', name='hungry')])"
    project = make_project(source, parameters={"n": 1})
    said = project.cli("runs", "report", "--local", check=False)
    assert said.returncode == 1 and "has no local run yet" in said.stderr

    assert "@kedro-event" not in project.cli("run-local", "-v", "--params", "n=500000000").output

    report = json.loads(local_report(project, "--format", "json"))
    assert (report["format"], report["state"], report["params"]) == (1, "success", {"n": 500e6})
    assert report["nodes"][0]["peak_bytes"] == pytest.approx(500e6, rel=0.2)
    assert re.search(r"hungry +hungry +succeeded .* [45]\d\d\.\d MB", local_report(project))


def test_a_failure_leads_with_the_node_and_the_projects_own_line(commands, make_project):
    task = Fused(commands, make_project(with_steps(THREE)))

    done = task.attempt(b="raise")

    record = record_of(done)
    assert [node.state for node in record.nodes.values()] == ["succeeded", "failed", "pending"]
    assert record.nodes["b"].error[-2:] == [
        '    raise ValueError(f"tripped in {name}")',
        "ValueError: tripped in b",
    ]
    before, _, after = done.output.partition("::group::The whole traceback")
    assert re.search(r'Node b failed after .*\n  File "src/tiny/nodes.py"', before)
    assert "site-packages" in after
    assert done.output.count("::group::") == done.output.count("::endgroup::") == 3


def test_the_store_has_a_copy_of_the_record_without_secret_parameters(commands, make_project):
    task = Fused(commands, make_project(with_steps(THREE)), variables_params=["key", "db.password"])
    params = {"key": "s3cret", "db": {"password": "s3cret", "host": "here"}, "rate": 2}

    done = task.attempt(run={"params": params})

    (copy,) = task.store.glob("*/records/*/*.log")
    assert set(copy.read_text().splitlines()) <= set(done.output.splitlines())
    assert "s3cret" not in done.output
    assert record_of(done).start.params == {"db": {"host": "here"}, "rate": 2}
    assert copy.read_text().count('"node_end"') == 3


def test_a_nodes_unfinished_line_and_foreign_events_do_not_spoil_the_record(commands, make_project):
    source = """
        def chatty():
            print('@kedro-event {"format": 99, "kind": "node_end"}')
            print('@kedro-event {"format": broken')
            print("no newline", end="")
            return 1

        pipeline = Pipeline([node(chatty, None, "x", name="chatty")])
    """

    done = Fused(commands, make_project(source)).attempt()

    assert [(n.name, n.state) for n in record_of(done).nodes.values()] == [("chatty", "succeeded")]


@pytest.mark.parametrize("field", ["time", "seconds"])
@pytest.mark.parametrize("number", [1e300, -1e18, float("inf"), float("nan")])
def test_an_event_with_an_impossible_time_is_left_out(field, number):
    lines = [
        event_line("node_end", "task", node="sound", seconds=1.5),
        event_line("node_end", "task", node="damaged", **{field: number}),
    ]
    assert [event.node for event in events_in(lines)] == ["sound"]
