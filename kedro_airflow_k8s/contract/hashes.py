"""Makes and reads the hashes that identify a DAG's version, its nodes and its folders."""

import hashlib
import json
import re
from collections.abc import Iterable

from kedro_airflow_k8s.contract.names import is_parameter

NAME_HASH_LENGTH = 8


def digest(value: object, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def plan_part(content_hash: str) -> str:
    """The part of a DAG's hash that no edit changes unless it changes a task or a setting."""
    return content_hash.partition(".")[0]


def code_part(content_hash: str) -> str:
    """With shipped code, the start of its archive's hash. A DAG of 1.0 has none."""
    return content_hash.partition(".")[2].partition(".")[0]


def is_of_release_one(content_hash: str) -> bool:
    return "." not in content_hash


def store_folder(name: str, *owners: str) -> str:
    """The folder of a DAG in the store, or with the DAG's id as `owners`, that of a run."""
    return f"{re.sub('[^A-Za-z0-9]+', '-', name)[:60]}-{digest([*owners, name], 12)}"


def nodes_digest(signatures: Iterable[str]) -> str:
    return digest(sorted(signatures), 12)


def wiring_label(node: str, inputs: Iterable[str], outputs: Iterable[str]) -> str:
    """A text that changes when the node reads or writes other datasets."""
    datasets = sorted({name for name in inputs if not is_parameter(name)})
    return f"{node} {datasets} {sorted(outputs)}"


def name_hashes(names: Iterable[str]) -> str:
    """A set of names in a few characters each, for `not_among`."""
    return "".join(sorted(digest(name, NAME_HASH_LENGTH) for name in names))


def not_among(names: Iterable[str], hashes: str) -> list[str]:
    known = {hashes[i : i + NAME_HASH_LENGTH] for i in range(0, len(hashes), NAME_HASH_LENGTH)}
    return [name for name in names if digest(name, NAME_HASH_LENGTH) not in known]
