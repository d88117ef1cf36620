"""A pipeline part-way through grouping: its groups, what each asks for, and why they are so."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.planning.classify import (
    DEFAULT_TAG,
    Inference,
    Placement,
    placement,
    spark_reason,
)
from kedro_airflow_k8s.planning.merging import Detour, MergeGraph, topological_order
from kedro_airflow_k8s.project.snapshot import Graph

Rule = Literal[
    "tag", "confirms", "process", "spark", "memory", "chain", "namespace", "single", "tuned"
]
Cause = Literal[
    "placement",
    "named",
    "kind",
    "detour",
    "branches",
    "split",
    # Only in a tuned plan:
    "slower",
    "unmeasured",
    "hungry",
    "limit",
    "timeout",
    "runner",
]


class Merge(NamedTuple):
    rule: Rule
    nodes: tuple[str, ...]
    """The nodes that the rule applies to. For `confirms`, the confirming node is first."""
    names: tuple[str, ...]
    """The datasets, tag or namespace concerned."""
    between: tuple[str, ...]
    """Nodes that were alone until this merge took them in, since they lie between the others."""


class Refusal(NamedTuple):
    cause: Cause
    node: str = ""
    """For `named` and `detour`, a node of the group that is in the way."""


@dataclass(frozen=True)
class Traits:
    placement: Placement
    spark: bool
    refuses_spark: bool
    """Whether a node in the group is tagged to stay out of Spark groups, or needs its pod."""
    name: str | None = None
    """Set once the user's tag or namespace has named the group. No mode adds to it then."""


class Partition:
    def __init__(self, graph: Graph, spark_in_pod: bool, inference: Inference) -> None:
        """`spark_in_pod` says that Spark tasks are ordinary pods, in which any node could run."""
        self.datasets = graph.datasets
        self.spark_in_pod = spark_in_pod
        producers = {base_name(n): i for i, node in enumerate(graph.nodes) for n in node.outputs}
        parents = {
            i: {producers[base] for base in map(base_name, node.inputs) if base in producers}
            for i, node in enumerate(graph.nodes)
        }
        order = topological_order(parents, {i: i for i in parents})
        number = {old: new for new, old in enumerate(order)}
        self.nodes = [graph.nodes[old] for old in order]
        self.numbers = {node.name: i for i, node in enumerate(self.nodes)}
        self.producers = {base: number[old] for base, old in producers.items()}
        self.parents = [sorted((number[p] for p in parents[old]), reverse=True) for old in order]
        self.spark_reasons = {
            node.name: why
            for node in self.nodes
            if (why := spark_reason(node, graph.datasets) or inference.spark.get(node.name))
        }
        self.graph = MergeGraph(self.parents)
        self.held_beside: dict[int, int] = {}
        self.traits = {
            i: Traits(
                placement(node),
                node.name in self.spark_reasons,
                DEFAULT_TAG in node.tags or node.name in inference.in_pods,
            )
            for i, node in enumerate(self.nodes)
        }
        self.merges: list[tuple[int, Merge]] = []
        self.refusals: list[tuple[int, int, Refusal]] = []
        """A parent, its child and why a mode did not merge them. The last for a pair holds."""

    def edges(self) -> list[tuple[int, int]]:
        """The edges between nodes. Those on a longer path come before the edge that skips it."""
        return [(parent, node) for node, own in enumerate(self.parents) for parent in own]

    def together(self, node_names: Collection[str]) -> bool:
        return len({self.graph.group_of(self.numbers[name]) for name in node_names}) == 1

    def merge_key(self, group: int) -> Hashable:
        """For groups without a name: a key that is equal when they have no `obstacle`."""
        traits = self.traits[group]
        return traits.placement, traits.spark and not self.spark_in_pod

    def obstacle(self, one: int, other: int) -> Refusal | None:
        """Why no mode may merge the two groups, wherever they are in the graph."""
        first, second = self.traits[one], self.traits[other]
        if first.placement != second.placement:
            return Refusal("placement")
        if first.name != second.name:
            return Refusal("named", self.nodes[one if first.name else other].name)
        if first.spark != second.spark and not self.spark_in_pod:
            return Refusal("kind")
        return Refusal("split") if first.name else None

    def detour(self, through: int) -> Refusal:
        return Refusal("detour", self.nodes[through].name)

    def merge(
        self, groups: Collection[int], rule: Rule, nodes: Collection[int], *names: str
    ) -> Refusal | None:
        """Merge the groups, and record that `rule` asks it for `nodes`. Or else say why not."""
        ends = set(map(self.graph.group_of, nodes))
        between = sorted(g for g in groups if g not in ends and len(self.graph.members[g]) == 1)
        merged = self.graph.merge(groups)
        if isinstance(merged, Detour):
            return self.detour(merged.through)
        parts = [self.traits.pop(group) for group in groups]
        name = names[0] if rule in ("tag", "namespace") else None
        self.traits[merged] = Traits(
            parts[0].placement,
            any(part.spark for part in parts),
            any(part.refuses_spark for part in parts),
            name or next((part.name for part in parts if part.name), None),
        )
        self.merges.append((merged, Merge(rule, self._names(nodes), names, self._names(between))))
        return None

    def _names(self, nodes: Collection[int]) -> tuple[str, ...]:
        return tuple([self.nodes[i].name for i in nodes])

    def label(self, group: int) -> str:
        """The group as an error message calls it."""
        name = self.traits[group].name
        return f"group.{name}" if name else self.nodes[min(self.graph.members[group])].name
