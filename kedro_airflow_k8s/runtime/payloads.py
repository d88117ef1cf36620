"""Reads a task's payload, in this release's format or an earlier one."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from kedro_airflow_k8s.contract import payload
from kedro_airflow_k8s.contract.version import __version__
from kedro_airflow_k8s.errors import PluginError

Kind = TypeVar("Kind", bound=payload.Record)


def decode(arguments: Sequence[str]) -> payload.Payload:
    """The reverse of `Payload.arguments`."""
    text = "".join(arguments)
    try:
        data = json.loads(text if text.startswith("{") else zlib.decompress(base64.b64decode(text)))
        version = data.pop("format")
    except (ValueError, KeyError, zlib.error):
        raise PluginError(
            "The task's arguments are not a payload. This command is for compiled DAGs; to run a "
            "pipeline here, use `kedro airflow-k8s run-local`."
        ) from None
    if version > payload.PAYLOAD_FORMAT:
        raise _too_old(f"reads format {payload.PAYLOAD_FORMAT}, and the DAG uses format {version}")
    task = data["task"] if version > 1 else _from_format_1(data["task"])
    records = {"reads": payload.Read, "writes": payload.Stored, "checks": payload.CheckedTask}
    for key, kind in records.items():
        if key in task:
            task[key] = {name: _build(kind, each) for name, each in task[key].items()}
    data["task"] = _build(payload.CheckSpec if "checks" in task else payload.TaskSpec, task)
    for key, inner in (("code", payload.CodeSpec), ("connect", payload.ConnectSpec)):
        if key in data["project"]:
            data["project"][key] = _build(inner, data["project"][key])
    data["project"] = _build(payload.ProjectSpec, data["project"])
    data["run"] = _build(payload.RunSpec, data["run"])
    return _build(payload.Payload, data)


def decode_spark_setup(text: str) -> payload.SparkSetup:
    """Read the value of SPARK_VARIABLE."""
    values, known = json.loads(text), payload.SparkSetup.format
    if (version := values.get("format", 1)) > known:
        raise _too_old(f"reads Spark's settings in format {known}, and the DAG uses {version}")
    return _build(payload.SparkSetup, values)


def is_from_release_one(project: payload.ProjectSpec) -> bool:
    """Whether release 1.0 compiled the DAG. Later ones always list the pipeline's nodes."""
    return not project.node_hashes


def _from_format_1(task: dict[str, Any]) -> dict[str, Any]:
    """Format 1 wrote "data+versioned" for a write, and a list of the fields for a read."""

    def named(code: str, *more: str) -> dict[str, object]:
        place, _, versioned = code.partition("+")
        others = zip(("producer", "written_as"), more, strict=False)
        return {"place": place, "versioned": bool(versioned), **dict(others)}

    reads = {name: named(*each) for name, each in task.get("reads", {}).items()}
    writes = {name: named(code) for name, code in task.get("writes", {}).items()}
    return task | {"reads": reads, "writes": writes}


def _build(kind: type[Kind], values: Mapping[str, object]) -> Kind:
    if unknown := values.keys() - {each.name for each in fields(kind)}:
        raise _too_old(f"does not know the DAG's setting '{min(unknown)}'")
    return kind(**values)


def _too_old(cause: str) -> PluginError:
    return PluginError(
        f"The image is too old for this DAG: its kedro-airflow-k8s {__version__} {cause}. "
        "Rebuild the image with the version of the plugin that compiled the DAG."
    )
