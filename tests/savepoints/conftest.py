import json
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pytest

from tests.support.processes import started


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str

    @property
    def ran(self) -> set[str]:
        return set(re.findall(r"^Node (\S+) started$", self.output, re.MULTILINE))

    @property
    def misses(self) -> dict[str, str]:
        return dict(re.findall(r"^Savepoint miss: (\S+): (.*)$", self.output, re.MULTILINE))


class Commands:
    """The real commands, started quickly. See fork_server.py."""

    def __init__(self, server):
        self._server = server

    def __call__(self, project, *arguments, check=True, env=None) -> Outcome:
        print(json.dumps([str(project.path), arguments, env or {}]), file=self._server.stdin)
        self._server.stdin.flush()
        # Kedro logs a line when it is imported.
        answer = next(line for line in self._server.stdout if line.startswith('{"status"'))
        outcome = Outcome(**json.loads(answer))
        assert not (check and outcome.status), outcome.output
        return outcome

    def run(self, project, *arguments, **options) -> Outcome:
        return self(project, "run-local", "--max-workers=1", *arguments, **options)


@contextmanager
def _serving():
    script = Path(__file__).with_name("fork_server.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with started(sys.executable, script, **pipes) as server:
        yield Commands(server)


@pytest.fixture(scope="session")
def commands():
    with _serving() as served:
        yield served


@pytest.fixture(scope="module")
def other_commands():
    """For a run that overlaps with one of `commands`."""
    with _serving() as served:
        yield served


@pytest.fixture
def s3(s3_port):
    """With the bucket `bucket`."""
    url = f"http://127.0.0.1:{s3_port}"
    filesystem = fsspec.filesystem("s3", endpoint_url=url, use_listings_cache=False)
    filesystem.mkdir("bucket")
    return filesystem


@pytest.fixture
def store(tmp_path) -> Path:
    return tmp_path / "savepoints"


@pytest.fixture
def cached_project(make_project, store):
    """`make_project`, with savepoints on and, unless told otherwise, all nodes in one task."""

    def make(*args, grouping="single", **kwargs):
        project = make_project(*args, **kwargs)
        project.configure(grouping=grouping, caching={"enabled": True, "url": str(store)})
        return project

    return make
