"""Compares the journals of two runs node by node, and tells new differences from inherited ones."""

from dataclasses import dataclass, field

from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.verify.differences import Difference
from kedro_airflow_k8s.verify.journal import Journal, Value

NOT_SAVED = Difference(("(place)",), "`kedro run` saves it, and the plan only has it in memory")


@dataclass(frozen=True)
class Mismatch:
    """A difference that begins at this node: it does not follow from one in an earlier output."""

    value: Value
    """The value as the first `kedro run` had it."""
    difference: Difference
    spark_row_order: bool = False
    """Only the order of rows from Spark differs, and Spark does not guarantee an order."""
    matters: bool = True
    """False for an input that differs, of a node whose outputs are the same even so."""
    out_of_step: tuple[str, ...] = ()
    """Nodes before it that vary together in one process, and each on its own in the plan."""

    def overlaps(self, other: "Mismatch") -> bool:
        parts = zip(self.difference.part, other.difference.part, strict=False)
        return self.value == other.value and all(one == two for one, two in parts)


@dataclass
class NodeResult:
    mismatches: list[Mismatch] = field(default_factory=list)
    inherited: list[str] = field(default_factory=list)
    """Outputs that differ while an input does too, and so say nothing about the node."""

    def add(self, value: Value, found: list[Difference], spark: bool, matters: bool = True) -> None:
        self.mismatches += [Mismatch(value, d, spark and d.only_order, matters) for d in found]


def compare(expected: Journal, actual: Journal) -> dict[str, NodeResult]:
    """Compare each node that both runs reached, in the order in which `expected` ran them."""
    results = {}
    differing: set[str] = set()
    from_spark: set[str] = set()
    reached = set(actual.nodes("started"))
    for node in filter(reached.__contains__, expected.nodes()):
        inputs = _differing(expected, expected.inputs.get(node, {}), actual.inputs.get(node, {}))
        saved = actual.outputs.get(node, {})
        outputs = _differing(expected, expected.outputs.get(node, {}), saved)
        harmless = bool(saved) and not outputs and not any(v.caveat for v in saved.values())
        result = results[node] = NodeResult()
        replaced = {name for name, value in actual.inputs.get(node, {}).items() if value.replaced}
        for value, found in inputs.items():
            name = base_name(value.dataset)
            if name not in differing:
                matters = not harmless or value.dataset in replaced
                result.add(value, found, name in from_spark, matters)
        reads_spark = any(value.spark for value in expected.inputs.get(node, {}).values())
        for value, found in outputs.items():
            differing.add(base_name(value.dataset))
            if any(each.dataset not in replaced for each in inputs):
                result.inherited.append(value.dataset)
            else:
                result.add(value, found, reads_spark)
        for name, value in saved.items():
            first = expected.outputs.get(node, {}).get(name)
            if value.spark:
                from_spark.add(base_name(name))
            if first and first.persisted and not value.persisted:
                result.mismatches.append(Mismatch(first, NOT_SAVED))
    return results


def output_mismatches(expected: Journal, actual: Journal, node: str) -> list[Mismatch]:
    """All differences in the node's outputs, whatever its inputs were."""
    found = _differing(expected, expected.outputs.get(node, {}), actual.outputs.get(node, {}))
    return [Mismatch(value, each) for value, parts in found.items() for each in parts]


def _differing(
    journal: Journal, expected: dict[str, Value], actual: dict[str, Value]
) -> dict[Value, list[Difference]]:
    pairs = ((value, actual[name]) for name, value in expected.items() if name in actual)
    return {one: found for one, other in pairs if (found := journal.differences(one, other))}
