"""What will run where, and how data gets there. Every output is made from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.planning.classify import Inference, Kind
from kedro_airflow_k8s.planning.costs import Costs
from kedro_airflow_k8s.planning.grouping import Group
from kedro_airflow_k8s.project.snapshot import Snapshot


@dataclass(frozen=True)
class Task:
    id: str
    group: Group
    upstream: tuple[str, ...]
    turns: tuple[tuple[str, str], ...] = ()
    """The upstream tasks that it waits for only to take turns with a file, each with the path."""
    memory: Mapping[str, str] = field(default_factory=dict, hash=False)
    """What tuning adds to its pod's `requests` and `limits`."""

    @property
    def kind(self) -> Kind:
        return self.group.kind

    @cached_property
    def inputs(self) -> list[str]:
        return sorted({name for node in self.group.nodes for name in node.inputs})

    @cached_property
    def outputs(self) -> list[str]:
        return sorted({name for node in self.group.nodes for name in node.outputs})


@dataclass(frozen=True)
class Crossing:
    """Data that one task writes and another reads. Transcoding gives the ends different names."""

    written: DatasetSpec
    read: DatasetSpec
    producer: str
    consumer: str
    carried: bool = False
    """Its files travel through the run's store."""

    @property
    def needs_store(self) -> bool:
        """Whether the value, or the version that was written, passes through the run's store."""
        return self.written.place == "memory" or self.written.versioned


@dataclass(frozen=True, order=True)
class Transfer:
    """Files of the dataset `written` that a later task may need, to read or to write `used`."""

    producer: str
    written: str
    consumer: str
    used: str


@dataclass(frozen=True)
class VolumeUse:
    mounts: frozenset[str] = frozenset()
    """The tasks that mount the volume. With none, no volume is made."""
    seeders: frozenset[str] = frozenset()
    """The first of those, which copy the image's data folder to it."""
    holds_results: bool = False
    """It holds the only copy of a file that is to be kept."""


@dataclass(frozen=True)
class Plan:
    snapshot: Snapshot
    tasks: tuple[Task, ...]
    """Each after the tasks upstream of it."""
    crossings: tuple[Crossing, ...]
    volume: VolumeUse = VolumeUse()
    warnings: tuple[str, ...] = ()
    transfers: tuple[Transfer, ...] = ()
    """In the order of their producers."""
    inference: Inference = field(default_factory=Inference)
    costs: Costs | None = field(default=None, compare=False)
    """Set if the tuning file has measurements of any of the nodes."""
    fused_by_costs: bool = False
    not_fused_because: str | None = None
    """The error that the plan would have, had its tasks been fused by their costs."""

    @property
    def datasets(self) -> Mapping[str, DatasetSpec]:
        return self.snapshot.graph.datasets

    @property
    def written(self) -> set[str]:
        """The datasets that some node writes, without transcoding suffixes."""
        return set(self.snapshot.graph.writers)

    @property
    def spark_handoffs(self) -> list[str]:
        """The values that pass in memory from one Spark task to another."""
        spark = {task.id for task in self.tasks if task.kind == "pyspark"}
        between = (each for each in self.crossings if {each.producer, each.consumer} <= spark)
        return [each.written.name for each in between if each.written.place == "memory"]

    @property
    def leaves(self) -> list[Task]:
        awaited = {parent for task in self.tasks for parent in task.upstream}
        return [task for task in self.tasks if task.id not in awaited]


@dataclass(frozen=True)
class Finding:
    message: str
    fatal: bool = False
