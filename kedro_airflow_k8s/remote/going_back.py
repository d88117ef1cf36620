"""`--from-node`: which finished nodes have been edited, and how to make one run again."""

from typing import NamedTuple

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import CREATE_VOLUME
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.kedro_api.node_code import code_digest
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.records import Run, TaskGraph
from kedro_airflow_k8s.remote.run_data import folders_of, store_of
from kedro_airflow_k8s.runtime.events import PYTHON
from kedro_airflow_k8s.runtime.resume_point import read_point


class GoingBack(NamedTuple):
    task_id: str
    """It runs again, with all that follows it."""
    also_clear: tuple[str, ...] = ()


def edited_nodes(record: RunRecord, project: Project) -> list[str]:
    """The finished nodes whose code is now another, in order. Unknown under another Python."""
    start = record.start
    if not (start and start.python == PYTHON and start.pipeline in project.pipelines):
        return []
    ran = {name: node.code for name, node in record.nodes.items() if node.state == "succeeded"}
    nodes = project.pipelines[start.pipeline].nodes
    return [node.name for node in nodes if ran.get(node.name, "") not in ("", code_digest(node))]


def go_back_to(
    node: str, run: Run, record: RunRecord, graph: TaskGraph, project: Project, settings: RunConfig
) -> GoingBack:
    """See to it that the node's task does not resume at a point after the node."""
    owners = {name: each.task for name, each in record.nodes.items() if each.task in graph.tasks}
    owners |= {name: task for task, names in graph.nodes.items() for name in names}
    if node not in owners:
        raise PluginError(
            f"The run '{run.run_id}' has not reached a node '{node}'. {suggest(node, owners)}"
        )
    task = record.tasks.get(task_id := owners[node])
    point, end = (task and task.latest.get(kind) for kind in ("resume_point", "task_end"))
    if not (point and node in point.nodes) or (end and end.outcome == "succeeded"):
        return GoingBack(task_id)
    if not (url := store_of(run, project, settings)):
        # A new try of this task makes every resume point on the volume stale.
        return GoingBack(task_id, (CREATE_VOLUME,))
    store = folders_of(run, url)
    if not (read_point(store, task_id) or store.read("expires.json")):
        raise PluginError(
            f"The task '{task_id}' would resume after '{node}', and this machine does not find "
            f"the run in {url} to prevent that. Check `storage.url`, or start a new run."
        )
    store.delete(store.resume_folder(task_id))
    return GoingBack(task_id)
