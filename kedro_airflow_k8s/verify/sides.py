"""Runs one side, `kedro run` or the plan, in the scratch copy, with its variables, under watch."""

import json
import os
import posixpath
import re
import site
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import TextIO

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import DEBUG_VARIABLE, PluginError
from kedro_airflow_k8s.local.airflow_values import AirflowValues
from kedro_airflow_k8s.local.processes import Launch, run_process
from kedro_airflow_k8s.local.progress import Progress
from kedro_airflow_k8s.local.runner import LocalRun, run_workflow
from kedro_airflow_k8s.planning.credentials import for_all_tasks, for_datasets
from kedro_airflow_k8s.planning.plan import Plan, Task
from kedro_airflow_k8s.planning.tracking import login_variables
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.verify.guard import python_folders
from kedro_airflow_k8s.verify.journal import INSTRUCTIONS, Instructions, Journal
from kedro_airflow_k8s.verify.scratch import Scratch
from kedro_airflow_k8s.workflow.build import local_workflow

_KEDRO_RUN = "kedro run"
_OF_THE_MACHINE = re.compile(
    r"""
    PATH | LANG | LANGUAGE | LC_\w+ | TZ | TERM | COLUMNS | USER | LOGNAME
    | VIRTUAL_ENV | CONDA_PREFIX | PYSPARK_(DRIVER_)?PYTHON
    | PYTHON(HOME|UTF8|IOENCODING|DONTWRITEBYTECODE|NOUSERSITE|PYCACHEPREFIX) | (DY)?LD_\w+
    | _?JAVA_\w+ | JDK_\w+ | (SPARK|HADOOP)_HOME | SPARK_LOCAL_(IP|HOSTNAME)
    | \w+_NUM_THREADS | CUDA_\w+ | NVIDIA_\w+
    | (?i:(HTTPS?|ALL|NO)_PROXY) | SSL_CERT_(FILE|DIR) | \w+_CA_BUNDLE
    | \w*(TELEMETRY|ANALYTICS|USAGE_STATS)\w* | AWS_EC2_METADATA_DISABLED | NO_GCE_CHECK
    """,
    re.VERBOSE,
)
# The files that hold the user's choice may not be in the copy, and these runs are not real ones.
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "KEDRO_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


@dataclass(frozen=True)
class Request:
    """What to verify, and how."""

    project: Project
    plan: Plan
    settings: RunConfig
    values: AirflowValues
    allow_writes: bool
    kept_variables: Sequence[str]
    verbose: bool
    credentials: dict[str, dict[str, object]] = field(repr=False)
    """This machine's entries, in place of those that pods get from connections and Secrets."""


@dataclass(frozen=True)
class Outcome:
    journal: Journal
    failed: Sequence[str]
    """The tasks that failed."""


class Sides:
    """With `inputs_from`, each node is given the inputs that it had in that earlier run."""

    def __init__(self, request: Request, scratch: Scratch, stream: TextIO) -> None:
        self._request = request
        self._scratch = scratch
        self._stream = stream
        self._numbers = count()
        self._workflow = local_workflow(request.plan, request.settings)
        # Kedro loads the hooks of every package on the path, also in its parallel workers.
        package = scratch.root / "hooks" / "kedro_airflow_k8s_verify-0.dist-info"
        package.mkdir(parents=True)
        (package / "METADATA").write_text("Name: kedro-airflow-k8s-verify\nVersion: 0\n")
        (package / "entry_points.txt").write_text(
            "[kedro.hooks]\nverify = kedro_airflow_k8s.verify.observer:hooks\n"
        )
        (scratch.root / "records").mkdir()

    def kedro_run(
        self, heading: str, first: bool = False, inputs_from: Journal | None = None
    ) -> Outcome:
        instructions = replace(self._begin(heading, inputs_from), keeps_inputs=first)
        with self._scratch.whole_project(), self._progress([_KEDRO_RUN], instructions) as progress:
            watched = self._watched(self.shell_variables(), instructions)
            launch = Launch(self._kedro_command(), self._scratch.copy, watched)
            succeeded = run_process(_KEDRO_RUN, launch, progress, threading.Event())
        return self._end(instructions, [] if succeeded else [_KEDRO_RUN], "`kedro run`")

    def plan(self, heading: str, inputs_from: Journal | None = None) -> Outcome:
        request, instructions = self._request, self._begin(heading, inputs_from)
        tasks = {task.id: task for task in request.plan.tasks}
        in_image = posixpath.dirname(request.settings.volume.mount_path)

        @contextmanager
        def prepare(payload: Payload) -> Iterator[Launch]:
            task = payload.task
            stored = task.writes | task.reads
            own = replace(
                instructions,
                task=task.id,
                writable=[*instructions.writable, os.path.realpath(str(payload.run.store))],
                handoffs=[name for name, how in stored.items() if how.place == "memory"],
                hides_project=instructions.project != in_image,
            )
            # The scratch copy stands in for the volume, and the run's own store for the DAG's.
            project = replace(payload.project, store=None, savepoints=None)
            given = self.pod_credentials(tasks[task.id])
            entries = {name: each for name, each in request.credentials.items() if name in given}
            run = replace(payload.run, credentials=entries)
            payload = Payload(project, replace(task, volume=None), run)
            with self._scratch.pod(tasks[task.id]):
                watched = self._watched(self.pod_variables(task.id), own)
                yield Launch.of_task(payload, self._scratch.copy, watched)

        options = LocalRun(workers=1, params=request.values.params)
        with self._progress(list(tasks), instructions) as progress:
            failed = run_workflow(self._workflow, prepare, options, progress)
        self._scratch.clear_volumes()
        return self._end(instructions, failed, "the plan")

    def pod_credentials(self, task: Task) -> set[str]:
        """The names of the entries that the task's pod gets from connections and Secrets."""
        plan, settings = self._request.plan, self._request.settings
        return {*for_all_tasks(plan, settings), *for_datasets(task, plan, settings)}

    def shell_variables(self) -> dict[str, str]:
        return {**os.environ, **_NO_TELEMETRY, **self._request.values.variables}

    def pod_variables(self, task: str) -> dict[str, str]:
        """Those that the settings give, and from this shell its secrets and the kept ones."""
        settings, kept = self._request.settings, self._request.kept_variables
        in_variables = (secret for secret in settings.secrets if secret.deploy_type == "env")
        secrets = [secret.deploy_target or secret.key for secret in in_variables if secret.key]
        names = {*secrets, *login_variables(settings), *kept, DEBUG_VARIABLE}
        return {
            **{key: value for key, value in os.environ.items() if _OF_THE_MACHINE.fullmatch(key)},
            "HOME": str(self._scratch.home),
            "PYTHONUSERBASE": site.getuserbase(),
            **self._workflow.pod_of(task).env,
            **self._request.values.variables,
            **{key: value for key, value in os.environ.items() if key in names},
            **_NO_TELEMETRY,
        }

    def _kedro_command(self) -> list[str]:
        request, snapshot = self._request, self._request.plan.snapshot
        command = [sys.executable, "-m", "kedro", "run"]
        if snapshot.env != request.project.default_env or "KEDRO_ENV" in os.environ:
            command += ["--env", snapshot.env]
        if snapshot.pipeline != DEFAULT_PIPELINE:
            command += ["--pipeline", snapshot.pipeline]
        if snapshot.conf_source:
            command += ["--conf-source", snapshot.conf_source]
        if snapshot.tags:
            command += ["--tags", ",".join(snapshot.tags)]
        if request.values.params:
            # On the command line, a value would lose its type and could hold no comma.
            file = self._scratch.root / "run.yml"
            file.write_text(
                json.dumps({"run": {"params": request.values.params}}, ensure_ascii=False), "utf-8"
            )
            command += ["--config", str(file)]
        return command

    def _watched(self, own: dict[str, str], instructions: Instructions) -> dict[str, str]:
        scratch, project = self._scratch, self._request.project.path
        own = own | {"PYTHONPATH": os.pathsep.join(_python_path(project))}
        own = _pointed_at(scratch.copy, project, own)
        return own | {
            "PYTHONPATH": os.pathsep.join(
                filter(None, [own["PYTHONPATH"], f"{scratch.root}/hooks"])
            ),
            "PWD": str(scratch.copy),
            "TMPDIR": str(scratch.temporary),
            "SPARK_LOCAL_DIRS": str(scratch.temporary),
            INSTRUCTIONS: instructions.encode(),
        }

    def _begin(self, heading: str, inputs_from: Journal | None) -> Instructions:
        print(heading, file=self._stream, flush=True)
        journal = self._scratch.root / "records" / f"journal-{next(self._numbers)}"
        journal.touch()
        return Instructions(
            journal=str(journal),
            project=str(self._request.project.path),
            copy=str(self._scratch.copy),
            writable=[str(self._scratch.root)],
            allow_writes=self._request.allow_writes,
            inputs_from=str(inputs_from.file) if inputs_from else "",
        )

    def _end(self, instructions: Instructions, failed: Sequence[str], side: str) -> Outcome:
        journal = Journal(Path(instructions.journal))
        for refusal in journal.events("refused") if failed else ():
            raise PluginError(f"Stopped {side}: {refusal.what}")
        return Outcome(journal, failed)

    def _progress(self, tasks: Sequence[str], instructions: Instructions) -> Progress:
        def was_refused() -> bool:
            return any(Journal(Path(instructions.journal)).events("refused"))

        return Progress(tasks, self._stream, self._request.verbose, is_explained=was_refused)


def _python_path(project: Path) -> list[str]:
    """PYTHONPATH, and the project's folders that an editable install has put on the path."""
    given = [os.path.realpath(each) for each in os.environ.get("PYTHONPATH", "").split(":") if each]
    real = map(os.path.realpath, sys.path)
    own = [each for each in real if is_within(each, str(project))]
    return list(dict.fromkeys([*given, *(e for e in own if not is_within(e, *python_folders()))]))


def _pointed_at(copy: Path, project: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables, with each path into the real project turned to its copy."""

    def turned(match: re.Match[str]) -> str:
        inside = match[1] or ""
        top = inside.lstrip("/").partition("/")[0]
        # A virtual environment is not copied.
        stays = any(is_within(each, f"{project}/{top}") for each in python_folders()) and top
        return match[0] if stays else f"{copy}{inside}"

    path = re.compile(rf"(?<![\w.~-]){re.escape(str(project))}(?:(/[^:]*)|(?=:|$))")
    return {name: path.sub(turned, value) for name, value in variables.items()}
