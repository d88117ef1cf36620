"""A real Airflow on loopback: PostgreSQL, API server, DAG processor, schedulers and a triggerer.

    with AirflowServer(3, schedulers=2) as airflow:
        airflow.url, airflow.dags, airflow.login, airflow.database

Tasks run under LocalExecutor and reach a cluster through KUBECONFIG.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx

from tests.support.postgres import Postgres
from tests.support.processes import airflow_environment, free_port

PASSWORD = "correct-horse-battery"
_PATIENCE = 600

# Airflow 3 looks for new files when it is asked to parse a file that it knows.
_SEED_DAG = """\
from airflow import DAG

dag = DAG("seed", schedule=None)
"""

# Tasks are forked from the scheduler, and would each spend seconds on this import.
_PRELOAD_PLUGIN = """\
import sys

if "scheduler" in sys.argv:
    import airflow.providers.cncf.kubernetes.operators.pod
"""

_COMMON = {
    "CORE__EXECUTOR": "LocalExecutor",
    "CORE__PARALLELISM": "6",
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__HOSTNAME_CALLABLE": "loopback.name",
    "CORE__DAGBAG_IMPORT_TIMEOUT": "300",
    "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "5",
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
    "SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "300",
}
_BY_VERSION = {
    3: {
        "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
        "API__SECRET_KEY": "for-tests-only",
        "API_AUTH__JWT_SECRET": "for-tests-only-" * 5,
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3000",
        # After a callback, Airflow 3.0 takes a DAG for missing unless it was parsed this recently.
        "DAG_PROCESSOR__STALE_DAG_THRESHOLD": "3000",
        "DAG_PROCESSOR__REFRESH_INTERVAL": "3000",
        "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
        "WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
        # Running tasks must outlast a restart of the API server on a busy machine.
        "WORKERS__MAX_FAILED_HEARTBEATS": "100",
        "WORKERS__EXECUTION_API_RETRIES": "100",
        "WORKERS__EXECUTION_API_RETRY_WAIT_MAX": "3",
    },
    2: {
        "API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth",
        # With a key, Airflow 2.11 fails on the pinned `cryptography` when a task defers.
        "CORE__FERNET_KEY": "",
        "WEBSERVER__SECRET_KEY": "for-tests-only",
        "WEBSERVER__WORKER_REFRESH_BATCH_SIZE": "0",
        "WEBSERVER__WEB_SERVER_MASTER_TIMEOUT": "600",
        "WEBSERVER__WEB_SERVER_WORKER_TIMEOUT": "600",
        "CORE__DAG_FILE_PROCESSOR_TIMEOUT": "300",
        "SCHEDULER__DAG_DIR_LIST_INTERVAL": "1",
        "SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "3000",
        "SCHEDULER__JOB_HEARTBEAT_SEC": "2",
    },
}


def reserve_port() -> socket.socket:
    """A loopback port that refuses connections, and that nobody else gets while it is held."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held


class AirflowServer:
    """`settings` are Airflow's, named as in SECTION__KEY. Airflow 3 also has the user `viewer`.

    `preload` makes pod tasks start faster than they do on a stock Airflow. `env` is added to every
    process, as is the KUBECONFIG that `Cluster.confine` returns. `oldest` is as for `Airflow`.
    """

    def __init__(
        self,
        version: int = 3,
        *,
        oldest: bool = False,
        schedulers: int = 1,
        triggerer: bool = False,
        preload: bool = False,
        settings: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.version = version
        self.login = {"AIRFLOW_API_USERNAME": "admin", "AIRFLOW_API_PASSWORD": PASSWORD}
        self._schedulers = schedulers
        self._triggerer = triggerer
        self._preload = preload
        self._extra_env = env or {}
        self._settings = {**_COMMON, **_BY_VERSION[version], **(settings or {})}
        self._bin = airflow_environment(version, oldest) / "bin"
        self._processes: dict[str, subprocess.Popen] = {}

    def __enter__(self) -> "AirflowServer":
        with ExitStack() as stack:
            self.home = Path(tempfile.mkdtemp(prefix=f"airflow{self.version}-"))
            stack.callback(shutil.rmtree, self.home, ignore_errors=True)
            self.database = stack.enter_context(Postgres("airflow"))
            stack.callback(self._stop_all)
            self._start(closed_port=stack.enter_context(reserve_port()).getsockname()[1])
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def airflow(self, *arguments: str) -> str:
        """Run Airflow's own command line against this server's database."""
        done = subprocess.run(
            [self._bin / "airflow", *arguments], env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def log(self, process: str) -> str:
        """The output of `api`, `dag-processor`, `scheduler-0` or `triggerer`."""
        return (self.home / f"{process}.out").read_text(errors="replace")

    def stop_api(self) -> None:
        self._stop("api")

    def start_api(self) -> None:
        self._spawn_api()
        self._wait_for("the API", self._api_answers)

    def _start(self, closed_port: int) -> None:
        self.dags = self.home / "dags"
        self.dags.mkdir()
        (self.dags / "seed.py").write_text(_SEED_DAG)
        (self.home / "config").mkdir()
        (self.home / "config" / "loopback.py").write_text("def name():\n    return '127.0.0.1'\n")
        if self._preload:
            (self.home / "plugins").mkdir()
            (self.home / "plugins" / "preload.py").write_text(_PRELOAD_PLUGIN)
        passwords = self.home / "passwords.json"
        passwords.write_text(json.dumps({"admin": PASSWORD, "viewer": PASSWORD}))
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        settings = {
            "DATABASE__SQL_ALCHEMY_CONN": self.database.url(),
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "API__BASE_URL" if self.version == 3 else "WEBSERVER__BASE_URL": self.url,
            # Logs are read from the shared folder, so no log server listens.
            "LOGGING__WORKER_LOG_SERVER_PORT": str(closed_port),
            "LOGGING__TRIGGER_LOG_SERVER_PORT": str(closed_port),
            **self._settings,
        }
        self.env = {
            **{key: value for key, value in os.environ.items() if not key.startswith("AIRFLOW")},
            **{f"AIRFLOW__{key}": value for key, value in settings.items()},
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW_CONN_KUBERNETES_DEFAULT": '{"conn_type": "kubernetes"}',
            "PATH": f"{self._bin}{os.pathsep}{os.environ['PATH']}",
            "DO_NOT_TRACK": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            **self._extra_env,
        }
        self.airflow("db", "migrate")
        for number in range(self._schedulers):
            self._spawn_airflow(f"scheduler-{number}", "scheduler", "--skip-serve-logs")
        if self._triggerer:
            self._spawn_airflow("triggerer", "triggerer", "--skip-serve-logs")
        if self.version == 3:
            self._spawn_airflow("dag-processor", "dag-processor")
        else:
            self.airflow(
                *("users", "create", "-u", "admin", "-p", PASSWORD, "-r", "Admin"),
                *("-f", "Test", "-l", "Admin", "-e", "admin@example.invalid"),
            )
        self.start_api()
        self._wait_for("the first DAG to be parsed", self._seed_is_parsed)

    def _spawn_api(self) -> None:
        command = ["api-server", "--host"] if self.version == 3 else ["webserver", "--hostname"]
        self._spawn_airflow("api", *command, "127.0.0.1", "-p", str(self._port), "--workers", "1")

    def _spawn_airflow(self, name: str, *arguments: str) -> None:
        self._spawn(name, [self._bin / "airflow", *arguments], env=self.env, cwd=self.home)

    def _spawn(self, name: str, command: list, **options) -> None:
        with (self.home / f"{name}.out").open("ab") as output:
            self._processes[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )

    def _api_answers(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v{self.version - 1}/version").is_success
        return False

    def _seed_is_parsed(self) -> bool:
        url = f"{self.url}/api/v{self.version - 1}/dags/seed"
        if self.version == 2:
            return httpx.get(url, auth=("admin", PASSWORD), timeout=_PATIENCE).is_success
        login = {"username": "admin", "password": PASSWORD}
        answer = httpx.post(f"{self.url}/auth/token", json=login, timeout=_PATIENCE)
        headers = {"Authorization": f"Bearer {answer.json()['access_token']}"}
        return httpx.get(url, headers=headers, timeout=_PATIENCE).is_success

    def _wait_for(self, what: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not ready():
            for name, process in self._processes.items():
                assert process.poll() is None, f"{name} ended:\n{self.log(name)[-4000:]}"
            assert time.monotonic() < deadline, f"timed out waiting for {what}"
            time.sleep(0.3)

    def _stop(self, name: str) -> None:
        process = self._processes.pop(name)
        # Tasks and parsers move to process groups of their own.
        for pid in _session(process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()

    def _stop_all(self) -> None:
        for name in reversed(list(self._processes)):
            self._stop(name)


def _session(leader: int) -> list[int]:
    """The leader's session, and every descendant of its members."""
    table = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid=,sess="], text=True)
    rows = [tuple(map(int, line.split())) for line in table.splitlines()]
    found = [pid for pid, _, session in rows if session == leader]
    for member in found:
        found += [pid for pid, parent, _ in rows if parent == member and pid not in found]
    return found
