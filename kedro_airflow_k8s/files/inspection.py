"""Answers questions about files: what a folder holds, and what a file contains."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path
from typing import IO

from fsspec import AbstractFileSystem

_CLOCK_TICK_NS = 2 * 10**9


def names_in(fs: AbstractFileSystem, folder: str) -> list[str]:
    """The names of a folder's entries as they are now. A missing folder has none."""
    fs.invalidate_cache()
    try:
        return [path.rstrip("/").rpartition("/")[2] for path in fs.ls(folder, detail=False)]
    except FileNotFoundError:
        return []


def checksum(source: IO[bytes], copy: IO[bytes] | None = None) -> str:
    """Read a stream and return "sha256:<hex>". The content is also written to `copy`, if given."""
    hasher = hashlib.sha256()
    while block := source.read(1 << 22):
        hasher.update(block)
        if copy is not None:
            copy.write(block)
    return f"sha256:{hasher.hexdigest()}"


def stamp(file: Path) -> tuple[int, int, int, int]:
    """The metadata that any write to a file changes, even one that puts its mtime back."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_checksum(file: Path) -> str:
    """The `checksum` of a local file, which is read again only if its stamp has changed."""
    current = stamp(file)
    # Two writes within one tick of the file system's clock can leave the same stamp.
    is_settled = time.time_ns() - current[-1] > _CLOCK_TICK_NS
    return (_cached_checksum if is_settled else _cached_checksum.__wrapped__)(file, current)


@lru_cache(maxsize=100_000)
def _cached_checksum(file: Path, stamp: tuple[int, ...]) -> str:
    with file.open("rb") as stream:
        return checksum(stream)
