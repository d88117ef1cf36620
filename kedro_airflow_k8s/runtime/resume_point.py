"""The stored form of the point from which a task's next try goes on.

    resume/<task>/point.json    {"format": 1, "basis": ..., "nodes": ..., ...}
    resume/<task>/<try>/        the state of the random generators, as a hand-off

Values are hand-offs in their usual folders, and files are sent as for other tasks.
"""

import json
from dataclasses import asdict, dataclass, field

from kedro_airflow_k8s.runtime.store import RunStore

FORMAT = 1


@dataclass(frozen=True)
class ResumePoint:
    basis: str = ""
    """A digest of all that the task began with. With another, the point is stale."""
    nodes: dict[str, str] = field(default_factory=dict)
    """The nodes that need not run again, each with the digest of its code."""
    outputs: list[str] = field(default_factory=list)
    """The datasets that these wrote."""
    values: list[str] = field(default_factory=list)
    """Those that were only in memory, and are now in the store."""
    versions: dict[str, str] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    """For each output, its place and a digest of its path."""
    sender: str = ""
    """The name under which their local files were sent."""
    generators: str = ""
    """The folder of the random generators' state, if the nodes changed that."""


def write_point(store: RunStore, task: str, point: ResumePoint) -> None:
    content = json.dumps({"format": FORMAT, **asdict(point)}).encode()
    store.write(f"{store.resume_folder(task)}/point.json", content)


def read_point(store: RunStore, task: str) -> ResumePoint | None:
    """None too for one of another release: the task then runs from its start."""
    fields = json.loads(store.read(f"{store.resume_folder(task)}/point.json") or "{}")
    return ResumePoint(**fields) if fields.pop("format", None) == FORMAT else None
