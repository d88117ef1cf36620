"""Prints this task's events, and keeps a copy under `storage.url`. It imports no Kedro.

<dag>/records/<run>/<time>-<task>.log   the events of one process, as it printed them
"""

import os
import sys
import time
from contextlib import suppress

from kedro_airflow_k8s.contract.events import event_line
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.contract.version import PYTHON
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.urls import write_file
from kedro_airflow_k8s.runtime.payloads import is_from_release_one
from kedro_airflow_k8s.runtime.store import RunStore, store_errors
from kedro_airflow_k8s.runtime.task_context import store_url

_TERMINATION_LOG = "/dev/termination-log"
_MESSAGE_BYTES = 3000


class TaskEvents:
    def __init__(self, payload: Payload) -> None:
        self._payload, self._process = payload, os.getpid()
        self._lines: list[str] = []
        self.error: list[str] = []
        """Why the task has failed, if it has and that is known."""
        self._message: int | None = None
        if not payload.run.local and "KUBERNETES_SERVICE_HOST" in os.environ:
            with suppress(OSError):
                self._message = os.open(_TERMINATION_LOG, os.O_WRONLY)

    def line(self, kind: str, **values: object) -> str:
        """An event, for the caller to print."""
        self._lines.append(event_line(kind, self._payload.task.id, **values))
        return self._lines[-1]

    def emit(self, kind: str, **values: object) -> None:
        say(self.line(kind, **values))

    def start(self, payload: Payload) -> None:
        """Record what the task runs with, once its code is known."""
        project, run = payload.project, payload.run
        # A DAG of 1.0 does not say which parameters come from Airflow's Variables.
        secret = list(run.params) if is_from_release_one(project) else project.secret_params
        self.emit(
            "task_start",
            nodes=payload.task.nodes,
            pipeline=project.pipeline,
            env=project.env,
            params=_without(run.params, secret),
            secret_params=secret,
            code=run.code,
            commit=run.commit,
            python=PYTHON,
            spark=payload.task.spark,
        )

    def tell_airflow(self, text: str) -> None:
        """Set the pod's termination message, which Airflow reads even after a kill."""
        if self._message is not None:
            with suppress(OSError):
                content = text.encode(errors="replace")[:_MESSAGE_BYTES]
                os.ftruncate(self._message, os.pwrite(self._message, content, 0))

    def end(self, outcome: str) -> None:
        # A process that a node forked may unwind through here too. Output may be closed by now.
        if os.getpid() == self._process:
            with suppress(OSError, ValueError):
                self.emit("task_end", outcome=outcome, error=self.error)
            self._keep_copy()

    def _keep_copy(self) -> None:
        """The copy serves where Airflow has no log: of a cloud's Spark job, or of an old run."""
        payload, url = self._payload, store_url(self._payload)
        if payload.run.local or not (url and payload.project.keep_days):
            return
        try:
            folder = RunStore(url, payload.run.dag, payload.run.key).records
            with store_errors(folder):
                name = f"{time.time_ns()}-{digest(payload.task.id)}.log"
                write_file(f"{folder}/{name}", "\n".join([*self._lines, ""]).encode())
        except PluginError as error:
            say(f"No copy of the task's record was kept. {error}")


def say(*lines: str) -> None:
    text = "\n".join([*lines, ""]).encode(errors="backslashreplace").decode()
    # A node may have replaced sys.stdout.
    print(text, end="", file=sys.__stdout__, flush=True)


def _without(params: dict[str, object], names: list[str]) -> dict[str, object]:
    """The parameters less those with these names, which may be dotted."""
    kept = {}
    for key, value in params.items():
        inner = [name.removeprefix(f"{key}.") for name in names if name.startswith(f"{key}.")]
        if key not in names:
            kept[key] = _without(value, inner) if inner and isinstance(value, dict) else value
    return kept
