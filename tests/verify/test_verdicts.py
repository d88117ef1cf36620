"""`verify` passes a sound project, and names the first difference of any other with its cause."""

import re

import pytest

from tests.support.project import Project


def as_json(path, **more):
    return {"type": "json.JSONDataset", "filepath": path, **more}


@pytest.mark.slow
def test_a_sound_project_passes_with_every_kind_of_dataset(make_project, verify):
    project = make_project(
        """
        from kedro.io import AbstractDataset

        class Plot(AbstractDataset):
            def __init__(self, filepath):
                self.filepath = filepath
            def save(self, data):
                open(self.filepath, "w").write(data)
            def load(self):
                raise NotImplementedError
            def _describe(self):
                return {}

        def make(raw, word, day):
            assert word == "a, b" and len(day) == 10
            return {"p": raw, "q": word}, raw, "picture", {"n": 1}

        def chunks(parts, model, memory):
            for name, load in sorted(parts.items()):
                yield f"{load()}{model}{memory}"

        pipeline = Pipeline([
            node(make, ["raw", "params:word", "params:ds"], ["parts", "model", "plot", "memory"], name="make"),
            node(chunks, ["parts", "model", "memory"], "log", name="chunks", tags="group.b"),
            node(lambda log: (len(log), iter([])), "log", ["end", "rest"], name="end", tags="group.b"),
        ])
        """,  # noqa: E501
        catalog={
            "raw": as_json("data/01_raw/raw.json"),
            "parts": {
                "type": "partitions.PartitionedDataset",
                "path": "data/parts",
                "dataset": "json.JSONDataset",
            },
            "model": as_json("data/${now:}/model.json", versioned="${runtime_params:keep,false}"),
            "plot": {"type": "tiny.nodes.Plot", "filepath": "data/plot.png"},
            "log": {"type": "text.TextDataset", "filepath": "data/log.txt"},
        },
        config={"run_config": {"macro_params": ["ds"]}},
        files={
            "data/01_raw/raw.json": "[1]",
            "src/tiny/settings.py": """
                from datetime import datetime
                now = lambda: datetime.now().strftime("%H%M%S%f")
                CONFIG_LOADER_ARGS = {
                    "base_env": "base", "default_run_env": "local", "custom_resolvers": {"now": now}
                }
            """,
        },
    )
    result = verify(project, "--params", '{"word": "a, b", "keep": true}', status=0)

    verdict, *notes = result.stdout.splitlines()
    assert "5 of 7 datasets are the same" in verdict
    assert sorted(notes, reverse=True) == [
        "Not compared as a loaded value: 'rest': values of type list_iterator were not compared.",
        "Not compared as a loaded value: 'plot': it cannot be loaded, so its files' bytes were "
        "compared.",
    ]
    assert "kedro run: Node make started" in result.stderr and "make: succeeded" in result.stderr
    assert "Repeating" not in result.stderr and "Warning" not in result.stderr


@pytest.mark.slow
def test_differences_are_named_in_order_with_their_nodes_and_causes(make_project, verify):
    source = """
        import os, random
        from pathlib import Path
        SETTINGS, BATCH = {}, os.urandom(8).hex()

        def prepare():
            print(BATCH)
            SETTINGS["k"] = 2
            random.seed(1)
            Path("note").write_text("x")
            return 1

        pipeline = Pipeline([node(prepare, None, "ready", name="prepare")]) + Pipeline([
            node(lambda _: SETTINGS.get("k", 1), "ready", "z", name="a"),
            node(lambda _: random.random(), "ready", "y", name="b"),
            node(lambda _: [f.read_text() for f in Path().glob("note*")], "ready", "x", name="c"),
            node(lambda _: os.environ.get("RATE", "1"), "ready", "w", name="d"),
            node(lambda _: BATCH, "ready", "v", name="da"),
            node(lambda z: [z], "z", "follows", name="e"),
        ], tags="group.late")
    """
    project = make_project(source, files={"conf/local/credentials.yml": "# None yet.\n\n"})
    said = verify(project, status=1, env={"RATE": "3"}).stdout

    assert said.startswith(
        "'z' is the first dataset that differs, as written by the node 'a' in the task 'late'.\n"
        "  How: it is 2 with `kedro run`, and 1 in the plan.\n"
    )
    assert re.findall("'(.*)' differs too", said) == ["y", "x", "w", "v"]
    assert re.findall(r"Likely cause: (.*?\. .*?)(?:, | on |\. )", said) == [
        "Process state. 'prepare' changed tiny.nodes.SETTINGS",
        "A seeded generator. 'b' draws from Python's random generator",
        "A file written outside the catalog. 'prepare' writes 'note'",
        "A variable that pods lack. 'd' reads 'RATE'",
        "A value that each task makes anew. In `kedro run`",
    ]
    assert "Not compared: 'follows', made from inputs that already differ." in said
    assert "credentials.yml" not in said


@pytest.mark.slow
def test_a_value_that_is_changed_in_place_is_found(make_project, verify):
    source = """
        def make():
            shared = []
            return shared, {"inner": shared}

        pipeline = Pipeline([node(make, None, ["items", "holder"], name="make")]) + Pipeline([
            node(lambda items: items.append(1) or 0, "items", "done", name="change"),
            node(lambda holder, _: len(holder["inner"]), ["holder", "done"], "size", name="read"),
        ], tags="group.late")
    """
    by_reference = {"type": "MemoryDataset", "copy_mode": "assign"}
    project = make_project(
        source, catalog={name: dict(by_reference) for name in ("items", "holder")}
    )
    said = verify(project, status=1).stdout

    assert said.startswith("'holder' is the first dataset that differs, as read by the node 'read'")
    assert "Likely cause: A value changed in place." in said


@pytest.mark.slow
def test_settings_in_conf_local_are_found(make_project, verify):
    project = make_project(
        "pipeline = Pipeline([node(lambda rate: rate, 'params:rate', 'report', name='price')])",
        parameters="rate: 1",
        files={
            "conf/local/parameters.yml": "rate: 3",
            "conf/local/catalog.yml": {"report": as_json("data/report.json")},
        },
    )
    said = verify(project, status=1).stdout

    assert said.startswith("'params:rate' is the first dataset that differs")
    assert re.search("Likely cause: A file that pods lack.*'conf/local/parameters.yml'", said)
    assert "`kedro run` saves it, and the plan only has it in memory" in said


VARYING = """
    import uuid
    SEEN = []

    def draw():
        SEEN.append(1)
        return uuid.uuid4().hex

    pipeline = Pipeline([
        node(draw, None, "id", name="draw"),
        node(lambda id: {"id": id, "now": uuid.uuid4().hex, "seen": %s}, "id", "report", name="report", tags="group.b"),
        node(lambda report: report["id"], "report", "end", name="end", tags="group.b"),
    ])
"""  # noqa: E501


@pytest.mark.slow
def test_a_node_that_varies_by_itself_is_named_and_is_no_fault(make_project, verify):
    said = verify(make_project(VARYING % "0"), status=0).stdout

    assert re.findall("Not deterministic: the node '(.*?)'", said) == ["draw", "report"]
    assert "1 of 3 datasets are the same" in said and "Not compared" not in said


@pytest.mark.slow
def test_a_node_that_varies_hides_no_fault_after_it_or_in_its_own_output(make_project, verify):
    said = verify(make_project(VARYING % "len(SEEN)"), status=1).stdout

    assert said.startswith("'report' is the first dataset that differs")
    assert "How: at ['seen'], it is 1" in said and "tiny.nodes.SEEN" in said
    assert "Not deterministic: the node 'draw'" in said


@pytest.mark.slow
def test_nodes_that_vary_together_only_in_one_process_are_a_fault(make_project, verify):
    source = """
        import functools, uuid
        batch = functools.cache(lambda: uuid.uuid4().hex)

        pipeline = Pipeline([
            node(lambda: batch(), None, "x", name="a"),
            node(lambda _: batch(), "x", "y", name="b", tags="group.b"),
            node(lambda x, y: x == y, ["x", "y"], "matched", name="c", tags="group.b"),
        ])
    """
    said = verify(make_project(source), status=1).stdout
    assert said.startswith("'matched' is the first dataset that differs")
    assert "'a', 'b' vary together" in said and "did not cause" not in said


@pytest.mark.slow
def test_a_hooks_files_and_lost_outputs_are_listed(make_project, verify):
    settings = """
        import logging
        from kedro.framework.hooks import hook_impl

        class Audit:
            @hook_impl
            def after_pipeline_run(self):
                logging.FileHandler("info.log").close()
                open("audit.txt", "w").close()

        HOOKS = (Audit(),)
    """
    project = make_project(
        "pipeline = Pipeline([node(lambda: 1, None, 'x', name='a')])",
        catalog={"x": as_json("reports/x.json")},
        files={"src/tiny/settings.py": settings},
    )
    _, hook, lost = verify(project, status=0).stdout.splitlines()

    assert hook == "Not compared: 'audit.txt', written by a hook or on import."
    assert lost.startswith("Not kept: the files of 'x' are lost with their pods.")


@pytest.mark.slow
def test_a_failure_of_kedro_run_is_said_to_be_one(make_project, verify):
    project = make_project("pipeline = Pipeline([node(lambda: 1 / 0, None, 'x', name='a')])")
    said = verify(project, status=1).stderr

    assert "ZeroDivisionError" in said and "Running the plan" not in said
    assert "Error: `kedro run` failed" in said and "the copy lacks: .git" in said


@pytest.mark.slow
def test_a_failure_of_the_plan_is_said_to_be_one_with_its_cause(make_project, verify):
    source = """
        score = Pipeline([node(lambda model: model, "model", "scores", name="score", tags="t")])
        pipelines = {
            "__default__": Pipeline([node(lambda: 1 / 0, None, "model", name="train")]) + score,
            "score": score + Pipeline([node(lambda: 1 / 0, None, "x", name="untagged")]),
        }
    """
    files = {
        "data/06_models/model.json": "1",
        "conf/prod/catalog.yml": {"model": as_json("data/06_models/model.json")},
    }
    project = make_project(source, files=files)
    said = verify(project, "-t", "t", shared=["-p", "score", "-e", "prod"], status=1).stdout

    assert said.startswith("The plan failed where `kedro run` succeeded: in the task 'score'")
    assert "A file that pods lack. 'model' is read from 'data/06_models/model.json'" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--params", "oops"], "Write k=v"),
        (["--keep-env", "NOT_SET_HERE"], "NOT_SET_HERE is not set in this shell"),
    ],
)
def test_bad_input_gets_a_clear_error(make_project, verify, arguments, message):
    said = verify(make_project(), *arguments, status=2).stderr
    assert message in said and "Traceback" not in said


@pytest.mark.slow
@pytest.mark.extended
def test_the_example_passes_with_no_warning(tmp_path, verify):
    result = verify(Project.example(tmp_path / "flights"), status=0)

    assert re.match(r".*: (\d+) of \1 datasets are the same.*\n$", result.stdout), result
    assert "Warning" not in result.stderr


@pytest.mark.slow
def test_a_failure_in_a_session_that_a_node_opens_is_put_in_that_nodes_task(make_project, verify):
    project = make_project(
        """
        import os
        from kedro.framework.session import KedroSession

        def outer():
            with KedroSession.create() as session:
                session.run(pipeline_name="inner")
            return 1

        pipeline = Pipeline([node(outer, None, "out", name="outer")])
        inner = Pipeline([node(lambda: os.environ["ONLY_HERE"], None, "x", name="inner")])
        """,
        files={
            "src/tiny/pipeline_registry.py": """
                from tiny.nodes import inner, pipeline

                def register_pipelines():
                    return {"__default__": pipeline, "inner": inner}
            """
        },
    )
    result = verify(project, status=1, env={"ONLY_HERE": "1"})

    assert "in the task 'outer', at the node 'inner'" in result.stdout
    assert "Traceback" not in result.stdout and "ONLY_HERE" in result.stdout
