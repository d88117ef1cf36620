"""Keeps the record of a pipeline's latest `run-local`, as the lines that its tasks printed."""

from collections.abc import Sequence
from pathlib import Path

from kedro_airflow_k8s.contract.hashes import store_folder
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.urls import read_file, write_file
from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.record.run import RunRecord


def write_last_run(project: Path, pipeline: str, lines: Sequence[str]) -> None:
    write_file(_file(project, pipeline), "".join(f"{line}\n" for line in lines).encode())


def read_last_run(project: Path, pipeline: str) -> RunRecord:
    content = read_file(_file(project, pipeline)) or b""
    if not (events := list(events_in(content.decode(errors="replace").splitlines()))):
        raise PluginError(f"The pipeline '{pipeline}' has no local run yet. Use `run-local` first.")
    return RunRecord.of(events, ended={event.task for event in events})


def _file(project: Path, pipeline: str) -> str:
    return str(project / ".kedro-airflow-k8s" / f"{store_folder(pipeline).lstrip('-')}.log")
