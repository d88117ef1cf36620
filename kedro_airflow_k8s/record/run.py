"""Adds up a run's events to the latest state of each task and node."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from kedro_airflow_k8s.contract.names import CHECK_TASK, base_name
from kedro_airflow_k8s.record.events import DatasetUse, Event

DONE = ("succeeded", "cached")


@dataclass(frozen=True)
class NodeRecord:
    name: str
    task: str
    state: str = "pending"
    """pending, running, succeeded, failed, interrupted, cached or not needed."""
    started: float | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    peak_bytes: int | None = None
    task_peak_bytes: int | None = None
    inputs: dict[str, DatasetUse] = field(default_factory=dict)
    outputs: dict[str, DatasetUse] = field(default_factory=dict)
    error: list[str] = field(default_factory=list)
    code: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    spark_values: list[str] | None = None
    imported: int = 0
    as_of: float = 0
    """A node that two tasks speak of, as after regrouping, is taken from the later."""


@dataclass
class TaskRecord:
    """One task, over all of its tries and pods."""

    task_id: str
    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    latest: dict[str, Event] = field(default_factory=dict)
    """The last event of each kind, of the last pod. `resume_point` may be an earlier pod's."""
    waiting: str = ""
    restarts: list[str] = field(default_factory=list)
    """Why each pod that was followed by another ended."""
    kills: list[tuple[str, str | None]] = field(default_factory=list)
    """For each pod that ran out of memory, the node that it was in, and the memory it had."""
    _succeeded: dict[str, NodeRecord] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        if event.kind in ("pod_start", "task_start"):
            lasting = ("resume_point", "kept", "pod_start", "task_start")
            self.latest = {kind: self.latest[kind] for kind in lasting if kind in self.latest}
        self.latest[event.kind] = event
        self.waiting = event.reason
        match event.kind:
            case "task_start" | "not_needed":
                state, at = (
                    ("pending", event.time) if event.kind == "task_start" else ("not needed", 0)
                )
                self.nodes |= {n: NodeRecord(n, event.task, state, as_of=at) for n in event.nodes}
            case "resumed":
                for name in event.nodes:
                    earlier = self._succeeded.get(name, NodeRecord(name, event.task, "succeeded"))
                    self.nodes[name] = replace(earlier, as_of=event.time)
            case "node_start":
                node = NodeRecord(event.node, event.task, "running", event.time, as_of=event.time)
                self.nodes[event.node] = node
            case "node_end":
                self.nodes[event.node] = node = _ended(event)
                self._succeeded |= {event.node: node} if node.state == "succeeded" else {}
            case "pod_end":
                self.restarts += [event.detail] * event.restarted
                if event.cause == "out of memory":
                    self.kills += [(name, event.memory) for name in self._at_work()]
                self.stop()

    def _at_work(self) -> list[str]:
        """The nodes that are running, or else the next to start, or else the last."""
        running, pending = (
            [name for name, node in self.nodes.items() if node.state == state]
            for state in ("running", "pending")
        )
        return running or pending[:1] or list(self.nodes)[-1:]

    def stop(self) -> None:
        """The task's process is gone."""
        self.waiting = ""
        for name, node in self.nodes.items():
            if node.state == "running":
                self.nodes[name] = replace(node, state="interrupted")

    @property
    def failed_node(self) -> NodeRecord | None:
        ended = (node for node in self.nodes.values() if node.state in ("failed", "interrupted"))
        return min(ended, key=lambda node: node.state, default=None)


@dataclass(frozen=True)
class RunRecord:
    tasks: dict[str, TaskRecord]
    nodes: dict[str, NodeRecord]

    @classmethod
    def of(cls, events: Iterable[Event], ended: Collection[str] = ()) -> "RunRecord":
        """Each task's events must be in order. `ended` names the tasks that run no longer."""
        tasks: dict[str, TaskRecord] = {}
        for event in events:
            tasks.setdefault(event.task, TaskRecord(event.task)).add(event)
        versions = defaultdict(list)
        for task in tasks.values():
            if task.task_id in ended:
                task.stop()
            for name, node in task.nodes.items():
                versions[name].append(node)
        latest = (
            max(own, key=lambda n: (n.as_of, n.task != CHECK_TASK)) for own in versions.values()
        )
        return cls(tasks, {node.name: node for node in latest})

    @property
    def start(self) -> Event | None:
        """The latest `task_start`, which has the run's parameters and code."""
        starts = (task.latest.get("task_start") for task in self.tasks.values())
        return max(filter(None, starts), key=lambda event: event.time, default=None)

    @property
    def pod_with_volume(self) -> Event | None:
        pods = (task.latest.get("pod_start") for task in self.tasks.values())
        return next((pod for pod in pods if pod and pod.claim), None)

    @property
    def outputs(self) -> dict[str, DatasetUse]:
        return {name: use for node in self.nodes.values() for name, use in node.outputs.items()}

    def nodes_of(self, task_id: str) -> list[NodeRecord]:
        return [node for node in self.nodes.values() if node.task == task_id]

    def writer_of(self, dataset: str) -> tuple[NodeRecord, DatasetUse] | None:
        for node in self.nodes.values():
            for name, use in node.outputs.items():
                if base_name(name) == base_name(dataset):
                    return node, use
        return None


def _ended(event: Event) -> NodeRecord:
    return NodeRecord(
        event.node,
        event.owner or event.task,
        event.outcome,
        None if event.seconds is None else round(event.time - event.seconds, 3),
        event.seconds,
        event.cpu_seconds,
        event.peak_bytes,
        event.task_peak_bytes,
        event.inputs,
        event.outputs,
        event.error,
        event.code,
        event.parameters,
        event.spark_values,
        event.imported,
        as_of=event.time,
    )
