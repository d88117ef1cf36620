"""The payload that tells the runtime what to run. Compiled DAGs store it, so it has a version.

A field at its default is left out. A new field therefore reaches an older image only when a DAG
uses it, and the image then says that it is too old.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, TypeVar

from kedro_airflow_k8s import __version__
from kedro_airflow_k8s.errors import PluginError

FORMAT = 1
CHECK_TASK = "check_savepoints"


@dataclass(frozen=True)
class ProjectSpec:
    """What all tasks of a DAG have in common."""

    env: str
    pipeline: str
    conf_source: str | None = None
    store: str | None = None
    """`storage.url`."""
    keep_days: int = 7
    tasks: int = 0
    """How many tasks must finish before the hand-offs go; 0 if the tasks do not delete them."""
    tidy: bool = True
    """If false, the DAG's own store needs no tidying, but one that a run names still does."""
    spark_hooks: list[str] = field(default_factory=list)
    savepoints: str | None = None
    """`caching.url`."""
    lasting_volume: bool = False
    """Runs share their volume, and so the files on it."""
    tags: list[str] = field(default_factory=list)
    """The plan holds the nodes that have any of these."""
    node_hashes: str = ""
    """The plan's nodes, by `names.name_hashes`. A DAG of 1.0 lacks this."""
    resolvers: dict[str, str] = field(default_factory=dict)
    """The setting `resolvers`."""


@dataclass(frozen=True)
class TaskSpec:
    id: str
    nodes: list[str]
    spark: bool = False
    runner: str = "sequential"
    reads: dict[str, list[str]] = field(default_factory=dict)
    """Datasets from other tasks: how each is stored, and the task that writes it."""
    writes: dict[str, str] = field(default_factory=dict)
    """Datasets for other tasks: how each is stored."""
    volume: str | None = None
    """Where the run's volume is mounted."""
    sweeps: bool = False
    """This task deletes the expired hand-offs of the DAG's other runs."""
    last: bool = False
    """No task follows this one, so it may be the one that ends the run."""
    imports: list[str] = field(default_factory=list)
    """Smaller pipelines that hold all of `nodes`, provided that they give `digest`."""
    digest: str = ""
    remote: bool = False
    """It runs outside Kubernetes, and so not in an image."""
    checks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Set for CHECK_TASK alone. By task: its `nodes`, and perhaps `remote` or another `image`,
    more `ingredients` for their fingerprints, and `refusals` to cache some of them."""
    packed: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each of the project's files that `remote` tasks are sent."""
    check_variables: list[str] = field(default_factory=list)
    """Environment variables that are part of every fingerprint."""
    verdict: str = ""
    """The file in which the check says which tasks have work."""
    surveys: str = ""
    """Only fingerprint the nodes of this image, which is the one running, for the check."""


@dataclass(frozen=True)
class RunSpec:
    dag: str
    """A folder name that is unique to the DAG."""
    key: str
    """A folder name that is unique to the run. Hooks get it as `run_id`."""
    params: dict[str, Any] = field(default_factory=dict)
    store: str | None = None
    """This run's store, in place of the DAG's."""
    local: bool = False
    """The tasks share one machine's files."""
    cache: bool = False
    to_outputs: list[str] = field(default_factory=list)
    checked: bool = False
    """CHECK_TASK has left word in the run's store of which nodes have work."""


@dataclass(frozen=True)
class Payload:
    project: ProjectSpec
    task: TaskSpec
    run: RunSpec

    def encode(self) -> str:
        parts = {part.name: compact(getattr(self, part.name)) for part in fields(self)}
        return json.dumps({"format": FORMAT, **parts})


def compact(spec: Any) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    return {
        part.name: value
        for part in fields(spec)
        if (value := getattr(spec, part.name))
        != (part.default if part.default_factory is MISSING else part.default_factory())
    }


def decode(arguments: Sequence[str]) -> Payload:
    """Read a payload: JSON, or pieces of it compressed with zlib and written in base64."""
    text = "".join(arguments)
    try:
        data = json.loads(text if text.startswith("{") else zlib.decompress(base64.b64decode(text)))
        version = data.pop("format")
    except (ValueError, KeyError, zlib.error):
        raise PluginError(
            "The task's arguments are not a payload. This command is for compiled DAGs; to run a "
            "pipeline here, use `kedro airflow-k8s run-local`."
        ) from None
    if version > FORMAT:
        raise _too_old(f"reads format {FORMAT}, and the DAG uses format {version}")
    parts = {"project": ProjectSpec, "task": TaskSpec, "run": RunSpec}
    return _build(Payload, {k: _build(parts[k], v) if k in parts else v for k, v in data.items()})


Spec = TypeVar("Spec")


def _build(kind: type[Spec], values: dict[str, Any]) -> Spec:
    if unknown := values.keys() - kind.__annotations__.keys():
        raise _too_old(f"does not know the DAG's setting '{min(unknown)}'")
    return kind(**values)


def _too_old(cause: str) -> PluginError:
    return PluginError(
        f"The image is too old for this DAG: its kedro-airflow-k8s {__version__} {cause}. "
        "Rebuild the image with the version of the plugin that compiled the DAG."
    )
