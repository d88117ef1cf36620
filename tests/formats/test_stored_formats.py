"""What an earlier release stored, this one reads.

The files under v1/ were written by release 1.0, and v2/ holds what came after. Never regenerate
them: a new format gets a new folder beside them.
"""

import base64
import datetime
import pickle
import shutil
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

from kedro_airflow_k8s.contract.hashes import store_folder
from kedro_airflow_k8s.contract.payload import CodeSpec, Payload, ProjectSpec, RunSpec, TaskSpec
from kedro_airflow_k8s.record.events import events_in
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.shipping import CodeStore
from kedro_airflow_k8s.runtime.handoffs import read_value
from kedro_airflow_k8s.runtime.payloads import decode
from kedro_airflow_k8s.runtime.run_code import RunCode, code_of_run
from kedro_airflow_k8s.runtime.store import RunStore
from kedro_airflow_k8s.savepoints.inventory import Inventory
from kedro_airflow_k8s.savepoints.records import Unusable
from kedro_airflow_k8s.savepoints.run_records import RunRecords
from kedro_airflow_k8s.savepoints.store import SavepointStore as Store
from tests.support.processes import run
from tests.support.tasks import run_task

V1 = Path(__file__).with_name("v1")
RUN_STORE = RunStore(str(V1 / "store"), "dag", "run")


def test_a_hand_off_and_a_version_are_read():
    value = read_value(RUN_STORE.value_folder("numbers"))

    assert value == {"day": datetime.date(2024, 1, 2), "values": [1, 2, 3]}
    assert RUN_STORE.recorded_version("model") == "2024-01-02T03.04.05.000Z"


def test_what_the_check_for_savepoints_decided_is_read():
    records = RunRecords(RUN_STORE)

    decided = records.nodes_to_run("total")["total"]

    assert (decided.restored, decided.fingerprint) == (["numbers"], "ab12")
    assert not decided.elsewhere
    assert records.used_savepoint("first").outputs["numbers"].files == {"": "sha256:cd34"}
    assert records.survey("other:1")["second"].refusal == "it has no outputs"


def test_a_hand_off_with_sliced_arrays_and_a_resolvers_records_are_read():
    store = RunStore(str(V1.with_name("v2") / "store"), "dag", "run")

    assert read_value(store.value_folder("words")).tolist() == [["a", None]] * 5000
    assert store.record_once("private", {})["checksum"] == "1a2b"
    value = base64.b64decode(store.record_once("public", {})["value"])
    assert pickle.loads(value) == datetime.date(2024, 1, 2)


def test_the_files_that_a_task_sent_are_put_in_place(make_project, tmp_path):
    parts = {"type": "partitions.PartitionedDataset", "dataset": "text.TextDataset"}
    project = make_project(
        "pipeline = Pipeline([node(lambda x: print({k: x[k]() for k in x}), 'x', None, name='r')])",
        catalog={"x": parts | {"path": "data/x"}},
        files={"data/x/old": "stale"},
    )
    store = str(shutil.copytree(V1.with_name("v2") / "store", tmp_path / "store"))
    task = {"id": "r", "nodes": ["r"], "fetches": {"x": ["write"]}}

    assert "{'new': 'sent'}" in run_task(project, task, version=2, store=store).stdout
    assert (project.path / "data/x/empty").is_dir()
    assert project.read("data/x.index") == "beside"


def test_the_listed_parts_of_an_earlier_try_are_dropped(tmp_path):
    store = RunStore(
        str(shutil.copytree(V1.with_name("v2") / "store", tmp_path / "s")), "dag", "run"
    )
    (folder := Path(store.results, "data/report")).mkdir(parents=True)
    for name in ("old", "same", "other"):
        (folder / name).touch()

    store.replace_parts("report", {"data/report/same"})

    assert {file.name for file in folder.iterdir()} == {"same", "other"}


def test_a_task_resumes_at_a_stored_point_and_its_events_are_read(make_project, tmp_path):
    project = make_project("""
        import random

        pipeline = Pipeline([
            node(lambda: random.seed(1) or [1, 2], None, "x", name="first"),
            node(lambda x: print("Got", x, random.random()), "x", None, name="second"),
        ])
    """)
    store = shutil.copytree(V1.with_name("v2") / "resumed", tmp_path / "store")
    (earlier,) = (file.read_text() for file in store.glob("dag/records/run/*.log"))
    task = {"id": "both", "nodes": ["first", "second"]}

    said = run_task(project, task, version=2, store=str(store), run={"basis": "b"}).stdout

    assert "Got [1, 2] 0.1343642441" in said and "Node first started" not in said
    nodes = RunRecord.of(events_in(earlier.splitlines())).nodes
    assert (nodes["first"].state, nodes["first"].outputs["x"].place) == ("succeeded", "memory")
    assert nodes["second"].error[-1] == "ZeroDivisionError: division by zero"


def test_shipped_code_is_run_and_the_records_that_name_it_are_read(make_project, tmp_path):
    url = str(shutil.copytree(V1.with_name("v2") / "shipped", tmp_path / "store"))
    store, folder = CodeStore(url, "tiny", 0, None, "here"), store_folder("tiny")
    (archive,) = store.archives()
    task = {"id": "first", "nodes": ["first"]}
    project = ProjectSpec("local", "__default__", store=url, code=CodeSpec("0" * 64))
    payload = Payload(project, TaskSpec(**task), RunSpec(folder, "run"))
    image, env = make_project("pipeline = Pipeline([])"), {"TMPDIR": tmp_path}

    said = image.module("kedro_airflow_k8s.runtime", *payload.arguments(), env=env).stdout

    assert f"code {archive} of commit 5a72918" in said and "First: A one" in said
    assert store.expired() == set()
    retried = replace(payload, run=RunSpec(folder, "retried"))
    assert code_of_run(retried)[0] == RunCode(archive, "5a72918", "0" * 12)


@pytest.mark.slow
def test_a_hand_off_of_a_spark_frame_and_model_is_read():
    script = f"""
from kedro_airflow_k8s.runtime.handoffs import read_value
value = read_value({RUN_STORE.value_folder("spark")!r})
print(value["model"].transform(value["frame"]).collect())
"""

    rows = run(sys.executable, "-c", script).stdout

    assert "[Row(x=0.7, name='a', nothing=None, high=1.0)]" in rows


def test_the_payload_of_an_earlier_dag_runs(make_project, tmp_path):
    project = make_project("""
        def total(numbers, offset): return sum(numbers["values"]) + offset

        pipeline = Pipeline([node(total, ["numbers", "params:offset"], "total", name="total")])
    """)
    store = str(shutil.copytree(V1 / "store", tmp_path / "store"))
    payload = (V1 / "payload.json").read_text().replace("STORE", store)

    run(sys.executable, "-m", "kedro_airflow_k8s.runtime", payload, cwd=project.path)

    assert read_value(RunStore(store, "dag", "run").value_folder("total")) == 16
    packed = base64.b64encode(zlib.compress(payload.encode())).decode()
    assert decode([packed[:20], packed[20:]]) == decode([payload])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_savepoint_is_found_listed_and_restored(version, tmp_path):
    url = str(V1.with_name(version) / "savepoints")
    store = Store(url)
    (savepoint_id,) = store.ids("tiny", "first")
    savepoint = store.read("tiny", "first", savepoint_id)

    for name, output in savepoint.outputs.items():
        for part, identity in output.files.items():
            (tmp_path / name / part).parent.mkdir(parents=True, exist_ok=True)
            with (tmp_path / name / part).open("wb") as copy:
                store.fetch(savepoint, identity, copy)

    assert read_value(str(tmp_path / "value")) == [1, 2]
    assert (tmp_path / "file").read_text() == "text"
    (entry,) = Inventory(url).entries
    assert entry.last_used > entry.saved


def test_a_savepoint_of_a_later_format_is_a_miss(tmp_path):
    shutil.copytree(V1 / "savepoints", tmp_path, dirs_exist_ok=True)
    (manifest,) = tmp_path.rglob("savepoint.json")
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 99'))

    with pytest.raises(Unusable, match="has format 99"):
        Store(str(tmp_path)).read_folder(str(manifest.parent))
