"""`init`, in real projects."""

import json
import re
import shutil
from importlib.metadata import version

import jsonschema
import pytest
import yaml

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.scaffold import plugin_source as sources
from kedro_airflow_k8s.scaffold.files import write_all
from kedro_airflow_k8s.scaffold.plugin_source import PluginSource, plugin_source
from tests.support.processes import ROOT, run
from tests.support.project import CONFIG

GIT = "git+https://git.example/team/plugin.git@v1"
WORKFLOWS = [".github/workflows/on-push.yml", ".github/workflows/on-merge-to-master.yml"]
SPARK_PROJECT = """
    def count(rows: "pyspark.sql.DataFrame"): ...
    pipeline = Pipeline([
        node(len, "lookup", "rows", name="read"), node(count, "rows", "total", name="count"),
    ])
"""
CATALOG = "lookup: {type: json.JSONDataset, filepath: data/02_reference/lookup.json}"
SPARK_HOOK = """
    class Hooks:
        @hook_impl
        def after_context_created(self):
            SparkSession.builder.getOrCreate()
"""


def files_of(path):
    return {str(p.relative_to(path)): p.is_file() and p.read_bytes() for p in path.rglob("*")}


@pytest.fixture
def new_project(make_project):
    def make(*args, **kwargs):
        project = make_project(*args, **kwargs)
        (project.path / CONFIG).unlink()
        return project

    return make


@pytest.mark.slow
def test_settings_compile_as_they_are_and_fit_the_linked_schema(new_project):
    project = new_project(SPARK_PROJECT, catalog=CATALOG, hooks=SPARK_HOOK)

    project.cli("init", "--with-github-actions")

    text = project.read(CONFIG)
    settings = yaml.safe_load(text)
    schema = project.read("conf/base/" + text.splitlines()[0].partition("$schema=")[2])
    jsonschema.validate(settings, json.loads(schema))
    assert "host" not in settings and "output" not in settings
    assert settings["run_config"]["grouping"] == "auto"
    assert settings["run_config"]["spark_hooks"] == ["Hooks"]
    project.cli("compile", "--strict")

    recipe = project.read("Dockerfile")
    assert "jre-headless" in recipe and "\nUSER 999:0\n" in recipe
    assert f"--build-context plugin={ROOT}" in recipe
    ignored = project.read(".dockerignore").splitlines()
    assert {"conf/local", "conf/**/*credentials*", "!data/02_reference/lookup.json"} <= {*ignored}
    assert all((project.path / name).is_file() for name in WORKFLOWS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("back_end", "java", "package", "connectors"),
    [
        ("local", True, "pyspark", "gs"),
        ("k8s", True, "pyspark", "gs s3"),
        ("connect", False, "'pyspark[connect]", None),
    ],
)
def test_the_image_gets_what_its_spark_back_end_needs(
    make_project, back_end, java, package, connectors
):
    catalog = "rows: {type: spark.SparkDatasetV2, filepath: 'gs://lake/rows'}"
    project = make_project(SPARK_PROJECT, catalog=catalog)
    project.configure(spark={"type": back_end}, storage={"url": "s3://bucket/runs"})

    project.cli("init", "--with-dockerfile")

    recipe = project.read("Dockerfile").partition("\nUSER ")[0]
    assert ("jre-headless" in recipe) == java
    assert f"|| pip install --no-cache-dir {package}=={version('pyspark')}" in recipe
    assert re.findall("hadoop_connectors (.*)", recipe) == [connectors] * bool(connectors)


@pytest.mark.parametrize(
    ("listed", "has_a_layer"),
    [
        (["pandas>=2", "kedro-datasets[json]; python_version > '3'"], True),
        (["pandas", "Tiny[extra]"], False),
        (["own @ file:libs/own"], False),
    ],
)
def test_dependencies_are_installed_before_the_code_unless_they_need_it(
    commands, make_project, listed, has_a_layer
):
    project = make_project()
    table = f'[project]\nname = "tiny"\ndependencies = {json.dumps(listed)}\n'
    project.write("pyproject.toml", table + project.read("pyproject.toml"))

    commands(project, "init", "--with-dockerfile", "--plugin-source", GIT)

    before_the_code = project.read("Dockerfile").partition(" . .\n")[0]
    scripts = re.findall('RUN python -c "(.*)" >', before_the_code)
    printed = [run(project.python, "-c", each, cwd=project.path).stdout for each in scripts]
    assert [each.splitlines() for each in printed] == [listed] * has_a_layer


def test_nothing_is_overwritten_or_added_without_force(make_project):
    project = make_project(files={"requirements.txt": "kedro"})
    (project.path / CONFIG).rename(project.path / "conf/base/airflow-k8s.yml")
    before = files_of(project.path)
    folder = 's3://bucket/my "dags" #1: née'
    command = ["init", "https://airflow.example", "--output", folder, "--with-dockerfile"]

    refused = project.cli(*command, check=False)

    assert refused.returncode == 1
    assert "airflow-k8s.yml" in refused.stderr and "--force" in refused.stderr
    assert files_of(project.path) == before

    project.cli(*command, "--force", "--plugin-source", GIT)

    settings = yaml.safe_load(project.read("conf/base/airflow-k8s.yml"))
    assert (settings["host"], settings["output"]) == ("https://airflow.example", folder)
    assert not (project.path / CONFIG).exists()
    recipe = project.read("Dockerfile")
    assert GIT in recipe and "-r requirements.txt" in recipe and "jre" not in recipe


def test_a_project_keeps_its_settings_and_dockerfile_when_it_adds_workflows(make_project):
    project = make_project("pipeline = Pipeline([])", files={"Dockerfile": "FROM mine"})
    before = files_of(project.path)

    project.cli("init", "--with-github-actions")

    after = files_of(project.path)
    assert before.items() <= after.items()
    stages = [f"conf/{env}/airflow-k8s.yaml" for env in ("staging", "production")]
    assert {name for name in after.keys() - before.keys() if after[name]} == {*WORKFLOWS, *stages}


def test_a_bad_url_is_refused_without_repeating_its_password(new_project):
    project = new_project()
    before = files_of(project.path)

    result = project.cli("init", "https://me:hunter2@airflow.example", check=False)

    assert result.returncode == 1
    assert "AIRFLOW_URL" in result.stderr and "hunter2" not in result.output
    assert files_of(project.path) == before


def test_a_write_that_fails_undoes_the_earlier_ones(tmp_path):
    (tmp_path / "old").write_text("mine")
    (tmp_path / ".github").write_text("a file where a folder is needed")
    before = files_of(tmp_path)
    files = {tmp_path / name: "new" for name in ("old", "a/b/new", ".github/workflows/x.yml")}

    with pytest.raises(PluginError, match=r"Nothing was written: \.github/workflows/x\.yml"):
        write_all(files, tmp_path, force=True)

    assert files_of(tmp_path) == before


@pytest.mark.parametrize(
    "given", ["kedro-airflow-k8s", "git+https://me:hunter2@git.example/x", "https://x/$(id)"]
)
def test_the_plugin_is_never_installed_by_name_or_with_a_login(given):
    with pytest.raises(PluginError, match="--plugin-source") as caught:
        plugin_source(given)
    assert "hunter2" not in str(caught.value)


def test_an_image_gets_the_commit_that_was_installed_from_git(tmp_path, monkeypatch):
    record = tmp_path / "kedro_airflow_k8s-1.0.dist-info"
    record.mkdir()
    monkeypatch.setattr(sources, "distributions", lambda name: [sources.Distribution.at(record)])
    with pytest.raises(PluginError, match="did not record"):
        plugin_source(None)

    origin = {"url": "https://git.example/plugin", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    assert plugin_source(None) == PluginSource(url="git+https://git.example/plugin@abc")


@pytest.mark.slow
def test_workflows_pass_actionlint_wherever_the_plugin_comes_from(make_project, tmp_path):
    assert shutil.which("actionlint"), "This test needs actionlint on PATH (see CONTRIBUTING.md)."
    wheel = tmp_path / "kedro_airflow_k8s-1.0.0-py3-none-any.whl"
    wheel.touch()
    project = make_project(files={"requirements.txt": "kedro"})
    for source in (GIT, "git+ssh://git@git.example/plugin", ROOT, wheel):
        project.cli("init", "--with-github-actions", "--plugin-source", source, "--force")
        run("actionlint", *WORKFLOWS, cwd=project.path)
