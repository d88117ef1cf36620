"""Creates and runs Kedro sessions and their runners, on every supported version of Kedro."""

import inspect
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kedro import utils
from kedro.framework import project
from kedro.framework.session import KedroSession
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node
from kedro.runner import AbstractRunner, ParallelRunner, SequentialRunner, ThreadRunner

from kedro_airflow_k8s.kedro_api.catalog_019 import following
from kedro_airflow_k8s.kedro_api.versions import IS_KEDRO_019

_RUNNERS: dict[str, Callable[[], AbstractRunner]] = {
    "sequential": SequentialRunner,
    "thread": ThreadRunner,
    "parallel": ParallelRunner,
}


def find_kedro_project(folder: Path) -> Path | None:
    """The project that holds the folder, if any."""
    find = getattr(utils, "_find_kedro_project" if IS_KEDRO_019 else "find_kedro_project")
    found: Path | None = find(folder)
    return found


def create_session(
    path: Path, env: str, params: dict[str, object], conf_source: str | None, save: bool = True
) -> KedroSession:
    # Up to Kedro 1.0 there is no such setting, and `kedro run` can use no other kind of session.
    chosen = getattr(project.settings, "SESSION_CLASS", KedroSession)
    kind: type[KedroSession] = chosen if issubclass(chosen, KedroSession) else KedroSession
    given: dict[str, Any] = {"extra_params" if IS_KEDRO_019 else "runtime_params": params}
    return kind.create(
        project_path=path, save_on_close=save, env=env, conf_source=conf_source, **given
    )


def run_session(
    session: KedroSession,
    pipelines: list[str],
    nodes: Sequence[str],
    tags: Sequence[str],
    runner: AbstractRunner | None = None,
    load_versions: dict[str, str] | None = None,
) -> None:
    """Run some nodes of the named pipelines. `after_context_created` may still change that list."""
    several = "pipeline_names" in inspect.signature(KedroSession.run).parameters
    selection: dict[str, Any] = (
        {"pipeline_names": pipelines} if several else {"pipeline_name": pipelines[0]}
    )
    selection |= {"load_versions": load_versions} if load_versions else {}
    session.run(node_names=nodes, tags=tuple(tags), runner=runner, **selection)


def can_import_alone() -> bool:
    """Whether this Kedro can import some of a project's pipelines without the others."""
    return hasattr(project.pipelines, "set_requested")


def reload_registry(only: list[str] | None = None) -> None:
    """Have the next use of the registry call `register_pipelines` again, for `only` if given."""
    project.pipelines.configure(f"{project.PACKAGE_NAME}.pipeline_registry")
    if only and can_import_alone():
        project.pipelines.set_requested(only)


def make_runner(
    kind: str,
    run_id: str,
    in_order: Callable[[list[Node]], list[Node]],
    node_done: Callable[[Node], None],
) -> AbstractRunner:
    """A runner that gives hooks `run_id`, and runs the nodes as `in_order` sorts them.

    It calls `node_done` in this process, once a node has ended and its outputs are saved. No hook
    marks that moment, but it is when every runner releases the node's datasets.
    """
    if sys.platform == "linux":
        # Python 3.14 no longer forks by default, and only forked workers have the task's hooks.
        os.environ.setdefault("KEDRO_MP_CONTEXT", "fork")
    runner = _RUNNERS[kind]()
    logging.getLogger(runner.__module__).addFilter(_is_no_advice_to_resume)
    run, release = runner.run, runner._release_datasets

    def run_in_order(
        pipeline: Pipeline, catalog: Any, hook_manager: Any = None, *_: object, **kwargs: Any
    ) -> object:
        nodes = in_order(pipeline.nodes)
        ordered = pipeline if nodes == pipeline.nodes else _OrderedPipeline(nodes)
        if IS_KEDRO_019:
            _show_datasets_in(catalog, runner)
        kwargs["session_id" if IS_KEDRO_019 else "run_id"] = run_id
        return run(ordered, catalog, hook_manager, **kwargs)

    def report_and_release(node: Node, *args: Any, **kwargs: Any) -> None:
        node_done(node)
        release(node, *args, **kwargs)

    # Hooks are told the runner's class, so it is not subclassed.
    vars(runner).update(run=run_in_order, _release_datasets=report_and_release)
    return runner


def _show_datasets_in(catalog: object, runner: AbstractRunner) -> None:
    """Kedro 0.19 runs on a copy of the catalog, and the runtime holds only the original."""
    run_nodes = runner._run

    def run_followed(pipeline: Pipeline, copy: Any, *args: Any) -> None:
        with following(catalog, copy):
            run_nodes(pipeline, copy, *args)

    vars(runner)["_run"] = run_followed


class _OrderedPipeline(Pipeline):
    def __init__(self, nodes: list[Node]) -> None:
        self._order = nodes
        super().__init__(nodes)

    @property
    def nodes(self) -> list[Node]:
        return list(self._order)


def _is_no_advice_to_resume(record: logging.LogRecord) -> bool:
    """Drop Kedro's advice to resume with --from-nodes: in Airflow one clears the task."""
    return not any(text in str(record.msg) for text in ("--from-nodes", "No nodes ran."))
