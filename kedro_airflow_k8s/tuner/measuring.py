"""Reads from a run's record how long its nodes and start-ups took, and what memory they needed."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import ceil
from typing import NamedTuple

from kedro_airflow_k8s.config.tuning import StartUp
from kedro_airflow_k8s.planning.costs import JVM_ALLOWANCE, POD_ALLOWANCE, mebibytes
from kedro_airflow_k8s.project.snapshot import Usage
from kedro_airflow_k8s.record.run import NodeRecord, RunRecord, TaskRecord

_SECONDS_FOR_A_MODULE = 0.002
_MIB_FOR_A_MODULE = 0.2
_LEAST_PROCESS_MIB = 128


class AirflowTimes(NamedTuple):
    """Moments of a run on a cluster, by Airflow's clock."""

    first_tries: Mapping[str, tuple[float, float]]
    """The start and end of each task that succeeded at once."""
    ends: list[float]
    """In order, the run's start and the end of every task."""


class _Timing(NamedTuple):
    """A task that ran all of its nodes in one process."""

    id: str
    spark: bool
    nodes: list[NodeRecord]
    before_nodes: float
    in_nodes: float


def measure(
    record: RunRecord, airflow: AirflowTimes | None
) -> tuple[dict[str, Usage], dict[str, StartUp]]:
    """Each node's usage, and each kind of task's start-up. A local run has no `airflow`."""
    timings = list(_timings(record))
    once = _paid_once(record, timings)
    usage = {
        name: Usage(
            _rounded(node.seconds - once[name]) if node.state == "succeeded" else None,
            ceil((node.task_peak_bytes or 0) / 2**20),
            max(0, int((node.peak_bytes or 0) / 2**20 - node.imported * _MIB_FOR_A_MODULE)),
            on_cluster=bool(airflow) and node.state == "succeeded",
        )
        for name, node in record.nodes.items()
        # A node that a savepoint replaced, or that an earlier try ran, shows no cost here.
        if node.seconds is not None and node.state in ("succeeded", "failed", "interrupted")
    }
    for task in record.tasks.values():
        for name, memory in task.kills:
            size = _killed_at(memory, task)
            known = usage.get(name, Usage())
            usage[name] = known._replace(killed_at_mib=max(known.killed_at_mib, size))
    samples = defaultdict(list)
    for timing in timings:
        seconds, on_cluster = _besides_nodes(timing, airflow)
        seconds = _rounded(max(0.1, seconds + sum(once[node.name] for node in timing.nodes)))
        samples["pyspark" if timing.spark else "default"].append(StartUp(seconds, on_cluster))
    # The others also waited for a cluster node, an image or each other.
    least = {k: min(own, key=lambda s: (not s.on_cluster, s.seconds)) for k, own in samples.items()}
    return usage, least


def _timings(record: RunRecord) -> Iterator[_Timing]:
    for task in record.tasks.values():
        start, nodes = task.latest.get("task_start"), list(task.nodes.values())
        if not (start and nodes) or task.restarts:
            continue
        if all(n.state == "succeeded" and (n.started or 0) >= start.time for n in nodes):
            nodes.sort(key=lambda node: node.started or 0)
            first, last = nodes[0].started or 0, max(node.as_of for node in nodes)
            yield _Timing(task.task_id, start.spark, nodes, first - start.time, last - first)


def _paid_once(record: RunRecord, timings: list[_Timing]) -> dict[str, float]:
    """The part of each node's time that a process pays only once, and so belongs to start-up."""
    once: dict[str, float] = defaultdict(float)
    for node in record.nodes.values():
        once[node.name] = min(node.seconds or 0, node.imported * _SECONDS_FOR_A_MODULE)
    plain = min((timing.before_nodes for timing in timings if not timing.spark), default=0)
    for timing in (timing for timing in timings if timing.spark):
        # Unless a hook took the time to start a JVM, the first node with a Spark value did.
        jvm = max(0, JVM_ALLOWANCE - max(0, timing.before_nodes - plain))
        if first := next((node for node in timing.nodes if node.spark_values), None):
            once[first.name] = min(first.seconds or 0, once[first.name] + jvm)
    return once


def _besides_nodes(timing: _Timing, airflow: AirflowTimes | None) -> tuple[float, bool]:
    """The seconds that the task took outside its nodes, and whether a cluster measured them all."""
    if not (airflow and timing.id in airflow.first_tries):
        return timing.before_nodes + POD_ALLOWANCE, False
    start, end = airflow.first_tries[timing.id]
    earlier = bisect_right(airflow.ends, start)
    return end - (airflow.ends[earlier - 1] if earlier else start) - timing.in_nodes, True


def _killed_at(memory: str | None, task: TaskRecord) -> int:
    """The MiB that a pod had when it ran out of memory, or the most that it was seen with."""
    if memory:
        return ceil(mebibytes(memory))
    peak = max(node.task_peak_bytes or 0 for node in task.nodes.values())
    return max(ceil(peak / 2**20), _LEAST_PROCESS_MIB)


def _rounded(seconds: float) -> float:
    """To two digits, and to hundredths at most."""
    return round(float(f"{max(0, seconds):.2g}"), 2)
