"""What the commands do that needs no real Airflow."""

import os
import pty
import sys

import pytest

from tests.remote.scripted import Scripted
from tests.support.airflow_server import reserve_port
from tests.support.processes import started

RUN = {"dag_id": "tiny", "dag_run_id": "r"}
GET_RUN = "GET /api/v2/dags/tiny/dagRuns/r"


def moments(*states):
    """A run of the one task `[train]`, whose name rich would take for markup."""

    def tasks(state):
        task = {"task_id": "[train]", "state": state, "try_number": 1, "pool": "a100"}
        return 200, {"task_instances": [RUN | task | {"pool_slots": 1}], "total_entries": 1}

    runs = ["success" if state == "success" else "running" for state in (states[0], *states)]
    return {
        GET_RUN: [(200, RUN | {"state": state}) for state in runs],
        f"{GET_RUN}/taskInstances": list(map(tasks, states)),
    }


def test_without_a_terminal_each_change_is_one_plain_line(make_project):
    with Scripted(moments("scheduled", "scheduled", "success")) as server:
        project = make_project(config={"host": server.url})
        result = project.cli("runs", "status", "r", "-w", env={"FORCE_COLOR": "1"})
    assert result.stdout.splitlines() == [
        "[train]: waiting in the queue a100",
        "[train]: success",
        "The run 'r' succeeded.",
    ]


def test_a_terminal_gets_a_table_that_is_redrawn(make_project):
    reader, terminal = pty.openpty()
    with Scripted(moments("running", "success")) as server:
        project = make_project(config={"host": server.url})
        command = (sys.executable, "-m", "kedro", "airflow-k8s", "runs", "status", "r", "-w")
        with started(*command, cwd=project.path, stdout=terminal, env={"TERM": "xterm"}) as process:
            assert process.wait() == 0
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        shown = b""
        while b"succeeded" not in shown:
            shown += screen.read(4096)
    assert b"[train]  running" in shown
    assert b"\x1b[1A" in shown, "the cursor never went up"
    assert b"Run success: 1 success" in shown


def test_a_wait_that_runs_out_fails_and_leaves_the_run_alone(make_project):
    with Scripted(moments("running")) as server:
        project = make_project(config={"host": server.url})
        result = project.cli("runs", "status", "r", "-w", "0.001", check=False)
    assert result.returncode == 1
    assert "is still running after 0.001 min, and goes on" in result.stderr
    assert all(request.route.startswith("GET") for request in server.requests)


@pytest.mark.slow
def test_run_once_with_a_wrong_host_says_one_line_and_uploads_nothing(make_project):
    with reserve_port() as closed:
        project = make_project(config={"host": f"http://127.0.0.1:{closed.getsockname()[1]}"})
        result = project.cli("run-once", "-o", "out", check=False)
    assert result.returncode == 1
    (line,) = result.stderr.partition("Error: ")[2].splitlines()
    assert line.startswith("Cannot reach Airflow at http://127.0.0.1:")
    assert not (project.path / "out").exists()


def test_runs_start_goes_ahead_when_the_project_does_not_compile_here(make_project):
    tasks = [{"task_id": name, "pool": name, "pool_slots": 2} for name in ("known", "dropped")]
    trigger = "POST /api/v2/dags/tiny/dagRuns"
    routes = {
        "GET /api/v2/dags/tiny": [(200, {"dag_id": "tiny"})],
        "GET /api/v2/dags/tiny/tasks": [(200, {"tasks": tasks})],
        "GET /api/v2/dags/tiny/dagRuns": [(200, {"dag_runs": [], "total_entries": 0})],
        "GET /api/v2/pools": [(200, {"pools": [], "total_entries": 0})],
        "POST /api/v2/pools": [(201, {})],
        trigger: [(200, RUN | {"state": "queued"})],
    }
    with Scripted(routes) as server:
        project = make_project("import not_installed", config={"host": server.url})
        project.configure(queues={"known": {"slots": 4}, "unused": {"slots": 1}})
        result = project.cli("runs", "start", "--params", "rate=2")
    assert "cannot be compared with the project" in result.stderr
    assert [(r.body["name"], r.body["slots"]) for r in server.seen("POST /api/v2/pools")] == [
        ("known", 4)
    ]
    assert "airflow pools set dropped 2" in result.stderr
    assert server.seen(trigger)[0].body["conf"]["kedro_params"] == {"rate": 2}


@pytest.mark.parametrize(
    ("credentials", "cause"),
    [
        ("other: {token: s3cret}", "Kedro's credentials 'prod' give no login"),
        ('prod: {token: "s3cret}', "Kedro's credentials cannot be read"),
    ],
)
def test_unusable_credentials_are_named_and_not_quoted(make_project, credentials, cause):
    with Scripted() as server:
        config = {"host": server.url, "access": {"credentials": "prod"}}
        project = make_project(config=config, files={"conf/local/credentials.yml": credentials})
        result = project.cli("list-pipelines", check=False)
    assert cause in result.stderr
    assert "s3cret" not in result.output


def test_ui_opens_the_dags_page(make_project, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    project = make_project(config={"host": "http://127.0.0.1/team/"})
    result = project.cli("ui", "-d", "tiny", env={"BROWSER": browser})
    assert result.stdout == (tmp_path / "opened").read_text() == "http://127.0.0.1/team/dags/tiny\n"
