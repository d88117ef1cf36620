"""The share of a task that has work, in a run that does not want all of its nodes run."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kedro.pipeline.node import Node

from kedro_airflow_k8s.kedro_api.datasets import describe_in_catalog
from kedro_airflow_k8s.kedro_api.sessions import reload_registry
from kedro_airflow_k8s.runtime.registry import Registry
from kedro_airflow_k8s.runtime.savepoints.graph import leading_to
from kedro_airflow_k8s.runtime.savepoints.ledger import Ledger, Order
from kedro_airflow_k8s.runtime.savepoints.recorder import Recorder
from kedro_airflow_k8s.runtime.savepoints.site import Site
from kedro_airflow_k8s.runtime.spec import CHECK_TASK, Payload
from kedro_airflow_k8s.runtime.store import RunStore


class Share:
    def __init__(self, payload: Payload, project: Path, store: RunStore | None) -> None:
        self._project = project
        self._store = store
        self._recorder: Recorder | None = None
        self._orders = _orders(payload, store)
        nodes = [node for node in payload.task.nodes if node in self._orders]
        # The check imported every pipeline, and code must look here as it did there.
        self.payload = replace(payload, task=replace(payload.task, nodes=nodes, imports=[]))

    def begin(self, pipeline: Any, catalog: Any, config_loader: Any) -> Payload:
        """Returns the payload with the datasets that this share takes from and gives to others."""
        if self._store and self.payload.run.cache:
            site = Site(self.payload, self._project, self._store, catalog, config_loader)
            self._recorder = Recorder(site, self._orders)
            self._recorder.begin(pipeline)
        task, inputs, outputs = self.payload.task, pipeline.all_inputs(), pipeline.all_outputs()
        reads = {name: source for name, source in task.reads.items() if name in inputs}
        for name in (name for order in self._orders.values() for name in order.restored):
            stored = describe_in_catalog(catalog, name, self._project).stored
            reads[name] = [reads[name][0] if name in reads else stored, CHECK_TASK]
        writes = {name: stored for name, stored in task.writes.items() if name in outputs}
        return replace(self.payload, task=replace(task, reads=reads, writes=writes))

    def node_done(self, node: Node) -> None:
        if self._recorder:
            self._recorder.node_done(node)

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()


def _orders(payload: Payload, store: RunStore | None) -> Mapping[str, Order]:
    if store and payload.run.checked:
        return Ledger(store).orders(payload.task.id)
    # A DAG without `caching.url` has no check, so each task works out what the outputs need.
    registry = Registry(payload)
    registry.refuse_missing_nodes(payload.task.nodes)
    wanted = leading_to(registry.whole, payload.run.to_outputs)
    # No hook has fired yet, and the session must see the pipeline as they leave it.
    reload_registry()
    return {node: Order(origins) for node, origins in wanted.items()}
