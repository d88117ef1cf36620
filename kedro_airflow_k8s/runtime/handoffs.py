"""The stored form of an in-memory value that crosses tasks.

A value is a folder. `value.json` is written last and names the try whose files are whole:

    value.json           {"format": 1, "try": "<name>"}
    <name>/value.pkl     the value, by cloudpickle
    <name>/0, 1, ...     each Spark frame or model inside it, in Spark's own formats
"""

import json
import pickle
import uuid
from typing import IO, Any

import cloudpickle
from fsspec.core import url_to_fs

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime import spark_values
from kedro_airflow_k8s.stores import read_file, write_file

FORMAT = 1


def write_value(folder: str, value: Any) -> bool:
    """Returns whether the value held anything of Spark's."""
    name = uuid.uuid4().hex[:12]
    fs, path = url_to_fs(f"{folder}/{name}")
    fs.makedirs(path, exist_ok=True)
    with fs.open(f"{path}/value.pkl", "wb") as file:
        pickler = _Pickler(file, f"{folder}/{name}")
        pickler.dump(value)
    write_file(f"{folder}/value.json", json.dumps({"format": FORMAT, "try": name}).encode())
    return bool(pickler.parts)


def has_value(folder: str) -> bool:
    return read_file(f"{folder}/value.json") is not None


def value_files(folder: str) -> list[str]:
    """The files that make up the value, relative to its folder."""
    record = json.loads(read_file(f"{folder}/value.json") or b"null")
    fs, path = url_to_fs(folder)
    fs.invalidate_cache()
    return [*(file[len(path) + 1 :] for file in fs.find(f"{path}/{record['try']}")), "value.json"]


def read_value(folder: str) -> Any:
    record = json.loads(read_file(f"{folder}/value.json") or b"null")
    if record is None:
        raise FileNotFoundError(folder)
    if record["format"] > FORMAT:
        raise PluginError(
            f"{folder} was written by a newer kedro-airflow-k8s. Use one version in all images."
        )
    fs, path = url_to_fs(f"{folder}/{record['try']}")
    with fs.open(f"{path}/value.pkl", "rb") as file:
        return _Unpickler(file, f"{folder}/{record['try']}").load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], folder: str) -> None:
        super().__init__(file, protocol=5)
        self._folder = folder
        self.parts: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if not spark_values.is_spark_value(value):
            return super().reducer_override(value)
        part = str(len(self.parts))
        self.parts.append(value)
        return spark_part, (part, spark_values.write(value, f"{self._folder}/{part}"))


def spark_part(part: str, description: dict[str, Any]) -> Any:
    """Stands in a pickle for a Spark value. The unpickler, which knows the folder, replaces it."""
    raise pickle.UnpicklingError("Read hand-offs with read_value.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], folder: str) -> None:
        super().__init__(file)
        self._folder = folder

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, spark_part.__name__):
            return lambda part, about: spark_values.read(about, f"{self._folder}/{part}")
        return super().find_class(module, name)
