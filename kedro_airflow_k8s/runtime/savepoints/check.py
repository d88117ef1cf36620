"""The first task of a run with savepoints. It opens a session like any, but runs no node."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.sessions import run_session
from kedro_airflow_k8s.runtime.registry import Registry
from kedro_airflow_k8s.runtime.savepoints.decision import decide
from kedro_airflow_k8s.runtime.savepoints.ledger import Ledger
from kedro_airflow_k8s.runtime.savepoints.site import Site
from kedro_airflow_k8s.runtime.savepoints.without_spark import without_spark
from kedro_airflow_k8s.runtime.session import open_session
from kedro_airflow_k8s.runtime.spec import Payload
from kedro_airflow_k8s.runtime.store import RunStore


def run_check(payload: Payload, project: Path, store: RunStore) -> list[str]:
    """Returns the tasks that have nothing to do."""
    tasks = payload.task.checks
    busy: set[str] = set()
    nodes = [node for about in tasks.values() for node in about["nodes"]]

    def check(site: Site, whole: Any) -> None:
        registry = Registry(payload)
        registry.refuse_missing_nodes(nodes)
        registry.refuse_unplanned_nodes()
        busy.update(decide(site, whole))

    _look(payload, project, store, nodes, check)
    bits = sum(1 << bit for bit, task in enumerate(tasks) if task in busy)
    try:
        Path(payload.task.verdict).write_text(json.dumps({"format": 1, "busy": f"{bits:x}"}))
    except OSError as error:
        raise PluginError(f"The check cannot say which tasks have work: {error}.") from None
    return [task for task in tasks if task not in busy]


def run_survey(payload: Payload, project: Path, store: RunStore) -> None:
    """Fingerprint the nodes of this image. If that fails they run, and report their own faults."""
    image, tasks = payload.task.surveys, payload.task.checks.values()
    nodes = {node for about in tasks if about.get("image") == image for node in about["nodes"]}
    everywhere = {node for about in tasks for node in about["nodes"]}

    def survey(site: Site, _: Any) -> None:
        whole = pipelines[payload.project.pipeline]
        known = whole.only_nodes(*everywhere & {node.name for node in whole.nodes})
        site.ledger.write_survey(image, site.fingerprinter.survey(known, nodes))

    try:
        _look(payload, project, store, sorted(nodes), survey)
    except Exception as error:
        reason = f"it cannot be fingerprinted in its image {image} ({type(error).__name__})"
        Ledger(store).write_survey(image, dict.fromkeys(nodes, reason))


def _look(
    payload: Payload,
    project: Path,
    store: RunStore,
    nodes: list[str],
    action: Callable[[Site, Any], None],
) -> None:
    """Act on the catalog and the pipeline as the project's hooks have set them up."""
    hooks = _Stopper(lambda catalog, loader: Site(payload, project, store, catalog, loader), action)
    with without_spark():
        session = open_session(payload, project, store, [hooks])
        try:
            with session, suppress(_Stop):
                run_session(session, [payload.project.pipeline], nodes, payload.project.tags)
        except ValueError:
            Registry(payload).refuse_missing_nodes(nodes)
            raise


class _Stop(Exception):
    """Keeps the project's own before_pipeline_run hooks from announcing a run that is none."""


class _Stopper:
    def __init__(
        self, site: Callable[[Any, Any], Site], action: Callable[[Site, Any], None]
    ) -> None:
        self._site = site
        self._action = action

    @hook_impl
    def after_context_created(self, context: Any) -> None:
        self._context = context

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, pipeline: Any, catalog: Any) -> None:
        self._action(self._site(catalog, self._context.config_loader), pipeline)
        raise _Stop
