"""Reads and writes whole files on any fsspec store."""

import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

# On these an object appears whole or not at all, and a rename is only a copy.
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss", "memory"}


@dataclass(frozen=True)
class Artifact:
    """A file that a DAG needs beside itself."""

    content: bytes
    options: Mapping[str, Any] = field(default_factory=dict)
    """For an object store's upload call: encryption, say."""


def write_file(url: str, content: bytes, **options: Any) -> None:
    """A reader sees the old file or the new one, never a part."""
    fs, path = url_to_fs(url)
    if _OBJECT_STORES.intersection([fs.protocol] if isinstance(fs.protocol, str) else fs.protocol):
        fs.pipe_file(path, content, **options)
        return
    folder = path.rpartition("/")[0]
    fs.makedirs(folder, exist_ok=True)
    # The name must not end in .py, or Airflow would try to parse it.
    draft = f"{folder}/.{uuid.uuid4().hex}.tmp"
    try:
        fs.pipe_file(draft, content)
        (os.replace if isinstance(fs, LocalFileSystem) else fs.mv)(draft, path)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(draft)
        raise


def read_file(url: str) -> bytes | None:
    fs, path = url_to_fs(url)
    fs.invalidate_cache(path)
    try:
        return bytes(fs.cat_file(path))
    except FileNotFoundError:
        return None
