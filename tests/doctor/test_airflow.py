"""`doctor` against a real Airflow."""

import os

import pytest

from tests.support.airflow_server import AirflowServer

pytestmark = pytest.mark.slow

QUEUED = {"queues": {"a100": {"slots": 4}}, "resources": {"__default__": {"queue": "a100"}}}
SPARK_NODE = """
    tag = "kedro-airflow-k8s.group.pyspark"
    pipeline = Pipeline([
        node(lambda: 1, None, "one", name="first", tags=tag),
        node(lambda: 2, None, "two", name="second"),
    ])
"""
FACTORY = """
    from kedro_airflow_k8s.template_helper import SparkOperatorFactoryBase

    class Factory(SparkOperatorFactoryBase):
        imports_statement = "from airflow.providers.apache.livy.operators.livy import LivyOperator"

        def create_cluster_operator(self, **given):
            return "LivyOperator(task_id='create', file='create.py')"

        def submit_operator(self, **given):
            return "LivyOperator(task_id='submit', file='submit.py')"

        def delete_cluster_operator(self, **given):
            return "LivyOperator(task_id='delete', file='delete.py')"
"""


@pytest.fixture(scope="module", params=[3, pytest.param(2, marks=pytest.mark.extended)])
def server(request):
    with AirflowServer(request.param, settings={"CORE__PARALLELISM": "1"}) as server:
        yield server


def test_faults_are_found_and_pass_once_they_are_mended(server, make_project, doctor):
    settings = {"host": server.url, "output": str(server.dags), "run_config": QUEUED}
    project = make_project(config=settings)
    project.configure(deferrable=True)
    dags = set(server.dags.iterdir())

    report = doctor(project, env=server.login)

    assert report["Airflow"].startswith(f"passed: Airflow {server.version}.")
    assert report["Components"].startswith("failed: Airflow has no healthy triggerer")
    assert report["Pools"].startswith("failed: Airflow has no pool 'a100'")

    server.airflow("pools", "set", "a100", "4", "")
    project.configure(deferrable=False)
    report = doctor(project, env=server.login)

    for check in ("Airflow", "Components", "Providers", "Pools", "DAG folder"):
        assert report[check].startswith("passed"), report
    assert "cncf-kubernetes" in report["Providers"]
    assert set(server.dags.iterdir()) == dags


def test_a_missing_provider_a_small_pool_and_a_closed_folder_fail(server, make_project, doctor):
    project = make_project(SPARK_NODE, files={"src/tiny/factory.py": FACTORY})
    # Permissions would not stop root, but a folder this deep has no room for a file name.
    folder = project.path
    while len(str(folder)) < os.pathconf(project.path, "PC_PATH_MAX") - 30:
        folder /= "deeper" * 4
    folder.mkdir(parents=True)
    project.configure({"host": server.url, "output": str(folder)})
    project.configure(
        queues={"small": {"slots": 4}},
        resources={"__default__": {"queue": "small"}},
        spark={
            "type": "custom",
            "operator_factory": "tiny.factory.Factory",
            "artifacts_path": "s3://bucket/artifacts",
        },
    )
    server.airflow("pools", "set", "small", "1", "")

    report = doctor(project, env=server.login)

    assert report["Providers"].startswith("failed")
    assert "apache-airflow-providers-apache-livy" in report["Providers"]
    assert report["Pools"].startswith("failed") and "queue resize small 4" in report["Pools"]
    assert report["DAG folder"].startswith("failed") and "cannot be written" in report["DAG folder"]


def test_no_login_is_skipped_and_a_wrong_one_fails(server, make_project, doctor):
    project = make_project(config={"host": server.url})
    assert doctor(project)["Airflow"].startswith("skipped")
    wrong = server.login | {"AIRFLOW_API_PASSWORD": "wrong"}
    assert doctor(project, env=wrong)["Airflow"].startswith("failed")
