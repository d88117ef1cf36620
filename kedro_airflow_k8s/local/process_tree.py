"""Starts a command, and can end it together with every process that it started."""

import os
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_SECONDS_TO_UNWIND = 6
_SECONDS_FOR_THE_REST = 3


class ProcessTree:
    """A process and its descendants, also those that lost their parent or left its session."""

    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        # The mark is in the name, so that a run inside a run keeps the outer one's mark too.
        self._mark = f"KEDRO_AIRFLOW_K8S_PROCESS_{uuid.uuid4().hex}"
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env={**variables, self._mark: "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            # Ctrl-C must not reach it directly: a second signal would cut a node's `finally` short.
            start_new_session=True,
        )
        root = psutil.Process(self.process.pid)
        self._start_time = root.create_time()
        self._known = {root}

    def members(self) -> list[psutil.Process]:
        """Those that are alive. One that was seen once is known even after it has lost all ties."""
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process not in self._known and self._belongs(process):
                    self._known.add(process)
        self._known = set(filter(_is_alive, self._known))
        return list(self._known)

    def end(self) -> None:
        """The command gets SIGTERM and time to unwind. Then the rest do, and then SIGKILL."""
        if self.process.poll() is None:
            self.members()
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_SECONDS_TO_UNWIND)
        if self._signal(kill=False, seconds=_SECONDS_FOR_THE_REST):
            # A process may start another at any time, so look until none is left.
            for _ in range(10):
                if not self._signal(kill=True, seconds=0.1):
                    break
        self.process.poll()

    def _signal(self, kill: bool, seconds: float) -> bool:
        """Signal every member, and wait for them to end. Returns whether there were any."""
        members = self.members()
        for member in members:
            with suppress(psutil.Error):
                member.kill() if kill else member.terminate()
        deadline = time.monotonic() + seconds
        while any(map(_is_alive, members)) and time.monotonic() < deadline:
            time.sleep(0.02)
        return bool(members)

    def _belongs(self, process: psutil.Process) -> bool:
        return process.create_time() >= self._start_time - 1 and (
            os.getsid(process.pid) == self.process.pid
            or process.parent() in self._known
            or self._mark in process.environ()
        )


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
