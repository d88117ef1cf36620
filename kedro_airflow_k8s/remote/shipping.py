"""Uploads archives of shipped code, and deletes those that nothing needs any more.

<dag>/code/<SHA-256>.tar.gz
<dag>/code/deployed/<place>.json  {"format": 1, "archive": ..., "replaced": {<archive>: <time>}}

A place is one Airflow's DAG folder. Several may share a store and a DAG's id, and none of them can
ask the others what they have.
"""

import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kedro_airflow_k8s.contract.hashes import code_part, digest, store_folder
from kedro_airflow_k8s.contract.names import CONF_CODE
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.archive import ENDING, code_folder
from kedro_airflow_k8s.files.inspection import names_in
from kedro_airflow_k8s.files.urls import file_system
from kedro_airflow_k8s.remote import upload
from kedro_airflow_k8s.runtime.run_code import CHOSEN, USED, RunCode, archives_of_run
from kedro_airflow_k8s.runtime.store import RunStore

# `upload-pipeline` should not wait for an HTTP library.
if TYPE_CHECKING:
    from kedro_airflow_k8s.remote.api import AirflowApi
    from kedro_airflow_k8s.remote.records import Run

FORMAT = 1
_DAY = 86400


@dataclass(frozen=True)
class CodeStore:
    """The archives of one DAG."""

    url: str
    """`storage.url`."""
    dag_id: str
    keep_days: int
    dag_folder: str | None
    place: str
    """Tells this Airflow and its DAG folder from others."""

    def url_of(self, archive: str) -> str:
        return f"{self._folder}/{archive}{ENDING}"

    def upload(self, archive: str, content: bytes) -> bool:
        """Returns false if the archive was there already, and whole."""
        is_new = upload.read_file(self.url_of(archive)) != content
        if is_new:
            upload.write_file(self.url_of(archive), content)
        return is_new

    def note_deployed(self, archive: str) -> None:
        """Record that the DAG here names the archive, and when the one before gave way."""
        url = f"{self._folder}/deployed/{digest(self.place, 16)}.json"
        before, replaced = self._deployed(url)
        if before != archive:
            replaced |= {before: time.time()} if before else {}
            record = {"format": FORMAT, "archive": archive, "replaced": replaced}
            upload.write_file(url, json.dumps(record).encode())

    def choose(self, run: "Run", code: RunCode) -> None:
        """Make it the code of the run's remaining tasks."""
        upload.write_file(f"{self._folder}/{CHOSEN}/{self._choice_of(run)}", code.encode())

    def archives(self) -> dict[str, float]:
        """When each archive was uploaded."""
        return _times(self._folder, ENDING)

    def expired(self) -> set[str]:
        """The archives that were not uploaded, deployed or run within `keep_days`."""
        old = {archive for archive, at in self.archives().items() if at < self._oldest}
        used = _times(f"{self._folder}/{USED}") if old else {}
        old -= {archive for archive, at in used.items() if at >= self._oldest}
        with upload.explaining("listed", self._folder):
            fs, path = file_system(self._folder)
            places = names_in(fs, f"{path}/deployed") if old else []
        for name in (name for name in places if name.endswith(".json")):
            current, replaced = self._deployed(f"{self._folder}/deployed/{name}")
            old -= {current, *replaced}
        return old

    def unused(self, archives: set[str], api: "AirflowApi") -> set[str]:
        """Those of the archives that no version of the DAG and no resumable run names."""
        from kedro_airflow_k8s.remote.parsing import hash_of

        served = api.dag(self.dag_id)
        uploaded = upload.deployed_header(self.dag_folder, self.dag_id)
        hashes = [hash_of(served) if served else None, uploaded.hash if uploaded else None]
        named = {code_part(each) for each in hashes if each}
        runs = list(api.runs(self.dag_id, ("queued", "running", "failed"))) if served else []
        named |= {str(run.conf.get(CONF_CODE)) for run in runs}
        with upload.explaining("listed", self.url):
            fs, path = file_system(f"{self.url.rstrip('/')}/{self._name}/work")
            stores = [RunStore(self.url, self._name, key) for key in names_in(fs, path)]
            fs, path = file_system(f"{self._folder}/{CHOSEN}")
            choices = set(map(self._choice_of, runs)).intersection(names_in(fs, path))
            named |= {RunCode.decode(fs.cat_file(f"{path}/{each}")).archive for each in choices}
        named = named.union(*map(archives_of_run, stores)) - {""}
        return {archive for archive in archives if not archive.startswith(tuple(named))}

    def delete(self, archives: set[str]) -> None:
        marks = [f"{self._folder}/{USED}/{archive}" for archive in archives]
        for url in (*map(self.url_of, sorted(archives)), *marks):
            with upload.explaining("deleted", url), suppress(FileNotFoundError):
                fs, path = file_system(url)
                fs.rm_file(path)

    @property
    def _name(self) -> str:
        return store_folder(self.dag_id)

    @property
    def _folder(self) -> str:
        return code_folder(self.url, self._name)

    @property
    def _oldest(self) -> float:
        return time.time() - self.keep_days * _DAY

    def _choice_of(self, run: "Run") -> str:
        return f"{store_folder(run.run_id, self.dag_id)}.json"

    def _deployed(self, url: str) -> tuple[str | None, dict[str, float]]:
        """A place's archive, and those that it replaced within `keep_days`."""
        try:
            record = json.loads(upload.read_file(url) or '{"archive": null, "replaced": {}}')
            recent = {k: at for k, at in record["replaced"].items() if at > self._oldest}
            return record["archive"], recent
        except (ValueError, KeyError, TypeError, AttributeError):
            raise PluginError(f"{url} is damaged. Delete it, and deploy the DAG again.") from None


def _times(folder: str, ending: str = "") -> dict[str, float]:
    """When each file that is named by a SHA-256 was written."""
    found, pattern = {}, re.compile(rf"([0-9a-f]{{64}}){re.escape(ending)}")
    with upload.explaining("listed", folder), suppress(FileNotFoundError):
        fs, path = file_system(folder)
        fs.invalidate_cache()
        for entry in fs.ls(path, detail=True):
            if match := pattern.fullmatch(entry["name"].rpartition("/")[2]):
                moment = entry.get("LastModified") or fs.modified(entry["name"])
                found[match[1]] = moment.timestamp()
    return found


@dataclass(frozen=True)
class Shipment:
    """The project's code as it is now, and where it goes."""

    store: CodeStore
    code: RunCode
    content: bytes

    def upload(self) -> str:
        """Returns what was done, in words."""
        is_new = self.store.upload(self.code.archive, self.content)
        url = upload.without_login(self.store.url_of(self.code.archive))
        return f"Uploaded the code to {url}" if is_new else f"The code is already at {url}"

    def note_deployed(self) -> None:
        self.store.note_deployed(self.code.archive)
