"""Checks that a savepoint's outputs are as it left them, and brings back those that it holds.

Files are first fetched into a temporary folder and verified. They are moved into place only when
the search has ended, because it may still reject a savepoint on account of one upstream of it.
"""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from kedro.io.core import generate_timestamp

from kedro_airflow_k8s.contract.names import DATA_FOLDER, base_name
from kedro_airflow_k8s.files.urls import file_system, make_folder_for
from kedro_airflow_k8s.runtime.handoffs import delete_value
from kedro_airflow_k8s.savepoints.context import SavepointContext
from kedro_airflow_k8s.savepoints.datasets import Dataset
from kedro_airflow_k8s.savepoints.records import Output, Savepoint, Unusable
from kedro_airflow_k8s.savepoints.write_markers import WriteMarker


@dataclass
class _Staged:
    version: str | None = None
    moves: dict[Path, Path] = field(default_factory=dict)
    """Each fetched file, by its destination."""
    surplus: list[Path] = field(default_factory=list)


class Restorer:
    def __init__(self, context: SavepointContext, cleanup: ExitStack) -> None:
        self._context, self._cleanup = context, cleanup
        self._staged: dict[tuple[str, str], _Staged] = {}
        self._handed_off: dict[str, str] = {}

    def obtain(self, savepoint: Savepoint, name: str) -> None:
        """Check that the output is in place, or fetch it. Raises Unusable if neither works."""
        output = savepoint.outputs[name]
        try:
            dataset = self._context.fingerprinter.dataset(name)
            if dataset.in_memory:
                self._hand_off(savepoint, name, output)
            elif (savepoint.id, name) not in self._staged:
                self._staged[savepoint.id, name] = self._stage(savepoint, dataset, output)
        except Unusable:
            raise
        except Exception as error:
            # Each fsspec back end has exceptions of its own.
            raise Unusable(f"output {name} cannot be checked or restored: {error}") from error

    def move_in(self, needed: Iterable[tuple[Savepoint, str]]) -> dict[str, str | None]:
        """Put the needed outputs in place. Returns the version of each that is in files."""
        versions, unused = {}, set(self._handed_off)
        for savepoint, name in needed:
            unused.discard(name)
            if staged := self._staged.get((savepoint.id, name)):
                self._move_files(savepoint.node, name, staged)
                versions[name] = staged.version
                if staged.version:
                    self._context.task.store.record_version(base_name(name), staged.version)
        for name in unused:
            delete_value(self._context.task.store.value_folder(name))
        return versions

    def _hand_off(self, savepoint: Savepoint, name: str, output: Output) -> None:
        if self._handed_off.get(name) == savepoint.id:
            return
        url = self._context.task.store.value_folder(name)
        delete_value(url)
        self._handed_off[name] = ""
        filesystem, folder = file_system(url)
        # The shortest path is the record that makes the value visible, so it goes last.
        for part in sorted(output.files, key=len, reverse=True):
            make_folder_for(filesystem, f"{folder}/{part}")
            with filesystem.open(f"{folder}/{part}", "wb") as copy:
                self._context.savepoints.fetch(savepoint, output.files[part], copy)
        self._handed_off[name] = savepoint.id

    def _stage(self, savepoint: Savepoint, dataset: Dataset, output: Output) -> _Staged:
        assert dataset.location, "a node with any other output has no fingerprint"
        version = dataset.location.latest_version() if dataset.versioned else None
        present = dataset.location.at(version).listing()
        if present == output.files:
            return _Staged(version)
        mismatch = Unusable(f"output {dataset.name} {'has changed' if present else 'is missing'}")
        if not (output.copied and self._context.is_restorable(dataset)):
            raise mismatch
        if dataset.versioned:
            # Whoever loads the latest version must get this one, and no version is ever altered.
            version, present = generate_timestamp(), {}
        # Running the node would leave alone what it does not write, so restoring must too.
        surplus = present.keys() - output.files.keys()
        leftovers_differ = any(present.get(part) != output.files[part] for part in output.leftovers)
        if leftovers_differ or (surplus and (output.leftovers or not dataset.replaces)):
            raise mismatch
        location = dataset.location.at(version)
        staged = _Staged(version, surplus=[Path(location.path, part) for part in surplus])
        for part, identity in output.files.items():
            if Path(location.path, part).is_dir():
                raise mismatch
            if present.get(part) != identity:
                draft = self._drafts / f"{len(self._staged)}-{len(staged.moves)}"
                with draft.open("wb") as copy:
                    self._context.savepoints.fetch(savepoint, identity, copy)
                staged.moves[Path(location.path, part)] = draft
        return staged

    def _move_files(self, node: str, name: str, staged: _Staged) -> None:
        if not (staged.moves or staged.surplus):
            return
        dataset = self._context.fingerprinter.dataset(name)
        with ExitStack() as held:
            # A savepoint store that this run may only read is still good for hits.
            with suppress(PermissionError):
                held.callback(WriteMarker(self._context, node, [dataset]).release)
            for file in staged.surplus:
                file.unlink(missing_ok=True)
            for target, draft in staged.moves.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft, target.resolve())
        print(f"Savepoint restored: {name}", flush=True)

    @cached_property
    def _drafts(self) -> Path:
        parent = data if (data := self._context.project / DATA_FOLDER).is_dir() else None
        folder = TemporaryDirectory(prefix=".restoring-", dir=parent, ignore_cleanup_errors=True)
        return Path(self._cleanup.enter_context(folder))
