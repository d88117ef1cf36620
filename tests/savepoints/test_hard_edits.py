"""After an edit that is hard to see, the outputs are those of a fresh `kedro run`."""

import json
import os
import random
import shutil
import textwrap

import pytest
import yaml

from tests.savepoints.edits import EDITS
from tests.support.project import Project

HEAD = "from kedro.framework.hooks import hook_impl\nfrom kedro.pipeline import node\n"
ONE_NODE = "\nNODES = [node(f, INPUTS, 'out', name='f')]"
EVERYDAY = ("a constant in a query", "a prompt in Markdown", "a parameter that a hook reads")


class Projects:
    """One project that keeps savepoints from edit to edit, and a fresh one to compare it with."""

    def __init__(self, commands, folder, names):
        self._commands, self._folder = commands, folder
        self.numbers = dict.fromkeys(names, 1)

    def run_and_compare(self, grouping):
        shutil.rmtree(self._folder / "fresh", ignore_errors=True)
        (cached, variables), (fresh, _) = self._write("cached"), self._write("fresh")
        caching = {"enabled": True, "url": str(self._folder / "savepoints")}
        cached.configure(grouping=grouping, caching=caching)
        outcome = self._commands.run(cached, env=variables)
        self._commands(fresh, "kedro-run", env=variables)
        got, expected = (
            {file.name: file.read_text() for file in each.path.glob("data/out/*")}
            for each in (cached, fresh)
        )
        assert got == expected, outcome.output
        return outcome, got

    def _write(self, folder):
        catalog, parameters, files, variables, hooks = {}, {}, {}, {}, []
        modules = [f"e{i}" for i in range(len(self.numbers))]
        for module, (name, number) in zip(modules, self.numbers.items(), strict=True):
            edit = EDITS[name]

            def filled(value, module=module, number=number):
                text = json.dumps(value).replace("HERE", module).replace("EDIT", str(number))
                return json.loads(text)

            source = textwrap.dedent(edit.source) + ("" if "NODES" in edit.source else ONE_NODE)
            source = HEAD + source.replace("INPUTS", repr(list(edit.inputs) or None))
            out = {"type": "json.JSONDataset", "filepath": "data/out/HERE.json"}
            catalog |= filled({f"HERE.{k}": v for k, v in (edit.catalog | {"out": out}).items()})
            parameters[module] = filled(edit.parameters)
            files |= filled(edit.files | {"src/tiny/HERE.py": source})
            variables |= filled(edit.variables)
            hooks += [module] * ("class Hooks" in source)
        files["src/tiny/settings.py"] = "".join(
            [*(f"import tiny.{name}\n" for name in hooks), "HOOKS = (",
             *(f"tiny.{name}.Hooks()," for name in hooks), ")"]
        )  # fmt: skip
        source = f"from tiny import {', '.join(modules)}\npipeline = " + " + ".join(
            f"Pipeline({name}.NODES, namespace={name!r})" for name in modules
        )
        for old in (self._folder / folder).glob("data/e*/part-*"):
            old.unlink()
        options = {"catalog": yaml.safe_dump(catalog), "parameters": parameters, "files": files}
        return Project.create(self._folder / folder, source, **options), variables


@pytest.mark.parametrize(
    "name", [n if n in EVERYDAY else pytest.param(n, marks=pytest.mark.slow) for n in EDITS]
)
def test_an_edit_is_seen_and_then_saved(commands, tmp_path, name):
    projects = Projects(commands, tmp_path, [name])
    _, before = projects.run_and_compare("single")
    projects.numbers[name] = 2
    assert projects.run_and_compare("single")[1] != before
    outcome, _ = projects.run_and_compare("single")
    assert not outcome.ran or "in place" in name or "module variable" in name, outcome.output


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("SAVEPOINT_SEEDS", "6"))))
def test_random_hard_edits_never_give_a_stale_result(commands, tmp_path, seed):
    rng = random.Random(seed)
    projects = Projects(commands, tmp_path, rng.sample(sorted(EDITS), 4))
    for _ in range(7):
        projects.run_and_compare(rng.choice(["none", "memory", "single"]))
        # A number that comes again undoes an edit.
        projects.numbers[rng.choice(sorted(projects.numbers))] = rng.randint(1, 3)


LAZY = """
    import pathlib
    def make(n):
        pathlib.Path("side.txt").write_text(f"n={{n}}")
        return {{"p": f"n={{n}}"}}
    def select(parts): return {select}
    def report(chosen): return [{read}, "v1"]
    pipeline = Pipeline([
        node(make, "params:n", "parts"),
        node(select, "parts", "chosen"),
        node(report, "chosen", "out"),
    ])
"""
PICKLE = {"chosen": {"type": "pickle.PickleDataset", "filepath": "data/chosen.pkl"}}


@pytest.mark.parametrize(
    ("select", "read", "stored"),
    [
        ("dict(parts)", "chosen['p']()", {}),
        ("dict(parts)", "chosen['p']()", PICKLE),
        ("'/'.join(['data', 'parts', 'p'])", "open(chosen).read()", {}),
        ("'side' + '.txt'", "open(chosen).read()", {}),
    ],
    ids=["loaders", "pickled loaders", "a dataset's path", "a file outside the catalog"],
)
def test_a_value_never_reads_the_files_of_another_run(
    commands, cached_project, select, read, stored
):
    parts = {"type": "partitions.PartitionedDataset", "path": "data/parts"}
    catalog = stored | {
        "parts": parts | {"dataset": "text.TextDataset"},
        "out": {"type": "json.JSONDataset", "filepath": "data/out.json"},
    }
    project = cached_project(LAZY.format(select=select, read=read), catalog=catalog)
    for n in (3, 4):
        commands.run(project, "--params", f"n={n}")
    project.edit("src/tiny/nodes.py", "v1", "v2")
    for options in (["--to-outputs", "out"], []):
        commands.run(project, "--params", "n=3", *options)
        assert json.loads(project.read("data/out.json")) == ["n=3", "v2"]


@pytest.mark.slow
def test_edits_that_cannot_matter_repeat_nothing(commands, cached_project):
    source = '''
        import importlib.metadata, os, sys, tempfile
        def helper(): return 1
        def first():
            """Makes a."""
            # Spark puts a new folder on the path in every run.
            sys.path.insert(0, tempfile.mkdtemp(dir="data"))
            importlib.metadata.version("kedro")
            with tempfile.TemporaryDirectory() as second:  # not from tests
                os.makedirs(f"{second}/data")
            return 1
        def second(a, options): return a + helper()
        pipeline = Pipeline([
            node(first, None, "a", name="first"),
            node(second, dict(a="a", options="params:options"), "b", name="second"),
        ])
    '''
    hooks = """
        class Hooks:
            @hook_impl
            def after_context_created(self, context): print(context.env, context.params["seed"])
            @hook_impl
            def after_node_run(self): open("timings.csv", "a").write("1")
    """
    project = cached_project(source, hooks=hooks, parameters={"seed": 1, "options": 1})
    commands.run(project)

    project.edit("src/tiny/nodes.py", "Makes a.", "Gives a.")
    project.edit("src/tiny/nodes.py", "def first():", "# A comment.\n\n\ndef first( ):")
    for name in ("README.md", "tests/test_nodes.py", "notebooks/look.ipynb", "log"):
        project.write(name, "new")
    assert commands.run(project).ran == set()
    for old, new in (("a + helper()", "a - helper()"), ("(): return 1", "(n=2): return n")):
        project.edit("src/tiny/nodes.py", old, new)
        assert commands.run(project).ran == {"second"}
    assert commands.run(project, "--params", "options=2").ran == {"second"}
    project.write("conf/prod/.gitkeep", "")
    misses = commands(project, "-e", "prod", "run-local", "--max-workers=1").misses
    assert "the Kedro environment changed" in misses["first"]
    project.edit(
        "src/tiny/nodes.py", "\n])", "\n    node(lambda b: b, 'b', 'c', name='third'),\n])"
    )
    assert commands.run(project).ran == {"third"}


def test_a_package_from_a_folder_counts_by_its_files(commands, cached_project, tmp_path):
    info = tmp_path / "site" / "common-1.0.dist-info"
    settings = f"import sys\nsys.path.append({str(info.parent)!r})"
    project = cached_project(files={"src/tiny/settings.py": settings})
    project.write(info / "direct_url.json", '{"url": "file:///common", "dir_info": {}}')
    for checksum in "ab":
        project.write(info / "RECORD", f"common/rates.csv,sha256={checksum},1\n")
        outcome = commands.run(project)
    assert outcome.misses == {"first": "package common changed"}
