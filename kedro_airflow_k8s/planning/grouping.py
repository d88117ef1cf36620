"""Divides a pipeline's nodes into named groups, each of which becomes one task."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from kedro_airflow_k8s.planning.bindings import (
    SharedProcess,
    merge_confirmers,
    merge_process_users,
    merge_tagged,
    shared_processes,
)
from kedro_airflow_k8s.planning.classify import Inference, Kind, Placement
from kedro_airflow_k8s.planning.costs import Costs, Load, Schedule
from kedro_airflow_k8s.planning.fusing import fuse
from kedro_airflow_k8s.planning.modes import MODES
from kedro_airflow_k8s.planning.partition import Merge, Partition, Refusal
from kedro_airflow_k8s.project.snapshot import Graph, NodeSpec


@dataclass(frozen=True)
class Group:
    name: str
    kind: Kind
    nodes: tuple[NodeSpec, ...]
    """In an order that they can run in."""
    spark_reasons: Mapping[str, str] = field(hash=False)
    """For each of its Spark nodes, by name, why it is one."""
    placement: Placement
    parents: tuple[int, ...]
    """Positions in the list of groups, all before this one's."""
    merges: tuple[Merge, ...]
    """Why its nodes are together."""
    refusals: Mapping[int, Refusal] = field(hash=False)
    """The parents that the mode would have merged with it, each with why it could not."""
    held_beside: int
    """If tuning fused it: the MiB that its other parts may hold while one is at its peak."""


def group_nodes(
    graph: Graph,
    mode: str,
    spark_in_pod: bool = True,
    name_last: bool = True,
    inference: Inference | None = None,
    costs: Costs | None = None,
) -> list[Group]:
    """Group the nodes by a mode. Each group comes after its parents.

    With `name_last`, a fused group is named after its last node as well as its first.
    With `costs`, the groups of `auto` are fused further.
    """
    grouped = partial(_grouped, graph, spark_in_pod, inference or Inference())
    partition = grouped(mode)
    if costs and mode == "auto":
        partition = fuse(partition, partial(grouped, "single"), costs)
    return _freeze(partition, mode != "none", name_last)


def load_of(group: Group, costs: Costs) -> Load:
    return costs.load(group.nodes, group.placement, group.spark_reasons)


def expected_seconds(groups: Sequence[Group], costs: Costs) -> float:
    """How long a run of these groups is expected to take."""
    loads = [load_of(group, costs) for group in groups]
    return Schedule.of(loads, [group.parents for group in groups]).seconds


def _grouped(graph: Graph, spark_in_pod: bool, inference: Inference, mode: str) -> Partition:
    # Where the mode keeps data in its process anyway, merging first could only change task ids.
    partition = _partition(graph, mode, spark_in_pod, inference, needs=[])
    needs = shared_processes(graph)
    if all(partition.together(need.nodes) for need in needs):
        merge_process_users(partition, needs)  # It only records the reason.
    else:
        partition = _partition(graph, mode, spark_in_pod, inference, needs)
    return partition


def separate_nodes(graph: Graph) -> list[Group]:
    """A group for each node, whatever its tags say."""
    partition = Partition(graph, spark_in_pod=True, inference=Inference())
    return _freeze(partition, number_spark=False, name_last=False)


def _partition(
    graph: Graph, mode: str, spark_in_pod: bool, inference: Inference, needs: list[SharedProcess]
) -> Partition:
    partition = Partition(graph, spark_in_pod, inference)
    merge_tagged(partition)
    merge_confirmers(partition)
    merge_process_users(partition, needs)
    MODES[mode](partition)
    return partition


def _freeze(partition: Partition, number_spark: bool, name_last: bool) -> list[Group]:
    order = partition.graph.order()
    position = {group: i for i, group in enumerate(order)}
    spark_numbers = count()
    totals = Counter(traits.name for traits in partition.traits.values())
    parts: Counter[str] = Counter()
    group_of, spark = partition.graph.group_of, partition.spark_reasons
    merges = defaultdict(list)
    for group, merge in partition.merges:
        merges[group_of(group)].append(merge)
    refusals: dict[int, dict[int, Refusal]] = defaultdict(dict)
    for parent, child, refusal in partition.refusals:
        if (parent := group_of(parent)) != (child := group_of(child)):
            refusals[child][position[parent]] = refusal
    groups = []
    for group in order:
        traits = partition.traits[group]
        nodes = tuple(partition.nodes[i] for i in sorted(partition.graph.members[group]))
        if traits.name:
            parts[traits.name] += 1
            name = traits.name + (f"_{parts[traits.name]}" if totals[traits.name] > 1 else "")
        elif traits.spark and number_spark:
            name = f"pyspark_{next(spark_numbers)}"
        else:
            name = nodes[0].name + (f"_to_{nodes[-1].name}" if name_last and len(nodes) > 1 else "")
        groups.append(
            Group(
                name=name,
                kind="pyspark" if traits.spark else "default",
                nodes=nodes,
                spark_reasons={n.name: spark[n.name] for n in nodes if n.name in spark},
                placement=traits.placement,
                parents=tuple(sorted(position[p] for p in partition.graph.parents[group])),
                merges=tuple(merges.get(group, ())),
                refusals=refusals.get(group, {}),
                held_beside=partition.held_beside.get(group, 0),
            )
        )
    return groups
