"""With no volume, files under data/ travel through the store, and give what `kedro run` gives."""

import json
import shutil
import sqlite3

import pytest

from tests.runtime.pods import Pods, files_in
from tests.support.processes import ROOT, run
from tests.support.project import Project

OWN = """
    import glob, os
    from pathlib import Path
    import numpy
    from kedro.io import AbstractDataset

    class Own(AbstractDataset):
        def __init__(self, filepath): self.path = Path(filepath)
        def _describe(self): return {}
        def load(self): raise NotImplementedError
        def save(self, data): raise NotImplementedError

    class Array(Own):
        def save(self, data): numpy.save(self.path, data)
        def load(self): return numpy.load(f"{self.path}.npy").tolist()

    class Shapes(Own):
        def save(self, data):
            for ending in (".shp", ".dbf"):
                self.path.with_suffix(ending).write_text(data + ending)
        def load(self): return self.path.with_suffix(".dbf").read_text()

    class Tree(Own):
        def save(self, data):
            (self.path / "empty").mkdir(parents=True)
            (self.path / "was a file").unlink()
            (self.path / "was a file").mkdir()
            (self.path / "was a file" / "ż #?[1].sh").write_text(data)
            (self.path / "was a file" / "ż #?[1].sh").chmod(0o755)
        def load(self):
            return {p.name: os.access(p, os.X_OK) for p in sorted(self.path.rglob("*"))}

    class Matching(Own):
        def load(self): return [Path(p).read_text() for p in sorted(glob.glob(str(self.path)))]
"""
READ = """
    import os

    def read(*values):
        return [
            {k: v() if callable(v) else v for k, v in each.items()} if type(each) is dict else each
            for each in values
        ]
"""


def text(path, **more):
    return {"type": "text.TextDataset", "filepath": f"data/{path}", **more}


def parts(path, **more):
    kind = {"type": "partitions.PartitionedDataset", "dataset": "text.TextDataset"}
    return {**kind, "path": f"data/{path}", **more}


def own(kind, path):
    return {"type": f"tiny.own.{kind}", "filepath": f"data/{path}"}


def table(name):
    return {"type": "pandas.SQLTableDataset", "table_name": name, "credentials": "db"}


@pytest.fixture
def project_of(make_project):
    """A project whose dataset `seen` holds what the function `read` was given."""

    def make(nodes, catalog, files=None, **options):
        catalog = catalog | {"seen": {"type": "json.JSONDataset", "filepath": "data/seen.json"}}
        files = {"src/tiny/own.py": OWN, **(files or {})}
        source = f"{READ}\n    pipeline = Pipeline([{nodes}])"
        return make_project(source, catalog=catalog, files=files, **options)

    return make


def seen(files):
    return json.loads(files["data/seen.json"])


def test_every_kind_of_file_arrives_as_kedro_run_leaves_it(project_of, commands):
    written = {
        "plain": (text("plain.txt"), "new"),
        "added": (parts("added"), {"new": "1", "both": "2"}),
        "replaced": (parts("replaced", overwrite=True), {"deep/new": "3"}),
        "coded@text": (text("coded.json"), "[4]"),
        "array": (own("Array", "array"), [5]),
        "shapes": (own("Shapes", "map.shp"), "6"),
        "tree": (own("Tree", "tree"), "7"),
        "daily": (text("${runtime_params:day}/daily.txt"), "8"),
        "inner": (text("folder/inner.txt"), "9"),
        "unmatched": (text("folder/unmatched.log"), "10"),
    }
    only_read = {
        "coded@json": {"type": "json.JSONDataset", "filepath": "data/coded.json"},
        "alias": text("plain.txt"),
        "one_part": text("added/both"),
        "matching": own("Matching", "folder/*.txt"),
        "any_day": own("Matching", "2*/daily.txt"),
    }
    inputs = [*(name for name in written if name not in ("coded@text", "unmatched")), *only_read]
    values = [value for _, value in written.values()]
    stale = [
        "plain.txt",
        "added/old",
        "added/both",
        "replaced/old/part",
        "map.dbf",
        "folder/image.txt",
    ]
    project = project_of(
        f"node(lambda: {values}, None, {list(written)}, name='write'),"
        f"node(read, {inputs}, 'seen', name='read')",
        {name: entry for name, (entry, _) in written.items()} | only_read,
        {f"data/{path}": "stale" for path in (*stale, "tree/was a file")},
    )
    pods = Pods(commands, project)

    pods.run(params={"day": "2nd"})

    expected = pods.kedro_run("--params", "day=2nd")
    assert seen(pods.results()) == seen(expected)
    assert seen(expected)[:3] == [
        "new",
        {"both": "2", "new": "1", "old": "stale"},
        {"deep/new": "3"},
    ]
    assert pods.results() | {"data/folder/image.txt": b"stale"} == expected
    assert files_in(pods.disks["read"]) | {"data/folder/unmatched.log": b"10"} == expected
    assert "data/folder/unmatched.log" not in files_in(pods.disks["read"])
    assert list(pods.store.glob("dag/work/*")) == []


def test_a_task_fetches_only_what_it_reads_and_the_version_of_its_own_run(project_of, commands):
    project = project_of(
        "node(lambda: [os.environ['WORD']] * 3, None, ['x', 'y', 'model'], name='write'),"
        "node(read, ['x', 'model'], 'seen', name='read'), node(print, 'y', None, name='other')",
        {"x": text("a.txt"), "y": text("a.csv"), "model": text("model.txt", versioned=True)},
        {"data/model.txt/2999-01-01T00.00.00.000Z/model.txt": "the image's"},
    )
    pods = Pods(commands, project, storage={"keep_days": 0})

    for key in ("first", "second"):
        pods.task("write", key, env={"WORD": key})
    pods.task("read", "first")

    on_disk = files_in(pods.disks["read"])
    assert seen(on_disk) == ["first", "first"]
    assert "data/a.csv" not in on_disk
    assert not (pods.store / "dag/results").exists()


def test_writers_of_one_database_take_turns_and_each_try_starts_afresh(project_of, commands):
    frame = "lambda: __import__('pandas').DataFrame({'n': [%d]})"
    project = project_of(
        f"node({frame % 1}, None, 't', name='a'), node({frame % 2}, None, 'u', name='b'),"
        "node(lambda t, u: [*map(int, [t.n[0], u.n[0]])], ['t', 'u'], 'seen', name='read')",
        {"t": table("t"), "u": table("u")},
        {"conf/base/credentials.yml": {"db": {"con": "sqlite:///data/x.db"}}},
    )
    pods = Pods(commands, project)

    # Saving fails if the table exists, so the second try must not see what the first one wrote.
    for task in ("a", "b", "b", "read"):
        pods.task(task)

    assert pods.workflow.tasks["b"].upstream == ["a"]
    assert seen(pods.results()) == [1, 2]
    kept = sqlite3.connect(pods.store / "dag/results/run/data/x.db")
    assert kept.execute("select t.n, u.n from t, u").fetchall() == [(1, 2)]
    kept.close()


@pytest.fixture
def named_parts(project_of):
    return project_of(
        "node(lambda: dict.fromkeys(os.environ['PARTS'], 'x'), None, 'parts', name='write'),"
        "node(read, 'parts', 'seen', name='read')",
        {"parts": parts("parts")},
    )


def test_a_repeated_task_leaves_no_part_of_its_earlier_try(named_parts, commands):
    pods = Pods(commands, named_parts)

    for names in ("ab", "bc"):
        pods.task("write", env={"PARTS": names})
    pods.task("read")

    assert seen(pods.results()) == [{"b": "x", "c": "x"}]
    assert pods.results().keys() == {"data/parts/b", "data/parts/c", "data/seen.json"}


def test_a_repeated_task_spares_another_tasks_result_in_its_folder(project_of, commands):
    project = project_of(
        "node(lambda: [dict.fromkeys(os.getenv('PARTS'), ''), 1], None, ['parts', 'n'], name='a'),"
        "node(repr, 'n', 'summary', name='b')",
        {"parts": parts("report"), "summary": text("report/summary")},
    )
    pods = Pods(commands, project)

    for task, names in (("a", "pq"), ("b", ""), ("a", "qr")):
        pods.task(task, env={"PARTS": names})

    assert pods.results().keys() == {"data/report/q", "data/report/r", "data/report/summary"}


def test_files_arrive_wherever_a_runs_parameters_put_them(project_of, commands):
    project = project_of(
        "node(lambda: ['new', 'new', 1], None, ['daily', 'part', 'done'], name='write'),"
        "node(read, ['done', 'reported', 'region'], 'seen', name='read')",
        {
            "daily": text("sales/${runtime_params:day}.txt"),
            "reported": text("sales/${runtime_params:report_day}.txt"),
            "part": text("${runtime_params:region,eu}/two"),
            "region": parts("us"),
        },
        {"data/sales/mon.txt": "stale", "data/us/one": "old"},
    )
    pods = Pods(commands, project)

    pods.run(params={"day": "mon", "report_day": "mon", "region": "us"})

    assert seen(pods.results()) == [1, "new", {"one": "old", "two": "new"}]


def test_a_file_that_a_hook_saves_is_a_result(project_of, commands):
    hooks = """
        class Hooks:
            @hook_impl
            def after_node_run(self, catalog):
                catalog.save("metrics", "good")
                catalog.save("history", "long")
    """
    catalog = {"metrics": text("metrics"), "history": text("history", versioned=True)}
    pods = Pods(commands, project_of("node(list, None, 'seen', name='a')", catalog, hooks=hooks))

    pods.run()

    assert sorted(pods.results().values()) == [b"[]", b"good", b"long"]


FAILING_UPLOAD = """
    import os
    from fsspec.implementations.local import LocalFileSystem

    def put_file(self, source, target, put=LocalFileSystem.put_file):
        if source.endswith("/z"):
            os._exit(9)
        put(self, source, target)

    LocalFileSystem.put_file = put_file
"""


def test_a_reader_never_takes_half_an_upload_or_a_stale_copy_for_the_data(named_parts, commands):
    named_parts.write("src/tiny/settings.py", FAILING_UPLOAD)
    named_parts.write("data/parts/image", "x")
    pods = Pods(commands, named_parts)

    assert pods.task("write", check=False, env={"PARTS": "az"}).status == 9
    refused = pods.task("read", check=False)
    assert refused.status == 1
    assert "'parts' is missing from this run's store" in refused.output
    assert "Clear the task 'write'" in refused.output

    pods.task("write", env={"PARTS": "b"})
    assert pods.task("write", check=False, env={"PARTS": "cz"}).status == 9
    for file in pods.store.glob("dag/work/run/files/*/*/*"):
        shutil.copy(file, pods.store / "whole")
        file.write_text("")
    assert "data/parts/b in the run's store is damaged" in pods.task("read", check=False).output

    for file in pods.store.glob("dag/work/run/files/*/*/*"):
        shutil.copy(pods.store / "whole", file)
    pods.task("read")
    assert seen(pods.results()) == [{"b": "x", "image": "x"}]


COUNTED_UPLOADS = """
    from fsspec.implementations.local import LocalFileSystem

    def put_file(self, source, target, put=LocalFileSystem.put_file):
        print("Uploading", source)
        put(self, source, target)

    LocalFileSystem.put_file = put_file
"""


def test_a_file_that_is_both_sent_and_kept_is_uploaded_once(named_parts, commands):
    named_parts.write("src/tiny/settings.py", COUNTED_UPLOADS)
    pods = Pods(commands, named_parts)

    assert pods.task("write", env={"PARTS": "a"}).output.count("Uploading") == 1
    assert pods.results() == {"data/parts/a": b"x"}


@pytest.mark.slow
@pytest.mark.parametrize("checked", [False, True])
def test_a_writer_that_the_wanted_outputs_do_not_need_is_passed_over(
    checked, project_of, commands, tmp_path
):
    project = project_of(
        "node(lambda: {'a': '1'}, None, 'unwanted', name='a'),"
        "node(lambda: {'b': '2'}, None, 'parts', name='b'), node(read, 'parts', 'seen', name='c')",
        {"unwanted": parts("parts/more"), "parts": parts("parts")},
    )
    pods = Pods(commands, project, caching={"url": f"file://{tmp_path}/savepoints"})

    pods.run(to_outputs=["seen"], checked=checked)

    assert pods.workflow.spec_of("c").fetches == {"parts": ["a", "b"]}
    assert pods.results() == pods.kedro_run("--to-outputs", "seen")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{}, {"grouping": "single"}, {"grouping": "single", "volume": {"disabled": False}}],
    ids=["apart", "one task", "no task needs the volume"],
)
def test_files_that_the_check_restores_reach_their_readers(
    settings, project_of, commands, tmp_path
):
    project = project_of(
        "node(lambda: ['new', 'v', {'a': '1'}], None, ['x', 'model', 'parts'], name='write'),"
        "node(read, ['x', 'model', 'parts', 'params:n'], 'seen', name='read')",
        {"x": text("x"), "model": text("m", versioned=True), "parts": parts("p", overwrite=True)},
        {"data/x": "stale", "data/p/old": "stale"},
        parameters={"n": 1},
    )
    pods = Pods(commands, project, caching={"url": f"file://{tmp_path}/savepoints"}, **settings)
    cached = {"cache": True, "checked": True}
    pods.run("first", **cached)

    (busy,) = pods.run("second", params={"n": 2}, **cached)

    assert seen(pods.results("second")) == ["new", "v", {"a": "1"}, 2]
    assert len(pods.results("second")) == len(pods.results("first")) == 4
    assert busy == pods.tasks[-1]
    assert len(list(tmp_path.glob("savepoints/*/nodes/*/*"))) == 3
    assert pods.run("third", params={"n": 2}, **cached) == []


@pytest.mark.slow
def test_verify_lets_the_files_travel_too(named_parts):
    named_parts.edit("src/tiny/nodes.py", "os.environ['PARTS']", "'ab'")
    named_parts.configure(grouping="none", volume={"disabled": True}, storage={"url": "s3://b/r"})

    assert "Not compared" not in named_parts.cli("verify").output


@pytest.mark.slow
@pytest.mark.extended
def test_tasks_write_one_duckdb_file_in_turn(project_of):
    entry = {"type": "ibis.TableDataset", "save_args": {"materialized": "table"}}
    entry["connection"] = {"backend": "duckdb", "database": "data/x.duckdb"}
    frame = "lambda: __import__('ibis').memtable({'n': [%d]})"
    project = project_of(
        f"node({frame % 1}, None, 't', name='a'), node({frame % 2}, None, 'u', name='b'),"
        "node(lambda t, u: int(t.union(u).n.sum().execute()), ['t', 'u'], 'seen', name='read')",
        {name: entry | {"table_name": name} for name in "tu"},
    )
    pods = Pods(in_processes(ROOT / ".venvs/ibis/bin/python"), project)

    pods.run()

    assert seen(pods.results()) == 3


@pytest.mark.slow
@pytest.mark.extended
def test_spark_inside_one_pod_writes_and_reads_local_files(project_of, commands):
    session = "__import__('pyspark.sql').sql.SparkSession.builder.getOrCreate()"
    spark = {"type": "spark.SparkDatasetV2", "filepath": "data/x"}
    project = project_of(
        f"node(lambda: {session}.range(4), None, 'x@spark', name='write'),"
        "node(lambda x: [int(x.id.sum())] * 2, 'x@pandas', ['total', 'kept'], name='middle'),"
        "node(lambda x, n: [x.count(), n], ['x@spark', 'total'], 'seen', name='read')",
        {
            "x@spark": spark | {"save_args": {"mode": "overwrite"}},
            "x@pandas": {"type": "pandas.ParquetDataset", "filepath": "data/x"},
        },
        {"data/x/part-stale.parquet": "not Parquet"},
    )
    pods = Pods(commands, project, spark={"type": "local"})

    assert len(pods.run()) == 3
    assert seen(pods.results()) == [4, 6]


def in_processes(python):
    """Like the fixture `commands`, for another environment."""

    def command(project, *arguments, **options):
        if arguments[0] != "task":
            return Project(project.path, python).cli(*arguments)
        runtime = [python, "-m", "kedro_airflow_k8s.runtime"]
        return run(*runtime, *arguments[1:], cwd=project.path, **options)

    return command
