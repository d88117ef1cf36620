"""Compares the files that two runs wrote by what they hold, since their bytes and names differ."""

import json
import pickle
import re
from pathlib import Path

_VERSION = re.compile(r"/\d{4}-\d\d-\d\dT[\d.]+Z/[^/]+$")


def read_outputs(data: Path) -> dict:
    """Each dataset under a data folder, by its path. Of a versioned one, the latest version."""
    found = {}
    for file in sorted(path for path in data.rglob("*") if path.is_file()):
        relative = file.relative_to(data)
        # Dot files and _SUCCESS are the bookkeeping of Spark, git and the plugin.
        if not any(part.startswith((".", "_")) for part in relative.parts):
            if file.name.startswith("part-"):
                found[relative.parent.as_posix()] = file.parent
            else:
                found[_VERSION.sub("", relative.as_posix())] = file
    return {name: _content(path) for name, path in found.items()}


def assert_same_outputs(actual: Path, expected: Path) -> None:
    """Both are data folders."""
    got, wanted = read_outputs(actual), read_outputs(expected)
    assert wanted, f"{expected} holds nothing to compare with"
    assert sorted(got) == sorted(wanted)
    assert [name for name in wanted if got[name] != wanted[name]] == []


def _content(path: Path):
    if path.is_dir() or path.suffix == ".parquet":
        from pyarrow import parquet

        table = parquet.read_table(path)
        return [str(field.type) for field in table.schema], sorted(map(repr, table.to_pylist()))
    if path.suffix in (".pickle", ".pkl"):
        return _plain(pickle.loads(path.read_bytes()))
    return json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_bytes()


def _plain(value):
    """A fitted model has no ==, so compare its state."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return (type(value), _plain(vars(value))) if hasattr(value, "__dict__") else value
