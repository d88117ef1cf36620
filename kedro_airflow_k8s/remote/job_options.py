"""Checks what a user says about one run, and writes it as the run's `conf`."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timezone
from typing import Any

from pydantic import TypeAdapter, ValidationError
from slugify import slugify

from kedro_airflow_k8s.config.mistakes import cause_of
from kedro_airflow_k8s.config.values import LabelKey, LabelValue, StoreUrl
from kedro_airflow_k8s.contract import names
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.shipping import Shipment

_RESERVED_ID = re.compile(r"(scheduled|backfill|asset_triggered|dataset_triggered)__")
# Airflow finds a task's pod by these, and the plugin a run's.
_RESERVED_LABEL = re.compile(
    r"dag_id|task_id|run_id|try_number|map_index|kubernetes_pod_operator|already_checked"
    rf"|{names.LABEL_PREFIX}.*"
)


def default_job_id(name: str) -> str:
    """A run id from the name and the time, with a random end for jobs made in one second."""
    stem = slugify(name, max_length=100) or "run"
    return f"{stem}-{datetime.now(timezone.utc):%Y%m%d%H%M%S}-{secrets.token_hex(2)}"


def checked_job_id(job_id: str) -> str:
    legal = isinstance(job_id, str) and re.fullmatch(r"[A-Za-z0-9][\w.~:+-]{0,249}", job_id, re.A)
    if not legal or ".." in job_id:
        raise PluginError(
            f"{job_id!r} is not a legal job id. Use up to 250 letters, digits and _ . ~ : + -, "
            "starting with a letter or digit, and with no two dots in a row."
        )
    if match := _RESERVED_ID.match(job_id):
        raise PluginError(f"Airflow keeps ids that start with '{match[0]}' for its own runs.")
    return job_id


def checked_day(given: date | str) -> date:
    if type(given) is date:
        return given
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise PluginError(f"date must be a day such as 2024-03-01, not {given!r}.") from None


def run_conf(
    parameter_values: Mapping[str, object] | None,
    labels: Mapping[str, str] | None,
    pipeline_root: str | None,
    enable_caching: bool | None,
    to_outputs: Sequence[str] | None,
    load_versions: Mapping[str, str] | None = None,
) -> dict[str, object]:
    if not isinstance(enable_caching, bool | None):
        raise PluginError(f"enable_caching must be True, False or None, not {enable_caching!r}.")
    outputs = [to_outputs] if isinstance(to_outputs, str) else list(to_outputs or ())
    options = {
        names.CONF_PARAMS: _parameters(parameter_values) if parameter_values else None,
        names.CONF_LABELS: _labels(labels) if labels else None,
        names.CONF_STORE: _checked(StoreUrl, str(pipeline_root), "pipeline_root")
        if pipeline_root
        else None,
        names.CONF_CACHE: enable_caching,
        names.CONF_TO_OUTPUTS: outputs or None,
        names.CONF_LOAD_VERSIONS: _versions(load_versions) if load_versions else None,
    }
    return {key: value for key, value in options.items() if value is not None}


def version_conf(dag_version: Mapping[str, object], shipment: Shipment | None) -> dict[str, object]:
    """What tells a run's tasks which DAG file, and which shipped code, the run is meant for."""
    if shipment is None:
        return {names.CONF_JOB: {names.JOB_DAG: dag_version}}
    job = {names.JOB_DAG: dag_version, names.JOB_COMMIT: shipment.code.commit}
    return {names.CONF_JOB: job, names.CONF_CODE: shipment.code.archive}


def _parameters(values: Mapping[str, object]) -> dict[str, object]:
    if not isinstance(values, Mapping):
        raise PluginError("parameter_values must map parameter names to values.")
    copied = {}
    for name, value in values.items():
        try:
            copied[str(name)] = json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise PluginError(
                f"The parameter '{name}' cannot be sent as JSON ({error}). "
                "Use text, finite numbers, booleans, lists and mappings."
            ) from None
    return copied


def _versions(given: Mapping[str, str]) -> dict[str, str]:
    if not (
        isinstance(given, Mapping) and all(isinstance(t, str) for t in (*given, *given.values()))
    ):
        raise PluginError("load_versions must map datasets' names to their versions, as text.")
    return dict(given)


def _labels(labels: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(labels, Mapping):
        raise PluginError("labels must map strings to strings.")
    for key, value in labels.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise PluginError(f"Labels must be strings, and {key!r}: {value!r} is not.")
        _checked(LabelKey, key, "labels")
        _checked(LabelValue, value, f"The label '{key}'")
        if _RESERVED_LABEL.fullmatch(key):
            raise PluginError(f"The label '{key}' identifies the pod. Choose another key.")
    return dict(labels)


def _checked(kind: Any, value: str, where: str) -> str:
    try:
        return str(TypeAdapter(kind).validate_python(value))
    except ValidationError as error:
        raise PluginError(f"{where}: {cause_of(error.errors()[0])}") from None
