"""Writes the in-memory values of a task that has failed, as far as that is cheap."""

import os
import shutil
from contextlib import suppress
from pathlib import Path, PurePath

from kedro.io import MemoryDataset

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.urls import file_system, is_local
from kedro_airflow_k8s.kedro_api.catalog import held_value
from kedro_airflow_k8s.runtime.handoffs import OverBudget, WriteBudget, delete_value, write_value
from kedro_airflow_k8s.runtime.store import RunStore
from kedro_airflow_k8s.runtime.usage import size_of
from kedro_airflow_k8s.runtime.volume import is_on_a_mount

MOST_BYTES = 1 << 30


def budget_for(store: RunStore) -> WriteBudget:
    """On a volume, half of the free space stays free for the next try."""
    fs, path = file_system(store.work)
    free = shutil.disk_usage(path).free if is_local(fs) else 2 * MOST_BYTES
    return WriteBudget(min(MOST_BYTES, free // 2))


def keep_value(store: RunStore, name: str, dataset: object, budget: WriteBudget) -> str | None:
    """Write the dataset's value as a hand-off. Returns why not, if it cannot be."""
    if not (isinstance(dataset, MemoryDataset) and dataset.exists()):
        return "another process held it"
    value, folder, left = held_value(dataset), store.value_folder(name), budget.left
    if isinstance(value, str | PurePath) and _is_a_file_of_this_pod(value):
        return "it names a file that goes with the pod"
    try:
        if size_of(value).get("bytes", 0) > left:
            raise OverBudget
        write_value(folder, value, budget)
    except Exception as error:
        budget.left = left
        with suppress(PluginError):
            delete_value(folder)
        if isinstance(error, OverBudget):
            return f"it is larger than the {left / (1 << 20):.0f} MiB that there was room for"
        return f"it cannot be stored ({str(error).partition(chr(10))[0]})"
    return None


def _is_a_file_of_this_pod(path: str | PurePath) -> bool:
    looks_like_one = isinstance(path, PurePath) or "/" in path or "." in path
    return looks_like_one and os.path.exists(path) and not is_on_a_mount(Path(path))
