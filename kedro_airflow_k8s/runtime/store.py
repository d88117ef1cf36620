"""The folders of one run, inside `storage.url` or on the run's volume.

<dag>/work/<run>/expires.json       {"format": 1, "expires": <seconds since 1970>}
<dag>/work/<run>/values/<dataset>/  hand-offs
<dag>/work/<run>/files/<task>/      local files for other tasks
<dag>/work/<run>/versions/<dataset> {"format": 1, "version": "<what this run wrote>"}
<dag>/work/<run>/resolved/<use>/    record.json: {"format": 1, "value" or "checksum": ...}
<dag>/work/<run>/code/              which shipped code the run uses
<dag>/work/<run>/resume/<task>/     where a failed task's next try goes on
<dag>/work/<run>/done/<task>        tasks that have finished
<dag>/records/<run>/                copies of the events that its tasks printed
<dag>/results/<run>/<path>          copies of the local files that the run wrote
<dag>/results/<run>/.parts/<name>   {"format": 1, "parts": [<path>]} for a folder dataset
"""

import errno
import json
import pickle
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.inspection import names_in
from kedro_airflow_k8s.files.urls import (
    create_file,
    file_system,
    is_object_store,
    make_folder_for,
    read_file,
    upload_file,
    write_file,
)

FORMAT = 1
_BLOCK_BYTES = 8 << 20
_PARALLEL_FILES = 8


@contextmanager
def store_errors(url: str) -> Iterator[None]:
    """Turn any error into one about the run's store. Each fsspec back end raises its own kinds."""
    try:
        yield
    except PluginError:
        raise
    except Exception as error:
        raise PluginError(
            f"The run's store is out of reach, full or read-only, at {url}: "
            f"{type(error).__name__}: {error}. After an outage, retry the task. Otherwise check "
            "`storage.url` and the task's credentials, or the volume's size and `volume.owner`."
        ) from None


class StoreFile:
    """A file in the run's store, for pickle. Its I/O errors are told apart from pickling errors."""

    def __init__(self, url: str, mode: str) -> None:
        self._url = url
        with store_errors(url):
            fs, path = file_system(url)
            if mode == "wb":
                make_folder_for(fs, path)
            self._file = fs.open(path, mode)

    def __enter__(self) -> "StoreFile":
        return self

    def __exit__(self, *_: object) -> None:
        with store_errors(self._url):
            self._file.close()

    def write(self, data: bytes) -> None:
        # An object store's client copies all that it is given at once.
        content = pickle.PickleBuffer(data).raw()
        with store_errors(self._url):
            for start in range(0, len(content), _BLOCK_BYTES):
                self._file.write(content[start : start + _BLOCK_BYTES])

    def read(self, size: int) -> bytes:
        with store_errors(self._url):
            return bytes(self._file.read(size))

    def readinto(self, buffer: memoryview) -> int:
        with store_errors(self._url):
            return int(self._file.readinto(buffer))

    def readline(self) -> bytes:
        with store_errors(self._url):
            return bytes(self._file.readline())


class RunStore:
    def __init__(self, root: str, dag: str, run: str) -> None:
        self._runs = f"{root.rstrip('/')}/{dag}/work"
        self.work = f"{self._runs}/{run}"
        self.results = f"{root.rstrip('/')}/{dag}/results/{run}"
        self.records = f"{root.rstrip('/')}/{dag}/records/{run}"
        try:
            self._fs, self._work_path = file_system(self.work)
        except (ImportError, ValueError) as error:
            raise PluginError(
                f"The run's store {root} cannot be opened: {error}. Install its fsspec package "
                "in the image, or correct `storage.url`."
            ) from None

    def value_folder(self, dataset: str) -> str:
        return f"{self.work}/values/{_file_name(dataset)}"

    def record_version(self, dataset: str, version: str) -> None:
        self._write_json(f"versions/{_file_name(dataset)}", version=version)

    def recorded_version(self, dataset: str) -> str | None:
        content = self.read(f"versions/{_file_name(dataset)}")
        return None if content is None else str(json.loads(content)["version"])

    def record_once(self, use: str, record: Mapping[str, str]) -> dict[str, str]:
        """Keep the record of a resolver's use, unless another task was first. Returns the first."""
        content = json.dumps({"format": FORMAT, **record}).encode()
        return dict(json.loads(self.write_once(f"resolved/{use}/record.json", content)))

    def files_of(self, task: str) -> str:
        """The name of the folder for the files that a task sends."""
        return f"files/{_file_name(task)}"

    def resume_folder(self, task: str) -> str:
        return f"resume/{_file_name(task)}"

    def send_file(self, source: Path, name: str) -> None:
        with store_errors(self.work):
            upload_file(source, f"{self.work}/{name}")

    def fetch_file(self, name: str, target: Path) -> None:
        with store_errors(self.work):
            try:
                self._fs.get_file(f"{self._work_path}/{name}", str(target))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                raise PluginError(
                    f"The pod's disk has no room for the files of earlier tasks in "
                    f"{target.parent}. Request more `ephemeral-storage` in the task's profile."
                ) from None

    def keep_result(self, source: Path, name: str, sent_as: str | None = None) -> None:
        """Copy a file to the results. One that has been sent is not uploaded again."""
        with store_errors(self.results):
            upload_file(source, f"{self.results}/{name}", sent_as and f"{self.work}/{sent_as}")

    def replace_parts(self, dataset: str, parts: Collection[str]) -> None:
        """Drop a folder dataset's results from earlier tries, and note those of this one.

        The folder cannot just be emptied: another dataset may have results in it.
        """
        record = f"{self.results}/.parts/{_file_name(dataset)}"
        with store_errors(self.results):
            earlier = json.loads(read_file(record) or "{}").get("parts", ())
            self.drop_results(set(earlier).difference(parts))
            write_file(record, json.dumps({"format": FORMAT, "parts": sorted(parts)}).encode())

    def drop_results(self, names: Iterable[str]) -> None:
        with store_errors(self.results):
            fs, root = file_system(self.results)
            for path in (f"{root}/{name}" for name in names):
                if fs.isfile(path):
                    fs.rm_file(path)

    def transfer(self, jobs: Sequence[tuple[int, Callable[[], None]]]) -> None:
        """Call the functions, each of which copies a file of the given size."""
        # A small file mostly waits for an object store. A large one is held in memory, in parts.
        limit = _BLOCK_BYTES if is_object_store(self._fs) else 0
        with ThreadPoolExecutor(_PARALLEL_FILES) as pool:
            list(pool.map(lambda job: job(), (job for size, job in jobs if size < limit)))
        for size, job in jobs:
            if size >= limit:
                job()

    def put_off_expiry(self, keep_days: int) -> None:
        """A failed run is kept for a day at least, to be resumed."""
        self._write_json("expires.json", expires=time.time() + max(keep_days, 1) * 86400)

    def begin(self, task: str, keep_days: int) -> None:
        self.put_off_expiry(keep_days)
        if self.read(f"done/{_file_name(task)}") is not None:
            # The marks of the tasks after this one are stale now, so leave the run to the sweep.
            self._write_json("repeated")

    def mark_done(self, task: str) -> None:
        self._write_json(f"done/{_file_name(task)}")

    def delete_if_done(self, tasks: int) -> None:
        marks = names_in(self._fs, f"{self._work_path}/done")
        done = [mark for mark in marks if not mark.endswith(".tmp")]
        if len(done) >= tasks and self.read("repeated") is None:
            with suppress(FileNotFoundError):
                self._fs.rm(self._work_path, recursive=True)

    def sweep(self) -> None:
        """Delete the hand-offs of this DAG's expired runs."""
        folder = self._work_path.rpartition("/")[0]
        for run in names_in(self._fs, folder):
            record = read_file(f"{self._runs}/{run}/expires.json")
            if record and json.loads(record)["expires"] < time.time():
                self._fs.rm(f"{folder}/{run}", recursive=True)

    def read(self, name: str) -> bytes | None:
        with store_errors(self.work):
            return read_file(f"{self.work}/{name}")

    def write(self, name: str, content: bytes) -> None:
        with store_errors(self.work):
            write_file(f"{self.work}/{name}", content)

    def write_once(self, name: str, content: bytes) -> bytes:
        """Write a file that has a folder to itself, unless it exists. Returns what it holds."""
        with store_errors(self.work):
            return create_file(f"{self.work}/{name}", content)

    def names_in(self, folder: str) -> list[str]:
        with store_errors(self.work):
            return names_in(self._fs, f"{self._work_path}/{folder}")

    def delete(self, name: str) -> None:
        with store_errors(self.work), suppress(FileNotFoundError):
            self._fs.rm(f"{self._work_path}/{name}", recursive=True)

    def _write_json(self, name: str, **values: object) -> None:
        self.write(name, json.dumps({"format": FORMAT, **values}).encode())


def _file_name(name: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', name).strip('-')[:60] or 'x'}-{digest(name)}"
