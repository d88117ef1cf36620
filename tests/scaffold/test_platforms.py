"""What `init` writes for stores, locked-down clusters and each platform."""

import runpy
import shlex
import sys
from functools import partial
from types import SimpleNamespace

import boto3
import httpx
import pytest
import yaml

from kedro_airflow_k8s.cli import airflow_k8s
from kedro_airflow_k8s.scaffold.platforms import PLATFORMS
from tests.support.processes import NO_CALLS_OUT, wait_until
from tests.support.project import CONFIG
from tests.test_docs import parse

DOCKERFILE = ["--with-dockerfile", "--plugin-source", "git+https://git.example/p"]
TWO_TASKS = """
    pipeline = Pipeline([
        node(sum, "numbers", "total", name="add"),
        node(print, "total", None, name="show", tags="resources.other"),
    ])
"""
WRITES_AT_HOME = """
    import getpass, os
    from pathlib import Path

    def add(numbers):
        for path in ("info.log", "data/01_raw/numbers.json", Path.home() / ".cache"):
            open(path, "a").close()
        print("ran as", os.getuid(), os.getgid(), getpass.getuser(), Path.home())
        return sum(numbers)

    pipeline = Pipeline([node(add, "numbers", "total", name="add")])
"""
NUMBERS = {"numbers": {"type": "json.JSONDataset", "filepath": "data/01_raw/numbers.json"}}
QUOTA = {"requests.cpu": "2", "limits.cpu": "4", "requests.memory": "2Gi", "limits.memory": "8Gi"}


@pytest.fixture
def new_project(make_project):
    def make(source=TWO_TASKS, catalog=NUMBERS):
        project = make_project(
            source, catalog=catalog, files={"data/01_raw/numbers.json": "[1, 2]"}
        )
        (project.path / CONFIG).unlink()
        return project

    return make


def settings_of(project):
    return yaml.safe_load(project.read(CONFIG))


def test_a_store_replaces_the_volume_and_the_image_can_open_it(commands, new_project):
    project = new_project()
    project.write("requirements.txt", "kedro")

    commands(project, "init", "--storage", "s3://bucket/runs", *DOCKERFILE)

    written = settings_of(project)["run_config"]
    assert written["storage"] == {"url": "s3://bucket/runs"}
    assert written["volume"] == {"disabled": True}
    assert (written["code"], written["image_check"]) == ({"ship": True}, "fail")
    assert " -r requirements.txt s3fs\n" in project.read("Dockerfile")

    project.configure(caching={"url": "gs://bucket/savepoints"})
    (project.path / "requirements.txt").unlink()
    commands(project, "init", *DOCKERFILE, "--force")
    assert "pip install --no-cache-dir gcsfs s3fs\n" in project.read("Dockerfile")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--storage bucket/runs", "--storage: "),
        ("--storage s4://bucket", "--storage: "),
        ("--storage s3://", "--storage: "),
        ("--storage s3:///", "--storage: "),
        ("--storage zip://runs", "--storage: "),
        ("--storage s3://me:hunter2@bucket", "--storage: "),
        ("--platform composer", "Add --storage URL"),
        ("--platform astro --storage /mnt/runs", "Add --storage URL"),
        ("--platform composer --storage gs://b -n mine", "Leave out --namespace"),
    ],
)
def test_choices_that_cannot_work_write_nothing(commands, new_project, options, remedy):
    project = new_project()
    result = commands(project, "init", *options.split(), check=False)
    assert result.status == 1 and remedy in result.output and "hunter2" not in result.output
    assert not (project.path / CONFIG).exists()


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_platforms_settings_compile_and_its_steps_are_commands(commands, new_project, name):
    project = new_project()
    store = [] if PLATFORMS[name].has_volumes else ["--storage", "gs://bucket/runs"]

    said = commands(project, "init", "--platform", name, *store).output

    project.configure(resources={"other": {"retries": 1}})
    commands(project, "compile", "--strict")
    steps = [line for line in said.splitlines() if line.startswith("  kedro airflow-k8s ")]
    assert len(steps) > 2
    assert ("code upload" in said) == (name == "astro")
    for step in steps:
        parse(airflow_k8s, shlex.split(step.partition("|")[0])[2:])


@pytest.mark.parametrize("store", [[], ["--storage", "s3://bucket/runs"]])
def test_on_openshift_no_pod_names_its_user_or_group(commands, new_project, store):
    project = new_project()
    commands(project, "init", "--platform", "openshift", *store)
    written = settings_of(project)["run_config"]
    assert written["volume"]["owner"] is None and "runAsUser" not in str(written)


@pytest.mark.parametrize(
    ("version", "path", "cookie"),
    [("2", "/aws_mwaa/login", "session"), ("3", "/pluginsv2/aws_mwaa/login", "_token")],
)
def test_mwaas_script_trades_a_web_token_for_a_session(
    commands, new_project, monkeypatch, capsys, version, path, cookie
):
    """Against a stand-in, which answers as Amazon's documentation says."""

    def login(request):
        assert (request.url.path, request.content) == (path, b"token=for-prod")
        return httpx.Response(200, headers={"set-cookie": f"{cookie}=abc; Path=/"})

    def ticket(Name):
        return {"WebServerHostname": "mwaa.example", "WebToken": f"for-{Name}"}

    project = new_project()
    commands(project, "init", "--platform", "mwaa")
    script = settings_of(project)["access"]["token_command"].split()[1]
    monkeypatch.setattr(boto3, "client", lambda _: SimpleNamespace(create_web_login_token=ticket))
    monkeypatch.setattr(
        httpx, "Client", partial(httpx.Client, transport=httpx.MockTransport(login))
    )
    monkeypatch.setattr(sys, "argv", [script, version])
    monkeypatch.setenv("MWAA_ENVIRONMENT", "prod")

    runpy.run_path(str(project.path / script))

    assert capsys.readouterr().out == "abc\n"


@pytest.mark.cluster
def test_the_settings_run_under_restricted_and_a_quota(cluster, new_project, airflow3):
    project = new_project()
    project.cli("init")
    project.configure(resources={"other": {"retries": 0}})
    cluster.deploy(project)
    cluster.lock_down(QUOTA)

    run = airflow3.run(project.compile())

    assert run.state == "success", run
    assert "Node show started" in run.logs["show"]


@pytest.mark.cluster
@pytest.mark.extended
def test_the_built_image_runs_as_any_user_and_group(cluster, new_project):
    total = {"total": {"type": "json.JSONDataset", "filepath": "data/08_reporting/total.json"}}
    project = new_project(WRITES_AT_HOME, NUMBERS | total)
    project.write("requirements.txt", "kedro-datasets")
    (project.path / "data/01_raw/numbers.json").chmod(0o600)
    project.cli("init", "--with-dockerfile")
    container = {
        "name": "task",
        "image": cluster.build_dockerfile(project),
        "args": ["python", "-m", "kedro_airflow_k8s", "run-local", "-v"],
        "env": [{"name": name, "value": value} for name, value in NO_CALLS_OUT.items()],
        "securityContext": {"runAsUser": 1000710000, "runAsGroup": 4321},
    }
    spec = {"containers": [container], "restartPolicy": "Never"}

    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "task"}, "spec": spec})

    wait_until(lambda: cluster.get("pods")[0]["status"]["phase"] in ("Succeeded", "Failed"), "it")
    log = cluster.kubectl("logs", "task").stdout
    assert cluster.get("pods")[0]["status"]["phase"] == "Succeeded", log
    assert "ran as 1000710000 4321 kedro /home/kedro" in log and "Traceback" not in log
