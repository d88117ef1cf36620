"""Uploads that leave other DAGs alone, with a folder and no Airflow."""

import re

import pytest
import yaml

from tests.formats.release_one import unpack_dags
from tests.scheduling.shop import CATALOG, NODES
from tests.support.project import CONFIG


@pytest.fixture
def dags(shop, tmp_path):
    shop.configure({"output": str(tmp_path / "dags")})
    (tmp_path / "dags").mkdir()
    return tmp_path / "dags"


def test_a_new_projects_dag_ids_differ_by_environment_and_pipeline(commands, make_project):
    project = make_project(NODES, catalog=CATALOG, files={"conf/prod/parameters.yml": ""})
    (project.path / CONFIG).unlink()
    commands(project, "init", "--output", "dags", "--with-github-actions")
    project.configure(macro_params={"day": "ds"})
    jobs = yaml.safe_load(project.read(".github/workflows/on-merge-to-master.yml"))["jobs"]
    uploads = {env: jobs[env]["steps"][-1]["run"].split() for env in ("staging", "prod")}

    for _, _, *arguments, _ in uploads.values():
        commands(project, *arguments, "shop:1")
    commands(project, "upload-pipeline")

    pipelines = ("", "-daily", "-mixing", "-prices", "-report")
    wanted = {"tiny", *(f"tiny-{env}{name}" for env in uploads for name in pipelines)}
    assert {file.stem for file in (project.path / "dags").iterdir()} == wanted
    assert [jobs[env]["needs"] for env in uploads] == ["build", "staging"]
    assert uploads["staging"][-1] == uploads["prod"][-1]
    assert "kedro://tiny/prod/features" in project.read("dags/tiny-prod-daily.py")


@pytest.mark.parametrize("command", ["upload-pipeline", "schedule"])
def test_another_pipelines_dag_is_replaced_only_by_force(commands, shop, dags, command):
    commands(shop, "-p", "daily", command, "-d", "nightly")
    before = (dags / "nightly.py").read_text()

    refused = commands(shop, "-p", "mixing", command, "-d", "nightly", check=False)

    assert refused.status == 1 and "the pipeline 'daily' of 'tiny'" in refused.output
    assert (dags / "nightly.py").read_text() == before
    commands(shop, "-p", "mixing", command, "-d", "nightly", "--force")
    assert '"pipeline": "mixing"' in (dags / "nightly.py").read_text()


def test_if_one_file_is_someone_elses_none_is_uploaded(commands, shop, dags, tmp_path):
    (dags / "shop-report.py").write_text("# Written by hand.")
    old = (unpack_dags(tmp_path / "old") / "plain.py").read_text()
    old = old.replace("pipeline `plain`", "pipeline `__default__`")
    (dags / "shop.py").write_text(old.replace("of `tiny`", "of `other`"))

    refused = commands(shop, "upload-pipeline", "--all", check=False)

    assert "'__default__' of 'other'" in refused.output and "shop-report.py" in refused.output
    assert len(list(dags.iterdir())) == 2

    (dags / "shop-report.py").unlink()
    (dags / "shop.py").write_text(old)
    commands(shop, "upload-pipeline", "--all")
    assert len(list(dags.iterdir())) == 5


def test_an_upload_warns_of_another_environments_dag_and_of_rival_schedules(commands, shop, dags):
    shop.write("conf/prod/parameters.yml", "")
    commands(shop, "-e", "prod", "upload-pipeline", "-d", "shop")

    said = commands(shop, "upload-pipeline", "--all").output

    assert "replaces the DAG 'shop' of the environment 'prod'" in said
    assert "'__default__', 'daily' each have a schedule" in said.replace(" and", ",")


def test_schedule_says_when_the_next_run_is_without_airflow(commands, shop, dags):
    assert "no next run" in commands(shop, "schedule").output
    shop.configure(end_date=None, start_date="2090-03-02", timezone="Europe/Warsaw")

    said = commands(shop, "schedule", "-c", "30 6 1 * *").output

    assert "The next run is at 2090-04-01 06:30 Europe/Warsaw." in said
    assert "kedro://tiny/local/features" in commands(shop, "-p", "report", "schedule").output
    assert "`host` is not set" in commands(shop, "schedule", "--unpause", check=False).output


def test_remove_deletes_only_the_projects_own_dag(commands, shop, dags):
    commands(shop, "upload-pipeline")
    (dags / "theirs.py").write_text("# Written by hand.")

    assert "--force" in commands(shop, "remove", "-d", "theirs", check=False).output
    commands(shop, "remove")

    assert [file.name for file in dags.iterdir()] == ["theirs.py"]
    assert "There is no file" in commands(shop, "remove", check=False).output


@pytest.mark.parametrize(
    ("source", "pin"),
    [
        ("git+https://git.example/plugin.git@v1", r"plugin\.git@v1"),
        ("git+https://git.example/plugin.git#subdirectory=x", r"git@\$REVISION#subdirectory=x"),
        (None, r'REVISION: "?([0-9a-f]{40}|\$\{\{ vars)(.|\n)*checkout "\$REVISION"'),
    ],
)
def test_the_workflow_pins_the_plugin(commands, shop, source, pin):
    commands(shop, "init", "--with-github-actions", *(["--plugin-source", source] * bool(source)))

    assert re.search(pin, shop.read(".github/workflows/on-merge-to-master.yml"))
