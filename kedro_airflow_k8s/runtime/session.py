"""Opens the Kedro session of a task, as `kedro run` would."""

import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kedro.framework.project import pipelines, settings
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.runner import AbstractRunner, ParallelRunner, SequentialRunner, ThreadRunner

from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.runtime.settings import adapt
from kedro_airflow_k8s.runtime.spec import Payload
from kedro_airflow_k8s.runtime.tracking import join_shared_run

_RUNNERS = {"sequential": SequentialRunner, "thread": ThreadRunner, "parallel": ParallelRunner}


def open_project() -> Path:
    project = Path.cwd()
    if not (project / "pyproject.toml").is_file():
        raise PluginError(
            f"The working folder, {project}, holds no Kedro project. Copy the project, with its "
            "pyproject.toml and conf/, into the image, and make its folder the image's WORKDIR."
        )
    bootstrap_project(project)
    return project


def open_session(payload: Payload, project: Path) -> Any:
    # Kedro 1.0 lacks the setting.
    chosen = getattr(settings, "SESSION_CLASS", KedroSession)
    session: Any = (chosen if issubclass(chosen, KedroSession) else KedroSession).create(
        project_path=project,
        env=_environment(payload, project),
        runtime_params=payload.run.params,
        conf_source=payload.project.conf_source,
    )
    new_loader, tracked = session._get_config_loader, join_shared_run()
    session._get_config_loader = lambda: adapt(new_loader(), tracked)
    if not payload.task.spark:
        for hook in settings.HOOKS:
            if type(hook).__name__ in payload.project.spark_hooks:
                session._hook_manager.unregister(hook)
    return session


def run_nodes(
    session: Any,
    names: list[str],
    nodes: list[str],
    runner: str,
    prepare: Callable[[AbstractRunner], None] | None = None,
) -> None:
    """Run `nodes` from the registered pipelines `names`."""
    selection = {"pipeline_names": names} if can_import_alone() else {"pipeline_name": names[0]}
    if sys.platform == "linux":
        # Python 3.14 no longer forks by default, and only forked workers have the task's hooks.
        os.environ.setdefault("KEDRO_MP_CONTEXT", "fork")
    instance: AbstractRunner = _RUNNERS[runner]()
    # Its advice, to use --from-nodes, is wrong here: the task is cleared instead.
    instance._suggest_resume_scenario = lambda *args, **kwargs: None  # type: ignore[method-assign]
    if prepare:
        prepare(instance)
    session.run(node_names=nodes, runner=instance, **selection)


def can_import_alone() -> bool:
    return "pipeline_names" in inspect.signature(KedroSession.run).parameters


def check_nodes(payload: Payload) -> None:
    name = payload.project.pipeline
    if name not in pipelines:
        what = f"no pipeline '{name}'"
    elif missing := set(payload.task.nodes) - {node.name for node in pipelines[name].nodes}:
        what = f"no node {some(missing)} in the pipeline '{name}'"
    else:
        return
    raise PluginError(
        f"The image has {what}, which the DAG names. Build the image and compile the DAG from the "
        "same commit. If they match, look above for a pipeline that failed to import."
    )


def _environment(payload: Payload, project: Path) -> str:
    env, arguments = payload.project.env, settings.CONFIG_LOADER_ARGS
    folder = project / (payload.project.conf_source or settings.CONF_SOURCE)
    if not folder.is_dir() or (folder / env).is_dir():
        return env
    if env == (arguments.get("default_run_env") or "local"):
        # Images leave out conf/local for its credentials, and Kedro refuses a missing folder.
        return str(arguments.get("base_env") or "base")
    raise PluginError(
        f"The image has no {folder / env}, and the DAG was compiled for the environment '{env}'. "
        "Copy that folder into the image, or compile with another --env."
    )
