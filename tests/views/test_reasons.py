"""Why a node is where it is."""

import pytest

from kedro_airflow_k8s.views.reasons import Reasons

SPARK = {"tags": "kedro-airflow-k8s.group.pyspark"}
GPU = {"tags": "resources.training"}
TAGGED = {"tags": "group.prep"}
PAIR = [("a", [], "x"), ("b", ["x"], "y")]
BETWEEN = [("a", [], "x", SPARK), ("b", ["x"], "y"), ("c", ["x", "y"], "z", SPARK)]
DETOUR = [*BETWEEN[:2], ("b2", ["y"], "w"), ("c", ["x", "w"], "z", SPARK)]
SPACED = [("a", [], "x", {"namespace": "n"}), ("b", [], "y", {"namespace": "n.inner"})]


@pytest.mark.parametrize(
    ("steps", "mode", "name", "expected"),
    [
        (PAIR, "spark", "b", "a task of its own: `grouping: spark` merges only Spark nodes"),
        (PAIR, "auto", "b", "in a chain with 'a'"),
        (PAIR, "memory", "b", "passes 'x' in memory"),
        (PAIR, "single", "b", "`grouping: single`"),
        (SPACED, "namespace", "n.inner.b", "in the namespace 'n'"),
        (BETWEEN, "spark", "a", "It is a Spark node: tagged"),
        (BETWEEN, "spark", "a", "joined by an edge share a task: here, 'c'"),
        (BETWEEN, "spark", "b", "both reads from and feeds"),
        (DETOUR, "spark", "c", "kept apart from 'a': kedro-pyspark-1 also waits for 'b2'"),
        ([*PAIR, ("c", ["y"], "z", GPU)], "auto", "c", "apart from 'b': they ask for different"),
        ([*PAIR, ("c", ["x"], "z")], "auto", "a", "apart from 'b', 'c': the pipeline branches"),
        ([("a", [], "x", TAGGED), ("b", [], "y", TAGGED)], "none", "a", "Its tag group.prep"),
        ([("a", ["r"], "x"), ("b", ["x"], "y", {"confirms": "r"})], "none", "a", "with 'b', which"),
    ],
)
def test_the_rule_that_placed_a_node_is_named(planned, steps, mode, name, expected):
    catalog = {"r": {"type": "partitions.IncrementalDataset", "path": "s3://bucket/r"}}
    plan, _ = planned(*steps, grouping=mode, catalog=catalog)
    (node,) = (node for node in plan.snapshot.graph.nodes if node.name == name)

    assert expected in " ".join(Reasons(plan, mode).of(node))
