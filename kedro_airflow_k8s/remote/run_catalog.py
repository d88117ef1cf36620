"""Loads a run's datasets on this machine, through the project's catalog and a scratch folder."""

import atexit
import os
import shutil
import tempfile
from functools import cached_property, partial
from pathlib import Path
from typing import cast

from kedro.framework.project import settings as kedro_settings
from kedro.io import DataCatalog, DatasetError

from kedro_airflow_k8s.compiler import Compiler
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE, base_name, is_parameter
from kedro_airflow_k8s.contract.parameters import merge_params
from kedro_airflow_k8s.contract.payload import Payload, ProjectSpec, RunSpec, TaskSpec
from kedro_airflow_k8s.errors import PluginError, some, suggest
from kedro_airflow_k8s.kedro_api.catalog import pin_version
from kedro_airflow_k8s.kedro_api.datasets import describe_in_catalog
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.registry import explaining
from kedro_airflow_k8s.record.events import DatasetUse, Event
from kedro_airflow_k8s.record.run import NodeRecord
from kedro_airflow_k8s.remote.connection import AirflowConnection
from kedro_airflow_k8s.remote.recording import RecordReader
from kedro_airflow_k8s.remote.records import Run, TaskRun
from kedro_airflow_k8s.remote.run_data import RunData, copied_events, reporting, start_of
from kedro_airflow_k8s.remote.transport import Report
from kedro_airflow_k8s.runtime.handoffs import read_value
from kedro_airflow_k8s.runtime.session import open_session
from kedro_airflow_k8s.runtime.task_context import TaskContext


class RunCatalog:
    """The catalog of a copy of the project, with the run's parameters and the run's files."""

    def __init__(
        self, data: RunData, start: Event, scratch: Path, params: dict[str, object], report: Report
    ) -> None:
        """`start` is that of the task to imitate, and `params` are laid over its parameters."""
        self._data, self._start, self._scratch, self._report = data, start, scratch, report
        self._params = dict(start.params)
        merge_params(self._params, params)
        if missing := set(start.secret_params) - params.keys():
            report(f"The record does not hold {some(missing)}, so the project's own value is used.")

    @cached_property
    def folder(self) -> Path:
        """The copy of the project."""
        project = self._data.project
        # Under the project's whole path, so that a path that starts with .. stays in the scratch.
        folder = self._scratch / "disk" / project.path.relative_to("/")
        folder.mkdir(parents=True)
        for name, content in Compiler(project).pack(self._start.pipeline).files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def load(self, name: str, reader: NodeRecord | None = None) -> object:
        """The dataset as the run wrote it, or as the node `reader` got it."""
        catalog, record = self._catalog, self._data.record
        written = None if is_parameter(name) else record.writer_of(name)
        if written and written[1].place == "memory":
            return self._value(name, written[0])
        use = written[1] if written else (reader and reader.inputs.get(name)) or DatasetUse()
        if written and use.place == "process":
            raise PluginError(f"'{name}' was held by the task's process, and went with it.")
        if written and use.path:
            self._fetch(name, use, written[0])
        elif not is_parameter(name):
            self._use_own_files(name, use, is_written=bool(written))
        if use.version:
            pin_version(catalog, name, use.version)
        try:
            return catalog.load(name)
        except DatasetError as error:
            raise PluginError(f"'{name}' cannot be loaded on this machine. {error}") from None

    @cached_property
    def _catalog(self) -> DataCatalog:
        project, start, folder = self._data.project, self._start, self.folder
        hooks = self._data.settings.spark_hooks
        shared = ProjectSpec(start.env, start.pipeline, project.conf_source, spark_hooks=hooks)
        payload = Payload(shared, TaskSpec(spark=start.spark), RunSpec("", "", self._params))
        before = {key: kedro_settings.get(key) for key in ("CONFIG_LOADER_CLASS", "HOOKS")}
        try:
            with explaining(project.path, "The catalog cannot be loaded", "`kedro run` works"):
                session = open_session(TaskContext(payload, folder, None), [])
                return cast(DataCatalog, session.load_context().catalog)
        finally:
            for key, value in before.items():
                kedro_settings.set(key, value)

    def _value(self, name: str, writer: NodeRecord) -> object:
        kept = self._kept_by(writer)
        if kept and name in kept.lost:
            raise PluginError(f"'{name}' was not kept when its task failed: {kept.lost[name]}.")
        if not (folder := self._data.value(name, self._scratch)):
            store = "" if self._data.has_store else " This run had no volume and no `storage.url`."
            raise PluginError(
                f"'{name}' was only in memory, and is gone. Such a value is kept only while an "
                f"unfinished node of a failed run needs it.{store} To keep it, give it an entry "
                "in the catalog."
            )
        if kept and name in kept.changeable:
            self._report(f"The failed node may have changed '{name}' in place before it was kept.")
        try:
            return read_value(folder)
        except PluginError:
            raise
        except Exception as error:
            raise PluginError(
                f"'{name}' cannot be loaded here: {type(error).__name__}: {error}. Install the "
                "packages that the image has, in the same versions."
            ) from None

    def _fetch(self, name: str, use: DatasetUse, writer: NodeRecord) -> None:
        data, kept = self._data, self._kept_by(writer)
        senders = [writer.task, *([kept.sender] if kept and kept.sender else [])]
        senders = [] if data.run.state == "success" else senders
        sent = (data.sent_files(name, use, each, self._scratch, self._place) for each in senders)
        if not (any(sent) or data.result(name, use, self._place)):
            why = kept and kept.lost.get(name)
            raise gone(name, data, f"It was not kept when its task failed: {why}." if why else "")

    def _kept_by(self, writer: NodeRecord) -> Event | None:
        task = self._data.record.tasks.get(writer.task)
        return task.latest.get("kept") if task else None

    def _use_own_files(self, name: str, use: DatasetUse, is_written: bool) -> None:
        spec = describe_in_catalog(self._catalog, name, self.folder)
        if spec.place == "shared" and not use.version:
            self._report(f"'{name}' is read as it is now. Another run may have changed it since.")
        for path in (each.path or "" for each in spec.files_opened):
            source, copy = self._data.project.path / path, self.folder / path
            if os.path.lexists(copy) or (is_written and path == spec.path):
                continue
            if use.place == "data" and not (source / (use.version or "")).exists():
                self._data.result(name, use, self._place)
            elif source.exists():
                self._report(f"'{name}' is read from this machine's {path}.")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copytree(source, copy) if source.is_dir() else shutil.copy(source, copy)

    def _place(self, path: str) -> Path:
        if not (place := (self.folder / path).resolve()).is_relative_to(self._scratch.resolve()):
            raise PluginError(
                f"{path} is outside the project, so it cannot be loaded from a scratch folder. "
                "Get it with `kedro airflow-k8s runs fetch`."
            )
        return place


def load_result(
    name: str, run: Run, tasks: list[TaskRun], connection: AirflowConnection, report: Report
) -> object:
    project = connection.project or Project(Path.cwd())
    compiler = Compiler(project)
    copies = partial(copied_events, run, project, compiler.config(DEFAULT_PIPELINE).run_config)
    record = RecordReader(connection.api, copies).read(tasks)
    start_of(run, record)
    if not (written := record.writer_of(name)):
        raise PluginError(
            f"The run '{run.run_id}' wrote no '{name}'. {suggest(name, record.outputs)}"
        )
    # A dataset may read its files lazily, so they stay while this process does.
    scratch = Path(tempfile.mkdtemp(prefix="kedro-load-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    name = name if "@" in name else next(n for n in written[0].outputs if base_name(n) == name)
    start = start_of(run, record, written[0].task)
    settings = compiler.config(start.pipeline).run_config
    with RunData(run, record, project, settings, reporting(report)) as data:
        return RunCatalog(data, start, scratch, {}, report).load(name)


def gone(name: str, data: RunData, cause: str = "") -> PluginError:
    cause = cause or (
        "A task keeps its files when it succeeds, and only if `storage.keep_days` is above 0. "
        "Check too that `storage.url` is the one that the run had."
        if data.has_store
        else "The run had no volume and no `storage.url`, so they went with the pod."
    )
    return PluginError(f"The files of '{base_name(name)}' are not among those of the run. {cause}")
