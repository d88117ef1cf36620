"""What `kedro run` computes, the DAG and `run-local` compute."""

import pytest

from tests.support.outputs import assert_same_outputs, read_outputs
from tests.support.processes import ROOT, run
from tests.support.project import Project


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    project = Project.example(tmp_path_factory.mktemp("plain"))
    project.kedro_run()
    outputs = read_outputs(project.path / "data")
    assert len(outputs) == 8
    assert outputs["08_reporting/metrics.json"]["roc_auc"] > 0.6
    return project.path / "data"


@pytest.fixture
def example(tmp_path):
    return Project.example(tmp_path / "flights")


@pytest.mark.slow
def test_the_readme_command_runs_the_example_locally_with_the_same_outputs(example, expected):
    run(ROOT / "tools" / "example", example.path)
    assert (example.path / "dags" / "flights.py").exists()
    assert_same_outputs(example.path / "data", expected)


@pytest.mark.cluster
@pytest.mark.parametrize(
    "airflow", ["airflow3", pytest.param("airflow2", marks=pytest.mark.extended)], indirect=True
)
def test_airflow_runs_the_example_in_pods_with_the_same_outputs(
    airflow, cluster, example, expected, tmp_path
):
    cluster.deploy(example)
    dag_run = airflow.run(example.compile())
    assert dag_run.state == "success", dag_run

    with_a_jvm = {task for task, log in dag_run.logs.items() if "JAVA_TOOL_OPTIONS" in log}
    assert with_a_jvm == {"kedro-pyspark-0", "kedro-pyspark-1"}
    assert cluster.names("pods") == set()
    (claim,) = cluster.names("persistentvolumeclaims")
    assert_same_outputs(cluster.read_claim(claim, tmp_path / "fetched"), expected)


@pytest.mark.slow
@pytest.mark.extended
@pytest.mark.parametrize("mode", ["none", "auto", "namespace", "memory", "single"])
def test_every_other_grouping_gives_the_same_outputs(example, expected, mode):
    example.configure(grouping=mode)
    example.cli("run-local")
    assert_same_outputs(example.path / "data", expected)
