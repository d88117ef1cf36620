"""Notices what a task changes at a dataset's path, and makes those changes on another disk."""

import os
import posixpath
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from kedro_airflow_k8s.files.inspection import stamp
from kedro_airflow_k8s.kedro_api.path_patterns import covers, fixed_part

Stamps = dict[str, tuple[int, ...]]
"""Each file's stamp, by its path. A folder's is empty."""


def stamps_at(project: Path, path: str) -> Stamps:
    """The files and folders that a dataset's path covers."""
    # Brackets in a name that exists are not a pattern.
    root = path if (project / path).exists() else fixed_part(path)
    return {name: found for name, found in _walk(project, root) if covers(path, name)}


def stamps_beside(project: Path, path: str, taken: Collection[str]) -> Stamps:
    """The files that a library may keep beside the path, less those that `taken` paths cover.

    `numpy.save` adds .npy to a name, SQLite keeps NAME-wal, and a shapefile has several endings.
    """
    folder, name = posixpath.split(path)
    alike = re.compile(rf"{re.escape(name)}[._-]|{re.escape(posixpath.splitext(name)[0])}\.")
    try:
        names = [posixpath.join(folder, n) for n in os.listdir(project / folder) if alike.match(n)]
    except OSError:
        return {}
    found = (each for other in names if other != path for each in _walk(project, other))
    return {file: each for file, each in found if not any(covers(own, file) for own in taken)}


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def make_folder(folder: Path) -> None:
    """Make the folder and those above it, in place of any file that is in the way."""
    if not folder.is_dir():
        make_folder(folder.parent)
        remove(folder)
        folder.mkdir()


def _walk(
    project: Path, name: str, above: tuple[Path, ...] = ()
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Links are followed, so another task gets what they lead to, unless they form a loop."""
    path = project / name
    # On a shared volume, a folder may be another user's, and a file may go meanwhile.
    with suppress(FileNotFoundError, PermissionError):
        if path.is_file():
            yield name, stamp(path)
        elif path.is_dir() and (real := path.resolve()) not in above:
            yield name, ()
            for child in sorted(os.listdir(path)):
                yield from _walk(project, posixpath.join(name, child), (*above, real))
