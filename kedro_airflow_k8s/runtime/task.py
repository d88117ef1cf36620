"""Runs one task's nodes in one Kedro session, with the project's hooks."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.names import CHECK_TASK
from kedro_airflow_k8s.contract.payload import CheckSpec, Payload, Read, TaskSpec
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.datasets import describe_in_catalog
from kedro_airflow_k8s.kedro_api.sessions import make_runner, run_session
from kedro_airflow_k8s.runtime.credentials import (
    TaskCredentials,
    refuse_missing_credentials,
)
from kedro_airflow_k8s.runtime.events import TaskEvents
from kedro_airflow_k8s.runtime.in_place import InPlaceChanges
from kedro_airflow_k8s.runtime.node_log import NodeLog
from kedro_airflow_k8s.runtime.registry import Registry
from kedro_airflow_k8s.runtime.resume import Resumer
from kedro_airflow_k8s.runtime.session import open_project, open_session
from kedro_airflow_k8s.runtime.supervisor import Stopped, raise_if_stopped
from kedro_airflow_k8s.runtime.task_context import (
    TaskContext,
    open_store,
    store_url,
    tasks_clean_up,
)
from kedro_airflow_k8s.runtime.task_datasets import TaskDatasets
from kedro_airflow_k8s.runtime.task_files import TaskFiles

# Most tasks use no savepoints, and should not wait for their modules.
if TYPE_CHECKING:
    from kedro_airflow_k8s.savepoints import Recorder

logger = logging.getLogger(__name__)


def run_task(payload: Payload, project: Path, events: TaskEvents) -> bool:
    """Run the task, and return whether it succeeded. A failure has been printed by then."""
    TaskCredentials(payload).give_to_other_loaders()
    store = open_store(payload)
    check = payload.task if isinstance(payload.task, CheckSpec) else None
    to_clean = store if tasks_clean_up(payload) and not (check and check.surveys) else None
    if to_clean:
        to_clean.begin(payload.task.id, payload.project.keep_days)
        # A DAG of 1.0 may name no task to sweep, and give no count of its tasks.
        if payload.task.sweeps or not payload.project.tasks:
            with _housekeeping():
                to_clean.sweep()
    elif store and payload.task.sweeps and payload.run.basis and store_url(payload):
        # A failed task may have left values for its next try.
        with _housekeeping():
            store.sweep()
    context = TaskContext(payload, project, store)
    done = _check(context, check, events) if check else _work(context, events)
    raise_if_stopped()
    if to_clean and done and payload.project.tasks:
        with _housekeeping():
            for task in done:
                to_clean.mark_done(task)
            if payload.run.checked:
                # After a check, any task may be the last to have work, and the check counts as one.
                to_clean.delete_if_done(payload.project.tasks + 1)
            elif payload.task.last:
                to_clean.delete_if_done(payload.project.tasks)
    return bool(done)


def _check(context: TaskContext, check: CheckSpec, events: TaskEvents) -> list[str]:
    """Run the check. Returns the tasks that are done: itself and the idle ones, unless it fails."""
    from kedro_airflow_k8s.savepoints import run_check

    open_project(context.project)
    try:
        return [*run_check(context, check, events), check.id]
    except PluginError:
        raise
    except Exception:
        print(traceback.format_exc(), flush=True)
        return []


def _work(context: TaskContext, events: TaskEvents) -> list[str]:
    """Run the task's nodes. Returns the tasks that are done: this one, unless it fails."""
    payload, savepoints, wanted = context.payload, None, None
    if context.optional_store and payload.run.checked:
        from kedro_airflow_k8s.savepoints import Recorder

        savepoints = Recorder(context)
        wanted = set(savepoints.to_run)
    open_project(context.project)
    if wanted is None and payload.run.to_outputs:
        wanted = Registry(payload).nodes_leading_to(payload.run.to_outputs)
    if wanted is not None:
        # The check imported every pipeline, and fingerprints match only if this task does too.
        own = [name for name in payload.task.nodes if name in wanted]
        context = _with_task(context, replace(payload.task, nodes=own, imports=[]))
        events.emit("not_needed", nodes=[name for name in payload.task.nodes if name not in wanted])
        if not own:
            print("The wanted outputs need none of this task's nodes.", flush=True)
            # Later tasks must be able to tell this from a store that has expired.
            TaskFiles(context).deliver({})
            return [payload.task.id]
    nodes = _NodeRunner(context, savepoints, events)
    try:
        nodes.run()
    except Stopped:
        nodes.log.report_stop()
        nodes.keep_for_a_retry()
        raise
    except Exception as error:
        events.error = nodes.log.report(error)
        nodes.keep_for_a_retry()
        return []
    finally:
        if savepoints:
            savepoints.close()
    nodes.datasets.after_nodes()
    nodes.resumer.finish()
    return [payload.task.id]


class _NodeRunner:
    """Runs the task's nodes. It is a hook of their session too."""

    datasets: TaskDatasets

    def __init__(
        self, context: TaskContext, savepoints: "Recorder | None", events: TaskEvents
    ) -> None:
        self._context, payload = context, context.payload
        self._savepoints = savepoints
        self._registry = Registry(payload)
        self._changes = InPlaceChanges(payload.task, self._registry, payload.run.cache)
        self._kedro_context: KedroContext | None = None
        self._nodes_found = False
        self.resumer = Resumer(context, events)
        self._to_run = [name for name in payload.task.nodes if name not in self.resumer.point.nodes]
        self.log = NodeLog(context, self._to_run, events)

    def run(self) -> None:
        """Run the session. Raises unless each node has ended and saved its outputs."""
        payload, registry = self._context.payload, self._registry
        task = payload.task
        watcher = self._savepoints and self._savepoints.watcher
        node_hooks = [self._changes, self.log, *([watcher] if watcher else [])]
        cause = "Kedro's run returned. Look for a hook or session class that catches errors"
        try:
            session = open_session(
                self._context, [self, *[self.resumer] * self.resumer.is_on], node_hooks
            )
            with session:
                runner = make_runner(task.runner, payload.run.key, registry.in_order, self._done)
                tags, versions = payload.project.tags, payload.run.load_versions
                run_session(session, registry.names, self._to_run, tags, runner, versions)
        except SystemExit as exit:
            # Airflow's `skip_on_exit_code` gives other statuses a meaning.
            if isinstance(exit, Stopped) or exit.code not in (0, None):
                raise
            file, line, *_ = traceback.extract_tb(exit.__traceback__)[-1]
            cause = f"sys.exit() was called at {file}:{line}. Return a value, or raise an error"
        except ValueError:
            # Kedro raises this for an unknown pipeline or node, and so may a hook for anything.
            if self._kedro_context and not self._nodes_found:
                registry.refuse_missing_nodes(task.nodes)
            raise
        if self.log.unfinished:
            raise PluginError(
                f"The nodes {some(self.log.unfinished)} did not end and save their outputs, so "
                f"later tasks would read old data: {cause}."
            )

    def keep_for_a_retry(self) -> None:
        self.resumer.keep(self.log.has_started, self._saved_values)

    @property
    def _saved_values(self) -> set[str] | None:
        is_saving = self._savepoints and self._context.payload.run.cache
        return self._savepoints.values if self._savepoints and is_saving else None

    def _done(self, node: Node) -> None:
        self._changes.node_done(node)
        self.log.node_done(node)
        if self._savepoints:
            self._savepoints.node_done(node, self._changes.changed_inputs(node))
        self.resumer.node_done(node, self._saved_values)
        self.datasets.node_done(node)

    @hook_impl(trylast=True)
    def after_context_created(self, context: KedroContext) -> None:
        self._kedro_context = context
        self._registry.verify_lean_imports()

    @hook_impl(tryfirst=True)
    def before_pipeline_run(
        self, run_params: dict[str, object], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        payload, project = self._context.payload, self._context.project
        self._nodes_found = True
        # With tags, Kedro leaves out a named node that lacks them, and does not say so.
        if len(pipeline.nodes) < len(self._to_run):
            self._registry.refuse_missing_nodes(payload.task.nodes)
        self._registry.refuse_unplanned_nodes()
        # Kedro 1.0 has the second name for it.
        for key in {"run_id", "session_id"} & run_params.keys():
            run_params[key] = payload.run.key
        if "pipeline_names" in run_params:
            run_params["pipeline_names"] = [payload.project.pipeline]
        # Some of the task's nodes may have no work in this run.
        task, inputs, outputs = payload.task, pipeline.all_inputs(), pipeline.all_outputs()
        refuse_missing_credentials(catalog, inputs | outputs)
        outputs |= set(self.resumer.point.outputs)
        reads = {name: source for name, source in task.reads.items() if name in inputs}
        writes = {name: stored for name, stored in task.writes.items() if name in outputs}
        if self._savepoints and (kedro := self._kedro_context):
            for name in self._savepoints.begin(pipeline, catalog, kedro.config_loader):
                stored = reads.get(name) or describe_in_catalog(catalog, name, project).stored
                reads[name] = Read(stored.place, stored.versioned, producer=CHECK_TASK)
        context = _with_task(self._context, replace(task, reads=reads, writes=writes))
        self.datasets = TaskDatasets(context, catalog, pipeline, self.resumer.point)
        self.resumer.refuse_moved_outputs(pipeline, self.datasets)
        self.log.watch(pipeline.nodes, self.datasets.describe)
        self.datasets.before_nodes()

    @hook_impl(trylast=True, specname="before_pipeline_run")
    def after_the_projects_hooks(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self.datasets.after_hooks()
        self._changes.watch(self.datasets.handoffs, catalog, pipeline)
        self.resumer.begin(pipeline, self.datasets, self._registry)


def _with_task(context: TaskContext, task: TaskSpec) -> TaskContext:
    return replace(context, payload=replace(context.payload, task=task))


@contextmanager
def _housekeeping() -> Iterator[None]:
    """Log an error in cleaning up the run's store, and go on: a later sweep deletes the rest."""
    try:
        yield
    except Exception as error:
        logger.warning("The run's store could not be cleaned up: %s", error)
