"""Finds the small pipelines that a task can import in place of the whole project."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kedro.pipeline import Pipeline

from kedro_airflow_k8s.kedro_api.nodes import wiring


def find_homes(registry: Mapping[str, Pipeline], name: str, package: Path) -> dict[str, str]:
    """For each node, a pipeline that `find_pipelines` can import alone and that holds it."""
    # A subclass, such as kedro-mlflow's, may mean something to a hook.
    if type(registry[name]) is not Pipeline or (package / "pipelines" / name).is_dir():
        return {}
    wanted = {node.name: node for node in registry[name].nodes}
    homes: dict[str, str] = {}
    typed = None
    for home in sorted(registry):
        if type(registry[home]) is Pipeline and (package / "pipelines" / home).is_dir():
            typed = typed if typed is not None else _parameter_types(registry)
            own = _parameter_types({home: registry[home]}) if typed else {}
            differing = {key.split(".")[0] for key, kind in typed.items() if own.get(key) != kind}
            for node in registry[home].nodes:
                twin = wanted.get(node.name)
                if twin and _same(node, twin) and not _reads_any(node, differing):
                    homes.setdefault(node.name, home)
    return homes


def _same(one: Any, other: Any) -> bool:
    same = all(getattr(one, key) == getattr(other, key) for key in ("tags", "confirms"))
    return same and one.func is other.func and wiring(one) == wiring(other)


def _parameter_types(pipelines: Mapping[str, Pipeline]) -> dict[str, type]:
    """Kedro turns a parameter into a model for all nodes once any loaded node asks for that."""
    try:
        from kedro.validation.type_extractor import TypeExtractor
    except ImportError:
        return {}
    logger = logging.getLogger(TypeExtractor.__module__)
    logger.disabled, was_disabled = True, logger.disabled
    try:
        return dict(TypeExtractor(dict(pipelines)).extract_types_from_pipelines())
    finally:
        logger.disabled = was_disabled


def _reads_any(node: Any, keys: set[str]) -> bool:
    read = {name.split(".")[0] for name in node.inputs}
    return any(read & {"parameters", f"params:{key}"} for key in keys)
