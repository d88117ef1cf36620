"""Hand-offs that fail, that come from elsewhere, or that are large."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.handoffs import read_value, write_value
from tests.support.processes import environment, free_port, run, started, wait_until
from tests.support.project import Project
from tests.support.tasks import payload_of, run_task

WRITE = {"id": "write", "nodes": ["write"], "writes": {"x": "memory"}}


def read_back(folder, value):
    write_value(str(folder), value)
    return read_value(str(folder))


def test_an_output_that_is_an_iterator_stays_what_it_is(commands, make_project):
    source = """
        import io
        def render(): return io.BytesIO(b"a\\nb\\n")
        def pair(): return zip("ab", [1, 2])
        def show(buffer, pairs): print("got", type(buffer).__name__, type(pairs).__name__)
        pipeline = Pipeline([
            node(render, None, "buffer"),
            node(pair, None, "pairs"),
            node(show, ["buffer", "pairs"], None),
        ])
    """
    project = make_project(source)
    # Kedro 1.0 takes any iterator for a generator's chunks.
    (expected,) = (line for line in commands(project, "kedro-run").output.split("\n") if line)
    assert expected in ("got BytesIO zip", "got bytes tuple")
    for mode in ("single", "none"):
        project.configure(grouping=mode)
        assert expected in commands.run(project).output


def test_nodes_of_one_task_run_in_the_order_of_kedro_run(commands, make_project):
    source = """
        def note(name):
            return lambda log, *_: log.append(name) or print("got", log) or 1
        pipeline = Pipeline([
            node(list, None, "log", name="open"),
            node(lambda: 1, None, "one", name="one"),
            node(abs, "one", "two", name="two"),
            node(note("late"), ["log", "two"], "a", name="a", tags="group.both"),
            node(note("early"), "log", "b", name="b", tags="group.both"),
        ])
    """
    project = make_project(
        source, catalog={"log": {"type": "MemoryDataset", "copy_mode": "assign"}}
    )
    assert "got ['early', 'late']" in commands(project, "kedro-run").output
    assert "got ['early', 'late']" in commands.run(project).output


def test_a_change_in_the_writers_task_reaches_readers_without_an_edge(commands, make_project):
    source = """
        pipeline = Pipeline([
            node(lambda: [], None, "x", name="build", tags="group.train"),
            node(lambda x: x.append("fit"), "x", None, name="fit", tags="group.train"),
            node(lambda x: print("got", x), "x", None, name="report"),
        ])
    """
    project = make_project(source, catalog={"x": {"type": "MemoryDataset", "copy_mode": "assign"}})
    assert "got ['fit']" in commands(project, "kedro-run").output
    assert "got ['fit']" in commands.run(project).output


@pytest.mark.slow
def test_a_retried_node_starts_from_the_value_before_its_own_change(make_project):
    source = """
        import os
        def fit(model):
            model.extend(os.environ["STEPS"])
            return 1
        pipeline = Pipeline([
            node(list, None, "x", name="write"),
            node(fit, "x", "done", name="fit"),
            node(lambda model, _: print("got", model), ["x", "done"], None, name="read"),
        ])
    """
    project = make_project(source, catalog={"x": {"type": "MemoryDataset", "copy_mode": "assign"}})
    reads = {"x": ["memory", "write"]}
    fit = {"id": "fit", "nodes": ["fit"], "reads": reads, "writes": {"done": "memory"}}
    read = {"id": "read", "nodes": ["read"], "reads": reads | {"done": ["memory", "fit"]}}
    run_task(project, WRITE)
    run_task(project, fit | {"runner": "parallel"}, variables={"STEPS": "a"})
    run_task(project, fit, variables={"STEPS": "b"})
    assert "got ['b']" in run_task(project, read).stdout
    run_task(project, fit, variables={"STEPS": ""})
    assert "got []" in run_task(project, read).stdout


@pytest.mark.slow
def test_an_outage_of_the_store_is_called_an_outage(make_project):
    source = """
        import pathlib, time
        def write():
            pathlib.Path("started").touch()
            while not pathlib.Path("down").exists():
                time.sleep(0.05)
            return [1]
        pipeline = Pipeline([node(write, None, "x", name="write")])
    """
    project, port = make_project(source), free_port()
    url = f"http://127.0.0.1:{port}"
    payload = payload_of(project, WRITE, store="s3://outage/runs", tasks=2)
    command = [sys.executable, "-m", "kedro_airflow_k8s.runtime", payload]
    variables = {"AWS_ENDPOINT_URL": url, "AWS_MAX_ATTEMPTS": 1}
    with started(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port) as server:
        create = ["curl", "-s", "--noproxy", "*", "-X", "PUT", f"{url}/outage"]
        wait_until(lambda: not run(*create, check=False).returncode, "the stand-in for S3")
        with started(*command, cwd=project.path, env=variables, stdout=subprocess.PIPE) as task:
            wait_until((project.path / "started").exists, "the node to start")
            server.kill()
            server.wait()
            project.write("down", "")
            printed = task.communicate(timeout=600)[0].decode().splitlines()
    (error,) = (line for line in printed if line.startswith("Error: "))
    assert error.startswith("Error: The run's store is out of reach")
    assert "After an outage, retry the task" in error


def test_a_values_own_error_is_not_blamed_on_the_store(make_project):
    source = """
        class Handle:
            def __reduce__(self): raise OSError("the device is closed")
        pipeline = Pipeline([node(Handle, None, "x", name="write")])
    """
    output = run_task(make_project(source), WRITE, check=False).stdout
    assert "cannot be serialised: the device is closed" in output
    assert "Traceback" not in output


@pytest.mark.slow
def test_an_ibis_query_fails_in_its_writer(tmp_path):
    source = """
        import ibis
        def write(): return ibis.duckdb.connect().create_table("t", {"a": [1, 2]}).limit(1)
        pipeline = Pipeline([node(write, None, "x", name="write")])
    """
    project = Project(Project.create(tmp_path, source).path, environment("ibis") / "bin/python")
    result = run_task(project, WRITE, check=False)
    assert result.returncode == 1
    assert "'x' goes to another task" in result.stdout
    assert "Ibis connection of this process. Keep its writer and readers" in result.stdout


def test_only_code_is_refused_from_another_python(tmp_path):
    for name, value in (("data", [1, len]), ("code", [lambda: 1])):
        write_value(str(tmp_path / name), value)
        record = json.loads((tmp_path / name / "value.json").read_text())
        assert record["python"] == "{}.{}".format(*sys.version_info)
        (tmp_path / name / "value.json").write_text(json.dumps(record | {"python": "3.9"}))
    assert read_value(str(tmp_path / "data")) == [1, len]
    with pytest.raises(PluginError, match=r"holds code .* from Python 3\.9"):
        read_value(str(tmp_path / "code"))


@pytest.mark.slow
def test_code_from_a_real_other_python_is_refused(tmp_path):
    script = "import sys; from kedro_airflow_k8s.runtime.handoffs import *; "
    writer, reader = (environment(name) / "bin/python" for name in ("newest", "oldest"))
    run(writer, "-c", script + "write_value(sys.argv[1], lambda: 1)", tmp_path)
    result = run(reader, "-c", script + "read_value(sys.argv[1])()", tmp_path, check=False)
    assert result.returncode == 1
    assert "from Python 3.14, which Python 3.10 here cannot run" in result.stderr


def texts(rows, dtype):
    return pd.Series([f"é {i:030d}" if i % 9 else None for i in range(rows)], dtype=dtype)


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]"])
@pytest.mark.slow
def test_a_frame_with_strings_is_written_without_a_second_copy(tmp_path, dtype):
    frame = pd.concat([pd.DataFrame({"s": texts(250_000, dtype), "n": 1.0})] * 2)
    size = frame.memory_usage(deep=True).sum()
    default = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(default)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        write_value(str(tmp_path), frame)
        extra = tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(default)
    assert extra < 0.15 * size
    pd.testing.assert_frame_equal(read_value(str(tmp_path)), frame)


def test_large_arrays_keep_their_values_order_and_identity(tmp_path):
    cube = np.arange(6_000_000).reshape(100, 200, 300)
    words = np.asfortranarray(texts(30_000, object).to_numpy().reshape(100, 300))
    arrays = [cube.transpose(1, 2, 0)[::2], cube.astype("datetime64[s]"), words]
    *got, again = read_back(tmp_path, [*arrays, words])
    for copy, array in zip(got, arrays, strict=True):
        np.testing.assert_array_equal(copy, array, strict=True)
        assert copy.strides == array.copy(order="K").strides
    assert again is got[-1]
