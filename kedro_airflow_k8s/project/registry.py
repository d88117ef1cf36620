"""Selects a pipeline's nodes and sub-pipelines, and explains why a project failed to load."""

import logging
import re
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from kedro_airflow_k8s.errors import PluginError, some, suggest
from kedro_airflow_k8s.kedro_api.nodes import wiring


@contextmanager
def explaining(project: Path, failure: str, check: str) -> Iterator[None]:
    """Turn whatever the project's code or files raise into a PluginError that names the place."""
    try:
        # Kedro's own use of OmegaConf raises it, and users can do nothing about it.
        warnings.filterwarnings("ignore", message="register_new_resolver")
        yield
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        cause = _cause_in(project, error)
        raise PluginError(f"{failure}: {cause}. Fix this, so that {check}.") from None


@contextmanager
def refusing_skipped_pipelines(project: Path) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", message="(?s).*'find_pipelines'")
        yield
    for warning in caught:
        text = str(warning.message)
        if skipped := re.match(r"An error occurred while importing the '(.*?)' module", text):
            places = re.findall(rf'File "{re.escape(str(project))}/(.*?)", line (\d+)', text)
            where = " ({}:{})".format(*places[-1]) if places else ""
            raise PluginError(
                f"Kedro skipped '{skipped[1]}', because importing it failed: "
                f"{text.strip().splitlines()[-1]}{where}. The DAG would lack its nodes. "
                "Fix the module, or install what it needs."
            )


def _cause_in(project: Path, error: BaseException) -> str:
    """An exception in one line, with the place in the project's code where it arose."""
    while isinstance(error, ImportError) and error.__cause__:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        f" ({Path(frame.filename).relative_to(project)}:{frame.lineno})"
        for frame in frames
        if Path(frame.filename).is_relative_to(project) and "site-packages" not in frame.filename
    ]
    return f"{type(error).__name__}: {' '.join(str(error).split())}{own[-1] if own else ''}"


def select_nodes(registry: Mapping[str, Pipeline], name: str, tags: Sequence[str]) -> list[Node]:
    if name not in registry:
        raise PluginError(f"The project has no pipeline '{name}'. {suggest(name, registry)}")
    nodes = list(registry[name].nodes)
    if not nodes:
        raise PluginError(
            f"The pipeline '{name}' has no nodes. Add some, or choose another with --pipeline."
        )
    tagged = [node for node in nodes if not tags or node.tags.intersection(tags)]
    if not tagged:
        known = {tag for node in nodes for tag in node.tags}
        raise PluginError(f"No node of '{name}' is tagged {some(tags)}. {suggest(tags[0], known)}")
    return tagged


def find_subpipelines(registry: Mapping[str, Pipeline], name: str, package: Path) -> dict[str, str]:
    """Map each node's name to a pipeline that holds it and that Kedro can import alone."""
    # A subclass, such as kedro-mlflow's, may mean something to a hook.
    if type(registry[name]) is not Pipeline or (package / "pipelines" / name).is_dir():
        return {}
    wanted = {node.name: node for node in registry[name].nodes}
    found: dict[str, str] = {}
    typed = None
    for candidate in sorted(registry):
        if type(registry[candidate]) is Pipeline and (package / "pipelines" / candidate).is_dir():
            typed = typed if typed is not None else _parameter_types(registry)
            own = _parameter_types({candidate: registry[candidate]}) if typed else {}
            differing = {key.split(".")[0] for key, kind in typed.items() if own.get(key) != kind}
            for node in registry[candidate].nodes:
                twin = wanted.get(node.name)
                if twin and _same(node, twin) and not _reads_any(node, differing):
                    found.setdefault(node.name, candidate)
    return found


def _same(one: Node, other: Node) -> bool:
    same = all(getattr(one, key) == getattr(other, key) for key in ("tags", "confirms"))
    return same and one.func is other.func and wiring(one) == wiring(other)


def _parameter_types(pipelines: Mapping[str, Pipeline]) -> dict[str, type]:
    """The parameters that Kedro converts to models, as it does if any loaded node asks."""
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


def _reads_any(node: Node, keys: set[str]) -> bool:
    read = {name.split(".")[0] for name in node.inputs}
    return any(read & {"parameters", f"params:{key}"} for key in keys)
