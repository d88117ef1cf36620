"""Values are compared by what they hold, whatever their type."""

import io
import pickle
import threading
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

from kedro_airflow_k8s.verify import forms
from kedro_airflow_k8s.verify.differences import differences
from kedro_airflow_k8s.verify.forms import form_of

NAN = float("nan")


@dataclass(eq=False)
class Model:
    weights: object


def compared(one, other):
    """Forms travel between processes."""
    return differences(*(pickle.loads(pickle.dumps(form_of(each)[0])) for each in (one, other)))


def forest(seed):
    rows = np.random.default_rng(0).random((30, 3))
    return RandomForestClassifier(2, random_state=seed).fit(rows, rows[:, 0] + rows[:, 1] > 1)


def frame(**changes):
    columns = {
        "x": [1.0, NAN],
        "name": ["a", None],
        "count": pd.array([1, None], "Int64"),
        "day": pd.to_datetime(["2026-01-01", None]),
        "zoned": pd.to_datetime(["2026-01-01", None], utc=True),
        "kind": pd.Categorical(["u", "v"]),
    }
    return pd.DataFrame(columns | changes)


def cycle(value):
    holder = [value]
    holder.append(holder)
    return holder


def adder(amount):
    return lambda x: x + amount


CASES = {
    "number": (lambda: 1, 2, "it is 1 with `kedro run`, and 2 in the plan"),
    "type": (lambda: 1, 1.0, "the type is int with `kedro run`, and float in the plan"),
    "nan": (lambda: [NAN + 1], [0.0], "at [0], it is nan"),
    "text": (lambda: "x" * 99 + "a", "x" * 99 + "b", "at [99:], it goes on 'a'"),
    "bytes": (lambda: b"ab", b"ac", "it is b'ab'"),
    "buffer": (lambda: io.BytesIO(b"ab"), io.BytesIO(b"ac"), "b'ac' in the plan"),
    "date": (lambda: date(2026, 1, 1), date(2026, 1, 2), "it is 2026-01-01"),
    "length": (lambda: [1], [1, 2], "the length is 1"),
    "set": (lambda: {"a", "b"}, {"a", "c"}, "'c' in the plan"),
    "key": (lambda: {"a": 1}, {"a": 1, "b": 1}, "['b'] is there only in the plan"),
    "nested": (lambda: {"a": {"b": [1]}}, {"a": {"b": [2]}}, "at ['a']['b'][0], it is 1"),
    "array": (lambda: np.array([[NAN, 1]]), np.array([[NAN, 2]]), "at [0, 1], it is 1.0"),
    "scalar": (lambda: np.float32(1), np.float32(2), "it is 1.0"),
    "shape": (lambda: np.zeros((2, 1)), np.zeros((1, 2)), "the shape is (2, 1)"),
    "mask": (lambda: np.ma.array([1], mask=[1]), np.ma.array([1], mask=[0]), "in the plan"),
    "sparse": (lambda: sparse.eye(2), sparse.eye(2) * 2, "at .data[0]"),
    "cell": (frame, frame(name=["a", "b"]), "at ['name'][1]"),
    "dtype": (frame, frame(kind=["u", "v"]), "at ['kind'], the type is array of category"),
    "categories": (frame, frame(kind=pd.Categorical(["u", "v"], ["v", "u"])), "['v', 'u'] in the"),
    "index name": (frame, frame().rename_axis("id"), "named ['id'] in the plan"),
    "columns": (frame, frame(more=1), "the columns are"),
    "rows": (frame, frame().head(1), "the number of rows is 2"),
    "index": (frame, frame().set_axis([5, 6]), "at .index[0]"),
    "order": (frame, frame()[::-1].reset_index(drop=True), "the same rows come in another order"),
    "series": (lambda: pd.Series([1, NAN]), pd.Series([1, 2.0]), "(1 of 2 values differ)"),
    "arrow": (lambda: pa.table({"x": [NAN, 1]}), pa.table({"x": [NAN, 2]}), "at ['x'][1]"),
    "object": (lambda: Model(np.ones(2)), Model(np.zeros(2)), "at .weights[0]"),
    "model": (lambda: forest(0), forest(1), "at .random_state"),
    "trees": (lambda: forest(0), forest(1).set_params(random_state=0), "at .estimators_[0]"),
    "cycle": (lambda: cycle(1), cycle(2), "at [0]"),
    "closure": (lambda: [adder(1), np.log], [adder(2), np.log], "it is 1"),
}


@pytest.mark.parametrize(("make", "other", "how"), CASES.values(), ids=CASES)
def test_equal_values_are_the_same_and_a_difference_is_described(make, other, how):
    assert form_of(make())[1] == []
    assert compared(make(), make()) == []
    assert how in compared(make(), other)[0].how


def test_the_last_digits_of_a_sum_do_not_count():
    assert compared([0.1 + 0.2, np.array([0.1 + 0.2])], [0.3, np.array([0.3])]) == []
    assert compared(0.3, 0.3000000001)


def test_each_key_and_column_that_differs_is_a_part_of_its_own():
    one, other = {"t": frame(), "n": 1, "same": 0}, {"t": frame(x=[2, NAN]), "n": 2, "same": 0}
    assert [each.part for each in compared(one, other)] == [("['t']", "'x'"), ("['n']",)]


def test_each_key_in_a_list_of_records_is_one_part():
    found = compared([{"at": 1, "n": 1}, {"at": 1, "n": 1}], [{"at": 2, "n": 1}, {"at": 2, "n": 2}])
    assert [each.part for each in found] == [("['at']",), ("['n']",)]
    assert found[1].how.startswith("at [1]['n'], it is 1")


def test_what_cannot_be_looked_into_is_named_and_left_as_it_is():
    pairs = zip("a", "b", strict=True)
    assert form_of({"pairs": pairs, "model": Model(threading.Lock())})[1] == ["lock", "zip"]
    assert list(pairs) == [("a", "b")]
    assert compared([threading.Lock(), 1], [threading.Lock(), 2])


def test_polars_frames_are_compared():
    polars = pytest.importorskip("polars")
    one, same, other = (polars.DataFrame({"x": [NAN, None, last]}) for last in (1.0, 1.0, 2.0))
    assert compared(one, same) == compared(one.lazy(), same.lazy()) == []
    assert "at ['x'][2]" in compared(one, other)[0].how


@pytest.mark.slow
def test_spark_frames_are_compared_in_any_order_of_rows(monkeypatch):
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with builder.getOrCreate() as spark:
        one, turned, other = (
            spark.sql(f"select * from values {rows} as t(id, x)")
            for rows in ("(1, 'a'), (2, null)", "(2, null), (1, 'a')", "(1, 'b'), (2, null)")
        )
        assert compared(one, turned) == []
        assert "at ['x'][0], it is 'a'" in compared(one, other)[0].how
        monkeypatch.setattr(forms, "SPARK_ROWS", 1)
        assert compared(one, turned) == []
        assert "at .checksum" in compared(one, other)[0].how
