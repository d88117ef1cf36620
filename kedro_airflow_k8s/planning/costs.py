"""What a task is expected to take in time and memory, from what `tune` measured."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.pods import Profile
from kedro_airflow_k8s.config.values import amount
from kedro_airflow_k8s.planning.classify import DEFAULT_TAG, Placement
from kedro_airflow_k8s.planning.partition import Cause
from kedro_airflow_k8s.project.snapshot import NodeSpec, Snapshot, Usage

# Seconds that are assumed where no run on a cluster has measured them.
POD_ALLOWANCE = 8
JVM_ALLOWANCE = 5
# Tasks that start side by side compete for the scheduler, workers and cores. Each of them is taken
# to lengthen the run by this share of its start-up.
CROWDING = 1 / 3
MEMORY_MARGIN = 1.3
_TIMEOUT_MARGIN = 2
_HUNGRY_MIB = 512
_UNKNOWN = Usage()


class Load(NamedTuple):
    """The work of one task. Times are in seconds, and memory is in MiB."""

    placement: Placement
    spark: bool
    refuses_spark: bool
    start_up: float
    seconds: float
    peak: int
    spark_peak: int
    added_outside_spark: int
    keeps_apart: Cause | None
    """Why no other work may join it."""
    held: int
    """The most memory that its nodes may hold at once, beyond what their process starts with."""
    held_beside: int = 0
    """What the other tasks that were fused into it may hold meanwhile."""

    @property
    def memory(self) -> int:
        """A JVM stays in memory while the task's other nodes run."""
        return max(self.peak, self.spark_peak + self.added_outside_spark)

    def joined(self, other: "Load") -> "Load":
        return Load(
            self.placement,
            self.spark or other.spark,
            self.refuses_spark or other.refuses_spark,
            max(self.start_up, other.start_up),
            self.seconds + other.seconds,
            max(self.peak, other.peak),
            max(self.spark_peak, other.spark_peak),
            max(self.added_outside_spark, other.added_outside_spark),
            self.keeps_apart or other.keeps_apart,
            max(self.held, other.held),
            self.held_beside + other.held_beside + min(self.held, other.held),
        )


class _Room(NamedTuple):
    """What a profile allows one task."""

    seconds: float
    memory: float
    sequential: bool


@dataclass(frozen=True)
class Schedule:
    """When each task starts and ends, if it waits for nothing but its parents."""

    starts: list[float]
    ends: list[float]
    seconds: float
    """The run's expected time: its longest path, and the crowding by tasks that start beside it."""

    @classmethod
    def of(cls, loads: Sequence[Load], parents: Sequence[Collection[int]]) -> "Schedule":
        """Each task comes after its parents."""
        starts: list[float] = []
        ends: list[float] = []
        start_ups_in_turn: list[float] = []
        for load, own in zip(loads, parents, strict=True):
            starts.append(max([ends[p] for p in own], default=0))
            ends.append(starts[-1] + load.start_up + load.seconds)
            earlier = max([start_ups_in_turn[p] for p in own], default=0)
            start_ups_in_turn.append(earlier + load.start_up)
        beside = sum(load.start_up for load in loads) - max(start_ups_in_turn, default=0)
        return cls(starts, ends, max(ends, default=0) + CROWDING * beside)


class Costs:
    def __init__(self, snapshot: Snapshot, settings: RunConfig) -> None:
        self._usage, self._spark_in_pod = snapshot.usage, settings.spark.runs_in == "task pod"
        self._rooms = {name: _room(profile) for name, profile in settings.profiles.items()}
        known = snapshot.start_up
        plain = known.get("default") or max(known.get("pyspark", 0) - JVM_ALLOWANCE, POD_ALLOWANCE)
        self.start_up = plain
        self.spark_start_up = max(plain, known.get("pyspark", plain + JVM_ALLOWANCE))

    def load(
        self, nodes: Iterable[NodeSpec], placement: Placement, spark_nodes: Collection[str]
    ) -> Load:
        """The load of a task that runs these nodes. An unmeasured node adds nothing."""
        room = self._rooms[placement.profile]
        spark = refuses_spark = False
        seconds, peak, spark_peak, outside, added = 0.0, 0, 0, 0, 0
        at_first = inf
        keeps_apart: Cause | None = None if room.sequential else "runner"
        for node in nodes:
            usage = self._usage.get(node.name, _UNKNOWN)
            seconds += usage.seconds or 0
            peak = max(peak, usage.peak_mib, usage.killed_at_mib)
            if node.name in spark_nodes:
                spark, spark_peak = True, max(spark_peak, usage.peak_mib)
            else:
                outside = max(outside, usage.added_mib)
            added += usage.added_mib
            at_first = min(at_first, usage.peak_mib - usage.added_mib)
            refuses_spark |= DEFAULT_TAG in node.tags
            if usage.killed_at_mib or usage.added_mib >= min(_HUNGRY_MIB, room.memory / 4):
                keeps_apart = "hungry"
            elif usage.seconds is None:
                keeps_apart = keeps_apart or "unmeasured"
        start_up = self.spark_start_up if spark else self.start_up
        memory, held = (peak, spark_peak, outside), int(min(added, peak - at_first))
        return Load(placement, spark, refuses_spark, start_up, seconds, *memory, keeps_apart, held)

    def obstacle(self, one: Load, other: Load) -> Cause | None:
        """Why the two may not share a task, however much time that would save."""
        if one.placement != other.placement:
            return "placement"
        plain = other if one.spark else one
        if one.spark != other.spark and (plain.refuses_spark or not self._spark_in_pod):
            return "kind"
        if cause := one.keeps_apart or other.keeps_apart:
            return cause
        room, both = self._rooms[one.placement.profile], one.joined(other)
        if (both.start_up + both.seconds) * _TIMEOUT_MARGIN > room.seconds:
            return "timeout"
        most = both.memory + both.held_beside
        if most > max(one.memory, other.memory) and most * MEMORY_MARGIN > room.memory:
            return "limit"
        # A limit that tuning sets leaves at least this much above the peak.
        return "limit" if room.memory == inf and both.held_beside > _HUNGRY_MIB else None


def mebibytes(quantity: str) -> float:
    return float(amount(quantity) / 2**20)


def _room(profile: Profile) -> _Room:
    limit = profile.limits.get("memory")
    return _Room(
        profile.timeout.total_seconds() if profile.timeout else inf,
        (limit and mebibytes(limit)) or inf,
        profile.runner == "sequential",
    )
