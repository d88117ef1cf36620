"""How a node's datasets are wired to its function."""

from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.hashes import digest

Wiring = str | list[str] | dict[str, str] | None


def wiring(node: Node) -> tuple[Wiring, Wiring]:
    """The inputs and outputs as the node was given them. Kedro's public lists lose the keys."""
    return node._inputs, node._outputs


def node_signature(node: Node) -> str:
    """Equal for two Kedro nodes that have the same name, function, wiring and tags."""
    function = getattr(node.func, "func", node.func)
    origin = [getattr(function, key, "") for key in ("__module__", "__qualname__")]
    return digest([node.name, origin, *wiring(node), sorted(node.tags)], 16)
