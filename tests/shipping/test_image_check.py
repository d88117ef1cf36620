"""Without shipping, a task compares its image with the code that the DAG was compiled from."""

import shutil

import pytest

from tests.shipping.deployed import SOURCE, Deployed

GATE = '"second"), node(lambda y: 1 / 0, "y", None, name="quality_gate"),'
BUILT, COMPILED = ({"KEDRO_CONFIG_COMMIT_ID": commit} for commit in ("1111111", "5a72918"))


@pytest.fixture
def deployed(commands, project):
    project.write("sql/totals.sql", "select 1")
    project.write("conf/base/parameters_more.yml", {"more": 1})
    project.write("src/tiny/queries.py", "TOTALS = 'sql/totals.sql'")
    project.write("src/helpers.py", "")
    project.write(".dockerignore", "conf/local\nsrc/tiny/built.py")
    return Deployed(commands, project, image_check="fail")


def test_old_code_does_not_run_green_under_a_new_commit(deployed, project):
    deployed.upload(env=BUILT)
    project.edit(SOURCE, "First: A", "First: B")
    project.write("conf/base/parameters.yml", {"word": "two"})
    said = deployed.upload(env=COMPILED).output
    assert "(at commit 1111111; now 5a72918), but the image is still 'tiny:1'" in said

    error = deployed.failure("first", env=BUILT)

    assert f"they differ in 'conf/base/parameters.yml', '{SOURCE}'." in error
    assert "compiled at commit 5a72918, and the image built at commit 1111111." in error
    project.configure(image_check="warn")
    deployed.upload(env=COMPILED)
    output = deployed.task("first", env=BUILT).output
    assert f"Warning: {error.strip()}" in output and "First: A one" in output


@pytest.mark.parametrize(
    ("old", "new", "task", "message"),
    [
        ('"second"),', GATE, "first", "has the nodes 'quality_gate', which the plan lacks"),
        (
            'second, "x"',
            'second, "params:word"',
            "first",
            "The nodes 'second' have other inputs or outputs",
        ),
        ('node(second, "x", "y", name="second"),', "", "second", "has no node 'second'"),
    ],
    ids=["added", "rewired", "dropped"],
)
def test_an_image_with_another_shape_fails_the_task_even_with_warn(
    deployed, project, old, new, task, message
):
    project.configure(image_check="warn")
    deployed.upload()
    deployed.image.edit(SOURCE, old, new)
    assert message in deployed.failure(task)


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("sql/totals.sql", "select 2", "sql/totals.sql"),
        ("src/helpers/__init__.py", "A = 1", "src/helpers"),
        ("src/tiny/prompt.md", "new", "src/tiny"),
        ("conf/base/parameters_new.yml", "new: 1", "conf/base"),
        ("conf/base/parameters_more.yml", None, "conf/base/parameters_more.yml"),
    ],
)
def test_a_changed_added_or_deleted_file_counts(deployed, project, name, content, named):
    project.write(name, content) if content else (project.path / name).unlink()
    deployed.upload()
    assert f"they differ in '{named}'." in deployed.failure("first")


def test_a_small_input_outside_the_data_folder_counts(commands, project):
    entry = {"type": "text.TextDataset", "filepath": "ref/lookup.txt"}
    project.write("conf/base/catalog.yml", {"lookup": entry})
    project.write("ref/lookup.txt", "old")
    project.edit(SOURCE, '"params:word"', '"lookup"')
    deployed = Deployed(commands, project, image_check="fail")
    project.write("ref/lookup.txt", "new")
    deployed.upload()
    assert "they differ in 'ref/lookup.txt'." in deployed.failure("first")


def test_what_no_task_runs_does_not_count(deployed, project):
    for name in (
        *("README.md", "plan.html", "scratch.py", "tests/test_x.py", "src/tests/test_y.py"),
        *("conf/local/credentials.yml", "conf/base/credentials.yml", "conf/other/parameters.yml"),
        *("src/tiny/.DS_Store", "src/tiny/__pycache__/x.pyc", "data/02_out/x.csv", "info.log"),
    ):
        deployed.image.write(name, "a: 1")
        project.write(name, "a: 2")
    for made_by_the_build in (
        "src/tiny.egg-info/PKG-INFO",
        "src/tiny/_version.py",
        "src/tiny/built.py",
    ):
        deployed.image.write(made_by_the_build, "")
    project.write(f"{SOURCE}.orig", "")
    project.write(SOURCE, project.read(SOURCE).replace("\n", "\r\n").encode())
    project.configure(startup_timeout=5)
    deployed.upload()
    assert "the image is still" not in deployed.upload().output
    assert "Warning" not in deployed.task("first").output


@pytest.mark.slow
def test_a_package_that_the_image_has_installed_is_compared_there(deployed, project):
    shutil.move(deployed.image.path / "src", deployed.image.path / "site")
    (deployed.image.path / "src").mkdir()
    project.write("src/tiny/not_in_the_wheel.txt", "")
    deployed.upload()
    assert deployed.task("first", env={"PYTHONPATH": "{image}/site"}).ran == {"first"}
    project.edit(SOURCE, "First: A", "First: B")
    deployed.upload()
    assert SOURCE in deployed.failure("first", env={"PYTHONPATH": "{image}/site"})


def test_the_differences_from_a_deployed_dag_name_the_code(deployed, project):
    deployed.upload()
    project.edit(SOURCE, "First: A", "First: B")
    said = deployed.cli("plan", "--diff", "dags/tiny.py", check=False).output
    assert "The code in 'src/tiny' has changed, so the image must have been rebuilt." in said
