"""Opens a task's Kedro session as `kedro run` would, with the run's values in its configuration."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from kedro.config import AbstractConfigLoader, MissingConfigException, OmegaConfigLoader
from kedro.framework.project import settings
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project

from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.dataset_credentials import names_in
from kedro_airflow_k8s.kedro_api.parameters import lost_siblings
from kedro_airflow_k8s.kedro_api.resolvers import intercepting
from kedro_airflow_k8s.kedro_api.sessions import create_session
from kedro_airflow_k8s.runtime.credentials import SessionLoader, TaskCredentials
from kedro_airflow_k8s.runtime.payloads import is_from_release_one
from kedro_airflow_k8s.runtime.run_values import RunValues
from kedro_airflow_k8s.runtime.task_context import TaskContext, is_cleaned_up
from kedro_airflow_k8s.runtime.tracking import MlflowRun, join_mlflow_run

# OmegaConf takes `${` for an interpolation and `???` for a missing value. While it has the text,
# these stand in for them: code points that Unicode sets aside for a program's internal use.
_ESCAPES = {"${": "\ufdd0", "???": "\ufdd1"}
_UNESCAPES = {escape: text for text, escape in _ESCAPES.items()}


def open_project(project: Path) -> None:
    """Import the project's settings."""
    bootstrap_project(project)
    logging.getLogger("kedro_airflow_k8s").setLevel(logging.INFO)


def open_session(
    task: TaskContext, session_hooks: Sequence[object], node_hooks: Sequence[object] = ()
) -> KedroSession:
    """A session with the project's hooks and the runtime's.

    `node_hooks` stay in Kedro's settings, where the parallel runner's workers look for hooks.
    """
    payload, project = task.payload, task.project
    left_out = [] if payload.task.spark else payload.project.spark_hooks
    hooks = (*(hook for hook in settings.HOOKS if type(hook).__name__ not in left_out), *node_hooks)
    # A DAG of 1.0 has no setting with which to accept a value that differs.
    compares = not is_from_release_one(payload.project)
    store = task.optional_store if is_cleaned_up(payload) else None
    values = RunValues(store, payload.project.resolvers, compares)
    loader = loader_class(
        settings.CONFIG_LOADER_CLASS, values, join_mlflow_run(), TaskCredentials(payload)
    )
    settings.set("CONFIG_LOADER_CLASS", loader)
    settings.set("HOOKS", (*hooks, *session_hooks))
    env = _environment(payload, project)
    session = create_session(project, env, payload.run.params, payload.project.conf_source)
    settings.set("HOOKS", hooks)
    return session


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


def loader_class(
    original: type[AbstractConfigLoader],
    values: RunValues,
    mlflow_run: MlflowRun | None,
    credentials: TaskCredentials,
) -> type[AbstractConfigLoader]:
    """The project's config loader, with a run's parameters, credentials and other values."""

    class Loader(original, SessionLoader):  # type: ignore[misc,valid-type]
        runtime_params: dict[str, object]
        overrides = False
        has_escapes = False
        hook_set_credentials = False

        def __init__(self, *args: object, **kwargs: object) -> None:
            super().__init__(*args, **kwargs)
            self.hook_set_credentials = False
            if isinstance(self, OmegaConfigLoader) and (given := self.runtime_params):
                self.runtime_params = _replaced(given, _ESCAPES)
                self.overrides, self.has_escapes = True, self.runtime_params != given

        def __setitem__(self, key: str, value: object) -> None:
            super().__setitem__(key, value)
            self.hook_set_credentials |= key == "credentials"

        def __getitem__(self, key: str) -> object:
            section = self.with_every_entry(key)
            if key == "catalog" and any(names_in(section)):
                return credentials.usable_catalog(section, self.with_every_entry("credentials"))
            return section

        def with_every_entry(self, key: str) -> Any:
            """The section as all tasks share it, whichever credentials each of them has."""
            if key == "credentials":
                from_a_hook = self.hook_set_credentials
                section = credentials.read(partial(super().__getitem__, key), from_a_hook)
                # A loader may have stored what it read, which does not mean that a hook set it.
                self.hook_set_credentials = from_a_hook
            else:
                section = self.with_run_values(key)
            return _replaced(section, _UNESCAPES) if self.has_escapes else section

        def with_run_values(self, key: str) -> Any:
            with intercepting(partial(values.resolve, key)):
                try:
                    section = super().__getitem__(key)
                except MissingConfigException:
                    if not (key == "mlflow" and mlflow_run):
                        raise
                    section = {}
                if key == "parameters" and self.overrides and key not in self.data:
                    section = section | lost_siblings(self, original, section)
            return mlflow_run.applied_to(section) if key == "mlflow" and mlflow_run else section

    return Loader


def _replaced(value: object, replacements: dict[str, str]) -> Any:
    if type(value) is dict:
        return {_replaced(k, replacements): _replaced(v, replacements) for k, v in value.items()}
    if type(value) is list:
        return [_replaced(item, replacements) for item in value]
    if type(value) is str:
        for old, new in replacements.items():
            value = value.replace(old, new)
    return value
