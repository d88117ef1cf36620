"""Notices when two runs write the same files at once.

A node's outputs are read back after it has written them. If another run wrote them in between, a
savepoint would pair one run's fingerprint with the other's data. So a writer first takes the place
of any earlier claim, and whoever finds its own claim gone withdraws what was saved meanwhile.
Nobody waits, and the claim of a task that was killed holds nobody up.
"""

from collections.abc import Iterable

from kedro_airflow_k8s.savepoints.digests import digest
from kedro_airflow_k8s.savepoints.store import Store


class Claim:
    def __init__(
        self, store: Store, project: str, node: str, locations: Iterable[str], run: str
    ) -> None:
        self._store = store
        self._node = project, node
        self._folders = [f"{store.root}/writing/{digest(place)[:32]}" for place in locations]
        self._name = f"{digest(run)[:32]}.claim"
        self._earlier = set(store.ids(project, node)) if self._folders else set()
        for folder in self._folders:
            store.put(f"{folder}/{self._name}", b"")
            self._clear(folder, keep=self._name)

    def holds(self) -> bool:
        return all(self._claims(folder) == [self._name] for folder in self._folders)

    def release(self) -> bool:
        """Returns whether this run had the files to itself."""
        if self.holds():
            for folder in self._folders:
                self._store.remove(f"{folder}/{self._name}")
            return True
        # In this order: a run that saves after the second step sees the first.
        for folder in self._folders:
            self._clear(folder)
        for savepoint_id in set(self._store.ids(*self._node)) - self._earlier:
            self._store.revoke(*self._node, savepoint_id)
        return False

    def _claims(self, folder: str) -> list[str]:
        return [name for name in self._store.names_in(folder) if name.endswith(".claim")]

    def _clear(self, folder: str, keep: str = "") -> None:
        for name in self._claims(folder):
            if name != keep:
                self._store.remove(f"{folder}/{name}")
