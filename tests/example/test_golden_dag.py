"""The committed DAG of the example. CONTRIBUTING.md says how to write it again."""

from tests.support.processes import ROOT
from tests.support.project import Project

GOLDEN = ROOT / "examples" / "dags" / "flights.py"


def test_the_example_compiles_to_the_committed_dag_without_java(tmp_path):
    env = {"KEDRO_CONFIG_COMMIT_ID": "example", "PATH": tmp_path / "nothing", "JAVA_HOME": None}
    compiled = Project.example(tmp_path / "flights").compile(env=env)
    assert compiled.read_text().splitlines() == GOLDEN.read_text().splitlines(), (
        "The DAG has changed. If that is meant, see 'The example's DAG' in CONTRIBUTING.md."
    )


def test_the_dag_loads_in_an_airflow_that_has_neither_kedro_nor_the_plugin(airflow):
    airflow.script("""
        from importlib.util import find_spec

        assert not any(map(find_spec, ["kedro", "kedro_airflow_k8s", "flights"]))
    """)
    tasks = airflow.load_one(GOLDEN)["tasks"]
    assert sum(task["pod"] is not None for task in tasks.values()) == 8
    assert "kedro-pyspark-1" in tasks["choose-carriers"]["downstream"]
    assert [name for name, task in tasks.items() if not task["downstream"]] == ["final"]
