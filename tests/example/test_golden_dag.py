"""The committed DAG of the example. CONTRIBUTING.md says how to write it again."""

from kedro_airflow_k8s.kedro_api.versions import IS_KEDRO_019
from tests.support.processes import ROOT
from tests.support.project import Project

GOLDEN = ROOT / "examples" / "dags" / "flights.py"


def test_the_example_compiles_to_the_committed_dag_without_java(tmp_path):
    env = {"KEDRO_CONFIG_COMMIT_ID": "example", "PATH": tmp_path / "nothing", "JAVA_HOME": None}
    compiled = Project.example(tmp_path / "flights").compile(env=env)
    texts = [file.read_text() for file in (compiled, GOLDEN)]
    if IS_KEDRO_019:
        # It gives other names to the nodes that have none, so only the support code is the same.
        texts = [text.split("# ===== Support code =====")[1] for text in texts]
    assert texts[0].splitlines() == texts[1].splitlines(), (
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
    assert all(task["downstream"] for task in tasks.values() if task["pod"])
    assert "modelling-evaluate" in tasks["final"]["upstream"]
