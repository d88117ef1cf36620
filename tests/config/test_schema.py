"""The published files that describe the settings are current."""

import json
import sys

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from kedro_airflow_k8s.cli import airflow_k8s
from tests.support.processes import ROOT, run
from tests.support.project import CONFIG, EXAMPLE

PUBLISHED = (ROOT / "docs" / "airflow-k8s.schema.json").read_text()


def complaints(text):
    # An editor reads a date as text.
    settings = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [e.message for e in Draft202012Validator(json.loads(PUBLISHED)).iter_errors(settings)]


def test_the_command_prints_the_published_schema():
    printed = CliRunner().invoke(airflow_k8s, ["schema"]).stdout
    assert printed == PUBLISHED, (
        "Run `python -m kedro_airflow_k8s schema -o docs/airflow-k8s.schema.json`."
    )
    Draft202012Validator.check_schema(json.loads(printed))


@pytest.mark.parametrize(
    "file",
    [EXAMPLE / CONFIG, *sorted((ROOT / "tests" / "production").glob("*.yaml"))],
    ids=lambda file: file.name,
)
def test_an_editor_accepts_files_that_the_plugin_accepts(file):
    assert complaints(file.read_text()) == []


@pytest.mark.parametrize(
    "text", ["hots: a", "run_config: {grouping: all}", "run_config: {dag_args: {tag: []}}"]
)
def test_an_editor_marks_a_mistake(text):
    assert complaints(text)


def test_default_durations_are_shown_as_users_write_them():
    spark = json.loads(CliRunner().invoke(airflow_k8s, ["schema"]).stdout)["$defs"]["Spark"]
    defaults = [spark["properties"][key]["default"] for key in ("idle_timeout", "poll_interval")]
    assert defaults == ["1h", "30s"]


def test_kubernetes_fields_are_those_of_the_pinned_client():
    printed = run(sys.executable, ROOT / "tools" / "kubernetes-shapes").stdout
    assert printed == (ROOT / "kedro_airflow_k8s" / "config" / "kubernetes.json").read_text()
