"""Where a dataset keeps its files, and the identity of what is there now."""

import glob
import hashlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec

from kedro_airflow_k8s.savepoints.digests import Unknowable, digest

Listing = dict[str, str]
"""Each file's identity, by its path below the location. A single file has the path ""."""

_TAGS = ("ETag", "etag", "md5Hash", "crc32c", "generation")
_CLOCK_TICK_NS = 2 * 10**9


@dataclass(frozen=True)
class Location:
    """A file, a folder or a glob pattern."""

    protocol: str
    path: str
    options: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, url: str, options: dict[str, Any]) -> "Location":
        protocol, separator, rest = url.partition("://")
        if not separator or protocol == "file":
            return cls("file", os.path.abspath(os.path.expanduser(rest or url)))
        if protocol in ("http", "https"):
            return cls(protocol, url, options)
        protocol = {"s3a": "s3", "s3n": "s3"}.get(protocol, protocol)
        return cls(protocol, f"{protocol}://{rest.rstrip('/')}", options)

    @property
    def root(self) -> str:
        """The part of the path that holds no pattern."""
        path = self.path
        while glob.has_magic(path) and "/" in path:
            path = path.rpartition("/")[0]
        return path

    def is_within(self, folder: Path) -> bool:
        return self.protocol == "file" and Path(self.path).is_relative_to(folder)

    def at(self, version: str | None) -> "Location":
        """One version of a versioned dataset, in Kedro's layout."""
        if version is None:
            return self
        return replace(self, path=f"{self.path}/{version}/{PurePosixPath(self.path).name}")

    def latest_version(self) -> str | None:
        try:
            found = self._filesystem().glob(self.at("*").path)
        except Exception as error:
            raise _unreadable(error) from error
        return max((PurePosixPath(path).parent.name for path in found), default=None)

    def listing(self) -> Listing:
        """Empty if nothing is there."""
        try:
            if self.protocol == "file":
                return {name: _local_identity(file) for name, file in self.local_files()}
            return self._remote_listing()
        except Unknowable:
            raise
        except Exception as error:
            raise _unreadable(error) from error

    def local_files(self) -> Iterator[tuple[str, Path]]:
        is_plain = os.path.exists(self.path)
        root = self.path if is_plain else self.root
        for match in [self.path] if is_plain else glob.glob(self.path, recursive=True):
            if os.path.isfile(match):
                yield match[len(root) + 1 :], Path(match)
            for folder, _, names in os.walk(match, onerror=_unless_a_file, followlinks=True):
                for file in (os.path.join(folder, name) for name in names):
                    yield file[len(root) + 1 :], Path(file)

    def _remote_listing(self) -> Listing:
        filesystem = self._filesystem()
        if self.protocol in ("http", "https"):
            if tag := filesystem.info(self.path).get("ETag"):
                return {"": f"ETag:{tag}"}
            raise Unknowable("its server sends no ETag")
        matches = filesystem.glob(self.path) if glob.has_magic(self.path) else [self.path]
        root = fsspec.core.strip_protocol(self.root)
        listing = {}
        for match in matches:
            for path, info in filesystem.find(match, detail=True).items():
                tag = next((f"{key}:{info[key]}" for key in _TAGS if info.get(key)), None)
                if tag is None:
                    with filesystem.open(path, "rb") as stream:
                        tag = checksum(stream)
                listing[path[len(root) + 1 :]] = tag
        return listing

    def _filesystem(self) -> Any:
        filesystem = fsspec.filesystem(self.protocol, **self.options)
        filesystem.invalidate_cache()
        return filesystem


def checksum(source: IO[bytes], copy: IO[bytes] | None = None) -> str:
    """The identity of a stream's content, which is also written to the copy if there is one."""
    hasher = hashlib.sha256()
    while block := source.read(1 << 22):
        hasher.update(block)
        if copy is not None:
            copy.write(block)
    return f"sha256:{hasher.hexdigest()}"


def identity(path: Path) -> str:
    """A digest of what a local file or folder holds, or of its absence."""
    return digest(Location("file", str(path)).listing())


def stamp(file: Path) -> tuple[int, int, int, int]:
    """What any write to a file changes, even one that puts its modification time back."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _local_identity(file: Path) -> str:
    current = stamp(file)
    # Two writes within one tick of the file system's clock can leave the same stamp.
    is_settled = time.time_ns() - current[-1] > _CLOCK_TICK_NS
    return (_remembered if is_settled else _remembered.__wrapped__)(file, current)


@lru_cache(maxsize=100_000)
def _remembered(file: Path, stamp: tuple[int, ...]) -> str:
    with file.open("rb") as stream:
        return checksum(stream)


def _unless_a_file(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise error


def _unreadable(error: Exception) -> Unknowable:
    # The error's own text may quote a signed URL.
    return Unknowable(f"it cannot be listed ({type(error).__name__})")
