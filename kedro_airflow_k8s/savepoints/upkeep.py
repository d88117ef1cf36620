"""Lists and prunes the store. A file is the plugin's only if its path has the store's form."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from kedro_airflow_k8s.savepoints.records import Savepoint, Unusable, unseal
from kedro_airflow_k8s.savepoints.store import ID, MANIFEST, Store, time_of

_SAVEPOINT_FILE = re.compile(
    rf"(?P<folder>nodes/[0-9a-f]{{32}}/(?P<id>{ID}))/([0-9a-f]{{64}}\.blob|{re.escape(MANIFEST)})"
)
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
    """What a store holds at one moment."""

    def __init__(self, url: str) -> None:
        self._store = store = Store(url)
        self._uses: dict[str, datetime] = {}
        folders: dict[tuple[str, str], dict[str, int]] = {}
        store.filesystem.invalidate_cache()
        for path, info in store.filesystem.find(store.root, detail=True).items():
            relative = path[len(store.root) + 1 :]
            if match := _SAVEPOINT_FILE.fullmatch(relative):
                folders.setdefault((match["id"], match["folder"]), {})[path] = info["size"]
            elif match := _USE.fullmatch(relative):
                self._uses[path] = time_of(match["name"])
        last_uses = self._last_uses()
        self.entries = [
            Entry(f"{store.root}/{folder}", files, time_of(id_), last_uses.get(id_, time_of(id_)))
            for (id_, folder), files in sorted(folders.items())
        ]

    def savepoint(self, entry: Entry) -> Savepoint | None:
        """None if it is unfinished or damaged."""
        try:
            return self._store.read_folder(entry.folder)
        except Unusable:
            return None

    def unused_since(self, moment: datetime) -> list[Entry]:
        return [entry for entry in self.entries if entry.last_used < moment]

    def prune(self, moment: datetime) -> None:
        for entry in self.unused_since(moment):
            # The manifest goes first, so that an interrupted pruning leaves no false promise.
            for path in sorted(entry.files, key=lambda path: not path.endswith(MANIFEST)):
                self._store.remove(path)
            if "file" in self._store.filesystem.protocol:
                with suppress(OSError):
                    self._store.filesystem.rmdir(entry.folder)
        for path, used in self._uses.items():
            if used < moment:
                self._store.remove(path)

    def _last_uses(self) -> dict[str, datetime]:
        last_uses = {}
        for path, used in sorted(self._uses.items()):
            with suppress(Unusable, FileNotFoundError):
                ids = unseal(self._store.filesystem.cat_file(path))
                last_uses.update(dict.fromkeys(ids, used))
        return last_uses
