"""How the parts of the plugin identify tasks, nodes and datasets to each other."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

CREATE_CLUSTER = "create-spark-cluster"
DELETE_CLUSTER = "delete-spark-cluster"
FINAL = "final"


def digest(value: Any, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def nodes_digest(signatures: Iterable[str]) -> str:
    return digest(sorted(signatures), 12)


def name_hashes(names: Iterable[str]) -> str:
    """A set of names in eight characters each, for `not_among`."""
    return "".join(sorted(digest(name, 8) for name in names))


def not_among(names: Iterable[str], hashes: str) -> list[str]:
    known = {hashes[i : i + 8] for i in range(0, len(hashes), 8)}
    return [name for name in names if digest(name, 8) not in known]


def is_parameter(dataset: str) -> bool:
    return dataset == "parameters" or dataset.startswith("params:")


def base_name(dataset: str) -> str:
    """The name without its transcoding suffix, which is what joins two nodes."""
    return dataset.partition("@")[0]
