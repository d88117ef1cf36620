import pytest

from kedro_airflow_k8s.kedro_api.sessions import can_import_alone

MODULE = """
    import os, sys
    from pathlib import Path
    from kedro.pipeline import Pipeline, node

    def work(*_):
        loaded = sorted(name[-1] for name in sys.modules if name.startswith("tiny.pipelines."))
        Path("{name}.txt").write_text("".join(loaded))
        return 1

    def create_pipeline():
        return Pipeline([node(work, {inputs}, "{name}", name="{name}")])
"""
REGISTRY = """
    from kedro.framework.project import find_pipelines

    def register_pipelines():
        found = find_pipelines()
        return found | {{"__default__": {whole}}}
"""
HOOKS = """
    class Hooks:
        @hook_impl
        def before_pipeline_run(self, run_params):
            assert run_params.get("pipeline_names", ["__default__"]) == ["__default__"]
"""


def two_pipelines(whole="sum(found.values())", a=None, b=None):
    return {
        "src/tiny/pipeline_registry.py": REGISTRY.format(whole=whole),
        "src/tiny/pipelines/__init__.py": "",
        "src/tiny/pipelines/a/__init__.py": a or MODULE.format(name="a", inputs=None),
        "src/tiny/pipelines/b/__init__.py": b or MODULE.format(name="b", inputs="'a'"),
    }


@pytest.mark.parametrize(
    ("whole", "lean"),
    [
        ("sum(found.values())", True),
        ("found['a'] + found['b']", False),
        ("sum(found.values()).tag('changed')", False),
    ],
)
@pytest.mark.slow
def test_a_task_imports_only_its_own_pipeline_when_that_gives_the_same_nodes(
    make_project, whole, lean
):
    project = make_project(files=two_pipelines(whole), hooks=HOOKS)
    project.configure(lean_imports=True)
    project.cli("run-local")
    expected = ("a", "b") if lean and can_import_alone() else ("ab", "ab")
    assert (project.read("a.txt"), project.read("b.txt")) == expected


def test_a_parameter_keeps_the_type_that_another_pipeline_gives_it(make_project):
    module = """
        import dataclasses, pathlib
        from kedro.pipeline import Pipeline, node

        @dataclasses.dataclass
        class Options:
            rate: int

        def work(options{annotation}):
            pathlib.Path("{name}.txt").write_text(repr(options))

        def create_pipeline():
            return Pipeline([node(work, "params:options", None, name="{name}")])
    """
    a, b = module.format(name="a", annotation=": Options"), module.format(name="b", annotation="")
    project = make_project(files=two_pipelines(a=a, b=b), parameters={"options": {"rate": 1}})
    project.configure(lean_imports=True)
    project.kedro_run()
    expected = project.read("b.txt")
    project.cli("run-local")
    assert project.read("b.txt") == expected


def test_by_default_a_task_has_the_effects_of_every_import(commands, make_project):
    project = make_project(files=two_pipelines())
    commands.run(project)
    assert project.read("b.txt") == "ab"


@pytest.mark.parametrize("whole", ["sum(found.values())", "found['a'] + found['b']"])
@pytest.mark.parametrize("error", ["RuntimeError", "ValueError"])
def test_a_hook_fires_once_and_its_error_fails_the_task(commands, make_project, whole, error):
    hooks = f"""
        class Hooks:
            @hook_impl
            def after_context_created(self): print("hook fired")
            @hook_impl
            def after_catalog_created(self): raise {error}("not today")
    """
    project = make_project(files=two_pipelines(whole), hooks=hooks)
    project.configure(lean_imports=True)
    outcome = commands.run(project, check=False)
    assert outcome.status == 1
    assert outcome.output.count("hook fired") == 1
    assert f"{error}: not today" in outcome.output
