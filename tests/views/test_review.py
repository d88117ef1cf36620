"""`plan --diff`, `compile --check` and `--strict`."""

import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.views.deployed import read_deployed
from kedro_airflow_k8s.views.diff import describe_changes
from tests.support.project import Project

SOURCE = """
    pipeline = Pipeline([
        node(lambda: 1, None, "a", name="load"),
        node(repr, "a", "b", name="clean"),
        node(repr, "b", "c", name="train"),
        node(repr, "a", "d", name="plot"),
    ])
"""
FIRST, SECOND = ({"KEDRO_CONFIG_COMMIT_ID": commit} for commit in ("aaaaaaa", "bbbbbbb"))


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    """The text of a compiled DAG."""
    return (
        Project.create(tmp_path_factory.mktemp("deployed"), SOURCE).compile(env=FIRST).read_text()
    )


@pytest.fixture
def project(make_project, deployed):
    return make_project(
        SOURCE, config={"output": "dags"}, files={"dags/tiny.py": deployed.encode()}
    )


@pytest.mark.slow
def test_another_commit_alone_is_no_difference(project):
    assert project.cli("plan", "--diff", env=SECOND).stdout == "dags/tiny.py is up to date.\n"
    project.cli("compile", "--check", "--strict", env=SECOND)


def test_changes_are_told_in_words_and_make_the_committed_dag_stale(project, deployed):
    project.edit("src/tiny/nodes.py", 'name="clean"', 'name="clean", tags="group.prepare"')
    project.edit("src/tiny/nodes.py", 'name="load"', 'name="load", tags="group.prepare"')
    project.edit("src/tiny/nodes.py", '"a", "d", name="plot"', '"c", "d", name="score"')
    project.configure(cron_expression="@weekly", volume={"size": "5Gi"})

    told = project.cli("plan", "--diff", "dags/tiny.py", "--image", "tiny:2").stdout

    sections = {part.splitlines()[0]: part for part in told.split("\n\n")}
    assert "prepare, which runs 'clean', 'load'" in sections["Tasks added:"]
    assert "plot, which runs 'plot'" in sections["Tasks removed:"]
    assert "'clean': from clean to prepare" in sections["Nodes regrouped:"]
    assert sections["Nodes added:"].endswith("'score', to score")
    assert sections["Nodes removed:"].endswith("'plot', from plot")
    assert "train now waits for 'prepare'" in sections["Order changed:"]
    settings = sections["Settings changed:"]
    assert 'DAG.schedule: was "@daily", now "@weekly"' in settings
    assert 'storage: was "1Gi", now "5Gi"' in settings
    assert settings.count('was "tiny:1", now "tiny:2"') == 1

    stale = project.cli("compile", "--check", check=False)
    assert stale.returncode == 1 and "stale" in stale.stderr
    assert project.read("dags/tiny.py") == deployed


def test_the_deployed_file_is_read_and_never_run(project, deployed):
    project.write("dags/tiny.py", f"{deployed}\nopen('ran', 'w')\n".encode())

    assert "Other changes:" in project.cli("plan", "--diff").stdout
    assert not (project.path / "ran").exists()


def test_a_queues_size_is_compared(project):
    project.configure(queues={"gpu": {"slots": 1}}, profile_defaults={"queue": "gpu"})
    project.cli("compile")
    project.configure(queues={"gpu": {"slots": 4}})
    assert "pools.gpu: was 1, now 4" in project.cli("plan", "--diff").stdout


def test_code_that_is_added_after_the_workflow_is_a_difference(deployed):
    new = read_deployed(deployed)
    old = read_deployed(deployed.replace("# ===== Support", "workflow = None\n# ===== Support"))
    assert describe_changes(new, new.workflow, new.support) == []
    assert "Other changes:" in describe_changes(old, new.workflow, new.support)


@pytest.mark.parametrize(
    ("text", "edited"),
    [('upstream=["load"]', "upstream=None"), ("Volume(\n", "Newer(\n"), ("format=2", "format=3")],
)
def test_a_workflow_that_cannot_be_read_is_refused(deployed, text, edited):
    with pytest.raises(PluginError, match="was edited, or compiled by a newer"):
        read_deployed(deployed.replace(text, edited, 1))


def test_a_file_that_is_missing_is_an_error_only_when_it_was_named(project):
    assert "not deployed yet" in project.cli("plan", "--diff", "-d", "other").stdout
    named = project.cli("plan", "--diff", "other.py", check=False)
    assert named.returncode == 1 and "other.py does not exist" in named.stderr


def test_a_foreign_or_broken_file_is_refused(deployed):
    with pytest.raises(PluginError, match="not a DAG that kedro-airflow-k8s compiled"):
        read_deployed("print('hello')")
    with pytest.raises(PluginError, match="not valid Python"):
        read_deployed(deployed + "(")


def test_a_long_value_is_shown_where_it_differs(deployed):
    old, new = (
        read_deployed(deployed.replace('"@daily"', repr("x" * 500 + end))) for end in ("old", "new")
    )
    line = describe_changes(old, new.workflow, new.support)[-1]
    assert 'xold"' in line and 'xnew"' in line and len(line) < 200


def test_strict_turns_a_warning_into_an_error_and_writes_nothing(make_project):
    project = make_project(catalog="one: {type: json.JSONDataset, filepath: data/one.json}")

    result = project.cli("compile", "--strict", check=False)

    assert result.returncode == 1 and "storage.url" in result.stderr
    assert not (project.path / "dags").exists()
