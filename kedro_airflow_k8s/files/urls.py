"""Reads and writes whole files on any fsspec file system."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

# On these an object appears whole or not at all, and a rename is only a copy.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss", "memory"}
_credentials: dict[str, Mapping[str, object]] = {}


@dataclass(frozen=True)
class Artifact:
    """A file that a DAG needs beside itself."""

    content: bytes
    options: Mapping[str, object] = field(default_factory=dict)
    """Arguments for an object store's upload call, such as encryption."""


def use_credentials(folder: str, credentials: Mapping[str, object]) -> None:
    """From now on, open the URLs in this folder with these fsspec options. Datasets keep theirs."""
    _credentials[folder.rstrip("/") + "/"] = credentials


def credentials_for(url: str) -> Mapping[str, object]:
    folders = [folder for folder in _credentials if f"{url}/".startswith(folder)]
    return _credentials[max(folders, key=len)] if folders else {}


def file_system(url: str) -> tuple[AbstractFileSystem, str]:
    """The URL's file system, and its path there."""
    fs, path = url_to_fs(url, **credentials_for(url))
    return fs, path


def is_local(fs: AbstractFileSystem) -> bool:
    return isinstance(fs, LocalFileSystem)


def is_object_store(fs: AbstractFileSystem) -> bool:
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    return not _OBJECT_STORES.isdisjoint(protocols)


def make_folder_for(fs: AbstractFileSystem, path: str) -> None:
    """Make the file's folder. An object store needs none, and would try to create the bucket."""
    if not is_object_store(fs):
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)


def write_file(url: str, content: bytes, **options: object) -> None:
    """Write a file atomically: a reader sees the old file or the new one, never a part."""
    fs, path = file_system(url)
    given = options if is_object_store(fs) else {}
    _write_whole(fs, path, lambda target: fs.pipe_file(target, content, **given))


def upload_file(source: Path, url: str, same_as: str | None = None) -> None:
    """Copy a local file atomically. If the store has it at the URL `same_as`, it copies that."""
    fs, path = file_system(url)
    if same_as:
        # SFTP, for one, cannot copy.
        with suppress(NotImplementedError):
            _write_whole(fs, path, lambda target: fs.cp_file(file_system(same_as)[1], target))
            return
    _write_whole(fs, path, lambda target: fs.put_file(str(source), target))


def _write_whole(fs: AbstractFileSystem, path: str, write: Callable[[str], object]) -> None:
    if is_object_store(fs):
        write(path)
        return
    folder = path.rpartition("/")[0]
    fs.makedirs(folder, exist_ok=True)
    # The name must not end in .py, or Airflow would try to parse it.
    draft = f"{folder}/.{uuid.uuid4().hex}.tmp"
    try:
        write(draft)
        (os.replace if is_local(fs) else fs.mv)(draft, path)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(draft)
        raise


def create_file(url: str, content: bytes) -> bytes:
    """Write a file that has a folder to itself, unless it exists. Returns what it then holds."""
    if (existing := read_file(url)) is not None:
        return existing
    fs, path = file_system(url)
    try:
        if is_object_store(fs):
            fs.pipe_file(path, content, mode="create")
        else:
            # A folder cannot be renamed over one that holds a file.
            folder, _, name = path.rpartition("/")
            draft = f"{folder}.{uuid.uuid4().hex}.tmp"
            fs.makedirs(draft)
            fs.pipe_file(f"{draft}/{name}", content)
            if is_local(fs):
                os.rename(draft, folder)
            else:
                fs.mv(draft, folder, recursive=True)
    except Exception:
        # Each file system has its own error for a file that exists.
        if read_file(url) is None:
            raise
    return read_file(url) or content


def read_file(url: str) -> bytes | None:
    fs, path = file_system(url)
    fs.invalidate_cache(path)
    try:
        return bytes(fs.cat_file(path))
    except FileNotFoundError:
        return None
