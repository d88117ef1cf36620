"""The records that the check and the tasks of one run leave for each other in the run's store.

savepoints/code/             the hash of the shipped code that the check saw
savepoints/surveys/<image>   the ingredients of the nodes that run in another image
savepoints/tasks/<task>      which of a task's nodes run, and under what fingerprints
savepoints/receipts/<node>   the savepoint whose outputs this run is using
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from kedro_airflow_k8s.contract.names import CHECK_TASK
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.origins import Origins
from kedro_airflow_k8s.runtime.store import RunStore
from kedro_airflow_k8s.savepoints.digests import Fingerprint, Ingredients, digest
from kedro_airflow_k8s.savepoints.records import Output, Savepoint, Unusable, seal, unseal


@dataclass(frozen=True)
class NodeToRun:
    origins: Origins
    restored: list[str]
    """Its inputs that come from savepoints."""
    fingerprint: str | None
    ingredients: Ingredients
    elsewhere: bool = False
    """The node runs in another image than the check, or outside Kubernetes."""


@dataclass(frozen=True)
class UsedSavepoint:
    id: str
    outputs: dict[str, Output]


class RunRecords:
    def __init__(self, store: RunStore) -> None:
        self._store = store

    def forget_decisions(self) -> None:
        """Delete what an earlier try of the check decided."""
        for kind in ("tasks", "receipts"):
            self._store.delete(f"savepoints/{kind}")

    def write_code(self, archive: str) -> None:
        self._write("code", "", archive)

    def code(self) -> str | None:
        archive: str | None = self._read("code", "")
        return archive

    def write_survey(self, image: str, survey: Mapping[str, Fingerprint]) -> None:
        self._write("surveys", image, {n: f.refusal or f.ingredients for n, f in survey.items()})

    def survey(self, image: str) -> dict[str, Fingerprint]:
        return {
            node: Fingerprint(refusal=stored) if isinstance(stored, str) else Fingerprint(stored)
            for node, stored in (self._read("surveys", image) or {}).items()
        }

    def write_nodes_to_run(self, task: str, nodes: Mapping[str, NodeToRun]) -> None:
        self._write("tasks", task, {name: asdict(node) for name, node in nodes.items()})

    def nodes_to_run(self, task: str) -> dict[str, NodeToRun]:
        if (record := self._read("tasks", task)) is None:
            raise PluginError(
                "This run's store does not say which nodes have work. It may have expired or "
                f"been deleted after success. Clear the task '{CHECK_TASK}' with its downstream "
                "tasks."
            )
        return {name: NodeToRun(**fields) for name, fields in record.items()}

    def write_used_savepoint(self, savepoint: Savepoint) -> None:
        outputs = {name: asdict(output) for name, output in savepoint.outputs.items()}
        self._write("receipts", savepoint.node, {"savepoint": savepoint.id, "outputs": outputs})

    def used_savepoint(self, upstream_node: str) -> UsedSavepoint:
        if (record := self._read("receipts", upstream_node)) is None:
            raise Unusable(f"upstream node {upstream_node} has none")
        outputs = {name: Output(**fields) for name, fields in record["outputs"].items()}
        return UsedSavepoint(record["savepoint"], outputs)

    def forget_used_savepoint(self, node: str) -> None:
        self._store.delete(_path("receipts", node))

    def _write(self, kind: str, name: str, record: object) -> None:
        self._store.write(_path(kind, name), seal(record))

    def _read(self, kind: str, name: str) -> Any:
        with suppress(Unusable):
            return unseal(self._store.read(_path(kind, name)) or b"")
        return None


def _path(kind: str, name: str) -> str:
    return f"savepoints/{kind}/{digest(name)[:32]}.json"
