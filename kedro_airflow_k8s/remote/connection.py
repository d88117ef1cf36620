"""Where Airflow is, and how to log in to it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.authentication import Authentication, TokenCommand, checked_headers
from kedro_airflow_k8s.remote.login import login_from_environment, read_login, trust
from kedro_airflow_k8s.remote.queues import pool_sizes
from kedro_airflow_k8s.remote.transport import Transport

if TYPE_CHECKING:
    from kedro_airflow_k8s.config import PluginConfig
    from kedro_airflow_k8s.project.reader import Project


class AirflowConnection:
    """One Airflow. With no login here, the AIRFLOW_API_* variables give one.

    Args:
        host: Airflow's base URL.
        dag_folder: Airflow's DAG folder, as a path or any fsspec URL. Needed to run a DAG file.
        token_command: Prints a token, and is run again when that expires. Either a shell's
            command line, or a list of a program and its arguments.
        headers: Sent with every request. `{token}` in a value sends the token there, and not as
            a bearer token.
        ca_bundle: A PEM file of certificate authorities to trust besides the usual ones.
        timeout: Seconds that one request, or `token_command`, may take.
    """

    def __init__(
        self,
        host: str,
        *,
        dag_folder: str | Path | None = None,
        token: str | None = None,
        username: str | None = None,
        password: str | None = None,
        token_command: str | Sequence[str] | None = None,
        headers: Mapping[str, str] | None = None,
        ca_bundle: str | Path | None = None,
        timeout: float = 30,
    ) -> None:
        if not re.fullmatch(r"https?://[^\s@?#]+", host):
            raise PluginError(
                "`host` must be a URL such as https://airflow.example, with no login."
            )
        self.host = host.rstrip("/")
        self.dag_folder = None if dag_folder is None else str(dag_folder)
        given = {"token": token, "username": username, "password": password}
        origin = "AirflowConnection's arguments"
        self._login = read_login(given, origin)
        if token and token_command:
            raise PluginError("Give a connection either `token` or `token_command`.")
        if not (self._login or token_command):
            self._login = login_from_environment()
        self._command = TokenCommand(token_command, timeout) if token_command else None
        self._headers = _Headers(checked_headers(headers or {}, origin))
        self.pool_sizes: dict[str, int] = {}  # for the plugin's own use, as `api` is
        self.project: Project | None = None
        self._ca_bundle = ca_bundle
        self._timeout = timeout

    @classmethod
    def from_project(cls, path: str | Path = ".", env: str | None = None) -> "AirflowConnection":
        """The Airflow that a Kedro project's airflow-k8s.yaml and credentials describe."""
        # Reading a project imports Kedro, which a connection to a given host does without.
        from kedro_airflow_k8s.compiler import Compiler
        from kedro_airflow_k8s.project.reader import Project

        project = Project(Path(path), env)
        return connect(project, Compiler(project).config(DEFAULT_PIPELINE))

    def __repr__(self) -> str:
        return f"AirflowConnection({self.host!r})"

    @cached_property
    def api(self) -> AirflowApi:
        """For the plugin's own use: not a stable interface."""
        auth = Authentication(self._login, self._command, self._headers)
        return AirflowApi(Transport(self.host, auth, trust(self._ca_bundle), self._timeout))


class _Headers(dict[str, str]):
    def __repr__(self) -> str:
        return f"<headers {', '.join(self)}>"  # the values may be secret


def connect(project: "Project", config: "PluginConfig") -> AirflowConnection:
    """The project's Airflow. A login in the environment wins over one in the project."""
    access = config.access
    connection = AirflowConnection(
        config.required("host"),
        dag_folder=config.output,
        ca_bundle=access.ca_bundle and project.path / Path(access.ca_bundle).expanduser(),
        timeout=access.timeout,
    )
    if access.token_command:
        connection._command = TokenCommand(access.token_command, access.timeout, project.path)
    connection._headers.update(checked_headers(access.headers, "airflow-k8s.yaml: access"))
    connection.pool_sizes, connection.project = pool_sizes(config), project

    origin = f"Kedro's credentials '{access.credentials}'"
    has_login = bool(connection._login or connection._command)
    try:
        entry = project.credentials(access.credentials)
    except PluginError:
        if not has_login:
            raise
        entry = None  # CI has a login of its own, and not the variables of a laptop.
    given = entry if isinstance(entry, Mapping) else {}
    connection._headers.update(checked_headers(given.get("headers") or {}, origin))
    connection._login = connection._login or read_login(given, origin)
    expected = entry is not None or "credentials" in access.model_fields_set
    if expected and not (has_login or connection._login or given.get("headers")):
        raise PluginError(
            f"{origin} give no login for Airflow. In conf/local/credentials.yml, give "
            f"'{access.credentials}' a `token`, or a `username` and a `password`."
        )
    return connection
