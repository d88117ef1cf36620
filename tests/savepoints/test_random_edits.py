"""Random edits to random pipelines. SAVEPOINT_SEEDS=100 tries more than the everyday few."""

import copy
import os
import random
import shutil
from dataclasses import dataclass

import pytest

from tests.support.project import Project

EDITS = ("code", "helper", "parameter", "input", "catalog", "delete", "overwrite", "undo")
# Outputs inside the project can be restored; those beside it, like a bucket's, only checked.
PLACES = ("memory", "memory", "data", "versioned", "../shared")
KNOBS = ("a", "b")


@dataclass
class Step:
    inputs: list[str]
    helper: str | None
    place: str
    code: int = 0
    indent: int = 1
    file: int = 0


@dataclass
class Model:
    """A project in which each output is a hash of all that went into it."""

    steps: dict[str, Step]
    helpers: dict[str, int]
    parameters: dict[str, int]
    inputs: dict[str, int]

    @classmethod
    def random(cls, rng):
        steps = {}
        for index in range(6):
            earlier = [f"out_{name}" for name in steps]
            outside = rng.choice(["params:model.", "raw_"]) + rng.choice(KNOBS)
            inputs = [*rng.sample(earlier, min(len(earlier), rng.randint(0, 2))), outside]
            place = rng.choice(PLACES[2:] if index == 5 else PLACES)
            steps[f"n{index}"] = Step(inputs, rng.choice([*KNOBS, None]), place)
        return cls(steps, *(dict.fromkeys(KNOBS, 0) for _ in range(3)))

    def write(self, path) -> Project:
        source = "import hashlib\nfrom tiny import helpers\n"
        source += "def mix(*parts): return [hashlib.md5(repr(parts).encode()).hexdigest()]\n"
        catalog = {"raw_{x}": {"type": "text.TextDataset", "filepath": "data/raw/{x}.txt"}}
        nodes = []
        for name, step in self.steps.items():
            helper = f"helpers.{step.helper}()" if step.helper else "0"
            source += f"def {name}(*inputs): return mix({name!r}, {step.code}, {helper}, inputs)\n"
            nodes.append(f"node({name}, {step.inputs}, 'out_{name}', name={name!r})")
            if step.place != "memory":
                catalog[f"out_{name}"] = {
                    "type": "json.JSONDataset",
                    "filepath": self._filepath(name),
                    "save_args": {"indent": step.indent},
                    "versioned": step.place == "versioned",
                }
        files = {f"data/raw/{name}.txt": f"{value:06}" for name, value in self.inputs.items()}
        files["src/tiny/helpers.py"] = "".join(
            f"def _{name}(): return {value}\ndef {name}(): return _{name}()\n"
            for name, value in self.helpers.items()
        )
        source += f"pipeline = Pipeline([{', '.join(nodes)}])"
        project = Project.create(
            path, source, catalog=catalog, parameters={"model": self.parameters}, files=files
        )
        for name in self.inputs:
            # Neither an input's size nor its time gives an edit away.
            os.utime(path / f"data/raw/{name}.txt", (0, 0))
        return project

    def outputs(self, path) -> dict:
        """The file of each stored output that a reader would load."""
        files = {
            name: path / self._filepath(name)
            for name, step in self.steps.items()
            if step.place != "memory"
        }
        return {
            n: max(f.glob("*/*.json"), default=f) if f.is_dir() else f for n, f in files.items()
        }

    def followers(self, dataset) -> set[str]:
        changed = {dataset}
        for name, step in self.steps.items():
            if changed.intersection(step.inputs):
                changed.add(f"out_{name}")
        return {name.removeprefix("out_") for name in changed - {dataset}}

    def _filepath(self, name):
        step = self.steps[name]
        return f"{step.place.replace('versioned', 'data')}/{name}-{step.file}.json"


def edited(model, edit, number, rng, path):
    """The model after the edit, and the nodes that must run if the edit says which."""
    model = copy.deepcopy(model)
    knob, outputs = rng.choice(KNOBS), model.outputs(path)
    stored = rng.choice(sorted(outputs))
    if edit == "parameter":
        model.parameters[knob] = number
        return model, model.followers(f"params:model.{knob}")
    if edit == "input":
        model.inputs[knob] = number
        return model, model.followers(f"raw_{knob}")
    if edit == "code":
        name = rng.choice(sorted(model.steps))
        model.steps[name].code = number
        return model, {name} | model.followers(f"out_{name}")
    if edit == "helper":
        model.helpers[knob] = number
    elif edit == "catalog":
        setattr(model.steps[stored], rng.choice(["indent", "file"]), number)
    elif edit == "delete":
        outputs[stored].unlink()
    else:
        outputs[stored].write_text(outputs[stored].read_text().swapcase())
    return model, None


@pytest.mark.parametrize("seed", range(int(os.environ.get("SAVEPOINT_SEEDS", "3"))))
@pytest.mark.slow
def test_after_any_edit_the_outputs_equal_those_of_a_fresh_kedro_run(
    seed, commands, tmp_path, store
):
    rng = random.Random(seed)
    path, fresh = tmp_path / "cached" / "project", tmp_path / "fresh" / "project"

    def run_and_compare(model):
        project = model.write(path)
        grouping = rng.choice(["none", "memory", "single"])
        project.configure(grouping=grouping, caching={"enabled": True, "url": str(store)})
        outcome = commands.run(project)
        shutil.rmtree(fresh.parent, ignore_errors=True)
        commands(model.write(fresh), "kedro-run")
        contents = [{n: f.read_text() for n, f in model.outputs(p).items()} for p in (path, fresh)]
        assert contents[0] == contents[1], outcome.output
        assert "No savepoint" not in outcome.output
        return outcome

    history = [Model.random(rng)]
    assert run_and_compare(history[0]).ran == set(history[0].steps)
    for number, edit in enumerate(rng.sample(EDITS, len(EDITS)), 2):
        if edit == "undo":
            earlier = [model for model in history if model != history[-1]]
            model, expected = rng.choice(earlier or history), None
        else:
            model, expected = edited(history[-1], edit, number, rng, path)
        history.append(model)
        outcome = run_and_compare(model)
        assert expected is None or outcome.ran == expected, (edit, outcome.output)
    assert run_and_compare(history[-1]).ran == set()
