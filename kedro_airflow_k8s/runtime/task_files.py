"""Copies a task's local files from and to the run's store: for other tasks, and as results."""

import logging
import os
import stat
import uuid
from collections.abc import Collection, Iterable, Mapping
from functools import partial

from kedro_airflow_k8s.contract.names import CHECK_TASK, base_name
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.path_patterns import covers
from kedro_airflow_k8s.runtime.file_changes import (
    Stamps,
    make_folder,
    remove,
    stamps_at,
    stamps_beside,
)
from kedro_airflow_k8s.runtime.sent_files import Change, SentFiles, read_sent, write_sent
from kedro_airflow_k8s.runtime.task_context import TaskContext, store_url
from kedro_airflow_k8s.runtime.volume import is_on_a_mount

logger = logging.getLogger(__name__)


class TaskFiles:
    """Call `fetch`, then `watch` before anything is written, and `deliver` when all is written."""

    def __init__(self, context: TaskContext) -> None:
        self._context, self._project = context, context.project
        payload = context.payload
        self._sends: Collection[str] = payload.task.sends
        self._wants_results = not payload.run.local and bool(payload.project.keep_days)
        self._keeps = self._wants_results and bool(store_url(payload))
        self._records: dict[str, SentFiles | None] = {}
        self._written: list[DatasetSpec] = []
        self._before: dict[str, tuple[Stamps, Stamps]] = {}
        """By dataset: what was at its path, and beside it."""
        self._stored: dict[str, str] = {}
        """Where in the store each file is that has been fetched or sent."""

    def fetch(self, datasets: Mapping[str, DatasetSpec], restored: Collection[str]) -> None:
        """Lay what earlier tasks changed at the datasets' paths over the image's files."""
        task, changes = self._context.payload.task, dict[str, Change]()
        for name, dataset in datasets.items():
            senders = list(task.fetches.get(name, ()))
            if name in restored and self._is_apart_from_the_check(dataset):
                senders.insert(0, CHECK_TASK)
            for sender in senders:
                changes |= _changes_to(dataset, self._changes_by(sender, name))
        self._put_in_place(changes)

    def restore(self, sender: str, datasets: Iterable[DatasetSpec]) -> None:
        """Bring back what `send_so_far` sent. Call it after `watch`: these count as written."""
        changes: dict[str, Change] = {}
        for dataset in datasets:
            changes |= _changes_to(dataset, self._changes_by(sender, dataset.name))
        self._put_in_place(changes)

    def send_so_far(
        self, names: Collection[str], versions: Mapping[str, str], sender: str, most_bytes: int
    ) -> bool:
        """Send the files of these datasets for a later try. Returns false if they are too large."""
        changes: dict[str, Change] = {}
        for dataset in (each for each in self._written if each.name in names):
            changes |= self._changes_of(dataset, versions)[2]
        files = (self._project / path for path, change in changes.items() if change.kind == "file")
        if fits := sum(file.stat().st_size for file in files) <= most_bytes:
            write_sent(self._context.store, sender, SentFiles(self._send(changes)))
        return fits

    def watch(self, written: Iterable[DatasetSpec], also_send: Collection[str] = ()) -> None:
        """Note what is at the paths now. `also_send` names datasets that the plan does not."""
        self._sends = {*self._sends, *also_send}
        local = [dataset for dataset in written if dataset.local]
        self._written += local
        for dataset in local:
            if not dataset.versioned and (dataset.name in self._sends or self._keeps):
                self._before[dataset.name] = self._stamps(dataset, dataset.path or "")

    def deliver(self, versions: Mapping[str, str], idle: Collection[str] | None = None) -> None:
        """Send what has changed, and keep the results. The check also names the `idle` tasks."""
        changes: dict[str, Change] = {}
        results = []
        for dataset in self._written:
            if dataset.name not in self._sends and not self._keeps:
                continue
            path, inside, own = self._changes_of(dataset, versions)
            if dataset.name in self._sends:
                # A file may lie beside one dataset's path and inside another's.
                changes |= {k: v for k, v in own.items() if v.beside or k not in changes}
            self._stored = {k: v for k, v in self._stored.items() if k not in own}
            results.append((dataset, path, inside, own))
        if self._sends or idle is not None:
            sent = SentFiles(self._send(changes), sorted(idle or ()))
            write_sent(self._context.store, self._context.payload.task.id, sent)
        if self._keeps:
            self._keep(results)
        elif self._wants_results:
            lost = [d.name for d in self._written if not self._is_on_a_mount(d)]
            if lost:
                logger.warning("%s will be lost with this pod. Set `storage.url`.", some(lost))

    def _put_in_place(self, changes: Mapping[str, Change]) -> None:
        try:
            self._apply(changes)
        except OSError as error:
            raise PluginError(
                f"The files of earlier tasks cannot be put in place: {error}. Let the pod's user "
                "write the image's data folder, and give the pod enough `ephemeral-storage`."
            ) from None

    def _changes_of(
        self, dataset: DatasetSpec, versions: Mapping[str, str]
    ) -> tuple[str, Stamps, dict[str, Change]]:
        """The path that was written, what is there, and what has changed there and beside it."""
        path = dataset.path or ""
        path += f"/{versions[base_name(dataset.name)]}" if dataset.versioned else ""
        inside, beside = self._stamps(dataset, path)
        was_inside, was_beside = self._before.get(dataset.name, ({}, {}))
        return path, inside, _changes(was_beside, beside, path) | _changes(was_inside, inside)

    def _record(self, sender: str) -> SentFiles | None:
        if sender not in self._records:
            self._records[sender] = read_sent(self._context.store, sender)
        return self._records[sender]

    def _changes_by(self, sender: str, dataset: str) -> Mapping[str, Change]:
        check = self._record(CHECK_TASK) if self._context.payload.run.checked else None
        if sender == CHECK_TASK:
            # The check of an older image sends nothing.
            return check.changes if check else {}
        if check and sender in check.idle:
            return {}
        if (record := self._record(sender)) is None:
            raise missing_from_the_store(dataset, sender)
        return record.changes

    def _apply(self, changes: Mapping[str, Change]) -> None:
        for path in (path for path, change in changes.items() if change.kind == "deleted"):
            remove(self._project / path)
        files = {path: change for path, change in changes.items() if change.kind == "file"}
        for path in (path for path, change in changes.items() if change.kind == "folder"):
            make_folder(self._project / path)
        for path in files:
            make_folder((self._project / path).parent)
        if files:
            jobs = [(c.size, partial(self._fetch_file, path, c)) for path, c in files.items()]
            self._context.store.transfer(jobs)
            self._stored |= {path: change.content for path, change in files.items()}
            logger.info("Fetched %s from the run's store", some(files))

    def _fetch_file(self, path: str, change: Change) -> None:
        target = self._project / path
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        draft.touch()
        self._context.store.fetch_file(change.content, draft)
        if draft.stat().st_size != change.size:
            raise PluginError(
                f"The copy of {path} in the run's store is damaged. Clear the task that writes it, "
                "with its downstream tasks."
            )
        draft.chmod(change.mode)
        # With its own time back, even a write in this tick of the clock gives it another stamp.
        os.utime(draft, ns=(change.modified_ns, change.modified_ns))
        if target.is_dir():
            remove(target)
        os.replace(draft, target)

    def _send(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """Upload the changed files. Returns the changes, with where each file now is."""
        store, sent, jobs = self._context.store, dict(changes), []
        folder = f"{store.files_of(self._context.payload.task.id)}/{uuid.uuid4().hex[:12]}"
        for number, (path, change) in enumerate(changes.items()):
            if change.kind == "file":
                file, content = self._project / path, f"{folder}/{number}"
                status = file.stat()
                mode, time = stat.S_IMODE(status.st_mode), status.st_mtime_ns
                sent[path] = Change("file", content, status.st_size, mode, time, change.beside)
                jobs.append((status.st_size, partial(store.send_file, file, content)))
                self._stored[path] = content
        store.transfer(jobs)
        return sent

    def _keep(self, results: Iterable[tuple[DatasetSpec, str, Stamps, dict[str, Change]]]) -> None:
        """Make the results in `storage.url` equal to what is at each dataset's path."""
        store, files, stale, kept = self._context.store, set(), set(), {}
        for dataset, path, present, changes in results:
            own = {name for name, found in present.items() if found}
            own |= {name for name, change in changes.items() if change.kind == "file"}
            stale |= {result_name(n) for n, change in changes.items() if change.kind == "deleted"}
            if present and path not in own and not dataset.versioned:
                store.replace_parts(dataset.name, set(map(result_name, own)))
            if own:
                kept[dataset.name] = result_name(path)
            files |= own
        store.drop_results(stale - set(map(result_name, files)))
        jobs = []
        for name in sorted(files):
            file = self._project / name
            keep = partial(store.keep_result, file, result_name(name), self._stored.get(name))
            jobs.append((file.stat().st_size, keep))
        store.transfer(jobs)
        for name, path in kept.items():
            logger.info("Kept '%s' at %s/%s", name, store.results, path)

    def _stamps(self, dataset: DatasetSpec, path: str) -> tuple[Stamps, Stamps]:
        """What is at the path, and what lies beside it and may be the dataset's too."""
        inside = stamps_at(self._project, path)
        taken = [each.path or "" for each in self._written if not covers(each.path or "", path)]
        beside = {} if dataset.versioned else stamps_beside(self._project, path, taken)
        if self._is_on_a_mount(dataset) and not self._travels(dataset):
            # Other tasks write beside it meanwhile, so only a file in its place can be its own.
            beside = {k: v for k, v in beside.items() if not inside and k.startswith(f"{path}.")}
        return inside, beside

    def _travels(self, dataset: DatasetSpec) -> bool:
        return dataset.name in self._sends or dataset.name in self._context.payload.task.fetches

    def _is_on_a_mount(self, dataset: DatasetSpec) -> bool:
        return is_on_a_mount(self._project / (dataset.path or ""))

    def _is_apart_from_the_check(self, restored: DatasetSpec) -> bool:
        """Whether the files that the check restored can get here only through the store."""
        payload = self._context.payload
        on_volume = restored.place == "data" and payload.task.volume
        return restored.local and not (payload.run.local or on_volume)


def _changes_to(dataset: DatasetSpec, changes: Mapping[str, Change]) -> dict[str, Change]:
    paths = [file.path or "" for file in dataset.files_opened]
    return {
        path: change
        for path, change in changes.items()
        if change.beside in paths or any(covers(own, path) for own in paths)
    }


def missing_from_the_store(dataset: str, producer: str) -> PluginError:
    return PluginError(
        f"'{dataset}' is missing from this run's store, which may have expired or been deleted "
        f"after success. Clear the task '{producer}', which writes it, with its downstream tasks."
    )


def _changes(before: Stamps, now: Stamps, beside: str = "") -> dict[str, Change]:
    deleted = {path: Change("deleted", beside=beside) for path in before if path not in now}
    return deleted | {
        path: Change("file" if found else "folder", beside=beside)
        for path, found in now.items()
        if found != before.get(path)
    }


def result_name(path: str) -> str:
    """Where a file is inside a folder of results, which it can never leave."""
    return "/".join(part for part in path.split("/") if part not in ("", ".."))
