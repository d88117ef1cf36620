"""Keeps a watched process from writing to the real project, or outside its scratch copy."""

import errno
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.verify.journal import Event, Instructions, Journal

ALLOW = "Pass --allow-writes to let every run of `verify` write there"
_SAY_WHERE = (
    " If a dataset of your own class is local, say so in its catalog entry, with "
    "`metadata: {kedro-airflow-k8s: {stored_in: local, path: ...}}`."
)


def python_folders() -> list[str]:
    """Where Python is installed, which may be inside the project."""
    return [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]


class Guard:
    """Refuses what is out of bounds. The paths that it is given are absolute, links followed."""

    def __init__(self, instructions: Instructions, journal: Journal) -> None:
        self._instructions = instructions
        self._journal = journal
        home = os.path.realpath(Path.home())
        # Libraries keep their caches in these.
        self._caches = (f"{home}/.", f"{home}/Library/Caches/", "/dev/", "/proc/")
        self._python = [p for p in python_folders() if not is_within(instructions.project, p)]

    def check_datasets(self, written: Iterable[DatasetSpec]) -> None:
        """Refuse all of the datasets that lie out of bounds at once, before any is written."""
        in_project, outside, hint = [], [], ""
        for dataset in written:
            where = f"'{dataset.name}' ({dataset.path or dataset.type})"
            if dataset.local and self._in_project(self._path_of(dataset)):
                in_project.append(where)
            elif not self.is_scratch(dataset):
                outside.append(where)
                hint = _SAY_WHERE if dataset.unknown else hint
        if in_project:
            self._refuse_project(", ".join(in_project))
        if outside and not self._instructions.allow_writes:
            self._refuse(
                f"{', '.join(outside)} would be written to shared storage or outside the scratch "
                f"copy. {ALLOW}, or choose an environment (-e) that has local paths.{hint}"
            )

    def is_scratch(self, dataset: DatasetSpec) -> bool:
        is_writable = is_within(self._path_of(dataset), *self._instructions.writable)
        return dataset.place != "shared" and (not dataset.local or is_writable)

    def _path_of(self, dataset: DatasetSpec) -> str:
        return os.path.realpath(Path(self._instructions.copy, dataset.path or ""))

    def check_write(self, path: str) -> None:
        if is_within(path, *self._instructions.writable, *self._python) or "__pycache__" in path:
            return
        if self._in_project(path):
            self._refuse_project(path)
        if not (self._instructions.allow_writes or path.startswith(self._caches)):
            self._refuse(f"{path} would be written, which is outside the scratch copy. {ALLOW}.")

    def check_read(self, path: str) -> None:
        # Another package of the project may be installed from its folder, as it is in the image.
        is_code = path.endswith((".py", ".pyc", ".so"))
        if self._instructions.hides_project and self._in_project(path) and not is_code:
            raise FileNotFoundError(
                errno.ENOENT, "A pod has no such path; make it relative to the project", path
            )

    def check_connection(self) -> None:
        """Refuse a connection that MLflow makes, wherever the project named its server."""
        if not self._instructions.allow_writes and _called_by_mlflow():
            self._refuse(f"MLflow would log to a server. {ALLOW}, or track in a local folder.")

    def check_database(self, path: str) -> None:
        """Check an SQLite file as it is opened: SQLite gives no sign of whether it will write."""
        if _called_by_mlflow():
            self.check_write(path)
        elif self._in_project(path):
            self._refuse_project(f"The database {path}", verb="opened")

    def _in_project(self, path: str) -> bool:
        elsewhere = (*self._instructions.writable, *self._python)
        return is_within(path, self._instructions.project) and not is_within(path, *elsewhere)

    def _refuse_project(self, what: str, verb: str = "written") -> NoReturn:
        self._refuse(
            f"{what} would be {verb} inside the real project, which `verify` never changes. "
            "Make the path relative to the project, as a pod needs it too."
        )

    def _refuse(self, message: str) -> NoReturn:
        self._journal.add(Event("refused", "", message))
        # An OSError would be retried.
        raise PluginError(message)


def calling_modules() -> Iterator[str]:
    return (f.f_globals.get("__name__", "") for f, _ in traceback.walk_stack(sys._getframe(1)))


def _called_by_mlflow() -> bool:
    return "mlflow" in sys.modules and any(n.startswith("mlflow.store.") for n in calling_modules())
