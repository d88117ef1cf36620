"""`--from-node`: which finished nodes have been edited, and how to make one run again."""

from kedro_airflow_k8s.contract.version import PYTHON
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.kedro_api.node_code import code_digest
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.records import TaskGraph
from kedro_airflow_k8s.remote.run_data import RunData


def edited_nodes(record: RunRecord, project: Project) -> list[str]:
    """The finished nodes whose code has changed since, in order. Empty under another Python."""
    start = record.start
    if not (start and start.python == PYTHON and start.pipeline in project.pipelines):
        return []
    ran = {name: node.code for name, node in record.nodes.items() if node.state == "succeeded"}
    nodes = project.pipelines[start.pipeline].nodes
    return [node.name for node in nodes if ran.get(node.name, "") not in ("", code_digest(node))]


def go_back_to(node: str, data: RunData, graph: TaskGraph) -> str:
    """See to it that the node's task does not resume after the node. Returns the task's id."""
    run, record = data.run, data.record
    owners = {name: each.task for name, each in record.nodes.items() if each.task in graph.tasks}
    owners |= {name: task for task, names in graph.nodes.items() for name in names}
    if node not in owners:
        raise PluginError(
            f"The run '{run.run_id}' has not reached a node '{node}'. {suggest(node, owners)}"
        )
    task = record.tasks.get(task_id := owners[node])
    point, end = (task and task.latest.get(kind) for kind in ("resume_point", "task_end"))
    if point and node in point.nodes and not (end and end.outcome == "succeeded"):
        data.delete_resume_point(task_id)
    return task_id
