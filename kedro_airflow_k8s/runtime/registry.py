"""Finds the run's pipeline in the image's registry, and compares it with the plan."""

import logging
from collections.abc import Collection
from functools import cached_property

from kedro.framework.project import pipelines
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.hashes import nodes_digest, not_among, wiring_label
from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.nodes import node_signature
from kedro_airflow_k8s.kedro_api.sessions import can_import_alone, reload_registry
from kedro_airflow_k8s.runtime.origins import leading_to
from kedro_airflow_k8s.runtime.payloads import is_from_release_one

logger = logging.getLogger(__name__)

_FOR_AN_IMAGE = "Build the image and compile the DAG from the same commit."
_FOR_SHIPPED_CODE = (
    "Start a new run with `run-once`, or deploy the DAG and use `runs retry --new-code`."
)
_FOR_HOOKS = (
    "If a hook builds the pipeline, pass --with-hooks, and run with the parameters that it was "
    "planned with."
)


class Registry:
    """The project's pipelines. Use it after `after_context_created`, which may change them."""

    def __init__(self, payload: Payload) -> None:
        self._project = payload.project
        self._task = payload.task
        self._holder = "The run's code" if payload.run.code else "The image"
        self._remedy = f"{_FOR_SHIPPED_CODE if payload.run.code else _FOR_AN_IMAGE} {_FOR_HOOKS}"
        self._lean = bool(payload.task.imports) and can_import_alone()
        self.names = list(payload.task.imports) if self._lean else [payload.project.pipeline]
        """The registered pipelines that the session takes the task's nodes from."""

    def verify_lean_imports(self) -> None:
        """With `lean_imports`, import everything after all if the nodes are not the plan's."""
        if not self._lean:
            return
        try:
            nodes = {node.name: node for name in self.names for node in pipelines[name].nodes}
            signatures = [node_signature(nodes[name]) for name in self._task.nodes]
            if nodes_digest(signatures) != self._task.digest:
                raise LookupError("their nodes differ from those that were compiled")
        except Exception as error:
            logger.info("Importing every pipeline, as the task's own are not enough: %s", error)
            self._import_everything()

    @cached_property
    def whole(self) -> Pipeline:
        """The nodes that `kedro run` would run."""
        self._import_everything()
        pipeline: Pipeline = pipelines[self._project.pipeline]
        tags = self._project.tags
        return pipeline.only_nodes_with_tags(*tags) if tags else pipeline

    def in_order(self, nodes: list[Node]) -> list[Node]:
        """Sort nodes as `kedro run` would run them. Among themselves, they may sort otherwise."""
        if self._lean or len(nodes) == 1:
            return nodes
        position = {node.name: i for i, node in enumerate(self.whole.nodes)}
        return sorted(nodes, key=lambda node: position.get(node.name, len(position)))

    def named(self, names: Collection[str]) -> list[Node]:
        """Those of the task's nodes that have these names."""
        return [node for name in self.names for node in pipelines[name].nodes if node.name in names]

    def nodes_leading_to(self, outputs: list[str]) -> set[str]:
        """The nodes that the outputs need, for a run that has no check to say so."""
        self.refuse_missing_nodes(self._task.nodes)
        wanted = set(leading_to(self.whole, outputs))
        # No hook has fired yet, and the session must see the pipeline as they leave it.
        reload_registry()
        return wanted

    def refuse_unplanned_nodes(self) -> None:
        if self._lean or is_from_release_one(self._project):
            return
        if extra := not_among((node.name for node in self.whole.nodes), self._project.node_hashes):
            raise PluginError(
                f"The pipeline '{self._project.pipeline}' has the nodes {some(extra, limit=20)}, "
                f"which the plan lacks, so no task would run them. {self._remedy}"
            )
        wiring = {wiring_label(n.name, n.inputs, n.outputs): n.name for n in self.whole.nodes}
        if (known := self._project.wiring_hashes) and (rewired := not_among(wiring, known)):
            raise PluginError(
                f"The nodes {some((wiring[each] for each in rewired), limit=20)} have other "
                "inputs or outputs than in the plan, so tasks could run in the wrong order. "
                + self._remedy
            )

    def refuse_missing_nodes(self, nodes: list[str]) -> None:
        name = self._project.pipeline
        self._import_everything()
        if name not in pipelines:
            what = f"no pipeline '{name}'"
        elif missing := set(nodes) - {node.name for node in self.whole.nodes}:
            what = f"no node {some(missing)} in the pipeline '{name}'"
        else:
            return
        raise PluginError(
            f"{self._holder} has {what}, which the DAG names. {self._remedy} Otherwise look "
            "above for a pipeline that failed to import."
        )

    def _import_everything(self) -> None:
        if self._lean:
            self._lean = False
            self.names[:] = [self._project.pipeline]
            reload_registry(self.names)
