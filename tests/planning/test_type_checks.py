"""Warnings where a pandas frame meets Spark code, or the reverse."""

import functools
from typing import TYPE_CHECKING, Any

import pytest
from kedro.pipeline import node

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.kedro_api.datasets import describe
from kedro_airflow_k8s.planning.planner import make_plan
from kedro_airflow_k8s.project.graph import read_graph
from kedro_airflow_k8s.project.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

# A class of pandas in all but its import, which is slow.
Frame = type("DataFrame", (), {"__module__": "pandas.core.frame"})


def make_pandas() -> Frame: ...
def make_spark() -> "DataFrame": ...
def make_both() -> "tuple[pd.DataFrame, DataFrame]": ...
def make_some() -> tuple[Frame, Any]: ...
def make_named() -> "dict[str, DataFrame]": ...
def make_unknown(): ...
def take_pandas(frame: "pd.DataFrame | None"): ...
def take_spark(frame: "DataFrame"): ...
def take_either(frame: "pd.DataFrame | DataFrame"): ...
def take_both(left: "pd.DataFrame", right: "DataFrame"): ...
def take_many(*frames: "DataFrame"): ...


@pytest.fixture
def warnings(tmp_path):
    def plan(writer, outputs, reader, inputs, **types):
        entries = {
            name.replace("__", "@"): {"type": kind, "filepath": "s3://bucket/x"}
            for name, kind in types.items()
        }
        nodes = [
            node(writer, None, outputs, name="writer"),
            node(reader, inputs, None, name="reader"),
        ]
        graph = read_graph(nodes, lambda name: describe(name, entries.get(name, {}), tmp_path))
        snapshot = Snapshot("tiny", "tiny", "local", "__default__", graph)
        return make_plan(snapshot, RunConfig(), on_cluster=False).warnings

    return plan


@pytest.mark.parametrize(
    ("wiring", "expected", "given"),
    [
        ((make_spark, "x", take_pandas, "x"), "pandas", "Spark"),
        ((make_pandas, "x", take_spark, "x"), "Spark", "pandas"),
        ((make_both, ["x", "y"], take_many, ["y", "x"]), "Spark", "pandas"),
        ((make_both, ["y", "x"], take_both, {"right": "x", "left": "x"}), "pandas", "Spark"),
        ((make_named, {"a": "x"}, take_pandas, "x"), "pandas", "Spark"),
        ((make_pandas, "x", functools.partial(take_both, None), "x"), "Spark", "pandas"),
    ],
)
def test_a_mismatch_in_memory_names_both_ends(warnings, wiring, expected, given):
    (warning,) = warnings(*wiring)
    assert warning.startswith(
        f"The node 'reader' expects a {expected} frame for 'x', "
        f"but the node 'writer' returns a {given} frame."
    )


@pytest.mark.parametrize(
    ("writer", "kind", "reader", "expected"),
    [
        (make_unknown, "spark.SparkDataset", take_pandas, "node 'writer') loads a Spark frame"),
        (make_pandas, "spark.SparkDatasetV2", take_pandas, "loads a Spark frame"),
        (make_pandas, "pandas.CSVDataset", take_spark, "loads a pandas frame"),
        (make_pandas, "spark.SparkDataset", take_spark, "saves Spark frames"),
        (make_spark, "pandas.CSVDataset", take_pandas, "saves pandas frames"),
    ],
)
def test_a_dataset_of_the_other_kind_is_named(warnings, writer, kind, reader, expected):
    (warning,) = warnings(writer, "x", reader, "x", x=kind)
    assert kind in warning and expected in warning


@pytest.mark.parametrize(
    ("wiring", "types"),
    [
        ((make_pandas, "x", take_spark, "x"), {"x": "spark.SparkDatasetV2"}),
        (
            (make_spark, "x@spark", take_pandas, "x@pandas"),
            {"x__spark": "spark.SparkDataset", "x__pandas": "pandas.ParquetDataset"},
        ),
        ((make_pandas, "x", take_pandas, "x"), {"x": "databricks.ManagedTableDataset"}),
        ((make_spark, "x", take_either, "x"), {}),
        ((make_unknown, "x", take_pandas, "x"), {}),
        ((make_both, ["x", "y"], take_both, ["x", "y"]), {}),
        ((make_some, ["x", "y"], take_both, ["x", "y"]), {}),
    ],
)
def test_what_works_or_cannot_be_known_passes(warnings, wiring, types):
    assert warnings(*wiring, **types) == ()
