"""What a task runs with, and which store its payload gives it."""

from dataclasses import dataclass
from pathlib import Path

from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.runtime.seeding import VOLUME_FOLDER
from kedro_airflow_k8s.runtime.store import RunStore


@dataclass(frozen=True)
class TaskContext:
    """What a task runs with: its payload, the project's folder, and the run's store."""

    payload: Payload
    project: Path
    optional_store: RunStore | None

    @property
    def store(self) -> RunStore:
        assert self.optional_store, "a plan gives a store to every task that needs one"
        return self.optional_store


def store_url(payload: Payload) -> str | None:
    return payload.run.store or payload.project.store


def tasks_clean_up(payload: Payload) -> bool:
    """Whether the run's tasks delete its folder in the store, and sweep those of expired runs."""
    own_store = bool(payload.run.store) and not payload.run.local
    return own_store or bool(payload.project.tasks and payload.project.tidy)


def is_cleaned_up(payload: Payload) -> bool:
    """Whether the run's store gets deleted in the end, so that a task may add unplanned files."""
    return tasks_clean_up(payload) or payload.run.local or not store_url(payload)


def open_store(payload: Payload) -> RunStore | None:
    """Open the run's store. None if the task has neither a URL nor the volume, and needs none."""
    volume = payload.task.volume
    root = store_url(payload) or (volume and f"{volume}/{VOLUME_FOLDER}")
    return RunStore(root, payload.run.dag, payload.run.key) if root else None
