"""What runs again, and why, through `run-local`."""

import json
import re
import shutil
import sqlite3
from dataclasses import replace

import pytest

from tests.support.kedro_lines import putting

CHAIN = """
    import random

    def prepare(raw): return [raw, random.random()]
    def train(prepared, model): return [prepared, model["lr"]]
    def report(trained): return {"of": trained}

    pipeline = Pipeline([
        node(prepare, "raw", "prepared", name="prepare"),
        node(train, ["prepared", "params:model"], "trained", name="train"),
        node(report, "trained", "report", name="report"),
    ])
"""
ALL = {"prepare", "train", "report"}


def stored(path, **more):
    return {"type": "json.JSONDataset", "filepath": str(path), **more}


@pytest.fixture
def chain(cached_project):
    def make(catalog=None, **options):
        return cached_project(
            CHAIN,
            catalog={"raw": stored("data/raw.json"), "report": stored("data/report.json")}
            | (catalog or {}),
            parameters={"model": {"lr": 1, "depth": 2}, "unread": 0},
            files={"data/raw.json": "1"},
            **options,
        )

    return make


@pytest.mark.slow
def test_files_that_only_a_library_looked_for_are_not_recorded(chain, store):
    chain().cli("run-local")

    records = [json.loads(file.read_text())["record"] for file in store.rglob("savepoint.json")]

    assert [record["observed"] for record in records] == [{}] * len(ALL)


@pytest.mark.slow
def test_a_profiles_env_and_an_airflow_variable_count_in_a_local_run(chain):
    project = chain()
    project.configure(env_vars=["REGION"], profile_defaults={"env": {"MODE": "a"}})

    def drawn(region):
        project.cli("run-local", env={"REGION": region})
        return project.read("data/report.json")

    first = drawn("east")
    assert drawn("east") == first
    assert drawn("west") != first
    project.configure(profile_defaults={"env": {"MODE": "b"}})
    assert drawn("east") != first


def test_inside_a_group_only_stale_nodes_run_and_each_miss_says_why(chain, commands):
    project = chain()
    assert commands.run(project).misses == dict.fromkeys(ALL, "it has no savepoint yet")
    first = json.loads(project.read("data/report.json"))

    changed = commands.run(project, "--params", "model.lr=5,unread=1")

    assert changed.ran == {"train", "report"}
    assert changed.misses == {
        "train": "parameter model.lr changed",
        "report": "upstream node train changed",
    }
    assert json.loads(project.read("data/report.json")) == {"of": [first["of"][0], 5]}
    assert commands.run(project).ran == set()
    assert json.loads(project.read("data/report.json")) == first

    project.edit("src/tiny/nodes.py", '"of"', '"about"')
    project.write("data/raw.json", "2")
    project.write("src/tiny/query.sql", "select 1")
    assert commands.run(project).misses["prepare"] == (
        "input raw changed, file tiny/query.sql is new"
    )


def test_another_checkout_with_another_grouping_reuses_the_savepoints(chain, commands, tmp_path):
    project = chain(grouping="none")
    commands.run(project)
    moved = replace(project, path=shutil.copytree(project.path, tmp_path / "elsewhere"))
    (moved.path / "data/report.json").unlink()
    moved.configure(grouping="single")

    assert commands.run(moved).ran == set()
    assert moved.read("data/report.json") == project.read("data/report.json")


def test_a_new_package_version_hook_or_spark_setting_is_a_miss(chain, commands, tmp_path):
    settings = "import sys\nCONFIG_LOADER_ARGS = {'base_env': 'base', 'default_run_env': 'local', "
    settings += "'config_patterns': {'spark': ['spark*']}}\n"
    settings += f"sys.path.append({str(tmp_path / 'site')!r})\nLIMIT = 1"
    project = chain()
    project.write("src/tiny/settings.py", settings)
    project.write("conf/base/spark.yml", {"spark.sql.session.timeZone": "UTC"})
    (installed := tmp_path / "site" / "fancy-1.0.dist-info").mkdir(parents=True)
    commands.run(project)

    installed.rename(installed.with_name("fancy-1.1.dist-info"))
    project.edit("conf/base/spark.yml", "UTC", "CET")
    project.edit("src/tiny/settings.py", "LIMIT = 1", "LIMIT = 2")

    assert commands.run(project).misses["prepare"] == (
        "configuration spark changed, module tiny.settings changed, package fancy changed"
    )


def test_savepoints_are_off_by_default_and_a_run_can_switch_them(chain, commands, store):
    project = chain()
    project.configure(caching={"enabled": False})

    assert commands.run(project).ran == ALL
    assert not store.exists()
    assert commands.run(project, "--cache").ran == ALL
    assert commands.run(project, "--cache").ran == set()
    project.configure(caching={"enabled": True})
    assert commands.run(project, "--no-cache").ran == ALL


@pytest.mark.slow
def test_work_is_found_backwards_from_the_wanted_outputs(chain, commands, tmp_path):
    shared = tmp_path / "prepared.json"
    project = chain({"prepared": stored(shared), "trained": stored("data/trained.json")})

    assert commands.run(project, "--no-cache", "--to-outputs", "prepared").ran == {"prepare"}
    assert commands.run(project, "--to-outputs", "trained").ran == {"prepare", "train"}
    shared.unlink()
    assert commands.run(project, "--to-outputs", "report").ran == {"report"}

    # `prepare` is random, so what was made from its lost result must not stay beside the new one.
    assert commands.run(project, "--to-outputs", "prepared").misses == {
        "prepare": "output prepared is missing"
    }
    assert commands.run(project).misses == {
        "train": "upstream node prepare has run again since its savepoint",
        "report": "upstream node train runs again",
    }
    assert json.loads(project.read("data/report.json"))["of"][0] == json.loads(shared.read_text())


@pytest.mark.parametrize(
    ("arguments", "caching", "message"),
    [
        (["--cache"], {}, "`run_config.caching.url` is not set"),
        ([], {"enabled": True}, "savepoints need a place: set `url`"),
        (["--to-outputs", "onee"], {}, "no node writes 'onee'. Did you mean 'one'?"),
        ([], {"enabled": True, "url": "nowhere://x"}, "nowhere://x cannot be opened"),
    ],
)
def test_a_mistake_is_explained(arguments, caching, message, make_project, commands):
    project = make_project(config={"run_config": {"caching": caching}})

    outcome = commands.run(project, *arguments, check=False)

    assert (outcome.status, outcome.ran) == (1, set())
    assert message in outcome.output
    assert "Traceback" not in outcome.output


@pytest.mark.slow
def test_what_cannot_be_vouched_for_always_runs_with_all_that_follows(cached_project, commands):
    source = """
        def same(x): return x
        def count(rows): return len(rows)

        pipeline = Pipeline([
            node(same, "raw", "a", name="tagged", tags="no-cache"),
            node(same, "a", "b", name="follower"),
            node(same, "raw", None, name="no_outputs"),
            node(count, "raw_parts", "c", name="confirming", confirms="raw_parts"),
            node(count, "query", "d", name="sql_reader"),
            node(same, "keyed", "table", name="sql_writer"),
            node(count, "keyed", "e", name="keyed_reader"),
            node(same, "raw", "log", name="appender"),
            node(same, "raw", "copy", name="writer"),
            node(same, "alias", "f", name="alias_reader"),
        ])
    """
    text = {"type": "text.TextDataset", "filepath": "data/raw.txt"}
    database = {"credentials": {"con": "sqlite:///data/rows.db"}}
    key = {"kedro-airflow-k8s": {"cache_key": "${runtime_params:day,monday}"}}
    catalog = {
        "raw": text,
        "raw_parts": {
            "type": "partitions.IncrementalDataset",
            "path": "data/parts",
            "dataset": "text.TextDataset",
        },
        "query": {"type": "pandas.SQLQueryDataset", "filepath": "data/query.sql", **database},
        "keyed": {"type": "pandas.SQLQueryDataset", "sql": "select 1", "metadata": key, **database},
        "table": {
            "type": "pandas.SQLTableDataset",
            "table_name": "rows",
            "save_args": {"if_exists": "replace"},
            **database,
        },
        "log": text | {"filepath": "data/log.txt", "fs_args": {"open_args_save": {"mode": "a"}}},
        "copy": text | {"filepath": "data/copy.txt"},
        "alias": text | {"filepath": "data/copy.txt"},
    }
    files = dict.fromkeys(["data/raw.txt", "data/copy.txt", "data/parts/1"], "x")
    project = cached_project(source, catalog=catalog, files=files | {"data/query.sql": "select 1"})
    sqlite3.connect(project.path / "data/rows.db").close()
    commands.run(project)

    second = commands.run(project)

    assert second.misses == {
        "tagged": "it is tagged no-cache",
        "follower": "it follows node tagged, which is never cached",
        "no_outputs": "it has no outputs",
        "confirming": "it confirms a dataset",
        "sql_reader": "input query has no cache_key, and it is not kept in files",
        "sql_writer": "output table is not in files, so it cannot be checked",
        "appender": "saving output log depends on what is there already",
        "writer": "datasets copy and alias share files",
        "alias_reader": "datasets alias and copy share files",
    }
    assert second.ran == set(second.misses)
    tuesday = commands.run(project, "--params", "day=tuesday")
    assert tuesday.misses["keyed_reader"] == "the cache key of keyed changed"


def test_a_folder_is_restored_only_where_running_would_give_the_same(cached_project, commands):
    source = """
        def split(parts): return {name: load() * 2 for name, load in parts.items()}
        def join(parts): return {name: load() for name, load in parts.items()}

        pipeline = Pipeline([
            node(split, "raw", "parts", name="split"),
            node(join, "parts", "joined", name="join"),
        ])
    """
    folder = {"type": "partitions.PartitionedDataset", "dataset": "text.TextDataset"}
    catalog = {
        "raw": folder | {"path": "data/raw"},
        "parts": folder | {"path": "data/parts"},
        "joined": stored("data/joined.json"),
    }
    project = cached_project(source, catalog=catalog, files={"data/raw/deep/a": "a"})

    def run():
        return commands.run(project).misses.get("split"), json.loads(
            project.read("data/joined.json")
        )

    run()
    shutil.rmtree(project.path / "data/parts")
    assert run() == (None, {"deep/a": "aa"})
    project.write("data/parts/stray", "s")
    assert run() == ("output parts has changed", {"deep/a": "aa", "stray": "s"})
    project.write("data/raw/b", "b")
    assert run() == ("input raw changed", {"deep/a": "aa", "b": "bb", "stray": "s"})
    (project.path / "data/parts/stray").unlink()
    assert run() == ("output parts has changed", {"deep/a": "aa", "b": "bb"})


@pytest.mark.parametrize("runner", ["sequential", "thread", "parallel"])
def test_every_runner_leaves_savepoints(runner, chain, commands):
    project = chain()
    project.configure(resources={"__default__": {"runner": runner}})
    commands.run(project)

    assert set(commands.run(project, "--params", "model.lr=5").misses) == {"train", "report"}
    assert json.loads(project.read("data/report.json"))["of"][1] == 5
    assert commands.run(project, "--params", "model.lr=5").misses == {}


def test_a_value_that_cannot_be_kept_is_computed_again_when_needed(chain, commands):
    project = chain()
    project.edit("src/tiny/nodes.py", "return [raw, random.random()]", "return Unsaveable()")
    project.edit("src/tiny/nodes.py", "[prepared, model", "[model")
    unsaveable = "class Unsaveable:\n  __reduce__ = None\n  def __deepcopy__(self, _): return self"
    project.edit("src/tiny/nodes.py", "import random", unsaveable)

    assert "No savepoint for the value of prepared" in commands.run(project).output
    assert commands.run(project).ran == set()
    assert commands.run(project, "--params", "model.lr=5").ran == ALL


def test_what_a_hook_puts_in_the_catalog_counts(chain, commands):
    hooks = f"""
        import os
        from kedro_datasets.json import JSONDataset

        class Hooks:
            @hook_impl
            def after_catalog_created(self, catalog):
                {putting("params:model", "dict(lr=os.environ['LR'])")}

            @hook_impl
            def before_pipeline_run(self, catalog):
                if "LATE" in os.environ:
                    {putting("raw", "JSONDataset(filepath='data/other.json')")}
    """
    project = chain(hooks=hooks)
    project.write("data/other.json", "7")

    late = commands.run(project, env={"LR": "1", "LATE": "1"})

    assert re.search("No savepoint for node prepare: .* raw is not as it was", late.output)
    assert commands.run(project, env={"LR": "1"}).ran == ALL
    assert commands.run(project, env={"LR": "2"}).misses["train"] == "parameter model.lr changed"
