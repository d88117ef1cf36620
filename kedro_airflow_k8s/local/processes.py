"""Runs the process of a task, passes on what it prints, and leaves nothing of it behind."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

import psutil

from kedro_airflow_k8s.contract.events import EVENT_MARK
from kedro_airflow_k8s.contract.names import RUNTIME
from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.record.events import is_event

_LINES_SHOWN = 200
_SECONDS_TO_UNWIND = 6
_SECONDS_FOR_THE_REST = 3
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)


@dataclass(frozen=True)
class Launch:
    """A command, and all that it is started with."""

    command: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    input: str = ""

    @classmethod
    def of_task(cls, payload: Payload, folder: Path, variables: Mapping[str, str]) -> "Launch":
        command = [sys.executable, "-m", RUNTIME, "-"]
        return cls(command, folder, variables, payload.encode())


Prepare = Callable[[Payload], AbstractContextManager[Launch]]
"""Sets up the place where a task runs, and clears it away afterwards."""


class ProcessTree:
    """A process and its descendants, also those that lost their parent or left its session."""

    def __init__(self, launch: Launch) -> None:
        # The mark is in the name, so that a run inside a run keeps the outer one's mark too.
        self._mark = f"KEDRO_AIRFLOW_K8S_PROCESS_{uuid.uuid4().hex}"
        self.process = subprocess.Popen(
            launch.command,
            cwd=launch.folder,
            env={**launch.variables, self._mark: "1"},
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


def run_process(name: str, launch: Launch, progress: Progress, stopping: threading.Event) -> bool:
    """Run a command until it ends or `stopping` is set. Returns whether it succeeded."""
    if stopping.is_set():
        return False
    progress.start(name)
    tail: deque[str] = deque(maxlen=_LINES_SHOWN)

    def pass_on(output: IO[str]) -> None:
        with output:
            for line in output:
                if is_event(line):
                    line, mark, event = line.partition(EVENT_MARK)
                    progress.events.append(mark + event.rstrip())
                if not line:
                    continue
                tail.append(line)
                # Our own output may be closed, and the task must still be able to print.
                with suppress(OSError, SystemExit):
                    progress.line(name, line.rstrip())

    tree = ProcessTree(launch)
    process = tree.process
    reader = threading.Thread(target=pass_on, args=[process.stdout], daemon=True)
    try:
        reader.start()
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(launch.input)
        _wait(tree, stopping)
    finally:
        tree.end()
    # A process that could not be ended may still hold the pipe open.
    reader.join(timeout=5)
    if stopping.is_set():
        progress.end(name, "stopped")
        return False
    if process.returncode < 0:
        tail.append(f"The process was ended by signal {-process.returncode}.")
    if process.returncode:
        progress.end(name, "failed", "".join(tail.copy()))
    else:
        progress.end(name, "succeeded")
    return not process.returncode


def _wait(tree: ProcessTree, stopping: threading.Event) -> None:
    for turn in count(1):
        with suppress(subprocess.TimeoutExpired):
            tree.process.wait(0.1)
        if tree.process.returncode is not None or stopping.is_set():
            return
        if turn % 10 == 0:
            tree.members()


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Turn the first signal to stop into SystemExit. Later ones must not interrupt the clean-up."""
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if not received:
            received.append(number)
            sys.exit(128 + number)

    # A signal that is ignored stays so, as under nohup.
    heeded = [each for each in _STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, stop) for each in heeded}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
