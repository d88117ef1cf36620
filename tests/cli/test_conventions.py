"""The commands share their options, and their help is grouped by purpose."""

import json
from collections import defaultdict

import click
import pytest
from click.testing import CliRunner

from kedro_airflow_k8s.cli import airflow_k8s
from tests.support.processes import run
from tests.support.project import CONFIG

TWO_PIPELINES = """
    first = Pipeline([node(lambda: 1, None, "one", name="first")])
    second = Pipeline([node(lambda: 2, None, "two", name="second")])
    pipelines = {"__default__": first, "other": second}
"""


def shown_options(command):
    context = click.Context(command)
    for option in command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            yield record[0].replace(",", "").split()
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from shown_options(command.get_command(context, name))


def test_help_lists_each_command_under_a_purpose_with_its_whole_summary():
    lines = CliRunner().invoke(airflow_k8s, ["--help"], terminal_width=200).stdout.splitlines()
    assert "Commands:" not in lines and not [line for line in lines if line.endswith("...")][1:]
    below = lines[lines.index("Set up:") :]
    listed = [line.split()[0] for line in below if line.startswith("  ")]
    assert listed == airflow_k8s.list_commands(None)
    assert below[below.index("Deploy:") + 1].split()[0] == "compile"


def test_a_letter_stands_for_one_option_and_an_option_has_one_letter():
    longs, letters = defaultdict(set), defaultdict(set)
    for first, *rest in shown_options(airflow_k8s):
        letter, long = (None, first) if first.startswith("--") else (first, rest[0])
        letters[long].add(letter)
        if letter:
            longs[letter].add(long)
    assert longs["-t"] == {"--tags"}
    assert not {key: each for key, each in (longs | letters).items() if len(each) > 1}


@pytest.mark.parametrize(
    ("path", "given", "name", "value"),
    [
        (["runs", "logs"], ["-t", "train"], "task", "train"),
        (["runs", "list"], ["-n", "3"], "limit", 3),
        (["queue", "remove"], ["gpu", "run", "-t", "train"], "task", "train"),
    ],
)
def test_a_letter_of_release_one_still_works(path, given, name, value):
    command = airflow_k8s.get_command(None, path[0]).commands[path[1]]
    assert command.make_context(path[1], list(given)).params[name] == value


def test_the_environment_and_the_pipeline_may_follow_the_command(commands, make_project):
    staging = {"conf/staging/airflow-k8s.yaml": {"run_config": {"image": "staged:1"}}}
    project = make_project(TWO_PIPELINES, files=staging)
    commands(project, "-e", "staging", "-p", "other", "compile")
    before = project.read("dags/tiny.py")
    assert "staged:1" in before and "second" in before
    commands(project, "compile", "--env", "staging", "-p", "other")
    assert project.read("dags/tiny.py") == before


def test_every_command_takes_the_options_of_the_group():
    def lacking(command):
        names = {name for option in command.params for name in option.opts}
        yield from [] if {"-e", "-p", "--debug"} <= names else [command.name]
        for inner in getattr(command, "commands", {}).values():
            yield from lacking(inner)

    every = (airflow_k8s.get_command(None, name) for name in airflow_k8s.list_commands(None))
    assert not [name for command in every for name in lacking(command)]


def test_json_is_short_for_the_format_of_that_name(commands, make_project):
    project = make_project()
    commands(project, "plan", "--json", "-o", "plan.json")
    assert json.loads(project.read("plan.json"))["tasks"][0]["nodes"] == ["first"]
    refused = commands(project, "plan", "--json", "--format", "svg", check=False)
    assert refused.status == 2 and "not both" in refused.output


def test_the_module_leaves_out_kedros_logging_notice(make_project):
    result = make_project().cli("compile")
    assert "logging" not in result.stdout + result.stderr


def test_compiling_replaces_a_file_that_someone_wrote_only_by_force(commands, make_project):
    project = make_project(files={"dags/nightly.py": "dag = 'by hand'"})
    refused = commands(project, "compile", "-d", "nightly", check=False)
    assert refused.status == 1 and "--force" in refused.output
    assert project.read("dags/nightly.py") == "dag = 'by hand'"
    commands(project, "compile", "-d", "nightly", "--force")
    assert "is up to date" in commands(project, "compile", "-d", "nightly", "--check").output


def test_a_schedule_that_the_settings_lack_is_not_lost_in_silence(commands, make_project):
    project = make_project()
    (project.path / CONFIG).unlink()
    commands(project, "init", "-o", "dags", "-c", "0 3 * * *")
    assert "To keep this one" not in commands(project, "schedule").output
    said = commands(project, "schedule", "-c", "0 4 * * *").output
    assert 'set `cron_expression: "0 4 * * *"`' in said
    assert "changes from '0 4 * * *' to '0 3 * * *'" in commands(project, "upload-pipeline").output
    assert "changes from" not in commands(project, "upload-pipeline").output


def test_init_refuses_a_schedule_that_is_not_valid(commands, make_project):
    project = make_project()
    (project.path / CONFIG).unlink()
    refused = commands(project, "init", "-c", "daily", check=False)
    assert refused.status == 1 and "--cron-expression: " in refused.output
    assert not (project.path / CONFIG).exists()


def test_a_retry_warns_of_edits_that_are_not_deployed(commands, make_project):
    project = make_project(config={"output": "dags"})
    commands(project, "upload-pipeline")
    script = (
        "from kedro_airflow_k8s.cli import invocation, redeploying\n"
        "here = invocation.Invocation(None, '__default__')\n"
        "redeploying.warn_of_edits_that_are_not_deployed(here, 'tiny')"
    )

    def warning():
        return run(project.python, "-c", script, cwd=project.path).stderr

    assert not warning()
    project.edit("src/tiny/nodes.py", "lambda: 1", "lambda: 2")
    assert "Your code in 'src/tiny' differs from the deployed DAG's" in warning()
