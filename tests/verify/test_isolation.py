"""`verify` touches nothing outside its scratch copies, and gives tasks only what pods have."""

import json
import os
import signal
import socket
import sys

import boto3
import psutil
import pytest

from tests.support.processes import environment, started, wait_until
from tests.support.project import Project


def as_json(path, **more):
    return {"type": "json.JSONDataset", "filepath": str(path), **more}


@pytest.fixture
def server():
    """The URL of a server that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.slow
def test_a_task_has_only_the_files_and_variables_of_its_pod(make_project, verify, server):
    source = """
        import json, os, sys
        from pathlib import Path

        def look(name):
            def function(*_):
                import helper
                paths = [*Path().glob("*"), *Path().glob("data/*")]
                files = sorted(str(path) for path in paths if path.is_file())
                names = ["MODE", "FROM_AIRFLOW", "TOKEN", "KEPT", "PRIVATE", "DO_NOT_TRACK"]
                variables = [name for name in names if name in os.environ]
                copied = [name for name in (".git", "env") if Path(name).exists()]
                in_copy = all(Path.cwd() in Path(f).parents for f in (__file__, helper.__file__))
                print("SEES", json.dumps([name, files, variables, copied, in_copy]))
                for file in (f"{name}.txt", f"data/{name}.txt"):
                    Path(file).write_text("x")
                return 1
            return function

        pipeline = Pipeline([
            node(look("a"), None, "x", name="a"),
            node(look("b"), "x", "y", name="b"),
            node(look("c"), "y", "z", name="c"),
        ])
    """
    project = make_project(
        source,
        catalog={"x": as_json("data/x.json")},
        config={
            "run_config": {
                "profile_defaults": {"env": {"MODE": "pod"}},
                "env_vars": ["FROM_AIRFLOW"],
                "secrets": [{"secret": "login", "key": "token", "deploy_target": "TOKEN"}],
                "storage": {"url": "s3://bucket/runs"},
                "caching": {"enabled": True, "url": "s3://bucket/savepoints"},
            }
        },
        files={
            ".dockerignore": ".*\nprivate.txt\ndata/*\n!data/seed",
            **dict.fromkeys(["private.txt", "data/seed", "data/old", ".git/HEAD"], "x"),
            **dict.fromkeys(["env/pyvenv.cfg", "lib/helper.py"], ""),
        },
    )
    shell = dict.fromkeys(["FROM_AIRFLOW", "TOKEN", "KEPT", "PRIVATE"], "1")
    shell |= {"AWS_ENDPOINT_URL": server, "DO_NOT_TRACK": None}
    shell |= {"PYTHONPATH": f"{project.path}/src:{project.path}/lib"}
    kept = ("--keep-env", "KEPT", "--keep-env", "AWS_ENDPOINT_URL")
    said = verify(project, "-v", *kept, status=0, env=shell).stderr

    whole, *_, a, b, c = (
        json.loads(line.partition("SEES")[2]) for line in said.splitlines() if "SEES" in line
    )
    assert {"private.txt", "data/old"} <= set(whole[1])
    assert whole[2:] == [["FROM_AIRFLOW", "TOKEN", "KEPT", "PRIVATE", "DO_NOT_TRACK"], [], True]
    in_pods = [["MODE", "FROM_AIRFLOW", "TOKEN", "KEPT", "DO_NOT_TRACK"], [], True]
    assert a == ["a", ["data/seed", "pyproject.toml"], *in_pods]
    assert b == ["b", ["data/a.txt", "data/seed", "data/x.json", "pyproject.toml"], *in_pods]
    assert c == ["c", ["data/seed", "pyproject.toml"], *in_pods]


@pytest.mark.slow
def test_links_and_checkpoints_do_not_lead_back_to_the_projects_data(
    make_project, verify, tmp_path
):
    project = make_project(
        "pipeline = Pipeline([node(lambda new: (sorted(new), 1), 'new', ['out', 'inner'], "
        "confirms='new', name='a')])",
        catalog={
            "new": {
                "type": "partitions.IncrementalDataset",
                "path": "data/new",
                "dataset": "json.JSONDataset",
            },
            "out": as_json("data/linked/out.json"),
            "inner": as_json("data/inner/out.json"),
        },
        config={"run_config": {"volume": {"existing_claim": "data"}}},
        files={"data/new/1.json": "1", "data/real/out.json": "0"},
    )
    disk = tmp_path / "disk"
    disk.mkdir()
    (disk / "out.json").write_text("old")
    (project.path / "data/linked").symlink_to(disk)
    (project.path / "data/inner").symlink_to(project.path / "data/real")

    assert "2 of 2" in verify(project, status=0).stdout
    assert [file.read_text() for file in disk.iterdir()] == ["old"]


@pytest.mark.slow
def test_outputs_outside_the_scratch_copy_are_refused_before_any_node(
    make_project, verify, tmp_path, server
):
    project = make_project(
        "pipeline = Pipeline([node(lambda: 1 / 0, None, ['lake', 'disk', 'fine'], name='a')])",
        catalog={
            "lake": as_json("s3://bucket/x.json", fs_args={"endpoint_url": server}),
            "disk": as_json(tmp_path / "x.json"),
            "fine": as_json("data/x.json"),
        },
    )
    *before, error = verify(project, status=1).stderr.splitlines()

    assert "Traceback" not in "".join(before)
    assert f"'disk' ({tmp_path}/x.json), 'lake' (s3://bucket/x.json) would be written" in error
    assert "--allow-writes" in error and "fine" not in error


@pytest.mark.slow
def test_a_hook_cannot_save_to_shared_storage(make_project, verify, server):
    settings = """
        from kedro.framework.hooks import hook_impl

        class Summary:
            @hook_impl
            def after_pipeline_run(self, catalog):
                catalog.save("summary", 1)

        HOOKS = (Summary(),)
    """
    project = make_project(
        catalog={"summary": as_json("s3://bucket/x.json", fs_args={"endpoint_url": server})},
        files={"src/tiny/settings.py": settings},
    )
    error = verify(project, status=1).stderr.splitlines()[-1]

    assert "'summary' (s3://bucket/x.json) would be written" in error


@pytest.mark.slow
@pytest.mark.parametrize("way", ["catalog", "node", "sqlite", "outside"])
def test_absolute_paths_are_refused_and_into_the_project_even_with_the_flag(
    make_project, verify, tmp_path, way
):
    project = make_project()
    file = tmp_path / "x" if way == "outside" else project.path / "data/x"
    if way == "catalog":
        project.write("conf/base/catalog.yml", {"one": as_json(file)})
    elif way == "sqlite":
        call = f"__import__('sqlite3').connect('file:{file}?mode=rwc', uri=True)"
        project.edit("src/tiny/nodes.py", "lambda: 1", f"lambda: {call}")
    else:
        project.edit("src/tiny/nodes.py", "lambda: 1", f"lambda: open('{file}', 'w').write('x')")
    flag = [] if way == "outside" else ["--allow-writes"]
    error = verify(project, *flag, status=1).stderr.splitlines()[-1]

    assert str(file) in error and not file.exists()
    assert ("outside the scratch copy" if way == "outside" else "inside the real project") in error


@pytest.mark.slow
def test_an_input_with_an_absolute_path_into_the_project_is_missing_from_pods(make_project, verify):
    source = "pipeline = Pipeline([node(lambda x: x, 'x', 'y', name='a')])"
    project = make_project(source, files={"data/01_raw/x.json": "1"})
    project.write("conf/base/catalog.yml", {"x": as_json(project.path / "data/01_raw/x.json")})

    assert "/data/01_raw/x.json', a path of this machine" in verify(project, status=1).stdout


@pytest.mark.slow
def test_with_the_flag_both_sides_write_one_place_and_are_still_compared(
    make_project, verify, s3_port
):
    url = f"http://127.0.0.1:{s3_port}"
    store = boto3.client("s3", endpoint_url=url)
    store.create_bucket(Bucket="lake")
    project = make_project(
        "import os\n"
        "pipeline = Pipeline([node(lambda: os.getenv('RATE', '1'), None, 'x', name='a')])",
        catalog={"x": as_json("s3://lake/x.json", fs_args={"endpoint_url": url})},
    )
    login = ("--keep-env", "AWS_ACCESS_KEY_ID", "--keep-env", "AWS_SECRET_ACCESS_KEY")
    said = verify(project, "--allow-writes", *login, status=1, env={"RATE": "3"}).stdout

    assert "it is '3' with `kedro run`, and '1' in the plan" in said
    assert [each["Key"] for each in store.list_objects(Bucket="lake")["Contents"]] == ["x.json"]


@pytest.mark.slow
@pytest.mark.parametrize("named_in", ["mlflow.yml", "a node"])
def test_an_mlflow_server_is_not_reached(make_project, verify, server, named_in):
    project = Project(make_project().path, str(environment("mlflow") / "bin/python"))
    if named_in == "mlflow.yml":
        project.write("conf/base/mlflow.yml", {"server": {"mlflow_tracking_uri": server}})
    else:
        call = f"__import__('mlflow').MlflowClient('{server}').create_experiment('x')"
        project.edit("src/tiny/nodes.py", "lambda: 1", f"lambda: {call}")
    error = verify(project, status=1, env={"MLFLOW_ALLOW_FILE_STORE": "true"}).stderr.splitlines()[
        -1
    ]

    assert "server" in error and "--allow-writes" in error


@pytest.mark.slow
def test_stopping_it_ends_its_processes_and_deletes_its_copies(make_project, tmp_path):
    pid, temporary = tmp_path / "pid", tmp_path / "temporary"
    temporary.mkdir()
    project = make_project(
        f"""
        import subprocess
        wait = lambda: subprocess.call("echo $$ > {pid}; exec sleep 9999", shell=True)
        pipeline = Pipeline([node(wait, None, "x", name="wait")])
        """
    )
    command = (sys.executable, "-m", "kedro_airflow_k8s", "verify")
    with started(*command, cwd=project.path, env={"TMPDIR": temporary}) as process:
        child = psutil.Process(
            int(wait_until(lambda: pid.exists() and pid.read_text(), "the node"))
        )
        assert os.listdir(temporary)
        process.terminate()
        assert process.wait(300) == 128 + signal.SIGTERM

    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    assert os.listdir(temporary) == []


@pytest.mark.slow
def test_tasks_get_this_machines_credentials_only_if_pods_have_a_source(make_project, verify):
    source = """
        from kedro.io import AbstractDataset

        class Vault(AbstractDataset):
            def __init__(self, credentials):
                self.word = credentials["word"]
            def load(self):
                return self.word
            def save(self, data): ...
            def _describe(self):
                return {}

        pipeline = Pipeline([
            node(len, "vault", "size", name="measure"), node(abs, "size", "out", name="show"),
        ])
    """
    hooks = """
        class Hooks:
            @hook_impl
            def after_context_created(self, context):
                context.config_loader["credentials"]["safe"]["word"]
    """
    project = make_project(
        source,
        catalog={"vault": {"type": "tiny.nodes.Vault", "credentials": "safe"}},
        hooks=hooks,
        files={
            "conf/local/credentials.yml": "safe: {word: sesame}",
            "conf/prod/credentials.yml": "other: {expires: 2027-02-30}",
        },
    )
    lacking = "Likely cause: Credentials that this task's pod lacks, if it uses one of 'safe'"
    said = verify(project, status=1).stdout
    assert lacking in said and ".dockerignore" not in said

    project.configure(credentials={"safe": {"secret": "safe"}})
    said = verify(project, status=1).stdout
    assert "in the task 'show'" in said and lacking in said

    project.configure(credentials={"safe": {"all_tasks": True}})
    assert "sesame" not in verify(project, "-v", status=0).output

    project.write("conf/local/credentials.yml", "safe: {word: !!binary aGk=}")
    assert "Write it as text" in verify(project, status=1).stderr.splitlines()[-1]
