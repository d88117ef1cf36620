"""Finds a run's data, in its store or on its volume, and copies it to this machine."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from rich.filesize import decimal

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.pods import is_device
from kedro_airflow_k8s.config.scheduling import KUEUE_LABEL
from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.hashes import store_folder
from kedro_airflow_k8s.contract.names import CONF_STORE, DATA_FOLDER, DEFAULT_PROFILE
from kedro_airflow_k8s.contract.pods import Manifest, main_container
from kedro_airflow_k8s.contract.task_pods import mount_claim
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.inspection import names_in
from kedro_airflow_k8s.files.urls import file_system, use_credentials
from kedro_airflow_k8s.kedro_api.path_patterns import covers
from kedro_airflow_k8s.planning.classify import Placement
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.record.events import DatasetUse, Event
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote import upload
from kedro_airflow_k8s.remote.records import Run
from kedro_airflow_k8s.remote.run_files import Advance, RunFiles, StoreFiles, VolumeFiles
from kedro_airflow_k8s.remote.transport import Report
from kedro_airflow_k8s.runtime.resume_point import read_point
from kedro_airflow_k8s.runtime.seeding import VOLUME_FOLDER
from kedro_airflow_k8s.runtime.sent_files import read_sent
from kedro_airflow_k8s.runtime.store import RunStore
from kedro_airflow_k8s.runtime.task_files import result_name
from kedro_airflow_k8s.workflow.pods import make_pod

Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""Shows the progress of one download, given its title and its size."""


def store_of(run: Run, project: Project, settings: RunConfig) -> str | None:
    """The URL of the run's store, which this machine opens with its own credentials."""
    if (url := settings.storage.url) and (name := settings.storage.credentials):
        entry = project.credentials(name)
        use_credentials(url, entry if isinstance(entry, dict) else {})
    return run.conf.get(CONF_STORE) or url


def folders_of(run: Run, root: str) -> RunStore:
    return RunStore(root, store_folder(run.dag_id), store_folder(run.run_id, run.dag_id))


def copied_events(run: Run, project: Project, settings: RunConfig) -> Iterator[str]:
    if url := store_of(run, project, settings):
        records = folders_of(run, url).records
        with upload.explaining("read", records):
            fs, path = file_system(records)
            for name in sorted(each for each in names_in(fs, path) if each.endswith(".log")):
                yield from fs.cat_file(f"{path}/{name}").decode(errors="replace").splitlines()


def start_of(run: Run, record: RunRecord, task_id: str = "") -> Event:
    """The task's last `task_start`, or else the run's."""
    if task_id in record.tasks and (own := record.tasks[task_id].latest.get("task_start")):
        return own
    if not record.start:
        raise PluginError(
            f"The run '{run.run_id}' has no record of its nodes: no task has started, its logs "
            "are gone, or its image has release 1.0 of the plugin. See `runs status`."
        )
    return record.start


def reporting(report: Report) -> Progress:
    @contextmanager
    def progress(title: str, size: int) -> Iterator[Advance]:
        report(f"Fetching {title}, {decimal(size)}.")
        yield lambda _: None

    return progress


class RunData(ExitStack):
    """A context manager: a pod that reads the run's volume lives until it ends."""

    def __init__(
        self,
        run: Run,
        record: RunRecord,
        project: Project,
        settings: RunConfig,
        progress: Progress,
        context: str | None = None,
    ) -> None:
        super().__init__()
        self.run, self.record, self.project, self.settings = run, record, project, settings
        self._progress, self._context = progress, context
        self._url = store_of(run, project, settings)

    def result(self, name: str, use: DatasetUse, target: Callable[[str], Path]) -> list[Path]:
        """Copy a local dataset's files. `target` gives each one's place from its project path."""
        path = "/".join(filter(None, [use.path, use.version]))
        if self._url:
            wanted, folder = result_name(path), self._layout.results.removeprefix("/")
            outside = path.removesuffix(wanted)
            found = self._matching(StoreFiles(self._url), f"{folder}/", wanted)
            if copied := self._copy(
                name, StoreFiles(self._url), found, lambda n: target(outside + n[len(folder) + 1 :])
            ):
                return copied
        # With a store, a volume is left only by a run that has not succeeded.
        has_volume = self.record.pod_with_volume and not (self._url and self.run.state == "success")
        if use.place != "data" or not has_volume:
            return []
        found = self._matching(self._volume, "", path.removeprefix(f"{DATA_FOLDER}/"))
        return self._copy(name, self._volume, found, lambda n: target(f"{DATA_FOLDER}/{n}"))

    def sent_files(
        self, name: str, use: DatasetUse, sender: str, scratch: Path, target: Callable[[str], Path]
    ) -> list[Path]:
        """Copy a dataset's files as a task sent them to later tasks, or to its own next try."""
        copy, folder = self._mirror(scratch), self._layout.files_of(sender)
        if not self._to_mirror(f"the list of files of '{name}'", f"{folder}/files.json", scratch):
            return []
        sent = read_sent(copy, sender)
        assert sent
        own = {
            self._in_work(change.content): (path, change.size)
            for path, change in sent.changes.items()
            if change.kind == "file" and (change.beside == use.path or covers(use.path or "", path))
        }
        sizes = {content: size for content, (_, size) in own.items()}
        return self._copy(name, self._work_files, sizes, lambda content: target(own[content][0]))

    def value(self, name: str, scratch: Path) -> str | None:
        """Copy a hand-off, and return its folder here. None if the run has none."""
        copy = self._mirror(scratch)
        folder = copy.value_folder(name).removeprefix(f"{copy.work}/")
        if not self._to_mirror(f"the record of '{name}'", f"{folder}/value.json", scratch):
            return None
        latest = json.loads(copy.read(f"{folder}/value.json") or "")["try"]
        self._to_mirror(name, f"{folder}/{latest}/", scratch)
        return copy.value_folder(name)

    def delete_resume_point(self, task_id: str) -> None:
        folder = self._layout.resume_folder(task_id)
        if not self._url:
            self._volume.delete(self._in_work(folder))
            return
        store = folders_of(self.run, self._url)
        if not (read_point(store, task_id) or store.read("expires.json")):
            raise PluginError(
                f"The task '{task_id}' would resume at a later node, and this machine does not "
                f"find the run in {self._url} to prevent that. Check `storage.url`, or start a "
                "new run."
            )
        store.delete(folder)

    @property
    def has_store(self) -> bool:
        return bool(self._url or self.record.pod_with_volume)

    def _to_mirror(self, title: str, name: str, scratch: Path) -> list[Path]:
        """Copy a file of the run's work folder, or with a last `/` a folder."""
        if not self.has_store:
            return []
        prefix, work = self._in_work(""), Path(self._mirror(scratch).work)
        listed = self._work_files.sizes(prefix + name.rpartition("/")[0])
        found = {each: size for each, size in listed.items() if each.startswith(prefix + name)}
        quiet = not name.endswith("/")
        return self._copy(
            title, self._work_files, found, lambda n: work / result_name(n[len(prefix) :]), quiet
        )

    def _copy(
        self,
        title: str,
        files: RunFiles,
        sizes: Mapping[str, int],
        target: Callable[[str], Path],
        quiet: bool = False,
    ) -> list[Path]:
        targets = {name: target(name) for name in sizes}
        if targets:
            progress = reporting(lambda _: None) if quiet else self._progress
            with progress(f"'{title}'", sum(sizes.values())) as advance:
                files.copy(targets, sizes, advance)
        return list(targets.values())

    def _matching(self, files: RunFiles, prefix: str, path: str) -> dict[str, int]:
        """The files at a dataset's path. A library may have added an ending to the name."""
        top = path.rpartition("/")[0] if "*" not in path and "{" not in path else ""
        sizes = files.sizes((prefix + top).rstrip("/"))
        names = {name[len(prefix) :]: name for name in sizes if not name.startswith(VOLUME_FOLDER)}
        own: Iterable[str] = [name for name in names if covers(path, name)]
        own = own or (name for name in names if name.startswith(f"{path}."))
        return {names[name]: sizes[names[name]] for name in own}

    def _mirror(self, scratch: Path) -> RunStore:
        return folders_of(self.run, str(scratch / "store"))

    def _in_work(self, name: str) -> str:
        return f"{'' if self._url else VOLUME_FOLDER + '/'}{self._layout.work[1:]}/{name}"

    @cached_property
    def _layout(self) -> RunStore:
        """Gives paths from the store's root, with a leading slash."""
        return folders_of(self.run, "")

    @property
    def _work_files(self) -> RunFiles:
        return StoreFiles(self._url) if self._url else self._volume

    @cached_property
    def _volume(self) -> VolumeFiles:
        if not (pod := self.record.pod_with_volume):
            raise PluginError("The run had neither a volume nor a `storage.url`.")
        mount = self.settings.volume.mount_path
        files = VolumeFiles(_reader_pod(pod, self.settings), pod.claim, mount, self._context)
        return self.enter_context(files.opened(self.settings.startup_timeout))


def _reader_pod(task_pod: Event, settings: RunConfig) -> Manifest:
    """A pod like that of an untagged task, with the run's image and claim and no device."""
    volume, namespace = settings.volume, task_pod.namespace
    settings = settings.model_copy(update={"image": task_pod.image, "namespace": namespace})
    pod = make_pod(Placement(DEFAULT_PROFILE, DEFAULT_PROFILE), settings).whole_manifest()
    pod["metadata"]["namespace"] = namespace
    pod["metadata"]["labels"].pop(KUEUE_LABEL, None)
    container = main_container(pod)
    container["image"] = task_pod.image
    for bound, amounts in container.get("resources", {}).items():
        container["resources"][bound] = {k: v for k, v in amounts.items() if not is_device(k)}
    claimed = Volume(
        name=task_pod.claim,
        namespace=namespace,
        mount_path=volume.mount_path,
        owner=volume.owner,
        one_node=volume.one_node,
        seed_image="",
    )
    mount_claim(pod, claimed, task_pod.claim, None)
    return pod
