"""Reads the credentials that Airflow gave to a task. It imports no Kedro."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from kedro_airflow_k8s.contract.credentials import (
    CREDENTIALS_FOLDER,
    WHOLE_ENTRY,
    credentials_volume,
)
from kedro_airflow_k8s.contract.parameters import merge_params
from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.urls import use_credentials


def given_credentials(payload: Payload) -> dict[str, dict[str, object]]:
    """The entries that Airflow mounted in this pod, or sent with this job."""
    return mounted_credentials(payload.project.credentials) | payload.run.credentials


def mounted_credentials(names: Iterable[str]) -> dict[str, dict[str, object]]:
    folders = {name: Path(CREDENTIALS_FOLDER, credentials_volume(name)) for name in names}
    return {name: _read(name, folder) for name, folder in folders.items() if folder.is_dir()}


def use_store_credentials(payload: Payload) -> None:
    project, given = payload.project, given_credentials(payload)
    stores = {project.store: project.store_credentials}
    for url, name in (stores | {project.savepoints: project.savepoints_credentials}).items():
        if url and name in given:
            use_credentials(url, given[name])


def _read(name: str, folder: Path) -> dict[str, object]:
    # Kubernetes keeps files of its own in the volume, under names that start with two dots.
    files = {each.name: each for each in sorted(folder.iterdir()) if not each.name.startswith("..")}
    try:
        whole = files.pop(WHOLE_ENTRY, None)
        entry = dict(yaml.safe_load(whole.read_bytes()) if whole else {})
        texts = {key: file.read_text("utf-8").removesuffix("\n") for key, file in files.items()}
    except (yaml.YAMLError, ValueError, TypeError):
        # The parser's own message could quote a secret.
        raise PluginError(
            f"The Secret for the credentials '{name}' cannot be read. Each of its keys must hold "
            f"UTF-8 text, and `{WHOLE_ENTRY}` a YAML mapping."
        ) from None
    merge_params(entry, texts)
    return entry
