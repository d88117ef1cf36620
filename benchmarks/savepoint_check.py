"""What the check for savepoints costs when nothing has changed, against release 1.0."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import compared, in_turn, usage_of
from benchmarks.subjects import large_project
from tests.support.processes import ROOT, run
from tests.support.tasks import payload_of

_RELEASE = "67c302f"
_SIZE = 1000
_RUNTIME = (sys.executable, "-m", "kedro_airflow_k8s.runtime")


def against_release_one(folder: Path, repeats: int) -> Iterator[str]:
    release = folder / "release"
    release.mkdir()
    run("git", "archive", "-o", release / "source.tar", _RELEASE, "kedro_airflow_k8s", cwd=ROOT)
    run("tar", "xf", "source.tar", cwd=release)
    run(sys.executable, "-m", "compileall", "-q", release)
    ours, theirs = in_turn(
        _saved_project(folder / "ours", []),
        _saved_project(folder / "theirs", [f"PYTHONPATH={release}"]),
        repeats * 2,
    )
    title = f"The check of {_SIZE:,} unchanged nodes, CPU, against release 1.0"
    yield compared(title, [each.cpu for each in ours], [each.cpu for each in theirs])


def _saved_project(folder: Path, variables: list[str]) -> partial:
    """Run a project once with savepoints. Returns what measures another check of it."""
    project = large_project(folder, _SIZE, "single", "pickle.PickleDataset")
    nodes = [f"block{i // 50}.n{i}" for i in range(_SIZE)]
    verdict = folder / "verdict.json"
    check = {"id": "check", "nodes": [], "checks": {"all": {"nodes": nodes}}}
    this_run = {"cache": True, "checked": True, "local": True}
    shared = {"savepoints": str(folder / "savepoints"), "run": this_run}

    def command(task: dict) -> list[str]:
        return ["env", *variables, *_RUNTIME, payload_of(project, task, **shared)]

    checking = command(check | {"verdict": str(verdict)})
    for each in (checking, command({"id": "all", "nodes": nodes}), checking):
        run(*each, cwd=project.path)
    assert json.loads(verdict.read_text())["busy"] == "0"
    return partial(usage_of, *checking, cwd=project.path)
