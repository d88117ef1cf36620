"""Reads and writes the tuning file: what `tune` learned from runs about each node, and about tasks.

It lies beside the environments' folders, where no pattern of Kedro's looks. A node is known by its
name and its datasets, so one entry serves every pipeline and environment that has the node.
Keys may be added to an entry in format 1.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from kedro_airflow_k8s.config.files import ConfSource, dotted
from kedro_airflow_k8s.contract.names import TUNING_FILE, is_parameter
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.project.snapshot import Usage

FORMAT = 1


class NodeKey(NamedTuple):
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class NodeFacts(NamedTuple):
    spark: tuple[str, ...] | None = None
    """The node's inputs and outputs that held Spark values. None if no run could tell."""
    usage: Usage = Usage()
    env: str = ""
    """The Kedro environment in which the node was first seen. Another may lack the node."""


class StartUp(NamedTuple):
    seconds: float
    """What a task takes besides its nodes, with the wait for the scheduler."""
    on_cluster: bool
    """If false, the pod's and the scheduler's parts are an allowance."""


@dataclass(frozen=True)
class Tuning:
    nodes: Mapping[NodeKey, NodeFacts] = field(default_factory=dict)
    start_up: Mapping[str, StartUp] = field(default_factory=dict)
    """For each kind of task."""


_Mebibytes = Annotated[int, Field(ge=0, le=10**9)]


class _Version(BaseModel, strict=True, defer_build=True):
    format: int


class _Entry(BaseModel, defer_build=True):
    name: str
    inputs: list[str]
    outputs: list[str]
    spark: tuple[str, ...] | None = None
    seconds: Annotated[float, Field(ge=0, le=10**9)] | None = None
    peak_mib: _Mebibytes = 0
    added_mib: _Mebibytes = 0
    killed_at_mib: _Mebibytes = 0
    on_cluster: bool = False
    env: str = ""

    def facts(self) -> NodeFacts:
        usage = Usage(*(getattr(self, name) for name in Usage._fields))
        return NodeFacts(self.spark, usage, self.env)


class _StartUp(BaseModel, defer_build=True):
    seconds: Annotated[float, Field(ge=0.1, le=10**9)]
    on_cluster: bool = False


class _File(BaseModel, defer_build=True):
    nodes: list[_Entry]
    start_up: dict[str, _StartUp] = {}


def node_key(name: str, inputs: Iterable[str], outputs: Iterable[str]) -> NodeKey:
    datasets = {each for each in inputs if not is_parameter(each)}
    return NodeKey(name, tuple(sorted(datasets)), tuple(sorted(outputs)))


def read_tuning(source: ConfSource) -> Tuning:
    """The file's entries, or none if the project has no such file."""
    if (content := source.read(TUNING_FILE)) is None:
        return Tuning()
    content = content.removeprefix(BOM_UTF8)
    shown = f"{source.shown_as}/{TUNING_FILE}"
    remedy = "delete it and run `kedro airflow-k8s tune` again"
    try:
        if (version := _Version.model_validate_json(content).format) != FORMAT:
            raise PluginError(
                f"{shown} has format {version}, and this release reads format {FORMAT}. Upgrade "
                f"kedro-airflow-k8s, or {remedy}."
            )
        file = _File.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join(filter(None, [dotted(first["loc"]), first["msg"]]))
        raise PluginError(
            f"{shown} is damaged ({cause}). Restore it from version control, or {remedy}."
        ) from None
    nodes: dict[NodeKey, NodeFacts] = {}
    for entry in file.nodes:
        facts = entry.facts()
        if nodes.setdefault(node_key(entry.name, entry.inputs, entry.outputs), facts) != facts:
            raise PluginError(
                f"{shown} has two entries for the node '{entry.name}', as after a merge. Keep one "
                f"of them, or {remedy}."
            )
    start_up = {kind: StartUp(e.seconds, e.on_cluster) for kind, e in file.start_up.items()}
    return Tuning(nodes, start_up)


def tuning_text(tuning: Tuning) -> str:
    """The file's content, with a line for each node so that its changes are easy to review."""
    start_up = json.dumps(
        {kind: tuning.start_up[kind]._asdict() for kind in sorted(tuning.start_up)}
    )
    lines = ",\n".join(f"    {json.dumps(_entry(*item))}" for item in sorted(tuning.nodes.items()))
    return f'{{\n  "format": {FORMAT},\n  "start_up": {start_up},\n  "nodes": [\n{lines}\n  ]\n}}\n'


def _entry(key: NodeKey, facts: NodeFacts) -> dict[str, object]:
    """A node's entry in the file, without the keys that have their default."""
    given = {"spark": facts.spark} | facts.usage._asdict() | {"env": facts.env or None}
    return key._asdict() | {k: v for k, v in given.items() if v != Usage._field_defaults.get(k)}
