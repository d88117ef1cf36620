"""Runs `kedro run` and the plugin's commands through fork_server.py."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.processes import ROOT, started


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
def serving():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with started(sys.executable, "-m", "tests.support.fork_server", cwd=ROOT, **pipes) as server:
        yield Commands(server)
