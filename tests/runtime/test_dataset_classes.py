"""Real projects whose dataset classes keep data in unusual places."""

import json
from dataclasses import replace

import pytest

from tests.support.processes import environment


def result(name):
    return {"type": "json.JSONDataset", "filepath": f"data/{name}.json"}


def loaded(project, *names):
    return [json.loads(project.read(f"data/{name}.json")) for name in names]


def test_own_classes_and_versions_give_what_kedro_run_gives(make_project):
    source = """
        from kedro.io import AbstractDataset, MemoryDataset
        from kedro_datasets.json import JSONDataset

        class Rows(AbstractDataset):
            def __init__(self): self._rows, self._EPHEMERAL = [], True
            def save(self, data): self._rows += data
            def load(self): return list(self._rows)
            def _describe(self): return {}

        class Collecting(MemoryDataset):
            def save(self, data): super().save((self.load() if self.exists() else []) + data)

        class Versioned(JSONDataset):
            versioned = True

        def chunks():
            for i in range(3): yield [i], [i]

        def copy(rows, collected): return rows, collected

        def overtake(rows):
            Versioned(filepath="data/always.json/9999/always.json").save("of another run")
            return rows

        pipeline = Pipeline([
            node(chunks, None, ["rows", "collected"], name="chunks"),
            node(copy, ["rows", "collected"], ["numbered", "always"], name="copy"),
            node(overtake, "numbered", "later", name="overtake", tags="group.last"),
            node(lambda *both: both, ["later", "always"], "out", name="end", tags="group.last"),
        ])
    """
    catalog = {
        "rows": {"type": "tiny.nodes.Rows"},
        "collected": {"type": "tiny.nodes.Collecting"},
        "numbered": result("numbered") | {"version": 2},
        "always": result("always") | {"type": "tiny.nodes.Versioned"},
        "out": result("out"),
    }
    project = make_project(source, catalog=catalog, config={"run_config": {"grouping": "none"}})
    project.cli("run-local")
    assert loaded(project, "out") == [[[0, 1, 2], [0, 1, 2]]]


def test_a_hive_table_is_warned_of_until_spark_yml_names_a_metastore(make_project):
    table = {"type": "spark.SparkHiveDataset", "database": "default", "table": "one"}
    project = make_project(catalog={"one": table})
    assert "'one' are lost with the pod" in project.cli("compile").output
    project.write("conf/base/spark.yml", {"spark.hadoop.hive.metastore.uris": "thrift://metastore"})
    assert project.plan()["warnings"] == []


def test_bad_metadata_stops_compiling_with_its_own_message(make_project):
    entry = result("one") | {"metadata": {"kedro-airflow-k8s": {"stored_in": "disk"}}}
    failure = make_project(catalog={"one": entry}).cli("compile", check=False)
    assert failure.returncode and "entry 'one'" in failure.output
    assert "`kedro run`" not in failure.output


@pytest.mark.slow
def test_duckdb_works_in_a_file_with_parallel_readers_and_in_memory(make_project):
    source = """
        import time, ibis

        def make(): return ibis.memtable({"a": [2, 3]})
        def total(table):
            time.sleep(4)
            return int(table.a.sum().execute())

        pipeline = Pipeline([
            node(make, None, "filed", name="file"),
            node(make, None, "held", name="hold"),
            *(node(total, "filed", name, name=name) for name in ("one", "two")),
            *(node(total, "held", name, name=name) for name in ("three", "four")),
        ])
    """
    table = {"type": "ibis.TableDataset", "table_name": "t", "save_args": {"materialized": "table"}}
    outputs = ("one", "two", "three", "four")
    project = make_project(
        source,
        catalog={"held": table, "filed": table | {"credentials": "duck"}}
        | {name: result(name) for name in outputs},
        config={"run_config": {"grouping": "auto"}},
        files={"conf/local/credentials.yml": {"duck": {"database": "data/x.duckdb"}}},
    )
    project = replace(project, python=environment("ibis") / "bin/python")
    project.cli("run-local", "--max-workers", "3")
    assert loaded(project, *outputs) == [5] * 4


@pytest.mark.slow
def test_mlflow_models_and_artifacts_reach_their_readers(make_project):
    source = """
        from sklearn.dummy import DummyRegressor

        def train(): return DummyRegressor().fit([[0], [1]], [40, 44])
        def score(model): return model.predict([[0]])[0]

        pipeline = Pipeline([
            node(train, None, "model", name="train"),
            node(score, "model", "score", name="score", tags="group.score"),
            node(lambda score: score, "score", "out", name="report"),
        ])
    """
    options = {"name": "m", "pip_requirements": ["x"], "serialization_format": "cloudpickle"}
    catalog = {
        "model": {
            "type": "kedro_mlflow.io.models.MlflowModelTrackingDataset",
            "flavor": "mlflow.sklearn",
            "save_args": options,
        },
        "score": {
            "type": "kedro_mlflow.io.artifacts.MlflowArtifactDataset",
            "dataset": result("score"),
        },
        "out": result("out"),
    }
    files = {"conf/base/mlflow.yml": {"server": {"mlflow_tracking_uri": "mlruns"}}}
    project = make_project(source, catalog=catalog, files=files)
    project = replace(project, python=environment("mlflow") / "bin/python")
    project.cli("run-local", env={"MLFLOW_ALLOW_FILE_STORE": "true"})
    assert loaded(project, "out") == [42]
