"""Runs one task's nodes in one Kedro session, with the project's hooks."""

import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.runners import make_runner
from kedro_airflow_k8s.kedro_api.sessions import run_session
from kedro_airflow_k8s.runtime.binding import Binding, check_volume
from kedro_airflow_k8s.runtime.in_place import InPlaceChanges
from kedro_airflow_k8s.runtime.node_log import NodeLog
from kedro_airflow_k8s.runtime.registry import Registry
from kedro_airflow_k8s.runtime.session import open_project, open_session
from kedro_airflow_k8s.runtime.spec import Payload
from kedro_airflow_k8s.runtime.store import RunStore, open_store, tasks_tidy
from kedro_airflow_k8s.runtime.supervisor import Stopped, raise_if_stopped

# Most tasks use no savepoints, and should not wait for their modules.
if TYPE_CHECKING:
    from kedro_airflow_k8s.runtime.savepoints.share import Share

logger = logging.getLogger(__name__)


def run_task(payload: Payload) -> bool:
    """Returns whether the nodes succeeded. Their failure has been printed by then."""
    project = open_project()
    logging.getLogger("kedro_airflow_k8s").setLevel(logging.INFO)
    check_volume(payload, project)
    if payload.task.volume:
        # Profiles may run as different users, who share the volume through its group.
        os.umask(0o002)
    store = open_store(payload)
    tidied = store if tasks_tidy(payload) and not payload.task.surveys else None
    if tidied:
        tidied.begin(payload.task.id, payload.project.keep_days)
        # A DAG of 1.0 may name no task to sweep, and give no count of its tasks.
        if payload.task.sweeps or not payload.project.tasks:
            with _housekeeping():
                tidied.sweep()
    done = (_check if payload.task.checks else _work)(payload, project, store)
    raise_if_stopped()
    if tidied and done and payload.project.tasks:
        with _housekeeping():
            for task in done:
                tidied.mark_done(task)
            # After a check, any task may be the last to have work, and the check counts as one.
            if payload.task.last or payload.run.checked:
                tidied.delete_if_done(payload.project.tasks + payload.run.checked)
    return bool(done)


def _check(payload: Payload, project: Path, store: RunStore | None) -> list[str]:
    """Returns the tasks that are done, which on failure are none."""
    from kedro_airflow_k8s.runtime.savepoints.check import run_check, run_survey

    assert store, "a plan with savepoints gives every task a store"
    try:
        if payload.task.surveys:
            run_survey(payload, project, store)
            return [payload.task.id]
        return [*run_check(payload, project, store), payload.task.id]
    except PluginError:
        raise
    except Exception:
        print(traceback.format_exc(), flush=True)
        return []


def _work(payload: Payload, project: Path, store: RunStore | None) -> list[str]:
    """Returns the tasks that are done, which on failure are none."""
    share = None
    if payload.run.checked or payload.run.to_outputs:
        from kedro_airflow_k8s.runtime.savepoints.share import Share

        share = Share(payload, project, store)
        payload = share.payload
        if not payload.task.nodes:
            print("The wanted outputs need none of this task's nodes.", flush=True)
            return [payload.task.id]
    nodes = _Nodes(payload, project, store, share)
    try:
        nodes.run()
    except Exception as error:
        nodes.log.report(error)
        return []
    finally:
        if share:
            share.close()
    nodes.binding.after_nodes()
    return [payload.task.id]


class _Nodes:
    """Runs the task's nodes. It is a hook of their session too."""

    binding: Binding

    def __init__(
        self, payload: Payload, project: Path, store: RunStore | None, share: "Share | None"
    ) -> None:
        self._payload = payload
        self._project = project
        self._store = store
        self._share = share
        self._registry = Registry(payload)
        self._changes = InPlaceChanges(payload.task, self._registry)
        self._context: KedroContext | None = None
        self._nodes_found = False
        self.log = NodeLog(payload.task.nodes)

    def run(self) -> None:
        """Returns only if each node has ended and saved its outputs."""
        payload, registry = self._payload, self._registry
        task, node_hooks = payload.task, [self._changes, self.log]
        cause = "Kedro's run returned. Look for a hook or session class that catches errors"
        try:
            session = open_session(payload, self._project, self._store, [self], node_hooks)
            with session:
                runner = make_runner(task.runner, payload.run.key, registry.in_order, self._done)
                run_session(session, registry.names, task.nodes, payload.project.tags, runner)
        except SystemExit as exit:
            # Airflow's `skip_on_exit_code` gives other statuses a meaning.
            if isinstance(exit, Stopped) or exit.code not in (0, None):
                raise
            cause = f"sys.exit() was called at {_place_of(exit)}. Return a value, or raise an error"
        except ValueError:
            # Kedro raises this for an unknown pipeline or node, and so may a hook for anything.
            if self._context and not self._nodes_found:
                registry.refuse_missing_nodes(task.nodes)
            raise
        if self.log.unfinished:
            raise PluginError(
                f"The nodes {some(self.log.unfinished)} did not end and save their outputs, so "
                f"later tasks would read old data: {cause}."
            )

    def _done(self, node: Node) -> None:
        self._changes.node_done(node)
        self.log.node_done(node)
        if self._share:
            self._share.node_done(node)
        self.binding.node_done(node)

    @hook_impl(trylast=True)
    def after_context_created(self, context: KedroContext) -> None:
        self._context = context
        self._registry.settle_imports()

    @hook_impl(tryfirst=True)
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        payload = self._payload
        self._nodes_found = True
        # With tags, Kedro leaves out a named node that lacks them, and does not say so.
        if len(pipeline.nodes) < len(payload.task.nodes):
            self._registry.refuse_missing_nodes(payload.task.nodes)
        self._registry.refuse_unplanned_nodes()
        # Kedro 1.0 has the second name for it.
        for key in {"run_id", "session_id"} & run_params.keys():
            run_params[key] = payload.run.key
        if "pipeline_names" in run_params:
            run_params["pipeline_names"] = [payload.project.pipeline]
        if self._share and self._context:
            payload = self._share.begin(pipeline, catalog, self._context.config_loader)
        self.binding = Binding(payload, self._project, self._store, catalog, pipeline)
        self.binding.before_nodes()

    @hook_impl(trylast=True, specname="before_pipeline_run")
    def after_the_projects_hooks(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self.binding.after_hooks()
        self._changes.watch(self.binding.handoffs, catalog, pipeline)


def _place_of(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{frame.filename}:{frame.lineno}"


@contextmanager
def _housekeeping() -> Iterator[None]:
    """Tidying that fails leaves files for a later sweep, and is no reason to fail the task."""
    try:
        yield
    except Exception as error:
        logger.warning("The run's store could not be tidied: %s", error)
