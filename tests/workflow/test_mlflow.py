"""What a DAG takes from the project's mlflow.yml."""

import pytest

from kedro_airflow_k8s.errors import PluginError
from tests.workflow.compiling import compile_dag


def with_tags(folder, tags):
    mlflow = {
        "server": {"mlflow_tracking_uri": "http://mlflow.example"},
        "tracking": {"experiment": {"create_experiment_kwargs": {"tags": tags}}},
    }
    return compile_dag(folder, "", mlflow=mlflow).read_text()


def test_a_new_experiment_gets_its_tags(tmp_path):
    assert '{"key": "team", "value": "data"}' in with_tags(tmp_path, {"team": "data"})


@pytest.mark.parametrize("tags", [["team"], "team"])
def test_tags_that_are_not_keys_and_values_are_refused(tmp_path, tags):
    with pytest.raises(PluginError, match=r"create_experiment_kwargs\.tags: expected keys and"):
        with_tags(tmp_path, tags)
