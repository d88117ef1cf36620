"""Lists what the savepoint store holds, and prunes what no run has used lately."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from kedro_airflow_k8s.files.urls import is_local
from kedro_airflow_k8s.savepoints.records import Savepoint, Unusable, unseal
from kedro_airflow_k8s.savepoints.store import ID, RECORD_FILE, SavepointStore, time_of

_FOLDER = rf"(?P<folder>nodes/[0-9a-f]{{32}}/(?P<id>{ID}))"
_SAVEPOINT_FILE = re.compile(rf"{_FOLDER}/([0-9a-f]{{64}}\.blob|{re.escape(RECORD_FILE)})")
_USE = re.compile(r"uses/(?P<name>\d{8}T\d{12}Z-[0-9a-f]{12})\.json")


@dataclass(frozen=True)
class Entry:
    folder: str
    files: dict[str, int]
    """Each file's size, by its path."""
    saved: datetime
    last_used: datetime

    @property
    def size(self) -> int:
        return sum(self.files.values())


class Inventory:
    """What the store holds at one moment. A file whose path has another form is left alone."""

    def __init__(self, url: str) -> None:
        self._savepoints = SavepointStore(url)
        filesystem, root = self._savepoints.filesystem, self._savepoints.root
        self._uses: dict[str, datetime] = {}
        folders: dict[tuple[str, str], dict[str, int]] = {}
        filesystem.invalidate_cache()
        for path, info in filesystem.find(root, detail=True).items():
            relative = path[len(root) + 1 :]
            if match := _SAVEPOINT_FILE.fullmatch(relative):
                folders.setdefault((match["id"], match["folder"]), {})[path] = info["size"]
            elif match := _USE.fullmatch(relative):
                self._uses[path] = time_of(match["name"])
        last_uses = self._last_uses()
        self.entries = [
            Entry(f"{root}/{folder}", files, time_of(id_), last_uses.get(id_, time_of(id_)))
            for (id_, folder), files in sorted(folders.items())
        ]

    def savepoint(self, entry: Entry) -> Savepoint | None:
        """Read an entry's record. None if it is unfinished or damaged."""
        try:
            return self._savepoints.read_folder(entry.folder)
        except Unusable:
            return None

    def unused_since(self, moment: datetime) -> list[Entry]:
        return [entry for entry in self.entries if entry.last_used < moment]

    def prune(self, moment: datetime) -> None:
        for entry in self.unused_since(moment):
            # The record goes first, so that an interruption leaves none without its files.
            for path in sorted(entry.files, key=lambda path: not path.endswith(RECORD_FILE)):
                self._savepoints.remove(path)
            if is_local(self._savepoints.filesystem):
                with suppress(OSError):
                    self._savepoints.filesystem.rmdir(entry.folder)
        for path, used in self._uses.items():
            if used < moment:
                self._savepoints.remove(path)

    def _last_uses(self) -> dict[str, datetime]:
        last_uses = {}
        for path, used in sorted(self._uses.items()):
            with suppress(Unusable, FileNotFoundError):
                ids = unseal(self._savepoints.filesystem.cat_file(path))
                last_uses.update(dict.fromkeys(ids, used))
        return last_uses
