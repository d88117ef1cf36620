"""The oldest and newest Airflows that a DAG supports, each with the providers of its day.

The newest Airflow 3 runs a DAG under a real scheduler in test_bench.py.
"""

import re
import sys
from types import SimpleNamespace

import pytest

from kedro_airflow_k8s.contract.providers import require_versions
from kedro_airflow_k8s.views.deployed import read_deployed
from tests.formats import release_one
from tests.support.airflow import Airflow
from tests.support.airflow_server import AirflowServer
from tests.support.processes import ROOT, run

PULLS_THE_CLAIM = "spec:\n  hostname: {{ ti.xcom_pull('create_pipeline_storage', key='pvc_name') }}"
AFTER_RELEASE_ONE = {
    "logins": {"credentials": {"db": {"connection": "pg"}, "lake": {"secret": "lake"}}},
    "pulling": {"kubernetes_pod_templates": {"__default__": {"template": PULLS_THE_CLAIM}}},
    "chained": {"schedule_on_assets": ["s3://bucket/in"], "macro_params": ["ds"]},
}
SHARED_BY_RUNS = {"clean": {"type": "json.JSONDataset", "filepath": "s3://bucket/clean"}}
# The old providers lack these, which a DAG says when it is imported.
NEWER_ARGUMENTS = "on_kill_action|log_events_on_startup|container_name_log_prefix_enabled"
OPTIONS = {"conf": {"model": {"lr": 1}}, "variables": {"region": "eu", "TOKEN": "t0ken"}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A DAG of each kind. One that logs in to Google runs on each Airflow in test_outcome.py."""
    project = release_one.make_project(tmp_path_factory.mktemp("project"))
    for name, given in AFTER_RELEASE_ONE.items():
        project.write(f"conf/{name}/airflow-k8s.yaml", {"run_config": given | {"run_name": name}})
    project.write("conf/chained/catalog.yml", SHARED_BY_RUNS)
    settings = "conf/new_settings/airflow-k8s.yaml"
    project.write(settings, re.sub(rf" +({NEWER_ARGUMENTS}):.*\n", "", project.read(settings)))
    names = [*release_one.SETTINGS, *AFTER_RELEASE_ONE]
    for name in names:
        project.cli(*release_one.options_for(name), "compile")
    return [project.path / "dags" / f"{name}.py" for name in names]


def load(airflow, files):
    loaded = airflow.load(*files, **OPTIONS)
    assert (loaded["errors"], loaded["warnings"]) == ({}, {})
    return loaded["dags"]


@pytest.fixture(scope="module")
def on_newest(files, tmp_path_factory):
    return load(Airflow(3, tmp_path_factory.mktemp("airflow")), files)


@pytest.mark.slow
def test_the_dags_that_are_tried_use_every_operator_and_extension(files):
    def classes(paths):
        return {name for p in paths for name in re.findall(r"^class (\w+)", p.read_text(), re.M)}

    assert classes((ROOT / "kedro_airflow_k8s" / "operators").glob("*.py")) <= classes(files)
    assert any('"ExternalTaskSensor"' in file.read_text() for file in files)


@pytest.mark.slow
def test_each_dag_defines_all_that_it_names_and_can_be_read_back(files):
    run(sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821,F811", *files)
    for file in files:
        assert read_deployed(file.read_text()).workflow.dag.dag_id == file.stem


@pytest.mark.slow
@pytest.mark.parametrize("major", [2, 3])
def test_the_oldest_airflows_build_the_same_tasks_as_the_newest(major, files, on_newest, tmp_path):
    dags = load(Airflow(major, tmp_path, oldest=True), files)
    assert dags.keys() == on_newest.keys()
    for name, dag in dags.items():
        assert dag["edges"] == on_newest[name]["edges"]
        for task_id, task in dag["tasks"].items():
            assert task["rendered"] == on_newest[name]["tasks"][task_id]["rendered"]


@pytest.mark.parametrize(
    ("version", "needed"), [("2.10.5", "2.11"), ("3.0.0", "3.0.6"), ("3.0.4+composer", "3.0.6")]
)
def test_a_dag_names_the_airflow_that_it_needs(monkeypatch, version, needed):
    monkeypatch.setitem(sys.modules, "airflow", SimpleNamespace(__version__=version))
    message = f"needs apache-airflow>={needed}, and Airflow has {version}."
    with pytest.raises(ImportError, match=re.escape(message)):
        require_versions({})


NODES = """
    pipeline = Pipeline([
        node(lambda numbers: sum(numbers), "numbers", "total", name="add"),
        node(lambda total: f"The total is {total}", "total", "report", name="describe"),
    ])
"""
CATALOG = """
    numbers: {type: json.JSONDataset, filepath: data/01_raw/numbers.json}
    report: {type: text.TextDataset, filepath: data/report.txt}
"""


@pytest.mark.cluster
@pytest.mark.extended
@pytest.mark.parametrize("major", [2, 3])
def test_the_oldest_airflows_pass_doctor_and_run_a_dag(major, cluster, make_project, tmp_path):
    project = make_project(NODES, catalog=CATALOG, files={"data/01_raw/numbers.json": "[1, 2, 3]"})
    cluster.deploy(project)
    project.configure(credentials={"api": {"connection": "api", "fields": {"token": "password"}}})
    settings = {
        "CORE__PARALLELISM": "2",
        # This is when a scheduler deactivates the assets that it takes for unused.
        "SCHEDULER__PARSING_CLEANUP_INTERVAL": "1",
    }
    rights = cluster.confine(project)
    with AirflowServer(major, oldest=True, preload=True, settings=settings, env=rights) as airflow:
        project.configure(
            {"host": airflow.url, "output": str(airflow.dags), "access": {"timeout": 300}}
        )
        airflow.airflow("connections", "add", "api", "--conn-type=http", "--conn-password=MARKER")
        account = f"--airflow-account={cluster.namespace}:airflow"
        report = project.cli("doctor", account, env=airflow.login).stdout
        project.cli("run-once", "--wait-for-completion", env=airflow.login)
        logs = [file.read_bytes() for file in airflow.home.rglob("*.log")]

    assert any(b"Running node" in log for log in logs)
    assert not any(b"MARKER" in log for log in logs)
    assert re.search(r"^passed +Providers +cncf-kubernetes 10\.[57]\.0", report, re.M), report
    (claim,) = cluster.names("persistentvolumeclaims")
    results = cluster.read_claim(claim, tmp_path / "results")
    assert (results / "report.txt").read_text() == "The total is 6"
