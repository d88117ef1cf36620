"""Reads and writes the savepoint store, the folder at `caching.url`.

    <url>/savepoints-v1/nodes/<node>/<time>-<fingerprint>-<random>/<sha256>.blob, savepoint.json
    <url>/savepoints-v1/uses/<time>-<random>.json      which savepoints one run relied on
    <url>/savepoints-v1/writing/<location>/<run>.claim  a write marker: who writes a dataset now

Nothing is ever overwritten. A savepoint exists once its savepoint.json does, which is written
last and carries its own checksum, so the file system needs neither atomic renames nor locks.
"""

import re
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timezone
from typing import IO

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.inspection import checksum, names_in
from kedro_airflow_k8s.files.urls import file_system, make_folder_for
from kedro_airflow_k8s.savepoints.digests import digest
from kedro_airflow_k8s.savepoints.records import Output, Savepoint, Unusable, seal, unseal

RECORD_FILE = "savepoint.json"
_TIME = "%Y%m%dT%H%M%S%fZ"
ID = r"\d{8}T\d{12}Z-[0-9a-f]{16}-[0-9a-f]{12}"


class SavepointStore:
    def __init__(self, url: str) -> None:
        try:
            self.filesystem, base = file_system(url)
        except (ImportError, ValueError) as error:
            raise PluginError(
                f"The savepoints under {url} cannot be opened: {error}. Install the store's "
                "fsspec package, or correct `caching.url`."
            ) from None
        self.root = f"{base.rstrip('/')}/savepoints-v1"

    def ids(self, project: str, node: str) -> list[str]:
        """A node's savepoints, newest first, finished or not."""
        names = names_in(self.filesystem, self._node_folder(project, node))
        return sorted((name for name in names if re.fullmatch(ID, name)), reverse=True)

    def read(self, project: str, node: str, savepoint_id: str) -> Savepoint:
        return self.read_folder(f"{self._node_folder(project, node)}/{savepoint_id}")

    def read_folder(self, folder: str) -> Savepoint:
        try:
            content = self.filesystem.cat_file(f"{folder}/{RECORD_FILE}")
        except FileNotFoundError:
            raise Unusable("its savepoint was never finished") from None
        record = unseal(content)
        record["outputs"] = {name: Output(**each) for name, each in record["outputs"].items()}
        return Savepoint(**record)

    def write(self, savepoint: Savepoint, files: Mapping[str, Callable[[], IO[bytes]]]) -> None:
        """Store a savepoint with its files. `files` has, by checksum, a function to open each."""
        folder = self._folder(savepoint)
        make_folder_for(self.filesystem, f"{folder}/{RECORD_FILE}")
        for identity, opener in files.items():
            with opener() as source, self.filesystem.open(_blob(folder, identity), "wb") as copy:
                if checksum(source, copy) != identity:
                    raise Unusable("an output changed while it was being copied")
        self.filesystem.pipe_file(f"{folder}/{RECORD_FILE}", seal(asdict(savepoint)))

    def fetch(self, savepoint: Savepoint, identity: str, copy: IO[bytes]) -> None:
        path = _blob(self._folder(savepoint), identity)
        with suppress(FileNotFoundError), self.filesystem.open(path, "rb") as source:
            if checksum(source, copy) == identity:
                return
        raise Unusable("its savepoint is damaged")

    def note_use(self, savepoints: Iterable[Savepoint]) -> None:
        """Record that a run used these savepoints. Pruning goes by the last use."""
        if ids := sorted(savepoint.id for savepoint in savepoints):
            self.put(f"{self.root}/uses/{new_id()}.json", seal(ids))

    def revoke(self, project: str, node: str, savepoint_id: str) -> None:
        self.remove(f"{self._node_folder(project, node)}/{savepoint_id}/{RECORD_FILE}")

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.rm_file(path)

    def put(self, path: str, content: bytes) -> None:
        make_folder_for(self.filesystem, path)
        self.filesystem.pipe_file(path, content)

    def _node_folder(self, project: str, node: str) -> str:
        return f"{self.root}/nodes/{digest([project, node])[:32]}"

    def _folder(self, savepoint: Savepoint) -> str:
        return f"{self._node_folder(savepoint.project, savepoint.node)}/{savepoint.id}"


def new_id(fingerprint: str = "") -> str:
    """A unique name that sorts by time. A savepoint's also has the start of its fingerprint."""
    parts = datetime.now(timezone.utc).strftime(_TIME), fingerprint[:16], uuid.uuid4().hex[:12]
    return "-".join(filter(None, parts))


def may_have(savepoint_id: str, fingerprint: str) -> bool:
    return savepoint_id.split("-")[1] == fingerprint[:16]


def time_of(name: str) -> datetime:
    return datetime.strptime(name.partition("-")[0], _TIME).replace(tzinfo=timezone.utc)


def _blob(folder: str, identity: str) -> str:
    return f"{folder}/{identity.removeprefix('sha256:')}.blob"
