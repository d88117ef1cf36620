"""Reads and restores the state of the process's global random generators."""

import importlib
import pickle
import random
import sys
from typing import Any


def generator_states() -> dict[str, object]:
    """The state of each global generator that has been imported, by its library's name."""
    states: dict[str, object] = {"Python": random.getstate()}
    if numpy := sys.modules.get("numpy.random"):
        states["NumPy"] = pickle.dumps(numpy.get_state(legacy=False))
    if torch := sys.modules.get("torch.random"):
        states["PyTorch"] = torch.get_rng_state().tolist()
    return states


def restore_generators(states: Any) -> None:
    random.setstate(states["Python"])
    if "NumPy" in states:
        importlib.import_module("numpy.random").set_state(pickle.loads(states["NumPy"]))
    if "PyTorch" in states:
        torch = importlib.import_module("torch")
        torch.set_rng_state(torch.ByteTensor(states["PyTorch"]))
