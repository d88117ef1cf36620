"""The stored form of an in-memory value that crosses tasks.

A value is a folder. `value.json` is written last and names the try whose files are whole:

    value.json           {"format": 1, "try": "<name>", "python": "3.11"}
    <name>/value.pkl     the value, by cloudpickle
    <name>/0, 1, ...     each Spark frame or model inside it, in Spark's own formats
    <name>/arrays.pkl    the slices of its large arrays
    changed/<node>/      the value as that node left it, if it changed the value in place

With `arrays.pkl` or a Spark value, the format is 2.
"""

import json
import pickle
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from types import CodeType
from typing import Any, NoReturn

import cloudpickle

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.version import PYTHON
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.inspection import names_in
from kedro_airflow_k8s.files.urls import file_system, read_file, write_file
from kedro_airflow_k8s.runtime import large_arrays, spark_values
from kedro_airflow_k8s.runtime.store import StoreFile, store_errors

FORMAT = 2


class OverBudget(Exception):
    """A value needs more bytes than its WriteBudget has left."""


@dataclass
class WriteBudget:
    left: int


def write_value(folder: str, value: object, budget: WriteBudget | None = None) -> bool:
    """Store a value in the folder. Returns whether it held a Spark frame or model.

    With a budget, such a value is refused, since writing it would compute it.
    """
    name = uuid.uuid4().hex[:12]
    with ExitStack() as files:
        pickler = _Pickler(f"{folder}/{name}", files, budget)
        pickler.dump(value)
    version = 2 if pickler.has_arrays or pickler.spark_parts else 1
    record = {"format": version, "try": name, "python": PYTHON}
    with store_errors(folder):
        write_file(f"{folder}/value.json", json.dumps(record).encode())
    return bool(pickler.spark_parts)


def has_value(folder: str) -> bool:
    return _record(folder) is not None


def value_files(folder: str) -> list[str]:
    """The files that make up the value, relative to its folder."""
    record = _record(folder) or {}
    fs, path = file_system(folder)
    fs.invalidate_cache()
    return [*(file[len(path) + 1 :] for file in fs.find(f"{path}/{record['try']}")), "value.json"]


def read_value(folder: str) -> object:
    return read_handoff(folder)[0]


def read_handoff(folder: str) -> tuple[object, bool]:
    """Load the folder's value, and say whether it holds a Spark frame or model."""
    if (record := _record(folder)) is None:
        raise FileNotFoundError(folder)
    if record["format"] > FORMAT:
        raise PluginError(
            f"{folder} was written by a newer kedro-airflow-k8s. Use one version in all images."
        )
    with ExitStack() as files:
        unpickler = _Unpickler(f"{folder}/{record['try']}", files, record.get("python", PYTHON))
        return unpickler.load(), unpickler.holds_spark


def changed_copy(folder: str, node: str) -> str:
    """The folder for the value as `node` left it."""
    return f"{folder}/changed/{digest(node, 16)}"


def changed_copies(folder: str) -> set[str]:
    with store_errors(folder):
        return {f"{folder}/changed/{name}" for name in names_in(*file_system(f"{folder}/changed"))}


def delete_value(folder: str) -> None:
    with store_errors(folder), suppress(FileNotFoundError):
        fs, path = file_system(folder)
        fs.rm(path, recursive=True)


def _record(folder: str) -> dict[str, Any] | None:
    with store_errors(folder):
        content = read_file(f"{folder}/value.json")
    return None if content is None else dict(json.loads(content))


class _LimitedFile(StoreFile):
    def __init__(self, url: str, budget: WriteBudget) -> None:
        super().__init__(url, "wb")
        self._budget = budget

    def write(self, data: bytes) -> None:
        self._budget.left -= memoryview(data).nbytes
        if self._budget.left < 0:
            raise OverBudget
        super().write(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, folder: str, files: ExitStack, budget: WriteBudget | None) -> None:
        self._folder = folder
        self._files = files
        self._budget = budget
        self.spark_parts = 0
        self.has_arrays = False
        super().__init__(self._open("value.pkl"), protocol=5)

    def _open(self, name: str) -> StoreFile:
        url = f"{self._folder}/{name}"
        file = _LimitedFile(url, self._budget) if self._budget else StoreFile(url, "wb")
        return self._files.enter_context(file)

    @cached_property
    def _arrays(self) -> StoreFile:
        self.has_arrays = True
        return self._open("arrays.pkl")

    def reducer_override(self, value: Any) -> object:
        if reason := _tie_to_this_process(value.__class__):
            raise pickle.PicklingError(reason)
        if spark_values.is_spark_value(value):
            if self._budget:
                raise pickle.PicklingError("Spark would have to compute it")
            part = str(self.spark_parts)
            self.spark_parts += 1
            return spark_part, (part, spark_values.write(value, f"{self._folder}/{part}"))
        if large_arrays.is_large_array(value):
            return array_part, (large_arrays.write(value, self._arrays.write),)
        if large_arrays.is_scattered(value):
            return value.copy(order="K").__reduce_ex__(5)
        return super().reducer_override(value)


# These pickle without complaint, and are useless in another process.
_TIED_TO_A_PROCESS = {
    "ibis.backends.BaseBackend": "it is a query on an Ibis connection of this process",
    "tempfile.TemporaryDirectory": "it holds a temporary folder, which goes with this task",
    "distributed.client.Future": "it is a result that this task's Dask cluster holds",
}


@cache
def _tie_to_this_process(cls: type) -> str | None:
    names = (f"{base.__module__}.{base.__name__}" for base in getattr(cls, "__mro__", ()))
    return next(filter(None, map(_TIED_TO_A_PROCESS.get, names)), None)


def spark_part(part: str, description: object) -> NoReturn:
    """A placeholder for a Spark value in a pickle. The unpickler replaces it with the value."""
    raise pickle.UnpicklingError("Read hand-offs with read_value.")


def array_part(description: object) -> NoReturn:
    """A placeholder for the next large array in a pickle."""
    raise pickle.UnpicklingError("Read hand-offs with read_value.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, folder: str, files: ExitStack, python: str) -> None:
        super().__init__(files.enter_context(StoreFile(f"{folder}/value.pkl", "rb")))
        self._folder = folder
        self._files = files
        self._python = python
        self.holds_spark = False

    @cached_property
    def _arrays(self) -> StoreFile:
        return self._files.enter_context(StoreFile(f"{self._folder}/arrays.pkl", "rb"))

    def find_class(self, module: str, name: str) -> object:
        if (module, name) == (__name__, spark_part.__name__):
            self.holds_spark = True
            return lambda part, fields: spark_values.read(fields, f"{self._folder}/{part}")
        if (module, name) == (__name__, array_part.__name__):
            return lambda fields: large_arrays.read(fields, lambda: pickle.load(self._arrays))
        found = super().find_class(module, name)
        # This is how cloudpickle names the class of the bytecode that it stores.
        if module.startswith("cloudpickle") and name == "_builtin_type":
            return lambda kind: self._refusing_foreign_code(found(kind))
        return found

    def _refusing_foreign_code(self, kind: Callable[..., object]) -> Callable[..., object]:
        if kind is CodeType and self._python != PYTHON:
            raise PluginError(
                f"The hand-off {self._folder.rpartition('/')[0]} holds code (a lambda, or a "
                f"function or class that is defined inside a function) from Python {self._python}, "
                f"which Python {PYTHON} here cannot run. Use one version of Python in all images "
                "and clusters, or define that code at the top of a module."
            )
        return kind
