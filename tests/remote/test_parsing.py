"""Uploads to an Airflow that is shared: one with several bundles, or with roles for each DAG."""

import time

import pytest

from kedro_airflow_k8s.contract.header import Header
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.deployment import DagFile, await_upload, await_version
from kedro_airflow_k8s.remote.job import AirflowConnection, PipelineJob
from tests.remote.scripted import Scripted
from tests.remote.test_client import DAG, HAS_DAG, RUN, TRIGGER

FILE = DagFile(b"# the new version", Header("d", "__default__", "abc", False, {}))
FORBIDDEN = (403, {"detail": "Forbidden"})
NO_FAULTS = {"GET /api/v2/importErrors": [(200, {"import_errors": [], "total_entries": 0})]}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time that passes only in pauses, and five times as fast."""
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: 5 * sum(pauses))


def run(server, folder, **options):
    connection = AirflowConnection(server.url, dag_folder=folder, token="t0ken")
    PipelineJob("job", FILE, connection=connection, report=print).run(sync=False, **options)


def dag_in(bundle, file, **more):
    return {"dag_id": bundle, "bundle_name": bundle, "relative_fileloc": file, **more}


@pytest.mark.parametrize(
    ("dags", "prompted"),
    [
        ([dag_in("ours", "old.py"), dag_in("theirs", "etl.py")], {"ours"}),
        ([dag_in("ours", "team/old.py"), dag_in("theirs", "other/old.py")], {"ours"}),
        ([dag_in("ours", "etl.py"), dag_in("git", "old.py", bundle_version="1a2b")], {"ours"}),
        ([dag_in("one", "a.py"), dag_in("another", "b.py")], set()),
    ],
)
def test_only_the_bundle_of_the_upload_is_refreshed_and_ever_less_often(dags, prompted, tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "old.py").touch()
    dags = [dag | {"file_token": dag["dag_id"]} for dag in dags]
    routes = NO_FAULTS | {"GET /api/v2/dags": [(200, {"dags": dags, "total_entries": len(dags)})]}
    with Scripted(routes) as server, pytest.raises(PluginError, match="within 420 s"):
        run(server, tmp_path / "team")
    prompts = [r.route.rpartition("/")[2] for r in server.requests if "parseDagFile" in r.route]
    assert set(prompts) == prompted
    assert len(prompts) <= 20 < len(server.seen("GET /api/v2/dags/d"))


def test_a_wait_for_a_dag_from_git_outlasts_the_import_error_of_the_version_before():
    def faults(_):
        seen = {"timestamp": time.monotonic(), "filename": "/dags/d.py", "stack_trace": "Boom"}
        return 200, {"import_errors": [seen], "total_entries": 1}

    with Scripted({"GET /api/v2/importErrors": [faults]}) as server:
        api = AirflowConnection(server.url).api
        with pytest.raises(PluginError, match=r"within 60 s.*cannot import /dags/d\.py: Boom"):
            await_version(api, "d", bool, 60, print)


@pytest.mark.parametrize(
    ("served", "said"),
    [
        (["new"], []),
        (["old", "old", "new"], ["Waiting for Airflow"]),
        (["old"], ["Waiting for Airflow", "Airflow has not loaded it within 60 s"]),
    ],
)
def test_a_retry_or_backfill_waits_a_while_for_the_latest_upload(served, said, tmp_path):
    (tmp_path / "d.py").write_text(Header("d", "__default__", "new", False, {}).comment())
    parsed = {"old": "2026-01-01T00:00:00Z", "new": "2026-01-02T00:00:00Z"}
    versions = [
        (200, DAG | {"last_parsed_time": parsed[each], "doc_md": f"Content hash: `{each}`"})
        for each in served
    ]
    routes = {"GET /api/v2/dags/d": versions, "GET /api/v2/dags/d/details": list(versions)}
    heard = []
    with Scripted(NO_FAULTS | routes) as server:
        await_upload(AirflowConnection(server.url).api, "d", str(tmp_path), heard.append)
    assert all(map(str.startswith, heard, said)) and len(heard) == len(said), heard


def test_a_login_that_has_only_some_dags_can_run_a_new_one(tmp_path):
    loaded = DAG | {"last_parsed_time": "2026-01-01T00:00:00Z", "doc_md": "Content hash: `abc`"}
    routes = HAS_DAG | {
        "GET /api/v2/dags/d": [FORBIDDEN, FORBIDDEN, FORBIDDEN, (200, loaded)],
        "GET /api/v2/dags/d/details": [(200, loaded)],
        TRIGGER: [(200, RUN)],
        "*": [FORBIDDEN],
    }
    with Scripted(routes) as server:
        run(server, tmp_path)
    assert len(server.seen(TRIGGER)) == 1


def test_a_dag_that_stays_forbidden_is_explained_and_someone_elses_file_is_kept(tmp_path):
    with Scripted({"*": [FORBIDDEN]}) as server:
        with pytest.raises(PluginError, match="no DAG 'd' that this login may read"):
            run(server, tmp_path, parse_timeout=10)
        (tmp_path / "d.py").write_text("# theirs")
        with pytest.raises(PluginError, match=r"may not read the DAG 'd'.* is left as it is"):
            run(server, tmp_path)
    assert (tmp_path / "d.py").read_text() == "# theirs"
