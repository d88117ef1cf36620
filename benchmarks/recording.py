"""What a task spends on recording its nodes, and on being ready to resume."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import compared, in_turn, usage_of
from tests.support.project import Project
from tests.support.tasks import payload_of

_SIZE = 1000
_NODES = f"""
    def same(value): return value

    pipeline = Pipeline([
        node(same, f"x{{i // 10}}" if i > 9 else "params:one", f"x{{i + 1}}", name=f"n{{i}}")
        for i in range({_SIZE})
    ])
"""
_RUN = """
import sys
from kedro_airflow_k8s.runtime import __main__, node_log, task
{}
sys.exit(__main__.main(sys.argv[1:]))
"""
# It leaves the two plain lines for each node, and the note of which nodes have ended.
_RECORDING_OFF = """
def start(self, node):
    self._started[self._position[node.name]] = 1
    node_log.say(f"Node {node.name} started")

log = node_log.NodeLog
log._start, log._end = start, lambda self, name, *_, **__: node_log.say(f"Node {name} finished")
node_log.code_digest = lambda node: ""
del log.after_dataset_loaded
log.after_node_run = lambda self, node: None
node_log.size_of = lambda value: {}
"""


def trivial_nodes(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.create(folder / "recording", _NODES, parameters={"one": 1})
    task = {"id": "all", "nodes": [f"n{i}" for i in range(_SIZE)]}

    def measure(change: str, basis: str) -> partial:
        payload = payload_of(project, task, version=2, run={"basis": basis})
        command = (sys.executable, "-c", _RUN.format(change), payload)
        return partial(usage_of, *command, cwd=project.path)

    for title, ours, theirs in (
        ("Recording", measure("", ""), measure(_RECORDING_OFF, "")),
        ("Being ready to resume", measure("", "first"), measure("", "")),
    ):
        # The difference is small beside the noise.
        samples = in_turn(ours, theirs, repeats * 5)
        title = f"{title} {_SIZE:,} trivial nodes, CPU, against the task without it"
        yield compared(title, *([each.cpu for each in side] for side in samples))
