"""Settings that tie the DAG to the rest of Airflow: sensors, alerts, macros and queues."""

import re
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt, TypeAdapter, WrapValidator, model_validator

from kedro_airflow_k8s.config.mistakes import hint
from kedro_airflow_k8s.config.values import AirflowId, DnsName, EnvName, Section, Text, matching

KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_MACROS_OF_BOTH_VERSIONS = (
    *("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz", "logical_date", "run_id"),
    *("data_interval_start", "data_interval_end", "task_instance_key_str"),
    *("prev_data_interval_start_success", "prev_data_interval_end_success"),
    *("prev_start_date_success", "prev_end_date_success"),
)

MACROS = {
    **{name: name for name in _MACROS_OF_BOTH_VERSIONS},
    # Airflow 3 dropped these, and each has an exact equivalent.
    "execution_date": "logical_date",
    "next_execution_date": "data_interval_end",
    "next_ds": "data_interval_end | ds",
    "next_ds_nodash": "data_interval_end | ds_nodash",
    "yesterday_ds": "macros.ds_add(ds, -1)",
    "yesterday_ds_nodash": "macros.ds_add(ds, -1) | replace('-', '')",
    "tomorrow_ds": "macros.ds_add(ds, 1)",
    "tomorrow_ds_nodash": "macros.ds_add(ds, 1) | replace('-', '')",
}
"""The Jinja expression behind each name that `macro_params` accepts."""

DROPPED_MACROS = ("prev_ds", "prev_ds_nodash", "prev_execution_date", "prev_execution_date_success")


def no_equivalent(macro: str) -> str:
    return (
        f"Airflow 3 dropped '{macro}', and nothing gives the same value: write "
        "prev_data_interval_start_success (the last successful run), or yesterday_ds"
    )


def _macro(name: str) -> str:
    if name in DROPPED_MACROS:
        raise ValueError(no_equivalent(name))
    if name not in MACROS:
        raise ValueError(f"'{name}' is not an Airflow macro. {hint(name, MACROS)}")
    return name


Macro = Annotated[str, AfterValidator(_macro)]
_Parameter = Annotated[str, matching(r"[^\s.]+(\.[^\s.]+)*", "a parameter, such as `run.date`")]


def _in_either_form(given: object, _: object) -> object:
    """A union would report each mistake twice, once for each form."""
    return _form(isinstance(given, dict)).validate_python(given)


@cache
def _form(is_mapping: bool) -> TypeAdapter[object]:
    return TypeAdapter(dict[_Parameter, Macro] if is_mapping else list[Macro])


MacroParams = Annotated[list[Macro] | dict[_Parameter, Macro], WrapValidator(_in_either_form)]

# Airflow's providers refuse a URI of these schemes, when the DAG is imported, in any other form.
_URI_FORMS = {
    **dict.fromkeys(("postgres", "postgresql", "redshift"), "host:port/database/schema/table"),
    "bigquery": "project/dataset/table",
}


def _asset(name: str) -> str:
    scheme, is_uri, rest = name.partition("://")
    if not is_uri:
        return name
    # The message must not repeat the URI.
    if re.match(r"(?s)[^/:]*:.*@", rest) or "?" in rest:
        raise ValueError("a URI is written into the DAG file: remove its login and query")
    if not (rest.strip("/") and name.isascii() and len(name) <= 1400) or scheme == "airflow":
        raise ValueError("Airflow refuses this URI: copy it from Airflow's list of assets")
    form = _URI_FORMS.get(scheme)
    if form and rest.rstrip("/").count("/") != form.count("/"):
        raise ValueError(f"Airflow refuses this URI: write {scheme}://{form}")
    return name


AssetName = Annotated[str, AfterValidator(_asset)]
AssetUri = Annotated[AssetName, matching(r"(?!kedro:)\w+://.+", "a URL, such as s3://lake/prices")]


class ExternalDependency(Section):
    dag_id: AirflowId
    """The DAG to wait for."""
    task_id: AirflowId | None = None
    """One of its tasks; unset waits for the whole DAG."""
    timeout: PositiveInt = 1440
    """Minutes to wait."""
    execution_delta: int = 0
    """Minutes by which the other run's logical date lies before this one's."""
    check_existence: bool = True
    """Fail at once when the DAG or task does not exist. Airflow 3 ignores this."""


class FailureHandler(Section):
    type: Literal["slack"]
    """Where the message goes."""
    connection_id: str
    """The Airflow connection of the Slack webhook."""
    message_template: Text = "Task failed!"
    """The message; {task}, {dag}, {execution_time} and {url} are filled in."""


class Authentication(Section):
    """How Airflow and the pods log in to MLflow."""

    type: Literal["Null", "GoogleOAuth2", "Vars"] = "Null"
    """The kind of login."""
    params: list[EnvName] = Field(default_factory=list)
    """For `Vars`: Airflow Variables, passed as environment variables of the same name."""


def queue_name(name: str) -> str:
    """The name of the Airflow pool, which is the same for every spelling of a queue's name."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


class Queue(Section):
    slots: PositiveInt | None = None
    """How many GPUs the queue hands out at once, as an Airflow pool."""
    kueue: DnsName | None = None
    """A Kueue LocalQueue in the pods' namespace, which admits the pods in place of a pool."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "Queue":
        if (self.slots is None) == (self.kueue is None):
            raise ValueError("give a queue either `slots` or `kueue`")
        if len(self.kueue or "") > 63:
            raise ValueError("`kueue` becomes a label: use up to 63 characters")
        return self
