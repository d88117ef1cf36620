"""Tasks run their shipped code, and nothing of the image's."""

import shutil
from importlib.metadata import version

import pytest

from kedro_airflow_k8s.contract.names import CHECK_TASK
from tests.shipping.deployed import SOURCE, Deployed
from tests.shipping.scripted import LOGIN, failed_run, serving

LOOKS_AROUND = """
    import importlib.util
    from pathlib import Path

    def first(word):
        names = ("tiny.old", "common.old", "gone", "top")
        found = [name for name in names if importlib.util.find_spec(name)]
        print("Found:", found, Path("sql/old.sql").exists())
"""
ONE_NODE = "pipeline = Pipeline([node(first, 'params:word', None, name='first')])"
# What `pip install --editable` leaves, for a project whose layout is not the plainest.
EDITABLE = """
    import sys
    from setuptools.command.editable_wheel import _finder_template
    from pathlib import Path

    text = _finder_template("tiny", {"tiny": str(Path("src/tiny").resolve())}, {})
    sys.modules["finder"] = finder = type(sys)("finder")
    exec(text, vars(finder))
    finder.install()
"""


def one_node(project, source):
    project.write(SOURCE, source)
    text = f"from kedro.pipeline import Pipeline, node\n{project.read(SOURCE)}\n{ONE_NODE}"
    project.write(SOURCE, text)


def test_edits_take_effect_in_an_image_that_holds_no_project(shipping, project):
    shutil.rmtree(shipping.image.path)
    shipping.image.path.mkdir()
    project.write("src/tiny/letters.py", "LETTER = 'B'")
    project.edit(SOURCE, '"First: A"', '"First:", __import__("tiny.letters").letters.LETTER')
    project.write("conf/base/parameters.yml", {"word": "two"})
    assert "image" not in shipping.upload().output.replace(str(shipping.store), "")

    output = shipping.task("first").output

    assert "First: B two" in output
    assert f"Running the shipped code {shipping.archive.name[:64]}" in output


@pytest.mark.parametrize("install", ["none", "path", "copy", "editable"])
def test_what_was_deleted_is_gone_however_the_image_installed_it(shipping, project, install):
    image, env = shipping.image, {}
    for name in ("src/tiny/old.py", "src/gone.py", "top.py", "sql/old.sql", "site/common/old.py"):
        image.write(name, "")
    project.write("src/common/kept.py", "")
    if install == "path":
        env["PYTHONPATH"] = "{image}/src:{image}"
    elif install == "copy":
        shutil.copytree(image.path / "src/tiny", image.path / "site/tiny")
        (project.path / "src/tiny/__init__.py").unlink()
        env["PYTHONPATH"] = "{image}/site"
    elif install == "editable":
        image.write("site/sitecustomize.py", EDITABLE)
        env["PYTHONPATH"] = "{image}/site"
    one_node(project, LOOKS_AROUND)
    shipping.upload()

    assert "Found: [] False" in shipping.task("first", env=env).output


def test_an_image_that_has_imported_its_own_copy_is_refused(shipping):
    shipping.image.write("site/sitecustomize.py", "import tiny")
    shipping.upload()
    error = shipping.failure("first", env={"PYTHONPATH": "{image}/site:{image}/src"})
    assert "The image loads its own 'tiny'" in error


def test_data_and_credentials_still_come_from_the_image(shipping, project):
    shipping.image.write("data/01_raw/word.txt", "sesame")
    shipping.image.write("conf/local/credentials.yml", {"vault": {"token": "from-the-image"}})
    shipping.image.write("conf/local/parameters.yml", {"word": "stale"})
    shipping.image.write(".env", "A=dotenv")
    source = """
        from pathlib import Path
        from kedro.config import OmegaConfigLoader

        def first(word):
            loader = OmegaConfigLoader("conf", base_env="base", default_run_env="local")
            files = [Path(name).read_text() for name in ("data/01_raw/word.txt", ".env")]
            print("Seen:", word, *files, loader["credentials"]["vault"]["token"])
    """
    one_node(project, source)
    shipping.upload()
    assert "Seen: one sesame A=dotenv from-the-image" in shipping.task("first").output


@pytest.mark.parametrize("image_has_data", [True, False])
def test_files_under_data_reach_the_next_task_and_the_results(shipping, project, image_has_data):
    if not image_has_data:
        shutil.rmtree(shipping.image.path / "data")
    entry = {"type": "text.TextDataset", "filepath": "data/02_x/{name}.txt"}
    project.write("conf/base/catalog.yml", {"{name}": entry})
    shipping.upload()
    shipping.task("first")
    shipping.task("second")
    assert [file.read_text() for file in shipping.store.glob("*/results/*/data/*/y.txt")] == ["one"]
    assert not list(shipping.store.glob("*/work/*"))


def test_folders_that_nodes_write_to_are_there(shipping, project):
    (shipping.image.path / "made").mkdir()
    project.write("logs/.keep", "")
    project.write("reports/.gitignore", "*")
    writes = "[open(f'{name}/x', 'w') for name in ('made', 'logs', 'reports')]"
    one_node(project, f"def first(word): {writes}")
    shipping.upload()
    assert shipping.task("first").ran == {"first"}


@pytest.mark.slow
def test_verify_gives_tasks_what_is_shipped(shipping, project):
    project.write(".dockerignore", "*\n!requirements.txt")
    project.cli("verify")
    project.write(".dockerignore", "")
    project.write("src/tiny/.schema.json", "{}")
    project.edit(SOURCE, '"Second: A"', 'open("src/tiny/.schema.json").read()')
    failed = project.cli("verify", check=False)
    assert failed.returncode == 1 and ".schema.json" in failed.stdout + failed.stderr


@pytest.mark.slow
def test_the_shipped_logging_configuration_applies(shipping, project):
    handler = {"class": "logging.StreamHandler", "formatter": "own"}
    settings = {"version": 1, "handlers": {"own": handler}}
    settings["root"] = {"handlers": ["own"], "level": "INFO"}
    for where, text in ((shipping.image, "OLD %(name)s"), (project, "NEW %(name)s")):
        where.write("conf/logging.yml", settings | {"formatters": {"own": {"format": text}}})
    shipping.upload()
    env = {"KEDRO_LOGGING_CONFIG": "{image}/conf/logging.yml"}
    output = shipping.task("first", env=env).output
    assert "NEW kedro" in output and "OLD" not in output


def test_a_damaged_or_missing_archive_fails_the_task_until_it_is_uploaded_again(shipping):
    shipping.upload()
    archive = shipping.archive
    whole = archive.read_bytes()
    for damaged in (b"", whole[:-9], whole[:-1] + b"x"):
        archive.write_bytes(damaged)
        assert f"{archive}, is damaged: its {len(damaged)} bytes" in shipping.failure("first")
    shipping.cli("code", "upload")
    assert archive.read_bytes() == whole
    archive.unlink()
    assert f"{archive}, does not exist" in shipping.failure("first")
    assert f"{'0' * 64}.tar.gz, does not exist" in shipping.failure("first", code="0" * 64)


def test_a_requirement_that_the_image_lacks_is_named_before_any_node(shipping, project):
    lines = ["pyyaml  # is there", "-r more.txt", "--no-index", "-e .", "old; python_version<'3'"]
    project.write("requirements.txt", "\n".join(lines))
    project.write(
        "more.txt", "click>=99 \\\n --hash=sha256:00\nown @ https://me:hunter2@x.invalid/a"
    )
    extra = '[project]\ndependencies = ["kedro-datasets[redis-pickledataset]", "Jupyter_Lab"]\n'
    project.write("pyproject.toml", extra + project.read("pyproject.toml"))
    project.configure(code={"ignore_requirements": ["jupyter-lab"]})
    shipping.upload()

    lacking = shipping.failure("first").partition("requirements ")[2].partition(". Rebuild")[0]

    click, redis, own = lacking.split(", ")
    assert (click, own) == (f"click>=99 (it has {version('click')})", "own")
    assert redis.startswith("redis") and redis.endswith("kedro-datasets[redis-pickledataset]")


def test_a_run_keeps_its_code_until_it_is_cleared_and_an_earlier_dag_has_its_own(shipping, project):
    shipping.upload()
    earlier = shipping.workflow
    shipping.task("first", start="monday")
    shipping.task("first", key="cleared", start="monday")
    project.edit(SOURCE, ": A", ": B")
    shipping.upload()

    assert "Second: A" in shipping.task("second", start="monday").output
    assert "First: B" in shipping.task("first", key="cleared", start="tuesday").output
    assert "First: B" in shipping.task("first", key="next").output
    newer, shipping.workflow = shipping.workflow.project.code.archive, earlier
    assert "First: A" in shipping.task("first", key="back").output
    assert "First: B" in shipping.task("first", key="own", code=newer).output


@pytest.mark.parametrize("by_run_once", [True, False])
def test_a_fix_outlives_the_runs_folder_and_gives_way_to_a_deployment(
    shipping, project, tmp_path, by_run_once
):
    shipping.upload()
    faulty = shipping.workflow.project.code.archive
    conf = {"kedro_store": str(tmp_path / "own")} | ({"kedro_code": faulty} if by_run_once else {})
    run = {"store": conf["kedro_store"], "code": conf.get("kedro_code", "")}
    shipping.task("first", start="monday", **run)
    project.edit(SOURCE, ": A", ": B")
    with failed_run(faulty, conf) as airflow:
        project.configure({"host": airflow.url})
        shipping.cli("runs", "retry", "run", "--new-code", env=LOGIN)

        assert "Second: B" in shipping.task("second", start="tuesday", **run).output
        assert not list((tmp_path / "own").glob("*/work/*"))
        assert "First: B" in shipping.task("first", start="wednesday", **run).output
        project.edit(SOURCE, ": B", ": C")
        shipping.upload()

    assert "Second: B" in shipping.task("second", start="wednesday", **run).output
    cleared = shipping.task("first", start="thursday", **run).output
    assert ("First: B" if by_run_once else "First: C") in cleared


def test_run_once_leaves_an_unfinished_run_its_nodes(shipping, project):
    shipping.upload()
    before = project.read("dags/tiny.py")
    project.edit(SOURCE, 'node(second, "x", "y", name="second"),', "")
    with serving(runs=[{}], state="running") as airflow:
        project.configure({"host": airflow.url})
        refused = shipping.cli("run-once", "-o", "dags", env=LOGIN, check=False)
    assert refused.status == 1 and "unfinished runs ('run') would get them" in refused.output
    assert project.read("dags/tiny.py") == before


def test_a_runs_code_with_another_shape_than_the_dag_fails_naming_the_node(shipping, project):
    shipping.upload()
    project.edit(SOURCE, '"second"),', '"second"), node(second, "y", "z", name="gate"),')
    shipping.cli("code", "upload")
    (other,) = shipping.archives.keys() - {shipping.workflow.project.code.archive}
    error = shipping.failure("first", code=other)
    assert "has the nodes 'gate', which the plan lacks" in error and "--new-code" in error


def test_with_savepoints_an_edit_repeats_only_the_stale_node(commands, project, tmp_path):
    entry = {"type": "text.TextDataset", "filepath": "data/{name}.txt"}
    project.write("conf/base/catalog.yml", {"{name}": entry})
    caching = {"url": str(tmp_path / "savepoints")}
    shipping = Deployed(commands, project, code={"ship": True}, caching=caching)

    def stale(key):
        shipping.upload()
        options = {"key": key, "cache": True, "checked": True}
        misses = shipping.task(CHECK_TASK, **options).misses
        for task in misses:
            assert "No savepoint" not in shipping.task(task, **options).output
        return list(misses)

    assert stale("cold") == ["first", "second"]
    project.edit(SOURCE, "Second: A", "Second: B")
    assert stale("edited") == ["second"]
    project.write("README.md", "Another archive")
    assert stale("same") == []


def test_a_new_value_of_an_exposed_parameter_changes_only_the_codes_hash(shipping, project):
    project.configure(exposed_params=["word"])
    hashes = []
    for word in ("one", "two"):
        project.write("conf/base/parameters.yml", {"word": word})
        shipping.upload()
        hashes.append(project.read("dags/tiny.py").split('CONTENT_HASH = "')[1].split(".")[:2])
    assert hashes[0][0] == hashes[1][0] and hashes[0][1] != hashes[1][1]
