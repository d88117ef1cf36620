"""Decides which archive of shipped code a run uses, so that all of its tasks use the same.

<dag>/work/<run>/code/chosen/record.json   written by `runs retry --new-code`
<dag>/work/<run>/code/<start>/record.json  the DAG's archive, when the first task began
Each is {"format": 1, "archive": "<SHA-256>", "commit": "..."}.
"""

import json
from dataclasses import asdict, dataclass

from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.runtime.store import RunStore

FORMAT = 1
_FOLDER, _CHOSEN = "code", "chosen"


@dataclass(frozen=True)
class RunCode:
    archive: str
    commit: str

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}).encode()

    @classmethod
    def decode(cls, content: bytes) -> "RunCode":
        fields = json.loads(content)
        return cls(fields["archive"], fields["commit"])


def code_of_run(payload: Payload, store: RunStore) -> tuple[RunCode, str]:
    """The run's code, and in words where it comes from."""
    run, deployed = payload.run, payload.project.code
    assert deployed
    if chosen := store.read(_record(_CHOSEN)):
        return RunCode.decode(chosen), "which `runs retry --new-code` gave to this run"
    if run.code:
        return RunCode(run.code, run.commit), "which this run was started with"
    store.put_off_expiry(payload.project.keep_days)
    # Clearing a run that has ended gives it a new start, and so the code that is deployed by then.
    offered = RunCode(deployed.archive, run.commit)
    code = RunCode.decode(store.write_once(_record(run.start or "first"), offered.encode()))
    is_current = code.archive == deployed.archive
    return code, "which the DAG names" if is_current else "which the DAG named as this run began"


def choose_code(store: RunStore, code: RunCode, keep_days: int) -> None:
    store.put_off_expiry(keep_days)
    store.write(_record(_CHOSEN), code.encode())


def archives_of_run(store: RunStore) -> set[str]:
    records = (store.read(_record(name)) for name in store.names_in(_FOLDER))
    return {RunCode.decode(record).archive for record in records if record}


def _record(name: str) -> str:
    return f"{_FOLDER}/{name}/record.json"
