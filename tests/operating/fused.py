"""A project that is one task, whose tries each run in a fresh copy of its image."""

import textwrap
from pathlib import Path

from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.record.run import RunRecord
from tests.shipping.deployed import Deployed
from tests.support.commands import Outcome
from tests.support.outputs import read_outputs

_HELPERS = """
import os, random, signal, time

def trip(name):
    action = os.environ.get(f"AT_{name}")
    if action == "raise":
        raise ValueError(f"tripped in {name}")
    if action:
        os.kill(os.getpid(), getattr(signal, action))
        time.sleep(60)

def step(name, function, inputs, outputs):
    def run(*values):
        trip(name)
        return function(*values)
    return node(run, inputs, outputs, name=name)
"""


def json_file(name, **more):
    return {name: {"type": "json.JSONDataset", "filepath": f"data/{name}.json", **more}}


def with_steps(source):
    """`step` makes a node that raises, or gets a signal, as the variable AT_<its name> says."""
    return _HELPERS + textwrap.dedent(source)


def record_of(*tries: Outcome) -> RunRecord:
    return RunRecord.of(events_in(line for each in tries for line in each.output.splitlines()))


class Fused(Deployed):
    def __init__(self, commands, project, **settings):
        super().__init__(commands, project, grouping="single", **settings)
        self.upload()
        self.task_id = next(iter(self.workflow.tasks))

    def attempt(self, basis="first", run=None, **trips) -> Outcome:
        env = {f"AT_{name}": action for name, action in trips.items()}
        done = self.task(self.task_id, check=not trips, env=env, basis=basis, **run or {})
        assert bool(done.status) == bool(trips), done.output
        return done

    @property
    def results(self) -> dict:
        (folder,) = self.store.glob("*/results/*/data")
        return read_outputs(folder)

    @property
    def work(self) -> list[Path]:
        return [file for file in self.store.glob("*/work/**/*") if file.is_file()]

    def kedro_runs_outputs(self) -> dict:
        self.cli("kedro-run")
        return read_outputs(self.project.path / "data")
