"""Checks of Airflow and its DAG folder."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.contract.credentials import Credentials, is_convertible
from kedro_airflow_k8s.contract.providers import is_older, oldest_airflow, provider_package
from kedro_airflow_k8s.doctor.verdicts import Skipped, conclude
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.api import AirflowApi
from kedro_airflow_k8s.remote.queues import pool_command
from kedro_airflow_k8s.remote.transport import NoLogin, Refused
from kedro_airflow_k8s.remote.upload import without_login, write_file


class AirflowChecks:
    def __init__(self, dag: Compiled, connect: Callable[[], AirflowApi]) -> None:
        self._dag = dag
        self._connect = connect

    @cached_property
    def _api(self) -> AirflowApi:
        return self._connect()

    def reachable(self) -> str:
        if not self._dag.config.host:
            raise Skipped("Set `host` in airflow-k8s.yaml.")
        with _where_allowed():
            http = self._api.http
            version = http.call("GET", "/version", to="tell its version")["version"]
            if is_older(version, oldest := oldest_airflow(version)):
                raise PluginError(f"Airflow {version} is too old. Upgrade it to {oldest} or later.")
            next(http.pages("/dags", "dags", to="list DAGs"), None)
        return f"Airflow {version} answers at {http.host}, and accepts the login."

    def components(self) -> str:
        http = self._api.http
        needed = ["scheduler", *(["dag_processor"] if http.major == 3 else [])]
        needed += ["triggerer"] if self._dag.config.run_config.deferrable else []
        with _where_allowed():
            path = "/monitor/health" if http.major == 3 else "/health"
            health = http.call("GET", path, to="tell its health")
        problems = [
            f"Airflow has no healthy {name}. Start it with `airflow {name.replace('_', '-')}`"
            + (", or turn `deferrable` off." if name == "triggerer" else ".")
            for name in needed
            if (health.get(name) or {}).get("status") != "healthy"
        ]
        return conclude(problems, [], f"Healthy: {', '.join(needed)}.")

    def providers(self) -> str:
        http, to = self._api.http, "list providers"
        with _where_allowed():
            listed = (
                list(http.pages("/providers", "providers", to=to))
                if http.major == 3
                else http.call("GET", "/providers", to=to)["providers"]
            )
        found = {each["package_name"]: each["version"] for each in listed}
        problems, versions = [], []
        for provider, oldest in self._dag.workflow.providers.items():
            package, name = provider_package(provider), provider.replace(".", "-")
            versions.append(f"{name} {found.get(package)}")
            if package not in found or is_older(found[package], oldest):
                has = f"only version {found[package]} of" if package in found else "no"
                problems.append(
                    f"Airflow has {has} provider {name}, which the DAG imports. "
                    f"Install '{package}{oldest and f'>={oldest}'}' wherever Airflow runs."
                )
        return conclude(problems, [], ", ".join(versions or ["The DAG imports none"]) + ".")

    def pools(self) -> str:
        wanted = self._dag.workflow.pools
        if not wanted:
            return "The DAG uses no queue."
        with _where_allowed():
            sizes = {pool.name: pool.slots for pool in self._api.pools()}
        problems = []
        for name, slots in wanted.items():
            if name not in sizes:
                problems.append(
                    f"Airflow has no pool '{name}', so its tasks would wait for ever. "
                    f"`upload-pipeline` creates it, as does `{pool_command(name, slots)}`."
                )
            elif 0 <= sizes[name] < slots:
                problems.append(
                    f"The pool '{name}' has size {sizes[name]}, and the settings say {slots}. "
                    f"Run `kedro airflow-k8s queue resize {name} {slots}`."
                )
        return conclude(problems, [], f"Found: {', '.join(wanted)}.")

    def connections(self) -> str:
        given, settings = self._dag.workflow.feature(Credentials), self._dag.config.run_config
        if not (given and given.connections):
            return "No credentials come from a connection."
        problems, unseen = [], []
        for name, source in given.connections.items():
            what = f"The connection '{source.connection}', for the credentials '{name}',"
            if not settings.credentials[name].in_database:
                unseen.append(f"{what} is not in Airflow's database, so its API cannot show it.")
                continue
            with _where_allowed():
                found = self._api.connection(source.connection)
            if found is None:
                problems.append(
                    f"{what} is not in Airflow's database. Create it. If it is in a secrets back "
                    f"end or a variable, set `credentials.{name}.in_database: false`."
                )
            elif not (source.fields or is_convertible(found.kind, found.extra)):
                problems.append(f"{what} has the type '{found.kind}'. Name its `fields`.")
        ids = dict.fromkeys(source.connection for source in given.connections.values())
        return conclude(problems, unseen, f"Found: {', '.join(ids)}.")

    def folder(self) -> str:
        if not (folder := self._dag.config.output):
            raise Skipped("Set `output` in airflow-k8s.yaml.")
        shown = without_login(folder)
        # Airflow parses no file of this name.
        probe = f"{folder.rstrip('/')}/.doctor-{uuid.uuid4().hex}"
        try:
            fs, path = url_to_fs(probe)
        except Exception as error:
            # Each fsspec back end has exceptions of its own.
            raise PluginError(
                without_login(f"{folder} cannot be opened: {error}. Check `output`, and install ")
                + "the fsspec package for this kind of URL."
            ) from None
        if isinstance(fs, LocalFileSystem) and not fs.isdir(path.rpartition("/")[0]):
            raise PluginError(f"{shown} is not a folder. Set `output` to Airflow's DAG folder.")
        write_file(probe, b"")
        try:
            fs.rm_file(path)
        except Exception:
            # Uploading needs no right to delete.
            return f"{shown} is writable. The empty file {without_login(probe)} is left there."
        return f"{shown} is writable."


@contextmanager
def _where_allowed() -> Iterator[None]:
    """Skip the check when there is no login or it has too few rights. A wrong login fails it."""
    try:
        yield
    except Refused as refusal:
        if refusal.status == 403 or isinstance(refusal, NoLogin):
            raise Skipped(str(refusal)) from None
        raise
