"""Shows runs and their tasks: as tables, as JSON, and as they change until they end."""

import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime, timezone
from functools import partial

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.node_display import NodeWatch, doing, inner_nodes, news, waiting_reason
from kedro_airflow_k8s.cli.output import (
    columns,
    fields_of,
    notice,
    results,
    say,
    say_json,
    say_table,
    warn,
)
from kedro_airflow_k8s.cli.redeploying import DEPLOY_A_FIX
from kedro_airflow_k8s.contract.names import FINISH_RUN
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.job import JobFailed, JobStatus, PipelineJob
from kedro_airflow_k8s.remote.logs import Failure, other_code_warnings
from kedro_airflow_k8s.remote.records import Run, TaskRun
from kedro_airflow_k8s.views.picture import printable
from kedro_airflow_k8s.views.report import seconds

_COLOURS = {"success": "green", "failed": "red", "upstream_failed": "yellow", "running": "cyan"}
_TASK_COLUMNS = ("Task", "State", "Try", "Time", "")
_TASK_FIELDS = ("task_id", "state", "attempt", "started", "ended")


def took(item: Run | TaskRun) -> str:
    end = item.ended if item.finished else datetime.now(timezone.utc)
    has_run = item.state in ("running", "deferred") or (item.finished and item.state != "skipped")
    if not (item.started and end and has_run):
        return ""
    minutes, seconds = divmod(max(0, round((end - item.started).total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds}s" if minutes else f"{seconds}s"
    )


def run_fields(run: Run, url: str) -> dict[str, object]:
    names = ("dag_id", "run_id", "display_name", "state", "started", "ended", "params")
    return fields_of(run, *names) | {"url": url}


def say_tasks(tasks: Sequence[TaskRun], record: RunRecord) -> None:
    rows = []
    for task in tasks:
        rows.append(_task_row(task, record))
        for node in inner_nodes(task, record):
            rows.append((f"  {printable(node.name)}", node.state, "", seconds(node.seconds), ""))
    say_table(_TASK_COLUMNS, rows)
    for own in record.tasks.values():
        for detail in own.restarts:
            say(f"{own.task_id}: {detail}")


@contextmanager
def progress(
    to_stderr: bool, kept: Collection[str] = ()
) -> Iterator[Callable[[JobStatus, RunRecord], None]]:
    """A function that shows each new status: a live table on a terminal, else what changed."""
    console = Console(stderr=True) if to_stderr else Console(file=results())
    # FORCE_COLOR, common in CI, makes rich take a pipe for a terminal.
    if not console.file.isatty() or console.is_dumb_terminal:
        yield partial(_write_changes, notice if to_stderr else say, kept, {}, set())
        return

    told: set[object] = set()

    def show(status: JobStatus, record: RunRecord) -> None:
        for own in record.tasks.values():
            for detail in (each for each in own.restarts if each not in told):
                told.add(detail)
                console.print(Text(f"{own.task_id}: {detail}"))
        tasks = status.tasks
        room = max(1, console.height - 4)
        if len(tasks) > room:
            shown = {task.task_id for task in sorted(tasks, key=_interest)[:room]}
            tasks = [task for task in tasks if task.task_id in shown]
        header, *rows = columns(_TASK_COLUMNS, (_task_row(task, record) for task in tasks))
        lines = [Text(row, _COLOURS.get(t.state, "")) for row, t in zip(rows, tasks, strict=True)]
        table = Text("\n", no_wrap=True).join(
            [Text(header, "bold"), *lines, Text(_summary(status))]
        )
        live.update(table, refresh=True)

    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        yield show


def _write_changes(
    write: Callable[[str], None],
    kept: Collection[str],
    shown: dict[str, str],
    told: set[object],
    status: JobStatus,
    record: RunRecord,
) -> None:
    """Write a line for each task whose state is not the one in `shown`, and for news not `told`."""
    for task in (task for task in status.tasks if task.task_id not in kept):
        state = _state(task) + (f" (try {task.attempt})" if task.attempt > 1 else "")
        inner = {key: line for key, line in news(task, record) if (task.task_id, key) not in told}
        told.update((task.task_id, key) for key in inner)
        lines = list(inner.values())
        if task.state != "pending" and shown.get(task.task_id) != state:
            shown[task.task_id] = state
            time = f" after {took(task)}" if task.finished and took(task) else ""
            lines.insert(len(lines) if task.finished else 0, state + time)
        for line in lines:
            write(f"{task.task_id}: {line}")


def _state(task: TaskRun) -> str:
    if (task.task_id, task.state) == (FINISH_RUN, "skipped"):
        return "not needed"
    waits = task.state == "scheduled" and task.pool != "default_pool"
    return f"waiting in the queue {task.pool}" if waits else task.state


def _task_row(task: TaskRun, record: RunRecord) -> tuple[object, ...]:
    return task.task_id, _state(task), task.attempt or "", took(task), doing(task, record)


def _interest(task: TaskRun) -> int:
    if task.state == "failed":
        return 0
    return 3 if task.finished else 2 if task.state == "pending" else 1


def _summary(status: JobStatus) -> str:
    counts = sorted(Counter(task.state for task in status.tasks).items())
    return f"Run {status.run.state}: " + ", ".join(f"{count} {state}" for state, count in counts)


def command_for(invocation: Invocation, verb: str, job: PipelineJob) -> str:
    env = ["-e", invocation.env] if invocation.env else []
    return shlex.join(["kedro", "airflow-k8s", *env, "runs", verb, job.job_id, "-d", job.dag_id])


@contextmanager
def interruptible(invocation: Invocation, job: PipelineJob) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        notice(f"\nStopped watching; the run goes on.\n{_next_commands(invocation, job)}")
        raise click.exceptions.Exit(1) from None


def status_fields(
    job: PipelineJob, status: JobStatus, failures: list[Failure], record: RunRecord | None = None
) -> dict[str, object]:
    record = record or RunRecord.of([])
    tasks = [
        fields_of(task, *_TASK_FIELDS)
        | {"waiting": waiting_reason(task, record) or None}
        | {
            "nodes": [
                fields_of(n, "name", "state", "seconds") for n in record.nodes_of(task.task_id)
            ]
        }
        for task in status.tasks
    ]
    return run_fields(status.run, job.url) | {
        "tasks": tasks,
        "failures": list(map(asdict, failures)),
    }


def conclude(
    invocation: Invocation,
    job: PipelineJob,
    minutes: float,
    as_json: bool,
    checked: Collection[str] = (),
    kept: Collection[str] = (),
) -> None:
    """Watch for `minutes`, if any. Raise unless the run succeeds in that time.

    If one of the tasks `checked` found that its image has other code, that is repeated here.
    The tasks `kept` had succeeded before a retry, and get no lines of progress.
    """
    if not minutes:
        if as_json:
            say_json(status_fields(job, job.status(), []))
        else:
            notice(_next_commands(invocation, job))
        return
    nodes = NodeWatch(invocation)
    with interruptible(invocation, job), progress(as_json, kept) as show:
        for status in job.watch(minutes * 60):
            show(status, record := nodes.read(status))
    ended = (task for task in status.tasks if task.task_id in checked)
    warn(other_code_warnings(invocation.connection.api, ended))
    failures = job.failures() if status.run.state == "failed" else []
    if as_json:
        say_json(status_fields(job, status, failures, record))
    if status.run.state == "failed":
        retry = command_for(invocation, "retry", job)
        ships = invocation.config.run_config.code.ship
        fixed = "Add --new-code to resume it with a fix." if ships else DEPLOY_A_FIX
        failed = JobFailed(job.job_id, job.url, failures)
        replay = command_for(invocation, "replay", job)
        here = f"\nTo run the node here: {replay}" if any(each.node for each in failures) else ""
        raise PluginError(f"{failed}{here}\nTo resume it: {retry}\n{fixed}")
    if not status.run.finished:
        raise PluginError(
            f"The run '{job.job_id}' is still {status.run.state} after {minutes:g} min, and goes "
            f"on. See {job.url}\n{_next_commands(invocation, job)}"
        )
    if not as_json:
        say(f"The run '{job.job_id}' succeeded.")


def _next_commands(invocation: Invocation, job: PipelineJob) -> str:
    return (
        f"To watch it:  {command_for(invocation, 'status', job)} -w\n"
        f"To cancel it: {command_for(invocation, 'cancel', job)}"
    )
