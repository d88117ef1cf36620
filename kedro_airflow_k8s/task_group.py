"""Public: the groups that a pipeline's nodes fall into, one Airflow task each."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.kedro_api.datasets import describe_in_catalog
from kedro_airflow_k8s.planning.grouping import Group, group_nodes, separate_nodes
from kedro_airflow_k8s.project.graph import read_graph
from kedro_airflow_k8s.project.snapshot import Graph

__all__ = ["TaskGroup", "TaskGroupFactory"]


class TaskGroup:
    """Nodes that run as one task. `children` are the groups that read what these nodes write."""

    def __init__(self, name: str, task_group: Iterable[Node], group_type: str = "default") -> None:
        self.name = name
        self.group_type = group_type
        self.task_group: set[Node] = set(task_group)
        self.children: set[TaskGroup] = set()

    def __contains__(self, node: object) -> bool:
        return node in self.task_group

    def __repr__(self) -> str:
        nodes = sorted(node.name for node in self.task_group)
        return f"TaskGroup({self.name!r}, {nodes}, {self.group_type!r})"


class TaskGroupFactory:
    """Groups a pipeline's nodes. Each group follows its parents, and no dataset is instantiated."""

    def create(self, pipeline: Pipeline, catalog: DataCatalog) -> list[TaskGroup]:
        """Merge connected Spark nodes into groups named `pyspark_0`, `pyspark_1` and so on."""
        nodes = pipeline.nodes
        return link_groups(group_nodes(_read(nodes, catalog), "spark"), nodes)

    def create_ungrouped(self, pipeline: Pipeline, catalog: DataCatalog) -> list[TaskGroup]:
        """Make each node a group that keeps the node's name and kind."""
        nodes = pipeline.nodes
        return link_groups(separate_nodes(_read(nodes, catalog)), nodes)


def link_groups(groups: Sequence[Group], nodes: Iterable[Node]) -> list[TaskGroup]:
    by_name = {node.name: node for node in nodes}
    linked: list[TaskGroup] = []
    for group in groups:
        linked.append(TaskGroup(group.name, (by_name[n.name] for n in group.nodes), group.kind))
        for parent in group.parents:
            linked[parent].children.add(linked[-1])
    return linked


def _read(nodes: Iterable[Node], catalog: DataCatalog) -> Graph:
    folder = Path.cwd()
    return read_graph(nodes, lambda name: describe_in_catalog(catalog, name, folder))
