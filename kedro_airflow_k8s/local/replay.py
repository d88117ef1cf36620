"""Runs one node of a run in this process, with that run's inputs."""

import inspect
import os
import pdb
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import cloudpickle
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.events import parameter_digest
from kedro_airflow_k8s.errors import PluginError, raise_together
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.record.run import NodeRecord
from kedro_airflow_k8s.remote.run_catalog import RunCatalog


def load_inputs(node: Node, recorded: NodeRecord, catalog: RunCatalog) -> dict[str, object]:
    inputs, errors = {}, []
    for name in dict.fromkeys(node.inputs):
        try:
            inputs[name] = catalog.load(name, recorded)
        except PluginError as error:
            errors.append(str(error))
    raise_together(f"The inputs of '{node.name}' cannot be loaded", list(dict.fromkeys(errors)))
    return inputs


def edited_parameters(recorded: NodeRecord, inputs: dict[str, object]) -> list[str]:
    """The parameters that the node gets here with other values than in the run."""
    known = {name: was for name, was in recorded.parameters.items() if name in inputs}
    return [name for name, was in known.items() if was != parameter_digest(inputs[name])]


def replay(
    node: Node,
    inputs: dict[str, object],
    folder: Path,
    outputs: Path,
    debug: bool,
    say: Callable[[str], None],
) -> bool:
    """Run it in `folder`, and pickle its outputs. Returns whether it succeeded."""
    os.chdir(folder)
    try:
        made = node.run(inputs)
        if inspect.isgeneratorfunction(node.func):
            made = {k: list(v) if isinstance(v, Iterator) else v for k, v in made.items()}
    except Exception as error:
        traceback.print_exception(error)
        if debug:
            pdb.post_mortem(error.__traceback__)
        return False
    outputs.mkdir()
    for number, (name, value) in enumerate(made.items()):
        file = outputs / f"{slug(name)[:100]}.pkl"
        file = file.with_stem(f"{file.stem}-{number}") if file.exists() else file
        try:
            file.write_bytes(cloudpickle.dumps(value))
            say(f"Wrote '{name}' to {file}")
        except Exception as error:
            say(f"'{name}' ({type(value).__name__}) cannot be pickled: {error}")
    return True
