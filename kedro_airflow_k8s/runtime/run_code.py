"""Decides which archive of shipped code a run uses, so that all of its tasks use the same.

<dag>/work/<run>/code/<start>/record.json  {"format": 1, "archive": "<SHA-256>", "commit": "..."}
<dag>/code/chosen/<run>.json               the same, and "replaces": "<the start of a SHA-256>"
<dag>/code/used/<SHA-256>                  empty; as old as the last task that ran this archive

All are under `storage.url`, also for a run with a store of its own.
"""

import json
from dataclasses import asdict, dataclass

from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.files.archive import code_folder
from kedro_airflow_k8s.files.urls import read_file, write_file
from kedro_airflow_k8s.runtime.store import RunStore, store_errors

FORMAT = 1
CHOSEN, USED = "chosen", "used"
_FOLDER = "code"


@dataclass(frozen=True)
class RunCode:
    archive: str
    commit: str
    replaces: str = ""
    """For a fix from `runs retry --new-code`: the archive that the run would otherwise use."""

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}).encode()

    @classmethod
    def decode(cls, content: bytes) -> "RunCode":
        fields = json.loads(content)
        return cls(fields["archive"], fields["commit"], fields.get("replaces", ""))


def code_of_run(payload: Payload) -> tuple[RunCode, str]:
    """Choose and record the run's code. Also returns where it comes from, for the log."""
    run, url, deployed = payload.run, payload.project.store, payload.project.code
    assert url and deployed
    code, folder = RunCode(run.code or deployed.archive, run.commit), code_folder(url, run.dag)
    store = RunStore(url, run.dag, run.key)
    with store_errors(folder):
        chosen = read_file(f"{folder}/{CHOSEN}/{run.key}.json")
        if chosen and code.archive.startswith((fix := RunCode.decode(chosen)).replaces):
            code = fix
        if not run.code:
            store.put_off_expiry(payload.project.keep_days)
            # Clearing a run that has ended gives it a new start, and so a new record.
            code = RunCode.decode(store.write_once(_record(run.start or "first"), code.encode()))
        write_file(f"{folder}/{USED}/{code.archive}", b"")
    if code.replaces:
        return code, "which `runs retry --new-code` gave to this run"
    if run.code:
        return code, "which this run was started with"
    is_current = code.archive == deployed.archive
    return code, "which the DAG names" if is_current else "which the DAG named as this run began"


def archives_of_run(store: RunStore) -> set[str]:
    records = (store.read(_record(name)) for name in store.names_in(_FOLDER))
    return {RunCode.decode(record).archive for record in records if record}


def _record(name: str) -> str:
    return f"{_FOLDER}/{name}/record.json"
