"""Tells code from caches, logs and secrets, in the same way on the user's machine and in a pod."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from kedro_airflow_k8s.contract.names import TUNING_FILE
from kedro_airflow_k8s.files.image import KEY_FILES

_LITTER: tuple[str, ...] = (".*", "*~", "*.bak", "*.orig", "*.rej", "thumbs.db", "*.log")
_LITTER += ("__pycache__", "*.pyc", "*.egg-info", "node_modules")
# Tasks never read the plugin's settings, which may hold headers for Airflow.
_LITTER += ("airflow-k8s*.y*ml", "schema.airflow-k8s.json", TUNING_FILE)
# These keep a folder that code writes to, or turn Kedro's telemetry off.
_USEFUL = (".gitignore", ".gitkeep", ".keep", ".telemetry")
_WRITTEN_BY_A_BUILD = "_version.py"
_SECRETS: tuple[str, ...] = ("*credentials*", *KEY_FILES, "*.jks", "*.ppk")
_SECRETS += ("*.tfstate*", "*.tfvars", "kubeconfig", ".docker", ".gnupg", ".kube")
PROGRAMS = (".py", ".sql", ".hql", ".R", ".r", ".scala")
"""The endings of files that are code whatever else their names say."""
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def is_litter(path: Path) -> bool:
    """Whether it is hidden, a cache, a log or a virtual environment."""
    if path.name in _USEFUL:
        return False
    return _like(path.name, _LITTER) or is_virtual_environment(path)


def is_virtual_environment(path: Path) -> bool:
    return any(os.path.exists(path / mark) for mark in _MARKS_OF_AN_ENVIRONMENT)


def is_named_like_a_secret(path: str) -> bool:
    parts = PurePosixPath(path).parts
    return not path.endswith(PROGRAMS) and any(_like(part, _SECRETS) for part in parts)


def files_at(path: Path) -> Iterator[Path]:
    """The file itself, or the files below a folder, without litter. Links are followed."""
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path, followlinks=True):
        above = {each.resolve() for each in (Path(parent), *Path(parent).parents)}
        inner = (Path(parent, name) for name in sorted(folders))
        folders[:] = [f.name for f in inner if not is_litter(f) and f.resolve() not in above]
        files = (Path(parent, name) for name in sorted(names))
        yield from (file for file in files if file.is_file() and not is_litter(file))


def content_labels(root: Path, files: Iterable[Path]) -> dict[str, Path]:
    """The files, each under a text that changes with its content and its path from `root`."""
    labels = {}
    for file in (file for file in files if file.name not in (*_USEFUL, _WRITTEN_BY_A_BUILD)):
        # Git may have checked the same commit out with other line ends.
        content = hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n"))
        labels[f"{file.relative_to(root).as_posix()} {content.hexdigest()}"] = file
    return labels


def _like(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name.lower(), pattern) for pattern in patterns)
