"""The tasks that run nodes create, seed and delete the run's volume themselves."""

import shutil

import fsspec
import pytest

from tests.support.airflow import Airflow

pytestmark = pytest.mark.cluster
extended = pytest.mark.extended

CLAIMS = "persistentvolumeclaims"
SOURCE = """
    from pathlib import Path

    def parse(text):
        Path("data/raw/note.txt").write_text("noted")
        return int(text), Path("data/raw/other.txt").resolve()

    def double(number, path):
        print("SEEN", number * 2, path.read_text(), Path("data/raw/note.txt").read_text())

    pipeline = Pipeline([
        node(parse, "given", ["number", "path"], name="parse"),
        node(double, ["number", "path"], None, name="double"),
        node(lambda number: None, "number", None, name="drop"),
    ])
"""


@pytest.fixture
def project(make_project):
    catalog = {"given": {"type": "text.TextDataset", "filepath": "data/raw/given.txt"}}
    files = {"data/raw/given.txt": "21", "data/raw/other.txt": "other"}
    project = make_project(SOURCE, catalog=catalog, files=files)
    project.cli("init", "--force")
    project.configure(grouping="none")
    return project


@pytest.mark.parametrize(
    ("major", "oldest"),
    [
        (3, False),
        pytest.param(3, True, marks=extended),
        pytest.param(2, False, marks=extended),
        pytest.param(2, True, marks=extended),
    ],
)
def test_a_new_projects_run_has_only_its_own_tasks_and_containers(
    cluster, project, tmp_path, major, oldest
):
    cluster.deploy(project)
    pods = cluster.record("pods")
    dag_run = Airflow(major, tmp_path / "airflow", oldest).run(project.compile())

    assert dag_run.state == "success", dag_run
    work = dict.fromkeys(["parse", "double", "drop"], "success")
    assert dag_run.states == work | {"finish_run": "skipped"}, dag_run
    assert "SEEN 42 other noted" in dag_run.logs["double"]
    assert pods() and not any(pod["spec"].get("initContainers") for pod in pods())
    assert cluster.names(CLAIMS) == set()
    # `runs fetch` finds the claim by this, also in a run whose only task seeds the volume.
    assert '"claim": "tiny.' in dag_run.logs["parse"]


@extended
def test_shipped_code_seeds_the_volume_from_an_image_with_no_data_folder(
    airflow3, cluster, make_project, s3_port
):
    source = """
        pipeline = Pipeline([
            node(lambda: "hello", None, "word", name="write"),
            node(lambda word: print("SEEN", word), "word", None, name="read"),
        ])
    """
    catalog = {"word": {"type": "text.TextDataset", "filepath": "data/word.txt"}}
    project = make_project(source, catalog=catalog)
    shutil.rmtree(project.path / "data")
    fsspec.filesystem("s3", endpoint_url=f"http://127.0.0.1:{s3_port}").mkdir("seeded")
    project.configure(
        code={"ship": True},
        storage={"url": "s3://seeded"},
        volume={"seed_in": "task_container"},
        profile_defaults={"env": {"AWS_ENDPOINT_URL": f"http://{cluster.expose(s3_port)}"}},
    )
    cluster.deploy(project)
    project.cli("code", "upload", env={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}"})
    dag_run = airflow3.run(project.compile())
    assert "SEEN hello" in dag_run.logs["read"], dag_run


@extended
def test_the_claim_is_deleted_when_no_task_knew_that_it_was_the_last(airflow3, cluster, project):
    cluster.deploy(project)
    dag_run = airflow3.run(project.compile(), skip="double|drop")
    assert dag_run.state == dag_run.states["finish_run"] == "success", dag_run
    assert cluster.names(CLAIMS) == set()


@extended
def test_a_pod_that_cannot_replace_its_data_folder_names_the_setting(airflow3, cluster, project):
    user = {"security_context": {"runAsUser": 1234}}
    project.configure(profile_defaults=user)
    cluster.deploy(project)
    failed = airflow3.run(project.compile())
    assert failed.state == "failed", failed
    assert "Set `volume.seed_in: init_container`" in failed.logs["parse"]
