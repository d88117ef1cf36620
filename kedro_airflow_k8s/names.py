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


def node_signature(node: Any) -> str:
    """Equal for two Kedro nodes that have the same name, function, wiring and tags."""
    function = getattr(node.func, "func", node.func)
    origin = [getattr(function, key, "") for key in ("__module__", "__qualname__")]
    return digest([node.name, origin, node._inputs, node._outputs, sorted(node.tags)], 16)


def nodes_digest(signatures: Iterable[str]) -> str:
    return digest(sorted(signatures), 12)


def base_name(dataset: str) -> str:
    """The name without its transcoding suffix, which is what joins two nodes."""
    return dataset.partition("@")[0]
