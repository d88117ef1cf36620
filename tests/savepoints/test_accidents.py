"""Kills, damage and overlapping runs end in a recomputation or a valid hit."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import wait_until

SOURCE = """
    def first(raw, n): return [raw, n]
    def second(a): return ["second", a]
    def third(b): return ["third", b]

    pipeline = Pipeline([
        node(first, ["raw", "params:n"], "a", name="first"),
        node(second, "a", "b", name="second"),
        node(third, ["b"], "c", name="third"),
    ])
"""
# Accidents are arranged by environment variables, which no fingerprint sees.
HOOKS = """
    import os, pathlib, signal, sys, time

    def die_at_a_write(event, arguments):
        if event == "open" and "savepoints-v1" in str(arguments[0]) and "w" in str(arguments[1]):
            os.environ["DIE_AT"] = str(int(os.environ["DIE_AT"]) - 1)
            if os.environ["DIE_AT"] == "0":
                os.write(os.open(arguments[0], os.O_WRONLY | os.O_CREAT), b'{"form')
                os.kill(os.getpid(), signal.SIGKILL)

    def happen(moment):
        if os.environ.get("EDIT_AT") == moment:
            pathlib.Path(os.environ["EDIT"]).write_text("9")
        if os.environ.get("PAUSE_AT") == moment:
            pathlib.Path("paused").touch()
            while pathlib.Path("paused").exists():
                time.sleep(0.02)

    class Hooks:
        @hook_impl
        def before_pipeline_run(self):
            if "DIE_AT" in os.environ:
                sys.addaudithook(die_at_a_write)

        @hook_impl
        def before_dataset_loaded(self, dataset_name):
            happen(f"loading {dataset_name}")

        @hook_impl
        def after_dataset_saved(self, dataset_name):
            happen(f"saved {dataset_name}")
"""


@pytest.fixture
def project(cached_project):
    catalog = {
        name: {"type": "json.JSONDataset", "filepath": f"data/{name}.json"}
        for name in ("raw", "b", "c")
    }
    files = {"data/raw.json": "0"}
    return cached_project(SOURCE, catalog=catalog, parameters={"n": 1}, hooks=HOOKS, files=files)


def run_and_verify(commands, project, n=1, **options):
    for name in "bc":
        (project.path / f"data/{name}.json").unlink(missing_ok=True)
    outcome = commands.run(project, "--params", f"n={n}", **options)
    assert json.loads(project.read("data/b.json")) == ["second", [0, n]], outcome.output
    assert json.loads(project.read("data/c.json")) == ["third", ["second", [0, n]]], outcome.output
    return outcome


@pytest.mark.slow
def test_a_task_killed_at_any_write_of_its_savepoints_leaves_no_wrong_result(project, commands):
    repeated = []
    for write in range(1, 100):
        killed = commands.run(
            project, "--params", f"n={write}", check=False, env={"DIE_AT": f"{write}"}
        )
        if not killed.status:
            break
        repeated.append(len(run_and_verify(commands, project, write).ran))

    # Two parts and a record for the value; a file and a record for each of the others.
    assert repeated == [3, 3, 3, 2, 2, 1, 1]
    assert run_and_verify(commands, project, write - 1).ran == set()


@pytest.mark.parametrize("pattern", ["savepoint.json", "*.blob"])
def test_a_truncated_savepoint_is_computed_again(pattern, project, commands, store):
    run_and_verify(commands, project)
    for file in store.rglob(pattern):
        file.write_bytes(file.read_bytes()[:-1])

    outcome = run_and_verify(commands, project)

    assert outcome.misses["first"] == "its savepoint is damaged"
    assert outcome.ran == {"first", "second", "third"}
    assert run_and_verify(commands, project).ran == set()


@pytest.mark.parametrize(("moment", "other_n"), [("saved b", 1), ("saved b", 2), ("loading b", 2)])
@pytest.mark.slow
def test_two_runs_saving_at_once_leave_no_wrong_savepoint(
    moment, other_n, project, commands, other_commands
):
    flag = project.path / "paused"
    with ThreadPoolExecutor() as pool:
        paused = pool.submit(other_commands.run, project, env={"PAUSE_AT": moment})
        wait_until(lambda: flag.exists() or paused.done(), moment)
        try:
            commands.run(project, "--params", f"n={other_n}")
        finally:
            flag.unlink()
        paused.result()

    for n in (1, 2):
        run_and_verify(commands, project, n)
    assert run_and_verify(commands, project, 1).ran == set()


def test_an_input_edited_during_a_run_is_not_saved_under_its_old_identity(project, commands):
    outcome = commands.run(project, env={"EDIT_AT": "loading raw", "EDIT": "data/raw.json"})
    project.write("data/raw.json", "0")

    assert "No savepoint for node first: input raw is not as it was" in outcome.output
    assert "No savepoint for node second: upstream node first has none" in outcome.output
    assert run_and_verify(commands, project).ran == {"first", "second", "third"}


def test_an_output_overwritten_before_it_is_read_spoils_no_savepoint(project, commands):
    commands.run(project, env={"EDIT_AT": "loading b", "EDIT": "data/b.json"})

    assert run_and_verify(commands, project).ran == {"third"}


def test_a_store_that_cannot_be_used_costs_time_and_nothing_else(project, commands, store):
    store.write_text("a file, where the folder should be")

    outcome = run_and_verify(commands, project)

    assert "the savepoints cannot be read" in outcome.misses["first"]
