# An Airflow DAG, compiled by kedro-airflow-k8s. Do not edit: change the project and compile again.
# manifest: {"dag_id": "flights", "format": 1, "hash": "4a8d95b86f344625.97a314e7c883.2e23", "pipeline": "__default__", "pools": {}, "scheduled": true}

CONTENT_HASH = "4a8d95b86f344625.97a314e7c883.2e23"


def workflow():
    return Workflow(
        format=2,
        # The DAG, and when it runs.
        dag=DagSettings(
            dag_id="flights",
            schedule="@weekly",
            timezone="UTC",
            start_date="2024-01-01",
            catchup=False,
            max_active_runs=1,
            description="Predicts which flights out of New York arrive late",
            doc="The Kedro pipeline `__default__` of `flights`.",
            tags=[
                "commit_sha:example",
                "generated_with_kedro_airflow_k8s:1.1.0",
                "experiment_name:flights",
            ],
            default_args={"owner": "airflow"},
        ),
        # The pods, by resource profile.
        pods={
            "__default__": Pod(
                namespace="default",
                image="flights:1.0",
                image_pull_policy="IfNotPresent",
                resources={"requests": {"cpu": "100m", "memory": "512Mi"}},
                arguments={
                    "startup_timeout_seconds": 600,
                    "startup_check_interval_seconds": 1,
                    "log_pod_spec_on_failure": False,
                },
            ),
        },
        # The tasks, by id, the pipeline's own first. TaskSpec below explains each `spec`.
        tasks={
            "kedro-pyspark-0": KedroTask(
                operator="KedroPodOperator",
                upstream=["create-spark-cluster"],
                arguments={"schedule_timeout_seconds": 86400, "trigger_rule": "always"},
                pod="__default__",
                spec=TaskSpec(
                    nodes=["sample_flights", "drop_cancelled__d2a5b670", "label", "count_delays"],
                    spark=True,
                    writes={
                        "carrier_delays@spark": Stored(place="data"),
                        "labelled": Stored(place="memory"),
                    },
                    volume="/home/kedro/data",
                    sweeps=True,
                    digest="0ad691f00d5f",
                ),
                inlets=["kedro://flights/raw_flights"],
                outlets=["kedro://flights/carrier_delays", "kedro://flights/flight_sample"],
                seeds_volume=True,
                fused=True,
            ),
            "rank-carriers": KedroTask(
                operator="KedroPodOperator",
                upstream=["kedro-pyspark-0"],
                arguments={"schedule_timeout_seconds": 86400},
                pod="__default__",
                spec=TaskSpec(
                    nodes=["rank_carriers"],
                    reads={"carrier_delays@pandas": Read(place="data", producer="kedro-pyspark-0")},
                    writes={"carriers_report": Stored(place="data")},
                    volume="/home/kedro/data",
                    digest="adc7176f1da5",
                ),
                inlets=["kedro://flights/carrier_delays", "kedro://flights/raw_airlines"],
                outlets=["kedro://flights/carriers_report"],
            ),
            "choose-carriers": KedroTask(
                operator="KedroPodOperator",
                upstream=["rank-carriers"],
                arguments={"schedule_timeout_seconds": 86400},
                pod="__default__",
                spec=TaskSpec(
                    nodes=["choose_carriers"],
                    reads={"carriers_report": Read(place="data", producer="rank-carriers")},
                    writes={"carriers": Stored(place="memory")},
                    volume="/home/kedro/data",
                    digest="74bd6991592a",
                ),
                inlets=["kedro://flights/carriers_report"],
            ),
            "summarise-weather-7f214653": KedroTask(
                operator="KedroPodOperator",
                upstream=["data_volume_init"],
                arguments={"schedule_timeout_seconds": 86400, "trigger_rule": "always"},
                pod="__default__",
                spec=TaskSpec(
                    nodes=["summarise_weather__7f214653"],
                    writes={"daily_weather@pandas": Stored(place="data")},
                    volume="/home/kedro/data",
                    digest="67c04df54b25",
                ),
                inlets=["kedro://flights/raw_weather"],
                outlets=["kedro://flights/daily_weather"],
                seeds_volume=True,
            ),
            "kedro-pyspark-1": KedroTask(
                operator="KedroPodOperator",
                upstream=[
                    "create-spark-cluster",
                    "kedro-pyspark-0",
                    "choose-carriers",
                    "summarise-weather-7f214653",
                ],
                pod="__default__",
                spec=TaskSpec(
                    nodes=["keep_carriers", "join_weather"],
                    spark=True,
                    reads={
                        "carriers": Read(place="memory", producer="choose-carriers"),
                        "daily_weather@spark": Read(
                            place="data",
                            producer="summarise-weather-7f214653",
                        ),
                        "labelled": Read(place="memory", producer="kedro-pyspark-0"),
                    },
                    writes={"model_input@spark": Stored(place="data")},
                    volume="/home/kedro/data",
                    digest="13befe6efbdd",
                ),
                inlets=["kedro://flights/daily_weather"],
                outlets=["kedro://flights/model_input"],
                fused=True,
            ),
            "modelling-split": KedroTask(
                operator="KedroPodOperator",
                upstream=["kedro-pyspark-1"],
                pod="__default__",
                spec=TaskSpec(
                    nodes=["modelling.split"],
                    reads={"model_input@pandas": Read(place="data", producer="kedro-pyspark-1")},
                    writes={
                        "modelling.train": Stored(place="memory"),
                        "modelling.test": Stored(place="memory"),
                    },
                    volume="/home/kedro/data",
                    digest="8e86628e1dc6",
                ),
                inlets=["kedro://flights/holidays", "kedro://flights/model_input"],
            ),
            "modelling-train": KedroTask(
                operator="KedroPodOperator",
                upstream=["modelling-split"],
                pod="__default__",
                spec=TaskSpec(
                    nodes=["modelling.train"],
                    reads={"modelling.train": Read(place="memory", producer="modelling-split")},
                    writes={"modelling.classifier": Stored(place="data", versioned=True)},
                    volume="/home/kedro/data",
                    digest="a88672918d14",
                ),
                outlets=["kedro://flights/modelling.classifier"],
            ),
            "modelling-evaluate": KedroTask(
                operator="KedroPodOperator",
                upstream=["modelling-split", "modelling-train"],
                pod="__default__",
                spec=TaskSpec(
                    nodes=["modelling.evaluate"],
                    reads={
                        "modelling.classifier": Read(
                            place="data",
                            versioned=True,
                            producer="modelling-train",
                        ),
                        "modelling.test": Read(place="memory", producer="modelling-split"),
                    },
                    volume="/home/kedro/data",
                    last=True,
                    digest="3abcd2a054a7",
                ),
                inlets=["kedro://flights/modelling.classifier"],
                outlets=["kedro://flights/metrics"],
            ),
            "create_pipeline_storage": DagTask(operator="EmptyOperator"),
            "data_volume_init": DagTask(
                operator="EmptyOperator",
                upstream=["create_pipeline_storage"],
            ),
            "create-spark-cluster": DagTask(
                operator="EmptyOperator",
                upstream=["data_volume_init"],
            ),
            "delete-spark-cluster": DagTask(
                operator="EmptyOperator",
                upstream=["kedro-pyspark-0", "kedro-pyspark-1"],
            ),
            "delete_pipeline_storage": DagTask(
                operator="EmptyOperator",
                upstream=["modelling-evaluate"],
            ),
            "finish_run": DagTask(
                operator="FinishRunOperator",
                upstream=["modelling-evaluate"],
                arguments={"retries": 2, "retry_delay": timedelta(seconds=10)},
            ),
            "final": DagTask(
                operator="EmptyOperator",
                upstream=["modelling-evaluate", "kedro-pyspark-0", "kedro-pyspark-1"],
            ),
        },
        # What every task is told about the Kedro project. ProjectSpec below explains it.
        project=ProjectSpec(
            env="local",
            pipeline="__default__",
            tasks=8,
            tidy=False,
            node_hashes="1186d8dc399b44e73c9f87d682b41998991de16ca2098dc1aaf5a030b339a15bbea6e6dfdea046d7df07c68ce08d7908",
            wiring_hashes="0a7cd2d54bcf22cc500e9f3b793a64477955b46593f664399698cb04a4049fcda627c7c7d91eeb1bdc38e2cef2220cce",
            code=CodeSpec(
                source={
                    "src/flights": "25d9380b33155422565df7f26b79ce0d7aec96d6939f286994fe28f09ba174e8bf90ecc0cc772413dd359124ddb67e19de25273ce4488e0ced922bda",
                },
                configuration={"conf/base": "885c0840cdd905cef2e0a4ce"},
                credentials=["conf/**/*credentials*"],
            ),
        ),
        # Where a run's parameters come from.
        parameters=Parameters(
            form={
                "kedro_params": {
                    "description": 'Kedro parameters to override in this run, as in {"model": {"lr": 0.1}}.',
                    "type": ["object", "null"],
                },
            },
        ),
        # The other settings that act in Airflow.
        features=[
            Volume(
                name="flights",
                namespace="default",
                mount_path="/home/kedro/data",
                owner=0,
                one_node=True,
                seed_image="flights:1.0",
                claim_spec={
                    "accessModes": ["ReadWriteOnce"],
                    "resources": {"requests": {"storage": "1Gi"}},
                },
                keep_days=7,
                holds_results=True,
                connection={"conn_id": "kubernetes_default"},
            ),
            Assets(),
        ],
        # The Airflow providers that this file needs, each with its oldest version.
        providers={"cncf.kubernetes": "10.5"},
    )


# ===== Support code =====
# The rest of this file builds the DAG from the values above. It is copied from kedro-airflow-k8s,
# holds nothing about this project, and changes only with the plugin's version or the features used.

import base64
import copy
import hashlib
import importlib
import inspect
import json
import math
import os
import posixpath
import re
import time
import uuid
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Any, Generic, Literal, NamedTuple, TypeVar
from urllib.parse import unquote


DATES_FORMAT = 1
DATE_NAMES = ("logical_date", "data_interval_start", "data_interval_end")
Dates = Mapping[str, datetime]  # by each of DATE_NAMES


def encode_dates(dates: Dates) -> dict[str, object]:
    return {"format": DATES_FORMAT, **{name: dates[name].isoformat() for name in DATE_NAMES}}


CHECK_TASK = "check_savepoints"
DELETE_CLUSTER = "delete-spark-cluster"
FINISH_RUN = "finish_run"
KEDRO_GROUP = "kedro"  # Airflow's task group around the tasks that run nodes
EMPTY_OPERATOR = "EmptyOperator"
SENSOR_OPERATOR = "ExternalTaskSensor"
AIRFLOW_OPERATORS = (EMPTY_OPERATOR, SENSOR_OPERATOR)  # all others are the plugin's own
FINISHED_XCOM = "kedro_finished"
PVC_XCOM = "pvc_name"
CONF_PREFIX = "kedro_"  # any other key of a run's conf is a Kedro parameter
CONF_CODE = "kedro_code"
CONF_DATES = "kedro_dates"  # also a key of an asset event's `extra`
CONF_JOB = "kedro_job"
CONF_LABELS = "kedro_labels"
CONF_LOAD_VERSIONS = "kedro_load_versions"
CONF_PARAMS = "kedro_params"
CONF_STORE = "kedro_store"
CONF_TO_OUTPUTS = "kedro_to_outputs"
JOB_COMMIT = "commit"  # in CONF_JOB: the commit of the code that CONF_CODE names
JOB_DAG = "dag"  # in CONF_JOB: the version of the DAG file that the run is for
OWN_SCHEME = "kedro://"  # of the assets that have no URL
LABEL_PREFIX = "kedro-airflow-k8s/"
DAG_LABEL = LABEL_PREFIX + "dag"
RUN_LABEL = LABEL_PREFIX + "run"
CLAIM_LABEL = LABEL_PREFIX + "claim"
DAG_ID_LABEL = LABEL_PREFIX + "dag-id"
RUN_ID_LABEL = LABEL_PREFIX + "run-id"
COMMIT_TAG = "commit_sha"
HASH_HEADING = "Content hash: "  # in the DAG's documentation
NODES_HEADING = "Kedro nodes:"  # in a fused task's documentation, before a list of them
RUNTIME = "kedro_airflow_k8s.runtime"  # deployed DAGs run these modules, so they can never move
SEEDING = RUNTIME + ".seeding"
JOB_PAYLOAD = "payload"  # the keys of those values
JOB_ENVIRONMENT = "environment"


def escape_dollars(text: str) -> str:
    """The same JSON with no `$`, which Kubernetes would expand in an argument or a variable."""
    return text.replace("$", "\\u0024")


def base_name(dataset: str) -> str:
    """The name without its transcoding suffix, which is what joins two nodes."""
    return dataset.partition("@")[0]


Manifest = dict[str, Any]
MAIN_CONTAINER = "base"
SEED_CONTAINER = "data-volume-init"
XCOM_CONTAINER = "airflow-xcom-sidecar"
# The field that tells the items of each list apart.
ITEM_KEYS = {"env": "name", "volumes": "name", "volumeMounts": "mountPath"}


def main_container(pod: Manifest) -> Manifest:
    container: Manifest = pod["spec"]["containers"][0]
    return container


def needs_images_user(pod: Manifest) -> bool:
    """Whether the task must not run as root, and leaves it to its image to name another user."""
    rules = pod["spec"].get("securityContext", {}) | main_container(pod).get("securityContext", {})
    return bool(rules.get("runAsNonRoot")) and "runAsUser" not in rules


def env_entries(values: Mapping[str, str]) -> list[Manifest]:
    """A container's `env` for these values. Kubernetes expands $(NAME), and reads $$ as $."""
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in values.items()]


def lay_over(base: Manifest, over: Manifest, keep: Collection[str] = ()) -> Manifest:
    """Merge two manifests. Lists add up, and `over` wins, except for the fields in `keep`."""

    def merge(key: str, old: object, new: object) -> object:
        if isinstance(old, dict) and isinstance(new, dict):
            return lay_over(old, new, keep)
        if not (old and isinstance(old, list) and isinstance(new, list)):
            return old if old and key in keep else new
        if key == "containers" and new:
            main, *sidecars = sorted(old, key=lambda each: each.get("name") != MAIN_CONTAINER)
            return [lay_over(main, new[0], keep), *sidecars, *new[1:]]
        if name := ITEM_KEYS.get(key):
            replaced = {item[name] for item in new}
            return [*(item for item in old if item.get(name) not in replaced), *new]
        return [*old, *(item for item in new if item not in old)]

    return base | {key: merge(key, base.get(key), value) for key, value in over.items()}


def is_same_folder(one: str, other: str) -> bool:
    return posixpath.normpath(one) == posixpath.normpath(other)


OLDEST_AIRFLOW = "2.11"
OLDEST_AIRFLOW_3 = "3.0.6"


def is_older(version: str, oldest: str) -> bool:
    found, wanted = (list(map(int, re.findall(r"\d+", each))) for each in (version, oldest))
    return found < wanted


def oldest_airflow(version: str) -> str:
    """The oldest supported release of Airflow 2 or of Airflow 3, whichever `version` is."""
    return OLDEST_AIRFLOW if is_older(version, "3") else OLDEST_AIRFLOW_3


def provider_package(provider: str) -> str:
    return "apache-airflow-providers-" + re.sub("[._]", "-", provider)


def require_versions(providers: Mapping[str, str]) -> None:
    """Say which package is missing or too old, before an import fails for that reason."""
    airflow = importlib.import_module("airflow").__version__
    needed = [("airflow", "apache-airflow", oldest_airflow(airflow))]
    needed += [(f"airflow.providers.{n}", provider_package(n), v) for n, v in providers.items()]
    for module, package, oldest in needed:
        try:
            version = getattr(importlib.import_module(module), "__version__", oldest)
        except ModuleNotFoundError:
            version = None
        if version is None or is_older(version, oldest):
            raise ImportError(
                f"This DAG needs {package}{oldest and f'>={oldest}'}, and Airflow has "
                f"{version or 'none'}. Install it wherever Airflow runs."
            )


def date_macros(moment: datetime, dag_id: str, task_id: str) -> dict[str, object]:
    """The values of Airflow's date macros for a first run that is triggered at `moment`."""
    return {
        **dict.fromkeys(DATE_NAMES, moment),
        "ds": f"{moment:%Y-%m-%d}",
        "ds_nodash": f"{moment:%Y%m%d}",
        "ts": moment.isoformat(),
        "ts_nodash": f"{moment:%Y%m%dT%H%M%S}",
        "ts_nodash_with_tz": re.sub("[-:]", "", moment.isoformat()),
        "task_instance_key_str": f"{dag_id}__{task_id}__{moment:%Y%m%d}",
        **{f"prev_{date}_success": None for date in ("start_date", "end_date")},
        **{f"prev_data_interval_{end}_success": None for end in ("start", "end")},
    }


def parameter_at(params: object, dotted: str) -> object:
    """The value of `a.b`, or None."""
    for key in dotted.split("."):
        params = params.get(key) if isinstance(params, Mapping) else None
    return params


def merge_params(into: dict[str, Any], overrides: Mapping[str, Any], dotted: bool = True) -> None:
    """Lay `overrides` over `into`. At the top level, the key `a.b` means `b` inside `a`."""
    for key, value in overrides.items():
        head, dot, rest = key.partition(".") if dotted else (key, "", "")
        if dot or isinstance(value, dict):
            if not isinstance(into.get(head), dict):
                into[head] = {}
            merge_params(into[head], {rest: value} if dot else value, dotted=bool(dot))
        else:
            into[head] = value


NAME_HASH_LENGTH = 8


def digest(value: object, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def plan_part(content_hash: str) -> str:
    """The part of a DAG's hash that no edit changes unless it changes a task or a setting."""
    return content_hash.partition(".")[0]


def store_folder(name: str, *owners: str) -> str:
    """The folder of a DAG in the store, or with the DAG's id as `owners`, that of a run."""
    return f"{re.sub('[^A-Za-z0-9]+', '-', name)[:60]}-{digest([*owners, name], 12)}"


def name_hashes(names: Iterable[str]) -> str:
    """A set of names in a few characters each, for `not_among`."""
    return "".join(sorted(digest(name, NAME_HASH_LENGTH) for name in names))


def not_among(names: Iterable[str], hashes: str) -> list[str]:
    known = {hashes[i : i + NAME_HASH_LENGTH] for i in range(0, len(hashes), NAME_HASH_LENGTH)}
    return [name for name in names if digest(name, NAME_HASH_LENGTH) not in known]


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


EVENT_FORMAT = 1
EVENT_MARK = "@kedro-event "


def event_line(kind: str, task: str, **values: object) -> str:
    head = {"format": EVENT_FORMAT, "kind": kind, "task": task, "time": round(time.time(), 3)}
    return EVENT_MARK + json.dumps(head | values)


Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class DagSettings(Record):
    """The arguments of Airflow's DAG."""

    dag_id: str
    schedule: str | Sequence[str] | None  # a cron line, or the URIs of assets
    timezone: str
    start_date: str
    catchup: bool
    max_active_runs: int
    end_date: str | None = None
    description: str | None = None
    doc: str = ""
    tags: Sequence[str] = ()
    default_args: Arguments = field(default_factory=dict)
    arguments: Arguments = field(default_factory=dict)

    @property
    def commit(self) -> str:
        tags = (tag.partition(":") for tag in self.tags)
        return next((value for name, _, value in tags if name == COMMIT_TAG), "")

    def without_commit(self) -> "DagSettings":
        return replace(self, tags=[t for t in self.tags if not t.startswith(f"{COMMIT_TAG}:")])


@dataclass(frozen=True)
class Pod(Record):
    """The pod of the tasks that have one resource profile and one pod template."""

    namespace: str = ""
    image: str = ""
    image_pull_policy: str = ""
    resources: Manifest = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    manifest: Manifest = field(default_factory=dict)  # the pod's other fields
    template: str | None = None
    arguments: Arguments = field(default_factory=dict)  # for KubernetesPodOperator
    disruption_retries: int = 3
    on_oom: Mapping[str, float | str] = field(default_factory=dict)  # `factor` and `max`
    profile: str = ""  # with `on_oom`: the name of the setting to raise

    def whole_manifest(self) -> Manifest:
        """A new Kubernetes manifest with all of these fields."""
        container = {
            "name": MAIN_CONTAINER,
            "image": self.image,
            "imagePullPolicy": self.image_pull_policy,
            "env": env_entries(self.env),
            **({"resources": self.resources} if self.resources else {}),
        }
        pod = {"metadata": {"labels": dict(self.labels)}, "spec": {"containers": [container]}}
        return copy.deepcopy(lay_over(pod, self.manifest))


@dataclass(frozen=True)
class DagTask(Record):
    """One Airflow task."""

    operator: str
    upstream: Sequence[str] = ()
    group: str | None = None
    arguments: Arguments = field(default_factory=dict)  # for the operator


@dataclass(frozen=True, kw_only=True)
class KedroTask(DagTask):
    """An Airflow task that runs Kedro nodes."""

    group: str | None = KEDRO_GROUP
    pod: str | None = None  # a key of Workflow.pods
    spec: TaskSpec
    inlets: Sequence[str] = ()
    outlets: Sequence[str] = ()
    seeds_volume: bool = False  # it first copies the image's data folder to the volume
    fused: bool = False  # its id does not say which nodes it has
    resumes: bool = True  # a retry may leave out the nodes that have finished


@dataclass(frozen=True)
class Parameters(Record):
    """Where a run's Kedro parameters and environment variables come from."""

    macro_params: Mapping[str, str] = field(default_factory=dict)  # Jinja, by parameter
    variables_params: Sequence[str] = ()
    env_vars: Sequence[str] = ()
    exposed_params: Sequence[str] = ()
    form: Mapping[str, Arguments] = field(default_factory=dict)  # Airflow's trigger form


@dataclass(frozen=True, kw_only=True)
class Feature(Record):
    """The settings of something that only some DAGs have."""

    extension: str  # the class that applies them in Airflow


AnyFeature = TypeVar("AnyFeature", bound=Feature)


@dataclass(frozen=True)
class Workflow(Record):
    format: int
    dag: DagSettings
    pods: Mapping[str, Pod]
    tasks: Mapping[str, DagTask]
    project: ProjectSpec
    parameters: Parameters = field(default_factory=Parameters)
    features: Sequence[Feature] = ()
    pools: Mapping[str, int] = field(default_factory=dict)  # each with its number of slots
    providers: Mapping[str, str] = field(default_factory=dict)  # each with its oldest version

    def feature(self, kind: type[AnyFeature]) -> AnyFeature | None:
        return next((each for each in self.features if isinstance(each, kind)), None)

    def kedro_task(self, task_id: str) -> KedroTask:
        task = self.tasks[task_id]
        assert isinstance(task, KedroTask)
        return task

    def spec_of(self, task_id: str) -> TaskSpec:
        return replace(self.kedro_task(task_id).spec, id=task_id)

    def pod_of(self, task_id: str) -> Pod:
        return self.pods[self.kedro_task(task_id).pod or ""]


@dataclass(frozen=True, kw_only=True)
class Volume(Feature):
    """The PVC that holds the project's data folder during a run."""

    extension: str = "RunVolume"
    name: str  # the PVC's name, or its prefix if each run creates its own
    namespace: str
    mount_path: str
    owner: int | None  # unset leaves `fsGroup` out
    one_node: bool  # the pods that mount it must share a Kubernetes node
    seed_image: str
    link_target: str | None = None  # set if tasks seed it in their own containers
    claim_spec: Manifest | None = None  # unset for a PVC that exists already
    keep_days: int = 0
    holds_results: bool = False  # it is kept after a successful run too
    connection: Arguments = field(default_factory=dict)  # for KubernetesHook

    def claim_name(self, run_label: str) -> str:
        return f"{self.name}.{run_label}" if self.claim_spec else self.name

    def set_owner(self, pod: Manifest) -> None:
        fields: Manifest = {} if self.owner is None else {"fsGroup": self.owner}
        if not self.claim_spec:
            # Otherwise the kubelet would change the group of all its files at each pod's start.
            fields["fsGroupChangePolicy"] = "OnRootMismatch"
        if fields:
            pod["spec"]["securityContext"] = fields | pod["spec"].get("securityContext", {})


@dataclass(frozen=True, kw_only=True)
class Assets(Feature):
    """The assets whose URI is a URL. All other URIs end in their dataset's name."""

    extension: str = "AssetEvents"
    names: Mapping[str, str] = field(default_factory=dict)  # of those that this project declares
    datasets: Mapping[str, str] = field(default_factory=dict)  # of those that the DAG writes


def mount_claim(pod: Manifest, volume: Volume, claim: str, seed_image: str | None) -> None:
    """Give the pod the run's PVC. With `seed_image`, it first copies that image's data to it."""
    spec, container = pod["spec"], main_container(pod)
    mounts = container.setdefault("volumeMounts", [])
    # A pod template may have mounted the claim itself.
    own = next((m for m in mounts if is_same_folder(m["mountPath"], volume.mount_path)), None)
    if own:
        data = {key: own[key] for key in ("name", "subPath", "subPathExpr") if key in own}
    else:
        data = {"name": claim_volume(spec.setdefault("volumes", []), claim)}
        if not (seed_image and volume.link_target):
            mounts.append(data | {"mountPath": volume.mount_path})
    if volume.link_target:
        # Later tasks too, since a first one may pass on a path in which the link is resolved.
        mounts.append(data | {"mountPath": volume.link_target})
    volume.set_owner(pod)
    if volume.one_node:
        label = {CLAIM_LABEL: digest([claim], 12)}
        pod["metadata"]["labels"] |= label
        rules = spec.setdefault("affinity", {}).setdefault("podAffinity", {})
        rules.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(
            {"labelSelector": {"matchLabels": label}, "topologyKey": "kubernetes.io/hostname"}
        )
    if seed_image and not volume.link_target:
        copied = ["imagePullPolicy", "resources", "securityContext"]
        copied += ["env", "envFrom"] if "subPathExpr" in data else []
        seeder = {
            **{key: copy.deepcopy(container[key]) for key in copied if key in container},
            "name": SEED_CONTAINER,
            "image": seed_image,
            "args": ["python", "-m", SEEDING, volume.mount_path, "/mnt/kedro-volume"],
            "volumeMounts": [data | {"mountPath": "/mnt/kedro-volume"}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        spec.setdefault("initContainers", []).insert(0, seeder)


def claim_volume(volumes: list[Manifest], claim: str) -> str:
    """Add the PVC to `volumes` unless it is there: a pod that names it twice never starts."""
    for volume in volumes:
        if volume.get("persistentVolumeClaim", {}).get("claimName") == claim:
            return str(volume["name"])
    name = "kedro-storage" if any(v["name"] == "storage" for v in volumes) else "storage"
    volumes.append({"name": name, "persistentVolumeClaim": {"claimName": claim}})
    return name


WORKFLOW = workflow()
require_versions(WORKFLOW.providers)

import airflow
import pendulum
import tenacity
from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from airflow.providers.cncf.kubernetes.triggers.pod import KubernetesPodTrigger
from airflow.providers.cncf.kubernetes.utils.pod_manager import PodManager
from jinja2 import Environment
from kubernetes.client import ApiClient, CoreV1Api, V1ObjectMeta, V1Pod, V1ResourceRequirements
from kubernetes.client.rest import ApiException
from kubernetes.utils import parse_quantity
from urllib3.exceptions import HTTPError


Answer = TypeVar("Answer")


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        if error.status not in statuses:
            raise


def with_retries(call: Callable[..., Answer], *args: object, **kwargs: object) -> Answer:
    """Call the API server, and again for about a minute while it is busy or out of reach."""

    def is_transient(error: BaseException) -> bool:
        is_busy = isinstance(error, ApiException) and error.status in (429, 500, 502, 503, 504)
        return is_busy or isinstance(error, HTTPError)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=tenacity.wait_exponential(max=15) + tenacity.wait_random(0, 1),
        stop=tenacity.stop_after_attempt(8),
        reraise=True,
    )
    return retrying(call, *args, **kwargs)


# The reasons that a kubelet or a controller gives for a pod that it has evicted.
EVICTION_REASONS = re.compile(
    r"Evicted|Preempt\w+|Terminated|\w*Shutdown|Node(Lost|Affinity)|OutOf.+|UnexpectedAdmissionError"
)
STARTING = ("ContainerCreating", "PodInitializing")


class Ending(NamedTuple):
    cause: Literal["disrupted", "out of memory", "failed"]
    detail: str  # what Kubernetes says, as a sentence
    note: str = ""  # what the container says: the Kedro node that it was in, and any error


def exit_code(pod: V1Pod, container: str) -> int | None:
    """The container's exit code, or None if it has not ended."""
    for status in pod.status.container_statuses or ():
        if status.name == container and status.state.terminated:
            return int(status.state.terminated.exit_code)
    return None


def has_ended(pod: V1Pod) -> bool:
    return pod.status.phase in ("Succeeded", "Failed")


def waiting_reason(pod: V1Pod) -> str:
    """What holds a pending pod back. Empty if nothing does, or if nothing is known yet."""
    if pod.status.phase != "Pending":
        return ""
    for condition in pod.status.conditions or ():
        if (condition.type, condition.status) == ("PodScheduled", "False"):
            return str(condition.message or condition.reason).partition(" preemption: ")[0]
    for status in (pod.status.init_container_statuses or []) + (
        pod.status.container_statuses or []
    ):
        if (waiting := status.state.waiting) and waiting.reason not in STARTING:
            return f"{waiting.reason}: {waiting.message}"
    return ""


def ending_of(pod: V1Pod, container: str, is_gone: bool = False) -> Ending | None:
    """Why the pod did not succeed. None if nothing is wrong with it.

    Exit code 137 alone says nothing: a pod that was pre-empted has it too.
    """
    status = pod.status
    own = (each for each in status.container_statuses or () if each.name == container)
    ended = {s.name: s.state.terminated for s in (*(status.init_container_statuses or ()), *own)}
    failed = [(name, state) for name, state in ended.items() if state and state.exit_code]
    name, state = min(failed, key=lambda each: each[0] != container, default=(container, None))
    subject = f"The pod {pod.metadata.name}"
    subject += f" on the cluster node {pod.spec.node_name}" if pod.spec.node_name else ""
    whose = "" if name == container else f" of its container {name}"
    code = f"exit code {state.exit_code} ({state.reason}){whose}" if state else ""
    note, suffix = (state and state.message) or "", f", and ended with {code}." if code else "."
    marks = ("DisruptionTarget", "TerminationTarget")  # the second is Kueue's
    targets = [c for c in status.conditions or () if c.type in marks and c.status == "True"]
    said = next(iter(targets), status)
    why = ": ".join(filter(None, [said.reason, said.message])).strip().rstrip(".")
    # After a signal the runtime exits with 128 or more, so a lower code is the task's own failure.
    was_stopped = not state or state.exit_code >= 128
    if re.search(r"exceed\w* [^.]*limit", why) or status.reason == "DeadlineExceeded":
        return Ending("failed", f"{subject} went over its own limit ({why}){suffix}", note)
    if was_stopped and (targets or EVICTION_REASONS.fullmatch(status.reason or "")):
        return Ending("disrupted", f"{subject} was evicted ({why}){suffix}", note)
    if state and state.reason == "OOMKilled" and name == container:
        return Ending("out of memory", f"{subject} ran out of memory{suffix}", note)
    if was_stopped and (is_gone or pod.metadata.deletion_timestamp):
        return Ending("disrupted", f"{subject} was deleted{suffix}", note)
    if state:
        return Ending("failed", f"{subject} ended with {code}.", note)
    if reason := waiting_reason(pod):
        return Ending("failed", f"{subject} did not start: {reason}")
    return Ending("failed", f"{subject} failed: {why}.") if status.phase == "Failed" else None


try:
    from airflow.sdk import DAG, Asset, BaseOperator, Context, Param, TaskGroup, Variable
except ImportError:
    from airflow.datasets import Dataset as Asset
    from airflow.models import DAG, BaseOperator, Param, Variable
    from airflow.utils.context import Context
    from airflow.utils.task_group import TaskGroup


try:
    from airflow.sdk.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowRescheduleException,
        AirflowSkipException,
    )
except ImportError:
    from airflow.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowRescheduleException,
        AirflowSkipException,
    )


try:
    from airflow.providers.standard.operators.empty import EmptyOperator
except ImportError:
    from airflow.operators.empty import EmptyOperator


try:
    from airflow.sdk.log import mask_secret
except ImportError:
    try:
        from airflow.sdk.execution_time.secrets_masker import mask_secret
    except ImportError:
        from airflow.utils.log.secrets_masker import mask_secret


@cache
def is_airflow_3() -> bool:
    return not is_older(airflow.__version__, "3")


@cache
def inlets_are_safe() -> bool:
    """Airflow 3 before 3.1.5 deactivates an asset that is only an inlet, then fails its task."""
    return not is_airflow_3() or not is_older(airflow.__version__, "3.1.5")


def can_reschedule() -> bool:
    """Whether a task that is not a sensor may ask to be started again.

    Early releases of Airflow 3 start it at once, and can take the first process's end for its own.
    """
    return not is_airflow_3() or not is_older(airflow.__version__, "3.1.8")


def task_states(context: Context) -> dict[str, str]:
    run_id, instance = context["run_id"], context["ti"]
    if is_airflow_3():
        return dict(instance.get_task_states(dag_id=instance.dag_id, run_ids=[run_id])[run_id])
    return {each.task_id: each.state for each in context["dag_run"].get_task_instances()}


def skip_task(task_id: str, context: Context) -> None:
    """Skip a later task. Call it last: on Airflow 3 it ends this task, as a success."""
    if is_airflow_3():
        try:
            from airflow.sdk.exceptions import DownstreamTasksSkipped
        except ImportError:
            from airflow.exceptions import DownstreamTasksSkipped
        raise DownstreamTasksSkipped(tasks=[task_id])
    from airflow.models.skipmixin import SkipMixin

    SkipMixin().skip(context["dag_run"], None, [context["dag"].get_task(task_id)])


def short_hash(*parts: str) -> str:
    return digest(parts, 12)


def run_labels(context: Context) -> dict[str, str]:
    """The labels by which a run finds its pods, PVC and clusters again."""
    dag_id = context["dag"].dag_id
    return {DAG_LABEL: short_hash(dag_id), RUN_LABEL: short_hash(dag_id, context["run_id"])}


def run_ids(context: Context) -> dict[str, str]:
    """The DAG's and the run's id, for people who look at a PVC or a cluster."""
    return {DAG_ID_LABEL: context["dag"].dag_id, RUN_ID_LABEL: context["run_id"]}


def raw_conf(context: Context) -> dict[str, Any]:
    return dict(getattr(context.get("dag_run"), "conf", None) or {})


def run_conf(context: Context) -> dict[str, Any]:
    """The run's conf, with the trigger form's booleans as booleans."""
    conf = raw_conf(context)
    form = context["dag"].params
    for key, value in conf.items():
        # Airflow 2's form sends an optional boolean as text.
        is_field = value in ("true", "false") and key in form
        if is_field and "boolean" in form.get_param(key).schema.get("type", ()):
            conf[key] = value == "true"
    return conf


def job_conf(context: Context) -> dict[str, Any]:
    """What `run-once` and PipelineJob have noted in the run's conf."""
    job = raw_conf(context).get(CONF_JOB)
    return job if isinstance(job, dict) else {}


def load_versions(conf: dict[str, Any]) -> dict[str, str]:
    given = conf.get(CONF_LOAD_VERSIONS) or {}
    if not (isinstance(given, dict) and all(isinstance(each, str) for each in given.values())):
        raise AirflowFailException(
            f"In the run's conf, {CONF_LOAD_VERSIONS} must map datasets' names to their versions."
        )
    return given


def variable(name: str) -> str:
    value = Variable.get(name, None)
    if value is None:
        raise AirflowFailException(f"The Airflow Variable {name!r} does not exist. Create it.")
    return str(value)


CHECKED = "already_checked"  # the provider's label for a pod that no later try may follow


class KedroPodManager(PodManager):
    def __init__(self, operator: KubernetesPodOperator, **kwargs: object) -> None:
        super().__init__(operator.client, **kwargs)
        self.kube_client: CoreV1Api = operator.client
        self.own_container = operator.base_container_name
        self.operator = operator
        self.seen: dict[str, V1Pod] = {}
        self.deleted: dict[str, Ending | None] = {}
        self.waiting_for = ""
        self.follows_log = False

    def run_pod_async(self, pod: V1Pod, **kwargs: object) -> V1Pod:
        """Create the pod. While the namespace's quota is full, wait as for a cluster node."""
        deadline = time.monotonic() + self.operator.startup_timeout_seconds
        while True:
            try:
                # The provider would log a pod that the API refuses, with the values of Variables.
                create = self.kube_client.create_namespaced_pod
                created = create(pod.metadata.namespace, pod, **kwargs)
                self.seen[pod.metadata.name] = created
                return created
            except ApiException as error:
                if not (full := re.search(r'exceeded quota: [^"]*', str(error.body))):
                    raise
                if time.monotonic() > deadline or can_never_fit(full[0]):
                    raise AirflowException(
                        f"The namespace {pod.metadata.namespace} has no room for the pod: "
                        f"{full[0]}. Raise the quota, or ask for less."
                    ) from None
                self.note_waiting(full[0])
                time.sleep(2)

    def read_pod(self, pod: V1Pod) -> V1Pod:
        self.seen[pod.metadata.name] = found = super().read_pod(pod)
        self.note_waiting(waiting_reason(found))
        return found

    def note_waiting(self, reason: str) -> None:
        if reason != self.waiting_for:
            self.waiting_for = reason
            self.log.info("%s", event_line("pod_waiting", self.operator.task_id, reason=reason))

    def delete_pod(self, pod: V1Pod) -> None:
        with suppress(ApiException, HTTPError):
            self.deleted[pod.metadata.name] = self.ending(pod.metadata.name, pod.metadata.namespace)
        super().delete_pod(pod)

    def ending(self, name: str, namespace: str) -> Ending | None:
        """Why the pod ended. If this task deleted it, the answer is from just before that."""
        if name in self.deleted:
            return self.deleted[name]
        with ignoring(404):
            self.seen[name] = with_retries(self.kube_client.read_namespaced_pod, name, namespace)
            return ending_of(self.seen[name], self.own_container)
        if name in self.seen:
            return ending_of(self.seen[name], self.own_container, is_gone=True)
        return Ending("disrupted", f"The pod {name} was deleted.")

    def await_others_end(self, namespace: str, selector: str, may_reattach: bool) -> None:
        """Delete the task's earlier pods and wait for them, except one that will be followed."""
        deadline = time.monotonic() + self.operator.startup_timeout_seconds
        while True:
            pods = with_retries(
                self.kube_client.list_namespaced_pod, namespace, label_selector=selector
            )
            alive = [
                each.metadata
                for each in pods.items
                if not has_ended(each)
                and exit_code(each, self.own_container) is None
                and (
                    each.metadata.deletion_timestamp
                    or not may_reattach
                    or CHECKED in each.metadata.labels
                )
            ]
            if not alive:
                return
            if time.monotonic() > deadline:
                raise AirflowException(
                    f"The task's earlier pod {alive[0].name} has not ended, so no other is "
                    "started. If its cluster node is gone, delete it with --force, and retry."
                )
            self.note_waiting(f"its earlier pod {alive[0].name} has not ended yet")
            for each in (each for each in alive if not each.deletion_timestamp):
                with ignoring(404):
                    with_retries(self.kube_client.delete_namespaced_pod, each.name, namespace)
            time.sleep(1)

    def fetch_container_logs(self, pod: V1Pod, container_name: str, **kwargs: object) -> object:
        """Read a sidecar's log without following it, as it may never end."""
        if container_name != self.own_container:
            starters = {each.name: each for each in self.read_pod(pod).spec.init_containers or ()}
            if container_name not in starters:
                self.await_own_container(pod)
            if container_name not in starters or starters[container_name].restart_policy:
                kwargs["follow"] = False
        self.follows_log = container_name == self.own_container and bool(kwargs.get("follow"))
        try:
            return super().fetch_container_logs(pod, container_name, **kwargs)
        finally:
            self.follows_log = False

    def container_is_running(self, pod: V1Pod, container_name: str) -> bool:
        # A log ends a moment before the status says so. The provider would then sleep for a
        # second, and repeat the last lines.
        if self.follows_log:
            self.poll(pod, self.is_done, seconds=2)
        return bool(super().container_is_running(pod, container_name))

    def _log_message(self, message: str, *args: object, **kwargs: object) -> None:
        # The provider prints the marks of a fold, and Airflow 3 then puts them among later lines.
        if message.startswith(("::group::", "::endgroup::")):
            self.log.info("%s", message)
        else:
            super()._log_message(message, *args, **kwargs)

    def await_pod_completion(self, pod: V1Pod, *args: object, **kwargs: object) -> V1Pod:
        """Wait for the task's container, stop its sidecars, and give its outcome as the phase."""
        pod = self.await_own_container(pod)
        if (code := exit_code(pod, self.own_container)) is None:
            return pod
        try:
            self.stop_sidecars(pod)
            # Until the pod has ended, it takes a share of the quota that the next task may need.
            if code or not self.operator.project.workflow.spec_of(self.operator.task_id).last:
                pod = self.poll(pod, has_ended, seconds=10)
        except ApiException as error:
            self.log.warning("The pod %s may still be running: %s", pod.metadata.name, error.reason)
        pod.status.phase = "Failed" if code else "Succeeded"
        return pod

    def await_own_container(self, pod: V1Pod) -> V1Pod:
        # The logs have ended, so the container is about to. The provider would look every 2 s.
        if self.is_done(pod := self.poll(pod, self.is_done, seconds=2)):
            return pod
        # Told that there is an Istio sidecar, the provider waits only for the named container.
        return super().await_pod_completion(pod, True, self.own_container)

    def is_done(self, pod: V1Pod) -> bool:
        return has_ended(pod) or exit_code(pod, self.own_container) is not None

    def stop_sidecars(self, pod: V1Pod) -> None:
        """Let the pod's deadline pass. That needs no exec, and leaves the logs of a kept pod."""
        if any(not status.state.terminated for status in pod.status.container_statuses):
            self.log.info("The task's container has ended. Stopping its sidecars.")
            passed = {"spec": {"activeDeadlineSeconds": 1}}
            self.kube_client.patch_namespaced_pod(pod.metadata.name, pod.metadata.namespace, passed)

    def poll(self, pod: V1Pod, condition: Callable[[V1Pod], bool], seconds: int) -> V1Pod:
        for _ in range(seconds * 4):
            if condition(pod := self.read_pod(pod)):
                break
            time.sleep(0.25)
        return pod


def can_never_fit(refusal: str) -> bool:
    """Whether a quota's message says that the pod alone asks for more than all of the quota."""
    asked, _, allowed = refusal.partition("used: ")
    wanted = dict(re.findall(r"([\w./-]+)=(\w+)", asked))
    limits = re.findall(r"([\w./-]+)=(\w+)", allowed.partition("limited: ")[2])
    return any(parse_quantity(wanted.get(kind, 0)) > parse_quantity(most) for kind, most in limits)


def reviewed_event(operator: KubernetesPodOperator, event: dict[str, object]) -> dict[str, object]:
    """A deferred task's event, corrected where the trigger gave up on a pod that has not failed."""
    with suppress(ApiException):
        if event["status"] in ("failed", "timeout"):
            pod = operator.hook.get_pod(event["name"], event["namespace"])
            if exit_code(pod, operator.base_container_name) == 0:
                # Newer providers go by the pod's phase, which a sidecar's failure decides too.
                return event | {"status": "success"}
            if event["status"] == "timeout" and has_time_to_start(operator, pod):
                operator.pod = pod
                operator.convert_config_file_to_dict()
                operator.invoke_defer_method()
    return event


def has_time_to_start(operator: KubernetesPodOperator, pod: V1Pod) -> bool:
    """Whether the trigger is of an older provider, and took the wait for a node for start-up."""
    if "schedule_timeout" in inspect.signature(KubernetesPodTrigger.__init__).parameters:
        return False
    since, seconds = pod.metadata.creation_timestamp, operator.schedule_timeout_seconds
    for condition in pod.status.conditions or ():
        if (condition.type, condition.status) == ("PodScheduled", "True"):
            since, seconds = condition.last_transition_time, operator.startup_timeout_seconds
    return bool((datetime.now(timezone.utc) - since).total_seconds() < seconds)


def work_of(workflow: Workflow, task_id: str) -> list[str]:
    """A task's nodes. For the check of savepoints, each node with the task that it is in."""
    task = workflow.tasks[task_id]
    if isinstance(task, KedroTask) and isinstance(task.spec, CheckSpec):
        return [f"{n} in {k}" for k, each in task.spec.checks.items() for n in each.nodes]
    return task.spec.nodes if isinstance(task, KedroTask) else []


def note_finished(workflow: Workflow, task_id: str, context: Context) -> None:
    own = {"nodes": name_hashes(work_of(workflow, task_id)), "try": uuid.uuid4().hex[:12]}
    context["ti"].xcom_push(key=FINISHED_XCOM, value=own)


def require_finished(workflow: Workflow, tasks: Iterable[str], context: Context) -> str:
    """Fail if a task succeeded without a node that it has now. Returns a digest of their tries."""
    tries = {}
    for task_id in sorted(set(tasks)):
        # There is none if the task was marked as a success, or ran under release 1.0.
        if isinstance(noted := context["ti"].xcom_pull(task_ids=task_id, key=FINISHED_XCOM), dict):
            tries[task_id] = noted["try"]
            if missed := sorted(not_among(work_of(workflow, task_id), noted["nodes"])):
                event = event_line("incomplete", context["task"].task_id, stale_task=task_id)
                context["task"].log.info("%s", event)
                raise AirflowFailException(
                    f"The task '{task_id}' succeeded before the DAG gave it "
                    f"{', '.join(map(repr, missed[:5]))}, so the run is not complete. Clear "
                    "that task with its downstream tasks, or use `kedro airflow-k8s runs retry`."
                )
    return digest(tries, 12)


def basis_of(workflow: Workflow, task_id: str, is_checked: bool, context: Context) -> str:
    """Check the tasks that this one builds on. If it may resume, return a digest of their tries."""
    task = workflow.kedro_task(task_id)
    before = {*task.upstream, *(read.producer for read in task.spec.reads.values())}
    before |= {sender for senders in task.spec.fetches.values() for sender in senders}
    before = {each for each in before if isinstance(workflow.tasks[each], KedroTask)} - {CHECK_TASK}
    resumes = task.resumes and len(task.spec.nodes) > 1
    if not resumes:
        before = {each for each in before if workflow.kedro_task(each).fused}
    if is_checked and task_id != CHECK_TASK and CHECK_TASK in workflow.tasks:
        before.add(CHECK_TASK)
    tries = require_finished(workflow, before, context)
    return tries if resumes else ""


@dataclass(frozen=True)
class Restarts:
    """What a try has been through so far. A deferred task carries it along."""

    disruptions: int = 0
    memory: dict[str, str] | None = None  # `requests` and `limits`, once they have been raised


def memory_of(resources: Manifest) -> str | None:
    """A container's memory limit, or else its request. None if it has neither."""
    limits, requests = (resources.get(bound, {}) for bound in ("limits", "requests"))
    memory: str | None = limits.get("memory") or requests.get("memory")
    return memory


def next_restart(
    so_far: Restarts, ending: Ending, pod: Pod, resources: Manifest
) -> tuple[Restarts | None, str]:
    """The state for another pod, or None for no other, and what to tell the user."""
    if ending.cause == "disrupted":
        count, most = so_far.disruptions + 1, pod.disruption_retries
        if count > most:
            return None, f"It is not started again, as `disruption_retries` is {most}."
        return replace(so_far, disruptions=count), f"Starting it again ({count} of {most})."
    if ending.cause != "out of memory":
        return None, ""
    had = {bound: own["memory"] for bound, own in resources.items() if "memory" in own}
    size = memory_of(resources)
    if not (pod.on_oom and size):
        limit = f"Its limit was {had['limits']}. " if "limits" in had else ""
        return None, f"{limit}Raise the memory of its resource profile, or set `on_oom` there."
    most_bytes, factor = parse_quantity(pod.on_oom["max"]), Decimal(str(pod.on_oom["factor"]))
    if parse_quantity(size) >= most_bytes:
        return None, f"It had {size}, and `on_oom.max` allows no more. Raise that, or use less."

    def raised(amount: str) -> str:
        mebibytes = math.ceil(parse_quantity(amount) * factor / 2**20)
        if mebibytes * 2**20 >= most_bytes:
            return str(pod.on_oom["max"])
        return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"

    memory = {bound: raised(amount) for bound, amount in sorted(had.items(), reverse=True)}
    setting = ", ".join(f"{bound}: {{memory: {amount}}}" for bound, amount in memory.items())
    return replace(so_far, memory=memory), (
        f"Starting it again with more. To start with that, set resources.{pod.profile}: "
        f"{{{setting}}}"
    )


SYNC_SECONDS = 300


def require_uploaded_version(content_hash: str, context: Context) -> None:
    """Reschedule or fail the task if this DAG file is older than the one that was uploaded."""
    own, log = plan_part(content_hash), context["task"].log
    match job_conf(context).get(JOB_DAG):
        case {"plan": plan, "replaced": replaced, "at": int(at) | float(at)} if plan != own:
            versions = f"This worker has version {own} of the DAG file, and the run is for {plan}"
        case _:
            return
    may_wait = can_reschedule() and time.time() < at + SYNC_SECONDS
    # The version before may arrive late, or be deployed again. Only waiting tells which it is.
    may_be_late = may_wait and own == replaced and not context["dag_run"].clear_number
    if not may_be_late and os.path.getmtime(context["dag"].fileloc) > at:
        log.warning("%s. The worker's arrived after the run began, so it is used.", versions)
    elif may_wait:
        log.warning("%s. Waiting for that to arrive.", versions)
        # Airflow 2 starts a task that is not a sensor again at once, whatever the date says.
        time.sleep(5)
        raise AirflowRescheduleException(datetime.now(timezone.utc) + timedelta(seconds=10))
    else:
        raise AirflowException(
            f"{versions}, which has not reached it in {time.time() - at:.0f} s. Once "
            "the file is copied to the workers, use `kedro airflow-k8s runs retry`."
        )


def read_dates(given: object) -> Dates | None:
    """The dates that `encode_dates` wrote, or None. The interval may be left out."""
    try:
        if isinstance(given, dict):
            texts = {name: given.get(name) or given["logical_date"] for name in DATE_NAMES}
            return {name: pendulum.parse(text).in_tz("UTC") for name, text in texts.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return None


def dates_in_conf(context: Context) -> Dates | None:
    conf = raw_conf(context)
    dates = read_dates(conf.get(CONF_DATES))
    if conf.get(CONF_DATES) and not dates:
        raise AirflowFailException(
            f'In the run\'s conf, {CONF_DATES} must be like {{"logical_date": "2024-03-01"}}.'
        )
    return dates


def airflows_dates(context: Context) -> Dates:
    """The dates that Airflow gave the run, or else the time of its trigger."""
    moment = context.get("logical_date") or context["dag_run"].run_after
    return {name: context.get(name) or moment for name in DATE_NAMES}


def with_dates(context: Context, dates: Dates | None) -> Context:
    """The context with the macros of these dates. With none, it gets only those that it lacks."""
    if dates is None and context.get("logical_date") is not None:
        return context
    chosen, task = dates or airflows_dates(context), context["task"]
    macros = date_macros(chosen["logical_date"], task.dag_id, task.task_id) | dict(chosen)
    changed = copy.copy(context)
    changed.update({k: v for k, v in macros.items() if v is not None or k not in context})
    return changed


AnyExtension = TypeVar("AnyExtension")


class Extension(Generic[AnyFeature]):
    """Applies one of the Workflow's features to the DAG and its tasks."""

    project: "KedroProject"

    def __init__(self, settings: AnyFeature) -> None:
        self.settings = settings

    def edit_dag(self, arguments: dict[str, Any]) -> None:
        """Change the arguments of the DAG."""

    def has_work(self, task_id: str, context: Context) -> bool:
        return True

    def needs_check(self, context: Context) -> bool:
        """Whether the check of savepoints decides what this run's tasks do."""
        return False

    def dates(self, context: Context) -> Dates | None:
        """The dates that the run is for, if they are not Airflow's."""
        return None

    def edit_run(self, run: RunSpec, task_id: str, context: Context) -> RunSpec:
        return run

    def finished(self, task_id: str, context: Context) -> None:
        """The task has succeeded, perhaps with no work."""

    def finish_run(self, context: Context) -> None:
        """All of the run's nodes have succeeded. This may be called twice."""

    def environment(self, context: Context) -> dict[str, str]:
        return {}

    def edit_pod(self, pod: Manifest, operator: BaseOperator, context: Context) -> Manifest:
        return pod

    def before_pod(self, operator: BaseOperator, context: Context) -> None:
        """Create what the task's pod needs."""

    def after_pod(self, owner: Manifest, operator: BaseOperator, context: Context) -> None:
        """Create what belongs to `owner`: the task's pod, or its SparkApplication."""

    def has_credentials(self, task_id: str) -> bool:
        return False

    def credentials(self, task_id: str) -> dict[str, dict[str, object]]:
        return {}


class KedroProject:
    """Builds each task's payload and environment at run time, to keep them out of the database."""

    def __init__(
        self, workflow: Workflow, extensions: Sequence[Extension[Any]], content_hash: str
    ) -> None:
        self.content_hash = content_hash
        self.workflow = workflow
        self.extensions = extensions
        self.bases: dict[str, str] = {}
        for extension in extensions:
            extension.project = self

    def __deepcopy__(self, memo: object) -> "KedroProject":
        return self  # Airflow copies operators, which can all go on sharing this

    def extension(self, kind: type[AnyExtension]) -> AnyExtension:
        return next(each for each in self.extensions if isinstance(each, kind))

    def has_work(self, task_id: str, context: Context) -> bool:
        if task_id != DELETE_CLUSTER:
            require_uploaded_version(self.content_hash, context)
        if isinstance(self.workflow.tasks.get(task_id), KedroTask):
            is_checked = self.is_checked(context)
            self.bases[task_id] = basis_of(self.workflow, task_id, is_checked, context)
        return all(extension.has_work(task_id, context) for extension in self.extensions)

    def is_checked(self, context: Context) -> bool:
        return any(each.needs_check(context) for each in self.extensions)

    def finished(self, task_id: str, context: Context) -> None:
        """Call it when a task has succeeded, also with no work."""
        if isinstance(self.workflow.tasks.get(task_id), KedroTask):
            note_finished(self.workflow, task_id, context)
        for extension in self.extensions:
            extension.finished(task_id, context)

    def finish_run(self, context: Context) -> None:
        """Fail unless every node has run, and then tidy up."""
        tasks = self.workflow.tasks.items()
        fused = (task_id for task_id, t in tasks if isinstance(t, KedroTask) and t.fused)
        require_finished(self.workflow, fused, context)
        for extension in self.extensions:
            extension.finish_run(context)

    def prepare_pod(self, operator: BaseOperator, context: Context) -> bool:
        """Create what the operator's pod needs. Returns false instead if the task has no work."""
        has_work = self.has_work(operator.task_id, context)
        for extension in self.extensions if has_work else ():
            extension.before_pod(operator, context)
        return has_work

    def pod_created(self, owner: Manifest, operator: BaseOperator, context: Context) -> None:
        for extension in self.extensions:
            extension.after_pod(owner, operator, context)

    def has_secrets(self, task_id: str, context: Context) -> bool:
        variables = self.workflow.parameters.variables_params or self.environment(context)
        return bool(variables) or self.has_credentials(task_id)

    def has_credentials(self, task_id: str) -> bool:
        return any(extension.has_credentials(task_id) for extension in self.extensions)

    def job_argument(self, task_id: str, context: Context) -> str:
        """The payload and environment of a Spark job, as one word that no shell alters."""
        own = self.payload(task_id, context)
        given = {k: v for each in self.extensions for k, v in each.credentials(task_id).items()}
        payload = json.loads(replace(own, run=replace(own.run, credentials=given)).encode())
        text = json.dumps({JOB_PAYLOAD: payload, JOB_ENVIRONMENT: self.environment(context)})
        argument = base64.urlsafe_b64encode(zlib.compress(text.encode())).decode()
        if given:
            mask_secret(argument)
        return argument

    def payload(self, task_id: str, context: Context) -> Payload:
        dag_id, conf = context["dag"].dag_id, run_conf(context)
        run = RunSpec(
            dag=store_folder(dag_id),
            key=store_folder(context["run_id"], dag_id),
            params=self.params(context),
            store=conf.get(CONF_STORE) or None,
            to_outputs=conf.get(CONF_TO_OUTPUTS) or [],
            load_versions=load_versions(conf),
            basis=self.bases.get(task_id, ""),
        )
        run = self.with_code(run, context)
        for extension in self.extensions:
            run = extension.edit_run(run, task_id, context)
        return Payload(self.workflow.project, self.workflow.spec_of(task_id), run)

    def with_code(self, run: RunSpec, context: Context) -> RunSpec:
        """Add the commit, and what decides which shipped code the run uses."""
        conf, code = run_conf(context), self.workflow.project.code
        ships, chosen = bool(code and code.archive), conf.get(CONF_CODE)
        if chosen is None:
            start = digest(str(getattr(context.get("dag_run"), "start_date", "")), 12)
            return replace(run, commit=self.workflow.dag.commit, start=start if ships else "")
        if not ships:
            raise AirflowFailException(
                f"The run's conf has {CONF_CODE}, but this DAG runs its image's code. Set "
                "`code.ship` and deploy it again, or start a run without that key."
            )
        if not (isinstance(chosen, str) and re.fullmatch("[0-9a-f]{64}", chosen)):
            raise AirflowFailException(
                f"In the run's conf, {CONF_CODE} must be the SHA-256 of an archive that was "
                "uploaded for this DAG: 64 hexadecimal digits."
            )
        return replace(run, code=chosen, commit=str(job_conf(context).get(JOB_COMMIT, "")))

    def dates(self, context: Context) -> Dates | None:
        """The dates that the run's conf or an asset event has given it, if any."""
        from_events = (dates for each in self.extensions if (dates := each.dates(context)))
        return dates_in_conf(context) or next(from_events, None)

    def macros(self, context: Context, dates: Dates | None) -> dict[str, str]:
        dated, texts = with_dates(context, dates), self.workflow.parameters.macro_params
        return {k: str(context["task"].render_template(text, dated)) for k, text in texts.items()}

    def render(self, text: str, context: Context, jinja: Environment | None = None) -> str:
        """Render with Airflow's Jinja, and the run's dates."""
        dated = with_dates(context, self.dates(context))
        return str(context["task"].render_template(text, dated, jinja))

    def params(self, context: Context) -> dict[str, Any]:
        """The run's Kedro parameters: macros, then Variables, then its conf. Later ones win."""
        conf, wanted = run_conf(context), self.workflow.parameters
        if not isinstance(conf.get(CONF_PARAMS) or {}, dict):
            raise AirflowFailException(f"In the run's conf, {CONF_PARAMS} must be a JSON object.")
        exposed = wanted.exposed_params
        params: dict[str, Any] = {}
        for overrides in (
            self.macros(context, self.dates(context)) if wanted.macro_params else {},
            {name: variable(name) for name in wanted.variables_params},
            {
                key: value
                for key, value in conf.items()
                # A field left empty in the trigger form keeps the image's value.
                if (value is not None if key in exposed else not key.startswith(CONF_PREFIX))
            },
            conf.get(CONF_PARAMS) or {},
        ):
            merge_params(params, overrides)
        return params

    def environment(self, context: Context) -> dict[str, str]:
        values = {name: variable(name) for name in self.workflow.parameters.env_vars}
        for extension in self.extensions:
            values |= extension.environment(context)
        return values


def asset_at(uri: str, assets: Assets | None) -> Asset:
    """The asset, or a reference if it is not this project's to name.

    Airflow 3 allows a URI one name, and fails the tasks of a DAG that declares another.
    """
    name = assets and assets.names.get(uri)
    if uri.startswith(OWN_SCHEME) or not is_airflow_3():
        return Asset(uri=uri)
    return Asset(name=name, uri=uri) if name else Asset.ref(uri=uri)


class AssetEvents(Extension[Assets]):
    """Emits an event, with the run's dates, for each dataset that a task has left current."""

    def finished(self, task_id: str, context: Context) -> None:
        task = self.project.workflow.tasks.get(task_id)
        if not (isinstance(task, KedroTask) and task.outlets):
            return
        made = self.made_by_a_partial_run(context)
        uris = [uri for uri in task.outlets if made is None or self.dataset_at(uri) in made]
        extra = {CONF_DATES: encode_dates(self.dates_of_the_data(context))}
        # A reference finds the asset under whichever name is active.
        context["ti"].task.outlets = outlets = [asset_at(uri, None) for uri in uris]
        for asset in outlets:
            context["outlet_events"][asset].extra.update(extra)

    def dataset_at(self, uri: str) -> str:
        return self.settings.datasets.get(uri) or unquote(uri.rpartition("/")[2])

    def made_by_a_partial_run(self, context: Context) -> set[str] | None:
        """With `to_outputs`, the datasets that the run is sure to leave current."""
        if not (made := set(map(base_name, run_conf(context).get(CONF_TO_OUTPUTS) or ()))):
            return None
        if self.project.payload(context["task"].task_id, context).run.cache:
            return made  # What leads to them need not be restored.
        for task in reversed(list(self.project.workflow.tasks.values())):
            # The DAG does not know which of a fused task's nodes needs what.
            if isinstance(task, KedroTask) and len(task.spec.nodes) == 1:
                own = {*map(self.dataset_at, task.outlets), *map(base_name, task.spec.writes)}
                made |= {*own, *map(base_name, task.spec.reads)} if own & made else set()
        return made

    def dates_of_the_data(self, context: Context) -> Dates:
        """The run's dates, moved to the day that its parameters name if that is another."""
        dates = self.project.dates(context) or airflows_dates(context)
        macros = self.project.workflow.parameters.macro_params
        for name in (k for k, text in macros.items() if text in ("{{ ds }}", "{{ ds_nodash }}")):
            with suppress(AttributeError, ValueError):
                day = pendulum.parse(str(parameter_at(self.project.params(context), name)))
                if days := day.toordinal() - dates["logical_date"].toordinal():
                    return {k: pendulum.instance(v).add(days=days) for k, v in dates.items()}
        return dates


class NotesItsEnd:
    """Records a task's success in `post_execute`, which Airflow calls for deferred tasks too."""

    project: KedroProject
    task_id: str

    def prepare_for_execution(self) -> BaseOperator:
        task = super().prepare_for_execution()  # type: ignore[misc]
        uris = (getattr(each, "uri", OWN_SCHEME) for each in (*task.inlets, *task.outlets))
        if is_airflow_3() and not all(uri.startswith(OWN_SCHEME) for uri in uris):
            # Airflow would fail the task if another DAG had named one of its assets first.
            task.inlets, task.outlets = [], []
        return task

    def post_execute(self, context: Context, result: object = None) -> None:
        # Airflow 3 lets a task go on after `on_kill`, and the provider then reports no failure.
        if getattr(self, "_killed", False):
            raise AirflowException("The task was stopped before its pod had succeeded.")
        super().post_execute(context, result)  # type: ignore[misc]
        self.project.finished(self.task_id, context)
        tasks = self.project.workflow.tasks
        if not (isinstance(task := tasks[self.task_id], KedroTask) and task.spec.last):
            return
        if FINISH_RUN not in tasks:
            try_to_finish_run(self.project, (), context)
        # Airflow 3 drops the result of a task that skips another.
        elif not context["task"].do_xcom_push:
            others = set(tasks[FINISH_RUN].upstream) - {self.task_id}
            if try_to_finish_run(self.project, others, context):
                skip_task(FINISH_RUN, context)


def try_to_finish_run(project: KedroProject, awaited: Collection[str], context: Context) -> bool:
    """Finish the run if the `awaited` tasks have succeeded. Returns whether that is done."""
    try:
        states = task_states(context) if awaited else {}
        if is_last := all(states.get(each) == "success" for each in awaited):
            project.finish_run(context)
    except Exception as error:
        # The task's own work has succeeded. `finish_run` tries again, or a later run sweeps.
        context["task"].log.warning("This task could not finish the run: %s", error)
        return False
    return is_last


class KedroOperator(NotesItsEnd, BaseOperator):
    """The base of the plugin's operators that start no pod."""

    def __init__(self, *, project: KedroProject, **kwargs: object) -> None:
        super().__init__(**kwargs)
        self.project = project


class FinishRunOperator(KedroOperator):
    """Finishes a run that its last task has not: two ended at once, or none had to run again."""

    def execute(self, context: Context) -> None:
        self.project.finish_run(context)


# Airflow shows these in its Rendered tab. They can hold neither a secret nor Jinja.
SHOWN_FIELDS = ("namespace", "image", "container_resources", "labels")


def pod_arguments(pod: Pod, kind: type) -> dict[str, object]:
    """The arguments of a pod's operator. Each task gets its own copy, for a policy to change."""
    if unknown := sorted(pod.arguments.keys() - argument_names(kind)):
        raise TypeError(
            f"This Airflow's cncf-kubernetes provider has no argument {', '.join(unknown)}. "
            "Upgrade the provider, or correct the profile's operator arguments and compile again."
        )
    resources = {bound: amounts.copy() for bound, amounts in pod.resources.items()}
    return {
        "namespace": pod.namespace,
        "image": pod.image,
        "container_resources": V1ResourceRequirements(**resources) if resources else None,
        "labels": dict(pod.labels),
        **pod.arguments,
    }


@cache
def argument_names(kind: type) -> set[str]:
    inits = (vars(each)["__init__"] for each in kind.__mro__ if "__init__" in vars(each))
    return {name for init in inits for name in inspect.signature(init).parameters}


def task_manifest(operator: KubernetesPodOperator, context: Context) -> Manifest:
    """The task's pod in this run: the compiled pod, a policy's changes, and the run's values."""
    project: KedroProject = operator.project
    # The provider finds a pod again by `labels`, and a pod_mutation_hook may have changed those.
    labels, operator.labels = vars(operator).setdefault("pod_labels", operator.labels), {}
    pod = replace(
        project.workflow.pod_of(operator.task_id),
        image=operator.image,
        resources=ApiClient().sanitize_for_serialization(operator.container_resources) or {},
        labels=labels | (run_conf(context).get(CONF_LABELS) or {}) | run_labels(context),
    ).whole_manifest()
    main_container(pod)["env"] += env_entries(project.environment(context))
    for extension in project.extensions:
        pod = extension.edit_pod(pod, operator, context)
    return pod


def missing_fields(given: object, kept: object, path: str = "") -> Iterator[str]:
    if isinstance(given, dict) and isinstance(kept, dict):
        for key, value in given.items():
            inner = f"{path}.{key}".lstrip(".")
            yield from missing_fields(value, kept[key], inner) if key in kept else [inner]
    elif isinstance(given, list) and isinstance(kept, list):
        for one, other in zip(given, kept, strict=True):
            yield from missing_fields(one, other, path)


def secure_xcom_sidecar(pod: V1Pod) -> None:
    """Give the provider's XCom sidecar the task's security context, for Pod Security's sake."""
    own = min(pod.spec.containers, key=lambda each: each.name != MAIN_CONTAINER)
    for sidecar in pod.spec.containers:
        if sidecar.name == XCOM_CONTAINER and not sidecar.security_context:
            sidecar.security_context = own.security_context
            runs_as_root = sidecar.image.partition(":")[0] == "alpine"
            if runs_as_root and needs_images_user(ApiClient().sanitize_for_serialization(pod)):
                sidecar.image, sidecar.image_pull_policy = own.image, own.image_pull_policy


def build_dag(
    workflow: Workflow, classes: Mapping[str, Callable[..., Any]], content_hash: str
) -> DAG:
    """Make the DAG. `classes` has the operators and extensions that the Workflow names."""
    extensions = [classes[each.extension](each) for each in workflow.features]
    project = KedroProject(workflow, extensions, content_hash)
    asset = cache(partial(asset_at, assets=workflow.feature(Assets)))
    arguments = dag_arguments(workflow, content_hash, asset)
    for extension in extensions:
        extension.edit_dag(arguments)
    operators = {}
    if workflow.pods:
        arguments.setdefault("on_failure_callback", []).append(delete_leftover_pods)
    with DAG(**arguments) as dag:
        for group, tasks in groupby(workflow.tasks.items(), lambda item: item[1].group):
            with TaskGroup(group, prefix_group_id=False) if group else nullcontext():
                for task_id, task in tasks:
                    own = operator_arguments(task, project, asset)
                    operators[task_id] = classes[task.operator](task_id=task_id, dag=dag, **own)
    for task_id, task in workflow.tasks.items():
        operators[task_id].set_upstream([operators[other] for other in task.upstream])
    # Set last, because Airflow copies the DAG's params several times into each new operator.
    dag.params.update({name: Param(None, **own) for name, own in workflow.parameters.form.items()})
    return dag


def delete_leftover_pods(context: Context) -> None:
    """Runs when a run has failed, in the process that parses DAGs."""
    tasks = (task for task in context["dag"].tasks if hasattr(task, "delete_leftovers"))
    places = {(t.kubernetes_conn_id, t.cluster_context, t.namespace): t for t in tasks}
    for task in places.values():
        task.delete_leftovers(context)


def dag_arguments(
    workflow: Workflow, content_hash: str, asset: Callable[[str], Asset]
) -> dict[str, Any]:
    dag, schedule = workflow.dag, workflow.dag.schedule
    is_cron = isinstance(schedule, str | None)
    return {
        "dag_id": dag.dag_id,
        "schedule": schedule if is_cron else [asset(uri) for uri in schedule or ()],
        "start_date": pendulum.parse(dag.start_date, tz=dag.timezone),
        "end_date": dag.end_date and pendulum.parse(dag.end_date, tz=dag.timezone),
        "catchup": dag.catchup,
        "max_active_runs": dag.max_active_runs,
        "description": dag.description,
        "doc_md": f"{dag.doc}\n\n{HASH_HEADING}`{content_hash}`",
        "tags": list(dag.tags),
        "default_args": dict(dag.default_args),
        **dag.arguments,
    }


def operator_arguments(
    task: DagTask, project: KedroProject, asset: Callable[[str], Asset]
) -> dict[str, object]:
    own: dict[str, object] = {} if task.operator in AIRFLOW_OPERATORS else {"project": project}
    if isinstance(task, KedroTask):
        # As an inlet, a reference fails its task if no DAG declares the asset.
        inlets = [a for a in map(asset, task.inlets) if isinstance(a, Asset) and inlets_are_safe()]
        own |= {"inlets": inlets, "outlets": [*map(asset, task.outlets)]}
        if task.fused:
            own["doc_md"] = f"{NODES_HEADING}\n" + "".join(f"\n- `{n}`" for n in task.spec.nodes)
    return {**own, **task.arguments}


EXPIRES = LABEL_PREFIX + "expires"
QUOTA_SECONDS = 60


class RunVolume(Extension[Volume]):
    """Gives the run's PVC to the pods that need it."""

    def claim_name(self, context: Context) -> str:
        return self.settings.claim_name(run_labels(context)[RUN_LABEL])

    def connect(self) -> CoreV1Api:
        return KubernetesHook(**self.settings.connection).core_v1_client

    def before_pod(self, operator: BaseOperator, context: Context) -> None:
        if operator.project.workflow.spec_of(operator.task_id).volume:
            if operator.namespace != self.settings.namespace:
                raise AirflowFailException(
                    f"A policy moved the pod to {operator.namespace}, away from the run's volume. "
                    "Set `run_config.namespace` to that, and compile again."
                )
            self.provide(operator.client, context)

    def finish_run(self, context: Context) -> None:
        """Delete the run's PVC, unless it holds results."""
        name, settings = self.claim_name(context), self.settings
        if not settings.claim_spec:
            return
        if settings.holds_results and not run_conf(context).get(CONF_STORE):
            self.ensure(self.connect(), context)
            log = context["task"].log
            log.info("Results stay on the claim %s for %s days", name, settings.keep_days)
        else:
            with ignoring(404):
                delete = self.connect().delete_namespaced_persistent_volume_claim
                with_retries(delete, name, settings.namespace)

    def edit_pod(self, pod: Manifest, operator: BaseOperator, context: Context) -> Manifest:
        workflow, volume = operator.project.workflow, self.settings
        if (task := workflow.kedro_task(operator.task_id)).spec.volume:
            # A policy may have changed the task's image, as for a registry mirror.
            same = volume.seed_image == workflow.pod_of(operator.task_id).image
            image = operator.image if same else volume.seed_image
            mount_claim(pod, volume, self.claim_name(context), image if task.seeds_volume else None)
        return pod

    def provide(self, client: CoreV1Api, context: Context) -> None:
        """Create the PVC if it is missing, and leave its name in an XCom for pod templates."""
        context["ti"].xcom_push(key=PVC_XCOM, value=self.claim_name(context))
        if self.settings.claim_spec:
            self.ensure(client, context)

    def ensure(self, client: CoreV1Api, context: Context) -> None:
        """Create the PVC, or put off its expiry. A failed run has at least a day to be resumed."""
        name, namespace = self.claim_name(context), self.settings.namespace
        expires = datetime.now(timezone.utc) + timedelta(days=max(self.settings.keep_days, 1))
        annotations = {EXPIRES: expires.isoformat(timespec="seconds"), **run_ids(context)}
        labels = run_labels(context)
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        claim = {"metadata": metadata, "spec": self.settings.claim_spec}
        for second in range(300):
            time.sleep(1 if second else 0)
            with ignoring(404):
                patch = client.patch_namespaced_persistent_volume_claim
                found = with_retries(patch, name, namespace, {"metadata": metadata})
                if not found.metadata.deletion_timestamp:
                    return
                continue
            self.delete_expired(client, context)
            try:
                with ignoring(409):
                    with_retries(client.create_namespaced_persistent_volume_claim, namespace, claim)
                    return
            except ApiException as error:
                if "exceeded quota" not in str(error.body):
                    raise
                # Another task may have just made this claim, or deleted one that still counts.
                if second >= QUOTA_SECONDS:
                    raise AirflowException(
                        f"The namespace {namespace} has no room for the run's claim: "
                        f"{json.loads(error.body)['message']}. Raise the quota, or delete the "
                        f"claims of earlier runs (label {DAG_LABEL}={labels[DAG_LABEL]}). Fewer "
                        "are kept with a lower `storage.keep_days`, or with `storage.url`."
                    ) from None
        raise TimeoutError(f"The claim {name} is still being deleted. Delete the pods that use it.")

    def delete_expired(self, client: CoreV1Api, context: Context) -> None:
        for claim in self.expired_claims(client, context):
            context["task"].log.info("Deleting the expired claim %s", claim.name)
            # The precondition spares a claim whose run was resumed a moment ago.
            unchanged = {"preconditions": {"resourceVersion": claim.resource_version}}
            with ignoring(404, 409):
                delete = client.delete_namespaced_persistent_volume_claim
                with_retries(delete, claim.name, claim.namespace, body=unchanged)

    def expired_claims(self, client: CoreV1Api, context: Context) -> Iterator[V1ObjectMeta]:
        """The metadata of the expired PVCs of this DAG's other runs that no unfinished pod uses."""
        mine, namespace = f"{DAG_LABEL}={run_labels(context)[DAG_LABEL]}", self.settings.namespace
        pods = with_retries(client.list_namespaced_pod, namespace, label_selector=mine).items
        busy = {pod.metadata.labels.get(RUN_LABEL) for pod in pods if not has_ended(pod)}
        busy.add(run_labels(context)[RUN_LABEL])
        list_claims = client.list_namespaced_persistent_volume_claim
        claims = with_retries(list_claims, namespace, label_selector=mine)
        now = datetime.now(timezone.utc)
        for metadata in (claim.metadata for claim in claims.items):
            try:
                expires = datetime.fromisoformat((metadata.annotations or {})[EXPIRES])
            except (KeyError, ValueError):
                continue
            idle = metadata.labels.get(RUN_LABEL) not in busy
            if idle and expires.astimezone(timezone.utc) < now:
                yield metadata


class KedroPodOperator(NotesItsEnd, KubernetesPodOperator):
    """Runs a task's Kedro nodes in a pod."""

    template_fields = SHOWN_FIELDS
    runtime_module = RUNTIME
    remote_pod: V1Pod
    restarts = Restarts()
    current_pod: tuple[str, str] | None = None  # its name and namespace

    def __init__(self, *, task_id: str, project: KedroProject, **kwargs: object) -> None:
        own = pod_arguments(project.workflow.pod_of(task_id), KubernetesPodOperator)
        super().__init__(task_id=task_id, **own | kwargs)
        self.project = project

    @cached_property
    def pod_manager(self) -> KedroPodManager:
        return KedroPodManager(self, callbacks=self.callbacks)

    def execute(self, context: Context) -> object:
        if not self.project.prepare_pod(self, context):
            return None
        return self.with_restarts(partial(super().execute, context), context)

    def defer(self, *, kwargs: dict[str, object] | None = None, **others: object) -> None:
        own = {} if self.restarts == Restarts() else {"restarts": asdict(self.restarts)}
        super().defer(kwargs=(kwargs or {}) | own, **others)

    def trigger_reentry(
        self, context: Context, event: dict[str, object], restarts: Manifest | None = None
    ) -> object:
        self.restarts = Restarts(**restarts or {})
        self.current_pod = str(event.get("name")), str(event.get("namespace"))
        resume = super().trigger_reentry
        return self.with_restarts(lambda: resume(context, reviewed_event(self, event)), context)

    def with_restarts(self, follow: Callable[[], object], context: Context) -> object:
        """Follow the pod. If the cluster ended it, start another; else fail with the cause."""
        while True:
            try:
                return follow()
            except (AirflowFailException, AirflowSkipException):
                raise
            except Exception as error:
                # Airflow 3 lets a task go on after `on_kill`, which has deleted its pod.
                if self._killed or not self.current_pod:
                    raise
                if not (ending := self.pod_manager.ending(*self.current_pod)):
                    raise
                self.restarts = self.restart_after(ending, error)
            self.pod = self.pod_request_obj = self.remote_pod = self.current_pod = None
            self.project.prepare_pod(self, context)
            follow = partial(self.execute_async if self.deferrable else self.execute_sync, context)

    def restart_after(self, ending: Ending, error: Exception) -> Restarts:
        name, _ = self.current_pod or ("", "")
        last = self.pod_manager.seen.get(name)
        containers = (c for c in (last.spec.containers if last else ()) if c.name == MAIN_CONTAINER)
        resources: Manifest = next((c.resources.to_dict() for c in containers if c.resources), {})
        bounds = {bound: resources.get(bound) or {} for bound in ("requests", "limits")}
        compiled = self.project.workflow.pod_of(self.task_id)
        restarts, advice = next_restart(self.restarts, ending, compiled, bounds)
        detail = f"{ending.detail} {advice}".strip()
        values = {"cause": ending.cause, "detail": detail, "restarted": bool(restarts)}
        self.log.info("%s", event_line("pod_end", self.task_id, memory=memory_of(bounds), **values))
        if ending.note.startswith(("in the node", "after the node", "\n")):
            verb = "failed" if ending.cause == "failed" else "was stopped"
            detail = f"The task {verb} {ending.note}\n{detail}"
        elif ending.note:
            detail = f"{detail}\n{ending.note}"
        if not restarts:
            raise AirflowException(detail) from (None if ending.note else error)
        self.log.warning("%s", detail)
        return restarts

    def invoke_defer_method(self, *args: object, **kwargs: object) -> None:
        # The triggerer does not say why a pod waits, so look at it here until that is known.
        with suppress(ApiException):
            self.pod_manager.poll(self.pod, lambda pod: bool(pod.status.conditions), seconds=3)
        super().invoke_defer_method(*args, **kwargs)

    def delete_leftovers(self, context: Context) -> None:
        """Delete the pods that a failed run has left running, as after a worker's death."""
        labels = run_labels(context) | {"kubernetes_pod_operator": "True"}
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        ended = context["dag_run"].end_date
        for pod in self.client.list_namespaced_pod(self.namespace, label_selector=selector).items:
            # The run may have been retried since.
            if ended and pod.metadata.creation_timestamp <= ended and not has_ended(pod):
                with ignoring(404):
                    self.client.delete_namespaced_pod(pod.metadata.name, self.namespace)

    def get_or_create_pod(self, pod_request_obj: V1Pod, context: Context) -> V1Pod:
        namespace = pod_request_obj.metadata.namespace
        if self.restarts != Restarts() or context["ti"].try_number > 1:
            selector = self._build_find_pod_label_selector(context, exclude_checked=False)
            may_reattach = self.reattach_on_restart and self.restarts == Restarts()
            self.pod_manager.await_others_end(namespace, selector, may_reattach)
        pod = super().get_or_create_pod(pod_request_obj, context)
        self.current_pod = pod.metadata.name, namespace
        self.log.info("%s", event_line("pod_start", self.task_id, **self.whereabouts(pod)))
        if self.project.has_credentials(self.task_id):
            try:
                created = ApiClient().sanitize_for_serialization(self.pod_manager.read_pod(pod))
                self.project.pod_created(created, self, context)
            except Exception:
                # It would wait for its Secret for ever.
                self.pod_manager.delete_pod(pod)
                raise
        return pod

    def whereabouts(self, pod: V1Pod) -> dict[str, object]:
        """What `runs fetch` needs to reach the run's volume."""
        own = min(pod.spec.containers, key=lambda each: each.name != MAIN_CONTAINER)
        spec = self.project.workflow.spec_of(self.task_id)
        path, mounts = spec.seeds or spec.volume, own.volume_mounts or ()
        mounted = {each.name for each in mounts if path and is_same_folder(each.mount_path, path)}
        claims = (v.persistent_volume_claim for v in pod.spec.volumes or () if v.name in mounted)
        claim = next((each.claim_name for each in claims if each), "")
        return {
            "pod": pod.metadata.name,
            "namespace": pod.metadata.namespace,
            "image": own.image,
            "claim": claim,
        }

    def build_pod_request_obj(self, context: Context | None = None, **kwargs: object) -> V1Pod:
        pod = self.project.workflow.pod_of(self.task_id).whole_manifest()
        kept = ApiClient().sanitize_for_serialization(PodGenerator.deserialize_model_dict(pod))
        if unknown := ", ".join(missing_fields(pod, kept)):
            raise AirflowFailException(
                f"Airflow's Kubernetes client does not know the pod's field {unknown}, and would "
                "drop it. Upgrade the `kubernetes` package in Airflow, or correct the field."
            )
        if context is not None:
            payload = self.project.payload(self.task_id, context)
            self.arguments = ["python", "-m", self.runtime_module, *payload.arguments()]
            pod = self.manifest_for(context)
            # The provider would replace a pod template's resources, rather than add to them.
            for bound, amount in (self.restarts.memory or {}).items():
                main_container(pod).setdefault("resources", {}).setdefault(bound, {})["memory"] = (
                    amount
                )
            if resources := main_container(pod).get("resources"):
                self.container_resources = V1ResourceRequirements(**resources)
        self.pod_template_dict = pod
        request = super().build_pod_request_obj(context, **kwargs)
        secure_xcom_sidecar(request)
        return request

    def manifest_for(self, context: Context) -> Manifest:
        return task_manifest(self, context)


CLASSES = {name: globals()[name] for name in ["AssetEvents", "EmptyOperator", "FinishRunOperator", "KedroPodOperator", "RunVolume"]}
dag = build_dag(WORKFLOW, CLASSES, CONTENT_HASH)
