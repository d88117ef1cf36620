"""Follows values through memory, to find the nodes that probably work on Spark frames."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from kedro_airflow_k8s.project.snapshot import Graph, NodeSpec, Seen

Link = tuple[str, str]


def in_memory(graph: Graph) -> Iterator[tuple[NodeSpec, str, NodeSpec]]:
    """Each value that passes in memory, between its writer and one reader."""
    writers = {name: node for node in graph.nodes for name in node.outputs}
    for reader in graph.nodes:
        for name in reader.inputs:
            dataset = graph.datasets[name]
            if name in writers and (dataset.place == "memory" or dataset.memory_class):
                yield writers[name], name, reader


def annotated_as_spark(node: NodeSpec) -> list[str]:
    return [name for name, library in node.frames if library == "pyspark"]


def still_true(graph: Graph, seen: Seen) -> Seen:
    """What runs saw, less what came from another catalog, as of another environment.

    A node that loaded pandas frames there may load Spark frames here, and pass them on.
    """
    doubted = {
        node.name: ""
        for node in graph.nodes
        if node.name in seen
        for dataset in map(graph.datasets.__getitem__, node.inputs)
        if (dataset.spark and not seen[node.name])
        or (dataset.type.startswith("pandas.") and dataset.name in seen[node.name])
    }
    doubted = _spread(doubted, ((w.name, r.name) for w, _, r in in_memory(graph)))
    return {name: values for name, values in seen.items() if name not in doubted}


def spark_paths(graph: Graph, seen: Seen) -> dict[str, tuple[str, str]]:
    """The nodes on an in-memory path from Spark to Spark, each with the path's ends in words.

    A value that an annotation or a run shows to be something else is not part of a path.
    """
    frames = {name for node in graph.nodes for name in annotated_as_spark(node)}
    others = {name for node in graph.nodes for name in node.not_spark}
    others |= {
        name
        for node in graph.nodes
        if node.name in seen
        for name in (*node.inputs, *node.outputs)
        if name not in seen[node.name] and name not in frames
    }
    starts, ends = {}, {}
    for node in graph.nodes:
        if start := _end(graph, node.inputs, frames):
            starts[node.name] = start
        if end := _end(graph, node.outputs, frames):
            ends[node.name] = end
        if node.spark_annotation:
            starts.setdefault(node.name, f"the Spark node '{node.name}'")
            # If it is known which inputs are frames, the paths end at those.
            if not annotated_as_spark(node):
                ends.setdefault(node.name, f"the Spark node '{node.name}'")
    links = [(w.name, r.name) for w, name, r in in_memory(graph) if name not in others]
    starts, ends = _spread(starts, links), _spread(ends, (link[::-1] for link in links))
    return {name: (start, ends[name]) for name, start in starts.items() if name in ends}


def _end(graph: Graph, names: Iterable[str], frames: set[str]) -> str | None:
    for name in names:
        if graph.datasets[name].spark:
            return f"the Spark dataset '{name}'"
        if name in frames and graph.datasets[name].place == "memory":
            return f"the Spark frame '{name}'"
    return None


def _spread(labels: Mapping[str, str], links: Iterable[Link]) -> dict[str, str]:
    """Give each node that the links lead to the label of the nearest node that has one."""
    following = defaultdict(list)
    for source, target in links:
        following[source].append(target)
    found, waiting = dict(labels), deque(labels)
    while waiting:
        source = waiting.popleft()
        for target in following[source]:
            if target not in found:
                found[target] = found[source]
                waiting.append(target)
    return found
