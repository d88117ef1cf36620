"""Turns any value into a plain form, which another process can compare without the value's classes.

A library is recognised by its name, so that none is imported for a project that does not use it.
"""

from __future__ import annotations

import copyreg
import inspect
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

from kedro_airflow_k8s.contract.hashes import digest

if TYPE_CHECKING:
    from numpy import ndarray

SPARK_ROWS = 100_000
"""A Spark frame with more rows than this is compared by a checksum."""
SPARK_FRAME = "Spark frame"
_PLAIN = {type(None), bool, int, float, complex, str, bytes}


@dataclass(frozen=True)
class Text:
    """A value that is compared by its text, such as a date."""

    kind: str
    text: str


@dataclass(frozen=True)
class Items:
    kind: str
    items: list[Form]


@dataclass(frozen=True, eq=False)
class Array:
    kind: str
    values: ndarray


@dataclass(frozen=True)
class Fields:
    kind: str
    fields: dict[str, Form]
    """The parts, each under the expression that reaches it: `['key']` or `.attribute`."""
    is_mapping: bool = False


@dataclass(frozen=True)
class Table:
    kind: str
    columns: dict[str, Items | Array]
    index: Items | Array | None = None


Form: TypeAlias = (
    bool | int | float | complex | str | bytes | Text | Items | Array | Fields | Table | None
)


def form_of(value: object) -> tuple[Form, list[str]]:
    """The value's form, and the types of any parts of it that cannot be looked into."""
    reader = _Reader()
    return reader.read(value), sorted(reader.unseen)


def sorted_rows(table: Table) -> Table:
    """The table with its rows in an order that depends only on what they hold."""
    columns = [*table.columns.values(), *filter(None, [table.index])]
    cells = [each.items if isinstance(each, Items) else each.values.tolist() for each in columns]
    # The last digits of a sum depend on the order in which it was added up.
    keys = [
        [f"{c:.9g}" if type(c) is float else repr(c) for c in row]
        for row in zip(*cells, strict=True)
    ]
    order = sorted(range(len(keys)), key=keys.__getitem__)

    def reordered(column: Items | Array) -> Items | Array:
        if isinstance(column, Array):
            return replace(column, values=column.values[order])
        return replace(column, items=[column.items[row] for row in order])

    by_name = {name: reordered(column) for name, column in table.columns.items()}
    return Table(table.kind, by_name, table.index and reordered(table.index))


def _pandas_type(dtype: Any) -> str:
    """Name a column's type, with its categories: they decide its codes and dummies."""
    if str(dtype) != "category":
        return str(dtype)
    names = [str(each) for each in dtype.categories]
    rest = f" and more (checksum {digest(names)})" if names[5:] else ""
    return f"category {names[:5]}{rest}{' in order' if dtype.ordered else ''}"


def _labelled(columns: Iterable[tuple[object, Items | Array]]) -> dict[str, Items | Array]:
    """Key the columns by name, adding its position to a name that has come before."""
    found: dict[str, Items | Array] = {}
    for name, column in columns:
        found[repr(name) if repr(name) not in found else f"{name!r} ({len(found)})"] = column
    return found


class _Reader:
    """Turns values into forms. Those of libraries that may not be installed have no static type."""

    def __init__(self) -> None:
        self.unseen: set[str] = set()
        # Holding on to each value keeps its id from being used again.
        self._read: dict[int, tuple[object, Form]] = {}

    def read(self, value: Any) -> Form:
        if type(value) in _PLAIN:
            plain: Form = value
            return plain
        if id(value) not in self._read:
            kind = type(value).__name__
            self._read[id(value)] = value, Text(kind, "the value that holds this one")
            try:
                form = self._reader_for(value)(value, kind)
            except Exception:
                form = self._unseen(value, kind)
            self._read[id(value)] = value, form
        return self._read[id(value)][1]

    def _reader_for(self, value: object) -> Callable[[Any, str], Form]:
        for ancestor in type(value).__mro__:
            name = f"{str(ancestor.__module__).partition('.')[0]}.{ancestor.__name__}"
            if name in self._by_class:
                return self._by_class[name]
        return self._python

    @cached_property
    def _by_class(self) -> dict[str, Callable[[Any, str], Form]]:
        return {
            "numpy.MaskedArray": lambda v, kind: self._items([v.filled(), v.mask], kind),
            "numpy.ndarray": lambda v, _: self._array(v),
            "numpy.generic": lambda v, _: self._array(v.__array__()),
            "pandas.DataFrame": self._pandas,
            "pandas.Series": lambda v, kind: self._pandas(v.to_frame(), kind),
            "pandas.Index": lambda v, _: self._array(v.to_numpy(), str(v.dtype)),
            "polars.DataFrame": self._polars,
            "polars.LazyFrame": lambda v, kind: self._polars(v.collect(), kind),
            "polars.Series": lambda v, kind: self._polars(v.to_frame(), kind),
            "pyarrow.Table": self._arrow,
            "ibis.Table": lambda v, kind: sorted_rows(self._arrow(v.to_pyarrow(), kind)),
            "pyspark.DataFrame": self._spark,
            "scipy._spbase": self._sparse,
            "torch.Tensor": lambda v, _: self._array(v.detach().cpu().numpy()),
            # What these hold is in the JVM, or differs from one process to the next.
            **dict.fromkeys(("pyspark.Params", "pyspark.RDD", "py4j.JavaObject"), self._unseen),
            **dict.fromkeys(("pyspark.SparkSession", "matplotlib.Artist"), self._unseen),
        }

    def _python(self, value: object, kind: str) -> Form:
        if isinstance(value, date | time | timedelta | Decimal | PurePath | UUID):
            return Text(kind, str(value))
        if isinstance(value, dict):
            return Fields(kind, {self._key(k): self.read(v) for k, v in value.items()}, True)
        if isinstance(value, list | tuple):
            return self._items(value, kind)
        if isinstance(value, set | frozenset):
            return Items(kind, sorted(map(self.read, value), key=repr))
        if isinstance(value, io.BytesIO | io.StringIO):
            return Items(kind, [value.getvalue()])
        if isinstance(value, Iterator):
            # Looking would use it up.
            return self._unseen(value, kind)
        if inspect.isfunction(value):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return self._items([value.__qualname__, value.__defaults__, *cells], kind)
        if inspect.isclass(value) or inspect.ismodule(value):
            return Text(kind, value.__name__)
        return self._object(value, kind)

    def _object(self, value: object, kind: str) -> Form:
        """What pickle would keep of an object, which leaves out its caches."""
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return Text(kind, reduced)
        _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        parts = dict(state) if isinstance(state, Mapping) else {"state": state}
        parts |= {"(arguments)": arguments, "(items)": [*(items or ()), *(pairs or ())]}
        return Fields(kind, {f".{name}": self.read(part) for name, part in parts.items()})

    def _key(self, key: object) -> str:
        form = self.read(key)
        return f"[{form.text if isinstance(form, Text) else form!r}]"

    def _items(self, values: Iterable[object], kind: str) -> Items:
        return Items(kind, [self.read(value) for value in values])

    def _array(self, array: ndarray, dtype: str = "") -> Items | Array:
        kind = f"array of {dtype or array.dtype}"
        if array.dtype.names:
            return self._items((array[name] for name in array.dtype.names), kind)
        if array.dtype.hasobject:
            return self._items(array.tolist() if array.ndim else [array.item()], kind)
        return Array(kind, array.__array__().copy())

    def _pandas(self, frame: Any, kind: str) -> Table:
        columns = _labelled(
            (name, self._array(column.to_numpy(), _pandas_type(column.dtype)))
            for name, column in frame.items()
        )
        index = self._array(frame.index.to_numpy())
        if any(name is not None for name in frame.index.names):
            index = replace(index, kind=f"{index.kind} named {list(frame.index.names)}")
        return Table(f"pandas {kind}", columns, index)

    def _polars(self, frame: Any, kind: str) -> Table:
        columns = [(each.name, each.dtype, each.to_list()) for each in frame.get_columns()]
        return self._table(f"polars {kind}", columns)

    def _arrow(self, table: Any, kind: str) -> Table:
        pairs = zip(table.schema, table.columns, strict=True)
        return self._table(kind, [(f.name, f.type, column.to_pylist()) for f, column in pairs])

    def _spark(self, frame: Any, _: str) -> Form:
        rows = frame.limit(SPARK_ROWS + 1).collect()
        if len(rows) > SPARK_ROWS:
            checksum = "sum(cast(xxhash64(to_json(struct(*))) as decimal(38, 0)))"
            count, total = frame.selectExpr("count(*)", checksum).first()
            summary = {".columns": str(frame.dtypes), ".rows": count, ".checksum": str(total)}
            return Fields(SPARK_FRAME, summary)
        fields = enumerate(frame.dtypes)
        columns = [(name, dtype, [row[i] for row in rows]) for i, (name, dtype) in fields]
        return sorted_rows(self._table(SPARK_FRAME, columns))

    def _table(self, kind: str, columns: Iterable[tuple[str, object, list[object]]]) -> Table:
        forms = ((name, self._items(cells, f"array of {dtype}")) for name, dtype, cells in columns)
        return Table(kind, _labelled(forms))

    def _sparse(self, matrix: Any, kind: str) -> Form:
        rows = matrix.tocsr(copy=True)
        rows.sum_duplicates()
        names = ("shape", "indptr", "indices", "data")
        return Fields(kind, {f".{name}": self.read(getattr(rows, name)) for name in names})

    def _unseen(self, _: object, kind: str) -> Form:
        self.unseen.add(kind)
        return Text(kind, "not looked into")
