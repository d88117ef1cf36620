"""Turns a run's record into tuning, and adds that to what earlier runs showed."""

from collections.abc import Collection

from kedro_airflow_k8s.config.tuning import NodeFacts, NodeKey, StartUp, Tuning, node_key
from kedro_airflow_k8s.project.snapshot import Graph, Usage
from kedro_airflow_k8s.record.run import NodeRecord, RunRecord
from kedro_airflow_k8s.tuner.measuring import AirflowTimes, measure
from kedro_airflow_k8s.tuner.plans import node_keys

# A figure in the file stays while a new one is within this share of it, or within this amount.
# The margins of `planning/sizes.py` are wider than those for memory.
_TIME_NOISE = 0.3
_NODE_NOISE_SECONDS = 0.5
_START_UP_NOISE_SECONDS = 3
_MEMORY_NOISE = 0.15
_MEMORY_NOISE_MIB = 48


def spark_facts(record: RunRecord, keys: Collection[NodeKey]) -> Tuning:
    """Which values of these nodes the run saw to be Spark's."""
    facts = {}
    for key in keys:
        node = record.nodes.get(key.name)
        if not node or node.spark_values is None:
            continue
        # A node that failed may have failed for the frame that it was handed.
        if _is_same(key, node) and (node.state == "succeeded" or node.spark_values):
            facts[key] = NodeFacts(tuple(sorted(node.spark_values)))
    return Tuning(facts)


def facts_of(record: RunRecord, airflow: AirflowTimes | None, graph: Graph) -> Tuning:
    """All that the run showed of the nodes that its pipeline still has."""
    keys = node_keys(graph.nodes)
    facts = dict(spark_facts(record, keys).nodes)
    usage, start_up = measure(record, airflow)
    for key in keys:
        if key.name in usage and _is_same(key, record.nodes[key.name]):
            facts[key] = facts.get(key, NodeFacts())._replace(usage=usage[key.name])
    return Tuning(facts, start_up)


def _is_same(key: NodeKey, node: NodeRecord) -> bool:
    """Whether the record is of this node, by the datasets that it shows.

    A node that failed has recorded no outputs, and one that was killed no inputs either.
    """
    inputs = key.inputs if node.seconds is None else node.inputs
    outputs = node.outputs if node.state == "succeeded" else key.outputs
    return key == node_key(node.name, inputs, outputs)


def updated(old: Tuning, new: Tuning, current: Collection[NodeKey], env: str = "") -> Tuning:
    """Merge new facts from the environment `env`, and drop the nodes that it no longer has."""
    nodes = {
        k: facts for k, facts in old.nodes.items() if k in current or facts.env not in ("", env)
    }
    # Many small changes may add up to a large one.
    least = 0 if abs(_small_changes(old, new)) > _START_UP_NOISE_SECONDS else _NODE_NOISE_SECONDS
    for key, (spark, usage, _) in new.nodes.items():
        known = nodes.get(key, NodeFacts(env=env))
        spark = known.spark if spark is None else spark
        nodes[key] = known._replace(spark=spark, usage=_usage(known.usage, usage, least))
    start_up = {k: _start_up(old.start_up.get(k, each), each) for k, each in new.start_up.items()}
    return Tuning(nodes, {**old.start_up, **start_up})


def _small_changes(old: Tuning, new: Tuning) -> float:
    """The sum of the changes in nodes' times that count as noise only for being short."""
    both = old.nodes.keys() & new.nodes.keys()
    times = ((old.nodes[key].usage.seconds, new.nodes[key].usage.seconds) for key in sorted(both))
    return sum(
        now - was
        for was, now in times
        if was is not None and now is not None
        if _is_noise(was, now, _NODE_NOISE_SECONDS) and not _is_noise(was, now, 0)
    )


def _usage(old: Usage, new: Usage, noise_seconds: float) -> Usage:
    """Merge a new measurement into the old one.

    A run that failed in the node, or a local run after one on a cluster, only raises memory.
    """
    replaces = new.seconds is not None and new.on_cluster >= old.on_cluster
    seconds = new.seconds if replaces else old.seconds
    if old.seconds is not None and _is_noise(old.seconds, seconds or 0, noise_seconds):
        seconds = old.seconds

    def memory(was: int, now: int) -> int:
        has_grown = now - was > max(_MEMORY_NOISE * was, _MEMORY_NOISE_MIB)
        has_halved = replaces and now and now + _MEMORY_NOISE_MIB < was / 2
        is_first = not old.peak_mib
        return now if is_first or has_grown or has_halved else was

    return Usage(
        seconds,
        memory(old.peak_mib, new.peak_mib),
        memory(old.added_mib, new.added_mib),
        max(old.killed_at_mib, new.killed_at_mib),
        old.on_cluster or new.on_cluster,
    )


def _start_up(old: StartUp, new: StartUp) -> StartUp:
    if old.on_cluster != new.on_cluster:
        return old if old.on_cluster else new
    return old if _is_noise(old.seconds, new.seconds, _START_UP_NOISE_SECONDS) else new


def _is_noise(old: float, new: float, least: float) -> bool:
    return abs(new - old) <= max(_TIME_NOISE * max(old, new), least)
