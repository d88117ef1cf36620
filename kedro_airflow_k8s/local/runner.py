"""Runs each task in a process of its own, as soon as the tasks before it are done."""

import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from pathlib import Path

from kedro_airflow_k8s.contract.names import CHECK_TASK
from kedro_airflow_k8s.contract.payload import CheckSpec, Payload, RunSpec, TaskSpec
from kedro_airflow_k8s.contract.workflow import Workflow
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.local.processes import Launch, Prepare, run_process
from kedro_airflow_k8s.local.progress import Progress


@dataclass(frozen=True)
class LocalRun:
    workers: int
    params: dict[str, object] = field(default_factory=dict)
    cache: bool = False
    to_outputs: Sequence[str] = ()
    load_versions: dict[str, str] = field(default_factory=dict)
    credentials: dict[str, dict[str, object]] = field(default_factory=dict, repr=False)


def in_the_project(workflow: Workflow, project: Path, from_airflow: Mapping[str, str]) -> Prepare:
    """Tasks share the project's folder and this shell's variables, as with `kedro run`."""

    def prepare(payload: Payload) -> nullcontext[Launch]:
        variables = {**os.environ, **workflow.pod_of(payload.task.id).env, **from_airflow}
        return nullcontext(Launch.of_task(payload, project, variables))

    return prepare


def run_workflow(
    workflow: Workflow, prepare: Prepare, options: LocalRun, progress: Progress
) -> list[str]:
    """Run every task where `prepare` puts it, with temporary hand-offs. Returns the failed ones."""
    upstream = {key: task.upstream for key, task in workflow.tasks.items() if key != CHECK_TASK}
    specs = {task: workflow.spec_of(task) for task in upstream}
    stopping = threading.Event()

    def run(payload: Payload) -> bool:
        with prepare(payload) as launch:
            return run_process(payload.task.id, launch, progress, stopping)

    with (
        tempfile.TemporaryDirectory(prefix="kedro-airflow-k8s-") as store,
        ThreadPoolExecutor(options.workers) as pool,
    ):
        this_run = RunSpec(
            dag=workflow.dag.dag_id,
            # Savepoints tell runs apart by their keys.
            key=Path(store).name,
            params=options.params,
            store=store,
            local=True,
            credentials=options.credentials,
            cache=options.cache,
            to_outputs=list(options.to_outputs),
            load_versions=options.load_versions,
            checked=options.cache or bool(options.to_outputs),
        )

        def start(spec: TaskSpec) -> Future[bool]:
            return pool.submit(run, Payload(workflow.project, spec, this_run))

        try:
            if this_run.checked:
                busy = _check(workflow.spec_of(CHECK_TASK), Path(store, "verdict.json"), start)
                specs = {task: specs[task] for task in busy}
            return _run_tasks(upstream, specs, start, progress)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            stopping.set()


def _check(spec: TaskSpec, verdict: Path, start: Callable[[TaskSpec], Future[bool]]) -> list[str]:
    """Run the check for savepoints, and return the tasks that have work."""
    assert isinstance(spec, CheckSpec)
    check = replace(spec, verdict=str(verdict))
    if not start(check).result():
        raise PluginError("The check for savepoints failed; the output is above.")
    return check.busy_tasks(verdict.read_text())


def _run_tasks(
    upstream: Mapping[str, Sequence[str]],
    specs: dict[str, TaskSpec],
    start: Callable[[TaskSpec], Future[bool]],
    progress: Progress,
) -> list[str]:
    """Run the tasks that have a spec. Returns those that failed."""
    order = TopologicalSorter(upstream)
    order.prepare()
    running: dict[Future[bool], str] = {}
    unfinished, failed = dict.fromkeys(upstream), []
    while (ready := order.get_ready()) or running:
        running |= {start(specs[task]): task for task in ready if task in specs}
        idle = [task for task in ready if task not in specs]
        for task in idle:
            del unfinished[task]
            progress.end(task, "not needed")
            order.done(task)
        for future in () if idle else wait(running, return_when=FIRST_COMPLETED).done:
            task = running.pop(future)
            del unfinished[task]
            if future.result():
                order.done(task)
            else:
                failed.append(task)
    for task in unfinished:
        progress.end(task, "not run")
    return failed
