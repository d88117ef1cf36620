"""Runs each task in a process of its own, as soon as the tasks before it are done."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.planning.orders import project_spec, task_specs
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.runtime.spec import Payload, RunSpec

_LINES_SHOWN = 200


def run_plan(
    plan: Plan,
    run: RunConfig,
    project: Path,
    params: dict[str, Any],
    workers: int,
    progress: Progress,
) -> None:
    """Local files stay in the project's folder, as with `kedro run`. Hand-offs are temporary."""
    shared = replace(project_spec(plan, run), tasks=0)
    specs = task_specs(plan, run)
    order = TopologicalSorter({task.id: task.upstream for task in plan.tasks})
    order.prepare()
    processes = _Processes(project, progress)
    running: dict[Future[bool], str] = {}
    unfinished, failed = dict.fromkeys(specs), []
    with (
        tempfile.TemporaryDirectory(prefix="kedro-airflow-k8s-") as store,
        ThreadPoolExecutor(workers) as pool,
    ):
        this_run = RunSpec(dag="local", key="run", params=params, store=store, local=True)
        try:
            while True:
                for task in order.get_ready():
                    running[pool.submit(processes.run, Payload(shared, specs[task], this_run))] = (
                        task
                    )
                if not running:
                    break
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    task = running.pop(future)
                    del unfinished[task]
                    if future.result():
                        order.done(task)
                    else:
                        failed.append(task)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            processes.stop()
    for task in unfinished:
        progress.end(task, "not run")
    if failed:
        no_java = not (shutil.which("java") or os.environ.get("JAVA_HOME"))
        hint = no_java and any(specs[task].spark for task in failed)
        raise PluginError(
            f"The run failed in {some(failed)}; the output is above."
            + (" Spark needs Java 17, and none is on PATH." if hint else "")
        )


class _Processes:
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
