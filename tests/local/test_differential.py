"""Projects that are put together from traits get the outputs of `kedro run`, or a clear failure."""

import json
import random
import re
import shutil
import textwrap

import pytest
import yaml

from kedro_airflow_k8s.planning.modes import MODES
from tests.local.traits import TRAITS
from tests.support.project import Project

NODES = """
import importlib

def join(*values):
    return list(values)

def part(name, wiring):
    module = importlib.import_module(f"tiny.{{name}}")
    steps = [step.replace(">", ":").split(":", 1) for step in wiring.split(";")]
    for function, wires in steps:
        inputs, _, outputs = wires.rpartition(":")
        function = function.strip()
        yield node(getattr(module, function), inputs.split(), outputs.strip(), name=function)

pipeline = Pipeline([])
for name, wiring, after in {parts!r}:
    first = node(join, [f"{{each}}.out" for each in after] or None, f"{{name}}.start", name=name)
    pipeline += Pipeline([first]) + Pipeline(list(part(name, wiring)), namespace=name)
"""
SETTINGS = """
import importlib

modules = [importlib.import_module(f"tiny.{{name}}") for name in {names!r}]
HOOKS = tuple(module.Hooks() for module in modules if hasattr(module, "Hooks"))
resolvers = {{k: v for module in modules for k, v in getattr(module, "RESOLVERS", {{}}).items()}}
CONFIG_LOADER_ARGS = dict(base_env="base", default_run_env="local", custom_resolvers=resolvers)
"""


def build(folder, traits, rng):
    """A project of the traits, each in a namespace of its own and after some of those before."""
    names = [f"t{i}" for i in range(len(traits))]
    catalog, parameters, files, parts = {}, {}, {}, []
    for i, (name, trait) in enumerate(zip(names, traits, strict=True)):

        def named(value, name=name):
            return yaml.safe_load(yaml.safe_dump(value).replace("HERE", name))

        out = {"type": "json.JSONDataset", "filepath": f"data/out/{name}.json"}
        catalog |= {f"{name}.{key}": v for key, v in named(trait.catalog | {"out": out}).items()}
        parameters[name] = named(trait.parameters)
        source = "from kedro.framework.hooks import hook_impl\n" + textwrap.dedent(trait.source)
        files |= named(trait.files | {"src/tiny/HERE.py": source})
        parts.append((name, trait.wiring, rng.sample(names[:i], min(i, rng.randint(0, 2)))))
    files["src/tiny/settings.py"] = SETTINGS.format(names=names)
    source = NODES.format(parts=parts)
    return Project.create(folder, source, catalog=catalog, parameters=parameters, files=files)


def outputs(project):
    return {file.stem: json.loads(file.read_text()) for file in project.path.glob("data/out/*")}


def run_split(commands, project, mode, folder):
    copy = Project(shutil.copytree(project.path, folder))
    copy.configure(grouping=mode)
    return commands.run(copy, check=False), outputs(copy)


@pytest.mark.parametrize("name", TRAITS)
def test_a_trait_in_a_task_for_each_node(commands, tmp_path, name):
    trait = TRAITS[name]
    project = build(tmp_path / "plain", [trait], random.Random())
    outcome, got = run_split(commands, project, "none", tmp_path / "split")
    commands(project, "kedro-run")
    if trait.fails_with:
        assert (outcome.status, got) == (1, {})
        assert re.search(f"Error: .*{trait.fails_with}", outcome.output), outcome.output
        assert "Traceback" not in outcome.output
    else:
        assert outcome.status == 0, outcome.output
        assert got == outputs(project) != {}
        assert "Warning:" not in outcome.output


@pytest.mark.parametrize(
    "seed",
    [
        0,
        *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5)),
        *(pytest.param(n, marks=[pytest.mark.slow, pytest.mark.extended]) for n in range(5, 13)),
    ],
)
def test_a_random_project_in_every_grouping_mode(commands, tmp_path, seed):
    rng = random.Random(seed)
    sound = [trait for trait in TRAITS.values() if not trait.fails_with]
    failing = [trait for trait in TRAITS.values() if trait.fails_with]
    traits = rng.sample(sound, 4) + rng.sample(failing, seed % 2)
    rng.shuffle(traits)
    project = build(tmp_path / "plain", traits, rng)
    results = {mode: run_split(commands, project, mode, tmp_path / mode) for mode in MODES}
    commands(project, "kedro-run")
    expected = outputs(project)
    failure = "|".join(trait.fails_with for trait in traits if trait.fails_with)
    for mode, (outcome, got) in results.items():
        if outcome.status:
            assert failure and re.search(f"Error: .*({failure})", outcome.output), outcome.output
            # `kedro run` stops at its first exit, where tasks that do not wait for it go on.
            assert all(expected.get(name, value) == value for name, value in got.items()), mode
            assert "yesterday" not in got.values()
        else:
            assert got == expected, mode
            assert len(got) == len(traits)
