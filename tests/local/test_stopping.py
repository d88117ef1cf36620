"""Nothing that a node starts outlives its task, or keeps `run-local` waiting."""

import contextlib
import signal
import subprocess

import psutil
import pytest

from tests.support.processes import run, started, wait_until

# Each sleeps for longer than any test may take, so a run that waits for one fails.
STARTING = """
    import os, subprocess, time
    from pathlib import Path

    def start(name, script="echo $$ > $0; exec sleep 9999", **options):
        process = subprocess.Popen(["/bin/sh", "-c", script, f"{name}.pid"], **options)
        while not (Path(f"{name}.pid").exists() and Path(f"{name}.pid").read_text()):
            time.sleep(0.01)
        return process

    def start_all():
        orphan = "sleep 9999 & echo $! > $0"
        start("orphan", orphan, start_new_session=True).wait()
        start("orphan-without-variables", orphan, env={}).wait()
        start("own-session", start_new_session=True)
        return start("child")
"""


def alive(project):
    def is_alive(file):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(int(file.read_text())).status() != psutil.STATUS_ZOMBIE

    files = list(project.path.glob("*.pid"))
    assert len(files) >= 4
    return [file.stem for file in files if is_alive(file)]


def stop(project, number):
    command = (project.python, "-m", "kedro_airflow_k8s", "run-local")
    # Tests that run in the background would pass on that SIGINT is ignored.
    heed = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731
    with started(*command, cwd=project.path, stdout=subprocess.PIPE, preexec_fn=heed) as process:
        wait_until((project.path / "ready").exists, "the node")
        with started("sleep", "9999") as stranger:
            process.send_signal(number)
            assert process.wait(300) == 128 + number
            assert stranger.poll() is None
        assert b"train: stopped" in process.stdout.read()


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGTERM,
        pytest.param(signal.SIGINT, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, marks=pytest.mark.slow),
    ],
)
def test_stopping_ends_all_that_nodes_started_and_nothing_else(make_project, number):
    project = make_project(
        STARTING
        + """
    def train():
        child = start_all()
        start("without-ties", start_new_session=True, env={})
        try:
            Path("ready").touch()
            return child.wait()
        finally:
            Path("child-in-finally").write_text(str(child.poll()))

    pipeline = Pipeline([node(train, None, "out", name="train")])
    """
    )
    stop(project, number)

    assert alive(project) == []
    assert project.read("child-in-finally") == "None"


@pytest.mark.slow
def test_processes_that_ignore_the_request_to_stop_are_killed(make_project):
    project = make_project(
        STARTING
        + """
    import signal

    def train():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = start_all()
        Path("node.pid").write_text(str(os.getpid()))
        Path("ready").touch()
        return child.wait()

    pipeline = Pipeline([node(train, None, "out", name="train")])
    """
    )
    stop(project, signal.SIGTERM)

    assert alive(project) == []


def test_what_a_node_leaves_running_ends_with_its_task(make_project):
    project = make_project(
        STARTING + "    pipeline = Pipeline([node(lambda: start_all().pid, None, 'x', name='a')])"
    )
    run(project.python, "-m", "kedro_airflow_k8s", "run-local", cwd=project.path, timeout=300)

    assert alive(project) == []
