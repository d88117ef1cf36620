"""Merges that hold in every mode: `group.NAME` tags, and nodes that confirm a dataset."""

from collections import defaultdict

from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.names import base_name
from kedro_airflow_k8s.planning.classify import tag_value
from kedro_airflow_k8s.planning.partition import Partition


def merge_tagged(partition: Partition) -> None:
    tagged = defaultdict(list)
    for i, node in enumerate(partition.nodes):
        if name := tag_value(node, "group"):
            tagged[name].append(i)
    for name, members in sorted(tagged.items()):
        if clash := _clash(partition, members):
            raise PluginError(
                f"The nodes tagged group.{name} cannot share a task: {clash}. "
                "Give them the same tags, or take one out of the group."
            )
        if not partition.merge(members, name):
            path = " -> ".join(map(partition.label, partition.graph.detour(members)))
            raise PluginError(
                f"The nodes tagged group.{name} cannot share a task: the path {path} leaves the "
                "group and comes back. Tag the nodes on that path too, or untag one of its ends."
            )


def merge_confirmers(partition: Partition) -> None:
    """In a process of its own, a node would confirm partitions that nobody has read."""
    readers = defaultdict(list)
    for i, node in enumerate(partition.nodes):
        for name in node.inputs:
            readers[base_name(name)].append(i)
    for i, node in enumerate(partition.nodes):
        for name in node.confirms:
            groups = set(map(partition.graph.group_of, [i, *readers[base_name(name)]]))
            members = sorted(groups | partition.graph.between(groups))
            if clash := _clash(partition, members):
                raise PluginError(
                    f"The node '{node.name}' confirms '{name}', so it must share a task with the "
                    f"nodes that read it and those in between, but {clash}. Give them the same "
                    "tags, or move `confirms` to the reader."
                )
            partition.merge(members)


def _clash(partition: Partition, groups: list[int]) -> str | None:
    first = partition.traits[groups[0]]
    for group in groups:
        if partition.traits[group].placement != first.placement:
            pair = some(map(partition.label, [groups[0], group]))
            return f"{pair} ask for different resources or pod templates"
    names = {name for group in groups if (name := partition.traits[group].name)}
    return f"they are in the groups {some(names)}" if len(names) > 1 else None
