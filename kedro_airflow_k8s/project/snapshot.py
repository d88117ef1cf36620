"""A Kedro project as plain values: all that planning may know about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.varying import Variation


@dataclass(frozen=True)
class NodeSpec:
    name: str
    inputs: tuple[str, ...] = ()
    """Dataset names with their transcoding suffix; parameters are left out."""
    outputs: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    namespace: str | None = None
    confirms: tuple[str, ...] = ()
    spark_annotation: str | None = None
    """The parameter, or `return`, that is annotated as a Spark frame."""
    subpipeline: str | None = None
    """A registered pipeline that holds this very node and that Kedro can import alone."""
    signature: str = ""
    frames: tuple[tuple[str, str], ...] = ()
    """Inputs and outputs that are annotated as frames, each with `pandas` or `pyspark`."""
    not_spark: tuple[str, ...] = ()
    """Inputs and outputs that are annotated with types that have nothing to do with Spark."""


@dataclass(frozen=True)
class Graph:
    """A pipeline's nodes, in order of name, and every dataset that they touch."""

    nodes: tuple[NodeSpec, ...]
    datasets: Mapping[str, DatasetSpec]

    @cached_property
    def writers(self) -> Mapping[str, NodeSpec]:
        """The node that writes each dataset, by the name without its transcoding suffix."""
        return {base_name(name): node for node in self.nodes for name in node.outputs}


Seen = Mapping[str, tuple[str, ...]]
"""For each node that a run has shown, by name, its inputs and outputs that held Spark values."""


class Usage(NamedTuple):
    """What runs measured of a node."""

    seconds: float | None = None
    """None until it has run to its end."""
    peak_mib: int = 0
    """The most memory that its whole process held."""
    added_mib: int = 0
    """The part of that which the node added, less its imports."""
    killed_at_mib: int = 0
    """The most memory that a pod had when it ran out in this node."""
    on_cluster: bool = False
    """Whether it has run to its end on a cluster, and not just in `run-local`."""


Absence = Literal["left out", "not found", "outside", "behind a link"]


@dataclass(frozen=True)
class MissingInput:
    """A local file that the pipeline reads, and that the image will not have."""

    file: DatasetSpec
    pattern: str
    """Its path, as .dockerignore would name it."""
    absence: Absence
    writer: str | None = None
    """Another pipeline that writes it."""


@dataclass(frozen=True)
class MissingConfiguration:
    files: tuple[str, ...]
    differences: tuple[str, ...]
    """The datasets, parameters and other keys that it changes. With none, Kedro needs `files`."""


@dataclass(frozen=True)
class ImageProblems:
    """How the project's image will differ from what it should hold."""

    configuration: MissingConfiguration | None = None
    inputs: tuple[MissingInput, ...] = ()
    secrets: tuple[str, ...] = ()
    """The credentials files in it that spell out a secret."""
    credentials: frozenset[str] = frozenset()
    """The names that the datasets use, and that no credentials file in it has."""


@dataclass(frozen=True)
class Snapshot:
    project_name: str
    package_name: str
    env: str
    pipeline: str
    graph: Graph
    conf_source: str | None = None
    """Set only when the project's own setting was overridden."""
    commit: str = "unknown"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Only those that the settings expose, by dotted name."""
    entries_without_defaults: Mapping[str, DatasetSpec] = field(default_factory=dict)
    """The datasets whose place a run can change, with placeholders where a default stood."""
    writing_pipelines: Mapping[str, str] = field(default_factory=dict)
    """For each dataset that any of the project's pipelines writes, one of those."""
    written_as: Mapping[str, str] = field(default_factory=dict)
    """If assets trigger the DAG, the writer's name for each input that has another there."""
    credentials: frozenset[str] = frozenset()
    """The names that any catalog entry uses, also outside the pipeline."""
    hooks: Mapping[str, bool] = field(default_factory=dict)
    """Each hook class of the project, and whether it starts Spark in every session."""
    tags: tuple[str, ...] = ()
    """The graph holds the nodes that have any of these."""
    seeds: tuple[str, ...] = ()
    """The hooks and imports that seed a global random generator, in words."""
    resolvers: Mapping[str, Variation] = field(default_factory=dict)
    """The project's own resolvers that its configuration uses."""
    lacks_kedro_mlflow: bool = False
    """The project has kedro-mlflow's settings, but the package is not installed here."""
    mlflow: Mapping[str, Any] | None = None
    """The project's kedro-mlflow settings, if it has any and the package is installed."""
    spark_conf: Mapping[str, object] = field(default_factory=dict)
    """The project's spark.yml, if a dataset depends on how Spark is set up."""
    env_variable: str | None = None
    """KEDRO_ENV, which the project's code may have read when it was imported."""
    outer_conf_source: str | None = None
    """The configuration's folder, if it is on this machine but outside the project."""
    image: ImageProblems = ImageProblems()
    seen: Seen = field(default_factory=dict)
    """From the tuning file, as are the next two."""
    usage: Mapping[str, Usage] = field(default_factory=dict)
    start_up: Mapping[str, float] = field(default_factory=dict)
    """For each kind of task, the seconds that one takes besides its nodes."""

    def without_defaults(self, dataset: DatasetSpec) -> DatasetSpec:
        """The dataset as any run may have it. A file that belongs to an entry stays as it is."""
        is_entry = self.graph.datasets.get(dataset.name) == dataset
        return self.entries_without_defaults.get(dataset.name, dataset) if is_entry else dataset

    def writers_name(self, dataset: DatasetSpec) -> str:
        name = base_name(dataset.name)
        return self.written_as.get(name, name)
