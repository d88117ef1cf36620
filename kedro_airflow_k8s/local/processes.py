"""Starts the runtime for one task, and passes on what it prints."""

import subprocess
import sys
from collections import deque
from pathlib import Path

from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.runtime.spec import Payload

_LINES_SHOWN = 200


class Processes:
    def __init__(self, project: Path, progress: Progress) -> None:
        self._project = project
        self._progress = progress
        self._started: list[subprocess.Popen[str]] = []

    def run(self, payload: Payload) -> bool:
        task = payload.task.id
        self._progress.start(task)
        tail: deque[str] = deque(maxlen=_LINES_SHOWN)
        with subprocess.Popen(
            [sys.executable, "-m", "kedro_airflow_k8s.runtime", "-"],
            cwd=self._project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            self._started.append(process)
            assert process.stdin and process.stdout
            process.stdin.write(payload.encode())
            process.stdin.close()
            for line in process.stdout:
                tail.append(line)
                self._progress.line(task, line.rstrip())
        if process.returncode < 0:
            tail.append(f"The process was ended by signal {-process.returncode}.")
        if process.returncode:
            self._progress.end(task, "failed", "".join(tail))
        else:
            self._progress.end(task, "succeeded")
        return not process.returncode

    def stop(self) -> None:
        for process in self._started:
            process.terminate()
