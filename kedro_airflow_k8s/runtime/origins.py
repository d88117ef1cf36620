"""Finds the node that writes each input in a pipeline, and the nodes that an output depends on."""

from collections.abc import Collection

from kedro.pipeline import Pipeline

from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import PluginError, suggest

Origins = dict[str, tuple[str, str]]
"""For each input that a node writes: that node, and the name under which it writes it."""


def origins_of(pipeline: Pipeline) -> dict[str, Origins]:
    """The origins of each node's inputs, with the nodes in topological order."""
    written = {
        base_name(name): (node.name, name) for node in pipeline.nodes for name in node.outputs
    }
    return {
        node.name: {
            name: written[base_name(name)] for name in node.inputs if base_name(name) in written
        }
        for node in pipeline.nodes
    }


def leading_to(pipeline: Pipeline, outputs: Collection[str]) -> dict[str, Origins]:
    """The nodes that the outputs depend on, in order. With no outputs, every node."""
    origins = origins_of(pipeline)
    if not outputs:
        return origins
    writers = {base_name(name): node.name for node in pipeline.nodes for name in node.outputs}
    for name in outputs:
        if base_name(name) not in writers:
            raise PluginError(f"No node writes the output '{name}'. {suggest(name, writers)}")
    wanted = {writers[base_name(name)] for name in outputs}
    for node in reversed(origins):
        if node in wanted:
            wanted.update(producer for producer, _ in origins[node].values())
    return {node: sources for node, sources in origins.items() if node in wanted}
