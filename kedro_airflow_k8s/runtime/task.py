"""Runs one task's nodes in one Kedro session, with the project's hooks."""

import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kedro.framework.hooks import hook_impl

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.names import node_signature, nodes_digest
from kedro_airflow_k8s.runtime import session as kedro
from kedro_airflow_k8s.runtime.binding import Binding, check_volume
from kedro_airflow_k8s.runtime.node_log import NodeLog
from kedro_airflow_k8s.runtime.spec import Payload
from kedro_airflow_k8s.runtime.store import RunStore, open_store

# Most tasks use no savepoints, and should not wait for their modules.
if TYPE_CHECKING:
    from kedro_airflow_k8s.runtime.savepoints.share import Share

logger = logging.getLogger(__name__)


def run_task(payload: Payload) -> bool:
    """Returns whether the nodes succeeded. Their failure has been printed by then."""
    project = kedro.open_project()
    logging.getLogger("kedro_airflow_k8s").setLevel(logging.INFO)
    check_volume(payload, project)
    if payload.task.volume:
        # Profiles may run as different users, who share the volume through its group.
        os.umask(0o002)
    store = open_store(payload)
    tidied = store if payload.project.tasks and not payload.task.surveys else None
    if tidied:
        with _using_the_store():
            tidied.begin(payload.task.id, payload.project.keep_days)
        if payload.task.sweeps:
            with _housekeeping():
                tidied.sweep()
    done = (_check if payload.task.checks else _work)(payload, project, store)
    if tidied and done:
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
        with _using_the_store():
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

        with _using_the_store():
            share = Share(payload, project, store)
        payload = share.payload
        if not payload.task.nodes:
            print("The wanted outputs need none of this task's nodes.", flush=True)
            return [payload.task.id]
    log = NodeLog()
    try:
        binding = _run_nodes(payload, project, store, log, share)
    except PluginError:
        raise
    except Exception as error:
        log.report(error)
        return []
    finally:
        if share:
            share.close()
    with _using_the_store():
        binding.after_nodes()
    return [payload.task.id]


def _run_nodes(
    payload: Payload, project: Path, store: RunStore | None, log: NodeLog, share: "Share | None"
) -> Binding:
    task = payload.task
    for lean in (True, False) if task.imports and kedro.can_import_alone() else (False,):
        hooks = _TaskHooks(payload, project, store, lean, share)
        try:
            with kedro.open_session(payload, project) as session:
                session._hook_manager.register(hooks)
                session._hook_manager.register(log)
                names = task.imports if lean else [payload.project.pipeline]
                watch = [share.watch] if share else []
                kedro.run_nodes(session, names, task.nodes, task.runner, *watch)
            break
        except Exception as error:
            if hooks.nodes_found:
                raise
            if not lean:
                if isinstance(error, ValueError):
                    kedro.check_nodes(payload)
                raise
            logger.info("Importing every pipeline, as the task's own did not do: %s", error)
    return hooks.binding


class _TaskHooks:
    binding: Binding

    def __init__(
        self,
        payload: Payload,
        project: Path,
        store: RunStore | None,
        lean: bool,
        share: "Share | None",
    ) -> None:
        self._payload = payload
        self._project = project
        self._store = store
        self._lean = lean
        self._share = share
        self.nodes_found = False

    @hook_impl
    def after_context_created(self, context: Any) -> None:
        self._context = context

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, run_params: dict[str, Any], pipeline: Any, catalog: Any) -> None:
        payload = self._payload
        if self._lean:
            if nodes_digest(map(node_signature, pipeline.nodes)) != payload.task.digest:
                raise LookupError("their nodes differ from those that were compiled")
            run_params["pipeline_names"] = [payload.project.pipeline]
        self.nodes_found = True
        with _using_the_store():
            if self._share:
                payload = self._share.begin(pipeline, catalog, self._context.config_loader)
            self.binding = Binding(payload, self._project, self._store, catalog, pipeline)
            self.binding.before_nodes()

    @hook_impl(trylast=True, specname="before_pipeline_run")
    def after_the_projects_hooks(self) -> None:
        self.binding.after_hooks()


@contextmanager
def _using_the_store() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PluginError(
            f"The run's store cannot be used: {error}. Check `storage.url` and the task's "
            "credentials for it, or the volume's size and `volume.owner`."
        ) from None


@contextmanager
def _housekeeping() -> Iterator[None]:
    """Tidying that fails leaves files for a later sweep, and is no reason to fail the task."""
    try:
        yield
    except Exception as error:
        logger.warning("The run's store could not be tidied: %s", error)
