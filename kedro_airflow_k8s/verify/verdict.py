"""Verifies a plan, and puts the outcome in words."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO

from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.planning.data import on_a_volume, results
from kedro_airflow_k8s.planning.plan import Task
from kedro_airflow_k8s.planning.tracking import tracking_uri
from kedro_airflow_k8s.verify.causes import Evidence
from kedro_airflow_k8s.verify.comparison import Mismatch
from kedro_airflow_k8s.verify.guard import ALLOW
from kedro_airflow_k8s.verify.reruns import ComparedRuns, run_and_compare
from kedro_airflow_k8s.verify.scratch import Scratch
from kedro_airflow_k8s.verify.sides import Request, Sides

_DIFFERENCES_SHOWN = 5


@dataclass(frozen=True)
class Verdict:
    passed: bool
    text: str


def verify_plan(request: Request, progress: TextIO) -> Verdict:
    _refuse_tracking_server(request)
    with tempfile.TemporaryDirectory(prefix="verify-", ignore_cleanup_errors=True) as root:
        scratch = Scratch(Path(root).resolve(), request.project, request.plan, request.settings)
        sides = Sides(request, scratch, progress)
        report = _Report(request, scratch, sides, run_and_compare(sides, request.plan))
        problems = list(report.problems())
        lines = [*(problems or [report.success()]), *report.notes()]
        return Verdict(not problems, "\n".join(lines))


def _refuse_tracking_server(request: Request) -> None:
    """Refuse an MLflow server up front: the guard sees only the connections that Python makes."""
    scheme, is_url, _ = tracking_uri(request.plan).partition("://")
    if is_url and scheme not in ("file", "sqlite") and not request.allow_writes:
        raise PluginError(
            f"mlflow.yml names a tracking server, and both sides would log to it. {ALLOW}, or "
            "choose an environment (-e) that tracks in a local folder."
        )


@dataclass(frozen=True)
class _Report:
    request: Request
    scratch: Scratch
    sides: Sides
    runs: ComparedRuns

    def success(self) -> str:
        outputs = [v for each in self.runs.kedro_run.outputs.values() for v in each.values()]
        differing = (each.value for each in self.runs.mismatches)
        unsure = {v.dataset for v in differing if v.role == "output"}.union(self.runs.inherited)
        same = sum(not value.caveat and value.dataset not in unsure for value in outputs)
        if not outputs:
            return "Both sides succeeded. No node has an output, so only inputs were compared."
        return (
            f"Splitting the pipeline changed nothing that was compared: {same} of {len(outputs)} "
            "datasets are the same with `kedro run` and in the plan."
        )

    def problems(self) -> Iterator[str]:
        runs = self.runs
        by_dataset: dict[str, Mismatch] = {}
        for mismatch in runs.caused_by_splitting:
            by_dataset.setdefault(mismatch.value.dataset, mismatch)
        for number, mismatch in enumerate(list(by_dataset.values())[:_DIFFERENCES_SHOWN]):
            yield from self._difference(mismatch, first=not number)
        if others := list(by_dataset)[_DIFFERENCES_SHOWN:]:
            yield f"These differ too: {some(others)}."
        plan = runs.plan.journal
        for task in self.request.plan.tasks:
            if task.id in runs.plan.failed:
                own = [n for n in plan.nodes("started") if self._tasks[n] is task]
                node = own[-1] if own else ""
                yield (
                    f"The plan failed where `kedro run` succeeded: in the task '{task.id}', "
                    + (f"at the node '{node}'." if node else "before its first node.")
                    + " Its output is above."
                )
                yield from self._causes(node, task, None)
        if not runs.plan.failed:
            for node in sorted(set(plan.nodes()) ^ set(runs.kedro_run.nodes()))[:1]:
                side = "in the plan" if node in plan.nodes() else "with `kedro run`"
                yield f"The node '{node}' ran only {side}. If a hook adds it, pass --with-hooks."

    def notes(self) -> Iterator[str]:
        runs = self.runs
        yield from dict.fromkeys(filter(None, map(self._harmless, runs.mismatches)))
        if runs.compared_again:
            yield (
                "Compared again, with the inputs that the nodes had in `kedro run`: "
                f"{some(runs.compared_again)}."
            )
        if inherited := runs.inherited:
            yield f"Not compared: {some(inherited)}, made from inputs that already differ."
        yield from self._limits()

    def _difference(self, mismatch: Mismatch, first: bool) -> Iterator[str]:
        value, task = mismatch.value, self._tasks[mismatch.value.node]
        verb = "read" if value.role == "input" else "written"
        differs = "is the first dataset that differs" if first else "differs too"
        yield (
            f"'{value.dataset}' {differs}, as {verb} by the node "
            f"'{value.node}' in the task '{task.id}'."
        )
        yield f"  How: {mismatch.difference.how}."
        if mismatch.out_of_step:
            yield "  `kedro run` gave the same value when it was repeated."
            yield (
                f"  Likely cause: A value that each task makes anew. {some(mismatch.out_of_step)} "
                "vary together in `kedro run`, and each on its own in the plan. Look for the order "
                "of a set, hash(), or an id or time that is cached. Sort the set, or make the "
                "value in one node and pass it on as a dataset."
            )
            return
        if anew := self.runs.remade_in_each_task(mismatch):
            yield (
                f"  Likely cause: A value that each task makes anew. In `kedro run`, "
                f"'{value.node}' and '{anew[1]}' have the same {anew[0]}, and in the plan they do "
                "not. Make it in one node, and pass it on as a dataset."
            )
            return
        if any(value.node in each.journal.nodes() for each in self.runs.repeats):
            yield "  `kedro run` gave the same value when it was repeated."
        else:
            yield "  `kedro run` failed when it was repeated, so the node may vary by itself."
        yield from self._causes(value.node, task, mismatch)

    def _causes(self, node: str, task: Task, mismatch: Mismatch | None) -> Iterator[str]:
        sources = self.request.settings.credentials
        # Reading an entry that is only for other tasks raises, so it cannot explain a difference.
        given = {name for name, source in sources.items() if mismatch or source.from_project}
        given |= self.sides.pod_credentials(task)
        evidence = Evidence(
            node,
            task,
            self.runs.kedro_run,
            self.runs.plan.journal,
            self.scratch.files_that_pods_lack(task),
            self.scratch.credentials_in,
            given,
            self.sides.shell_variables(),
            self.sides.pod_variables(task.id),
        )
        first, *others = evidence.causes(mismatch)
        yield f"  Likely cause: {first}"
        yield from (f"  Also possible: {cause}" for cause in others[:2])

    def _harmless(self, mismatch: Mismatch) -> str | None:
        name, node = mismatch.value.dataset, mismatch.value.node
        if mismatch.spark_row_order:
            return f"Spark gave the rows of '{name}' in another order. It guarantees no order."
        if not mismatch.matters:
            return f"The input '{name}' of '{node}' differs, but the node's outputs do not."
        blamed = any(node in each.out_of_step for each in self.runs.mismatches)
        if blamed or not self.runs.varies(mismatch):
            return None
        what = "is given another" if mismatch.value.role == "input" else "gives another"
        return (
            f"Not deterministic: the node '{node}' {what} '{name}' each time, also with "
            "`kedro run` alone. Splitting did not cause that."
        )

    def _limits(self) -> Iterator[str]:
        """Say what was not looked at, so that no one takes it to be verified."""
        journal, plan = self.runs.kedro_run, self.runs.plan.journal
        outputs = [value for each in journal.outputs.values() for value in each.values()]
        for value in outputs:
            if value.caveat:
                yield f"Not compared as a loaded value: '{value.dataset}': {value.caveat}."
        if files := [event.what for event in journal.events("wrote") if event.node]:
            yield f"Not compared: {some(files)}, which nodes write outside the catalog."
        if files := [event.what for event in journal.events("wrote", "")]:
            yield f"Not compared: {some(files)}, written by a hook or on import."
        planned, settings = self.request.plan, self.request.settings
        lost = [d.name for t, d in results(planned) if not on_a_volume(d, t, planned, settings)]
        if lost and not settings.storage.url:
            yield (
                f"Not kept: the files of {some(lost)} are lost with their pods. Set `storage.url`, "
                "or write them to shared storage."
            )
        written = {value.path for value in outputs}
        paths = {value.path for each in plan.inputs.values() for value in each.values()} - written
        if outside := [path for path in paths if Path(path).is_absolute()]:
            yield f"Not checked: that pods have {some(outside)}, which the plan read here."
        refusals = [*journal.events("refused"), *plan.events("refused")]
        yield from dict.fromkeys(f"Refused, and the run went on: {each.what}" for each in refusals)

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        """Each node's task. A node in a session that another node opens is in that one's task."""
        planned = self.request.plan.tasks
        tasks = {node.name: task for task in planned for node in task.group.nodes}
        latest = planned[0]
        for node in self.runs.plan.journal.nodes("started"):
            latest = tasks.setdefault(node, latest)
        return tasks
