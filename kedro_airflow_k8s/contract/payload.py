"""The payload, which tells the runtime what to run. Deployed DAGs write it, so it has a version.

A field at its default is left out. A new field therefore reaches an older image only when a DAG
uses it, and the image then says that it is too old.
"""

import base64
import json
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal

from kedro_airflow_k8s.contract.names import escape_dollars

PAYLOAD_FORMAT = 2
# Linux refuses an argument of 128 KiB.
ARGUMENT_BYTES = 100_000

# Where a dataset keeps its data. memory: in a MemoryDataset, which a hand-off can replace.
# process: in the dataset object or its process. data: in a file under the project's data folder.
# local: in another local file. shared: in storage that every task can reach.
Place = Literal["memory", "process", "data", "local", "shared"]


@dataclass(frozen=True)
class Record:
    """A value that can be written into a DAG file or a payload."""

    def given(self) -> dict[str, object]:
        """The fields that differ from their defaults."""
        return {
            each.name: value
            for each in fields(self)
            if (value := getattr(self, each.name))
            != (each.default if each.default_factory is MISSING else each.default_factory())
        }


@dataclass(frozen=True)
class Stored(Record):
    """How a dataset is stored. Two tasks must agree on this to share it."""

    place: Place
    versioned: bool = False


@dataclass(frozen=True, kw_only=True)
class Read(Stored):
    """A dataset that the task `producer` writes, perhaps under another name."""

    producer: str
    written_as: str | None = None


@dataclass(frozen=True)
class CodeSpec(Record):
    """The code that a DAG was compiled from: an archive, or a digest to compare the image with."""

    archive: str = ""  # the SHA-256 of the shipped code
    # By file or folder, eight characters for each of its files.
    source: dict[str, str] = field(default_factory=dict)
    configuration: dict[str, str] = field(default_factory=dict)
    credentials: list[str] = field(default_factory=list)  # patterns of files that do not count
    must_match: bool = False  # image_check: fail


@dataclass(frozen=True)
class ConnectSpec(Record):
    """How tasks use a Spark Connect server."""

    credentials: str | None = None  # they name the server; without them, the project does
    conf: dict[str, str] = field(default_factory=dict)  # it wins over the project's own
    folders: dict[str, list[str]] = field(default_factory=dict)  # by task: the server must see them


@dataclass(frozen=True)
class ProjectSpec(Record):
    """What the runtime is told in every task of a DAG."""

    env: str
    pipeline: str
    conf_source: str | None = None
    store: str | None = None  # storage.url
    keep_days: int = 7
    tasks: int = 0  # how many must finish before the hand-offs are deleted; 0 for never
    tidy: bool = True  # if false, they are deleted only from a store that the run's conf names
    spark_hooks: list[str] = field(default_factory=list)
    savepoints: str | None = None  # caching.url
    lasting_volume: bool = False  # runs share their volume, and so the files on it
    tags: list[str] = field(default_factory=list)  # the DAG runs the nodes with any of these
    env_variable: str | None = None  # Kedro's variable for the environment, as compiling saw it
    node_hashes: str = ""  # to notice nodes that the DAG lacks; not in a DAG of 1.0
    wiring_hashes: str = ""  # to notice nodes that have other inputs or outputs
    code: CodeSpec | None = None
    resolvers: dict[str, str] = field(default_factory=dict)
    credentials: list[str] = field(default_factory=list)  # the names that Airflow may supply
    store_credentials: str | None = None  # storage.credentials
    savepoints_credentials: str | None = None  # caching.credentials
    secret_params: list[str] = field(default_factory=list)  # they stay out of the run's record
    connect: ConnectSpec | None = None


@dataclass(frozen=True)
class TaskSpec(Record):
    """The nodes of one task, and the datasets that it shares with other tasks."""

    id: str = ""  # set when the task starts
    nodes: list[str] = field(default_factory=list)
    spark: bool = False
    runner: str = "sequential"
    reads: dict[str, Read] = field(default_factory=dict)
    writes: dict[str, Stored] = field(default_factory=dict)
    volume: str | None = None  # where the run's volume is mounted
    seeds: str | None = None  # it is mounted here instead: copy `volume` to it, and leave a link
    sweeps: bool = False  # it deletes the expired hand-offs of the DAG's other runs
    last: bool = False  # no task follows it, so it may be the one that ends the run
    imports: list[str] = field(default_factory=list)  # smaller pipelines that hold the nodes
    digest: str = ""  # a hash of the nodes, to check that `imports` gives the same ones
    remote: bool = False  # it runs outside Kubernetes, and so not in an image
    # With no volume, files under data/ travel through the run's store.
    sends: list[str] = field(default_factory=list)  # the datasets whose files later tasks need
    fetches: dict[str, list[str]] = field(default_factory=dict)  # by dataset: senders, in order


@dataclass(frozen=True)
class CheckedTask(Record):
    """What the check for savepoints must know about another task."""

    nodes: list[str]
    remote: bool = False
    image: str | None = None  # set if it is not the check's own
    ingredients: dict[str, str] = field(default_factory=dict)  # more for the nodes' fingerprints
    refusals: dict[str, str] = field(default_factory=dict)  # by node: why it is never cached


@dataclass(frozen=True, kw_only=True)
class CheckSpec(TaskSpec):
    """The check for savepoints, which runs no node but decides which ones have work."""

    checks: dict[str, CheckedTask]
    verdict: str = "/dev/termination-log"  # the file in which it names the tasks that have work
    packed: dict[str, str] = field(default_factory=dict)  # checksums of what remote tasks are sent
    check_variables: list[str] = field(default_factory=list)  # part of every fingerprint
    surveys: str = ""  # if set, only fingerprint the nodes of this image, the one that is running

    def verdict_for(self, busy: Collection[str]) -> str:
        """Name the tasks that have work, with a bit each: a termination message holds 4 KiB."""
        bits = sum(1 << bit for bit, task in enumerate(self.checks) if task in busy)
        return json.dumps({"format": 1, "busy": f"{bits:x}"})

    def busy_tasks(self, verdict: str) -> list[str]:
        bits = int(json.loads(verdict)["busy"], 16)
        return [task for bit, task in enumerate(self.checks) if bits >> bit & 1]


@dataclass(frozen=True)
class RunSpec(Record):
    """What the runtime is told about one run."""

    dag: str  # a folder name that is unique to the DAG
    key: str  # a folder name that is unique to the run; hooks get it as `run_id`
    params: dict[str, Any] = field(default_factory=dict)
    store: str | None = None  # this run's store, in place of the DAG's
    local: bool = False  # the tasks share one machine's files
    cache: bool = False
    to_outputs: list[str] = field(default_factory=list)
    load_versions: dict[str, str] = field(default_factory=dict)
    checked: bool = False  # the run's store says which nodes have work
    code: str = ""  # the SHA-256 of this run's shipped code, in place of the DAG's
    commit: str = ""  # that of this code, or else the DAG's
    start: str = ""  # with shipped code: a name for the moment at which the run last started
    basis: str = ""  # if the task may resume: it changes whenever a task before it runs again
    # Never set for a pod, whose payload is in its spec: a pod mounts its credentials.
    credentials: dict[str, dict[str, object]] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Payload(Record):
    project: ProjectSpec
    task: TaskSpec
    run: RunSpec

    def encode(self) -> str:
        """The payload as JSON. It holds no `$`, which Kubernetes would expand."""
        text = json.dumps({"format": PAYLOAD_FORMAT, **self.given()}, default=Record.given)
        return escape_dollars(text)

    def arguments(self) -> Sequence[str]:
        """The payload as a command's arguments: compressed and split if it is long."""
        if len(text := self.encode()) > ARGUMENT_BYTES:
            text = base64.b64encode(zlib.compress(text.encode())).decode()
        return [text[i : i + ARGUMENT_BYTES] for i in range(0, len(text), ARGUMENT_BYTES)]


@dataclass(frozen=True)
class SparkSetup(Record):
    """How the runtime sets Spark up. It is passed as JSON, in SPARK_VARIABLE."""

    format: int = 1
    conf: Mapping[str, str] = field(default_factory=dict)  # it wins over the project's own
    executor: Mapping[str, object] | None = None  # the executors' pod, if the driver starts them
    variables: Sequence[str] = ()  # environment variables that Python workers need too
    project: str | None = None  # an archive of the installed project, for machines that lack it
