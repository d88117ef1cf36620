"""The arguments of Airflow's DAG and operators that a settings file may pass through.

They are those that take plain values and that Airflow 2.11 and 3 both accept, since any other
would break the DAG's import.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    WrapValidator,
)
from typing_extensions import TypedDict

from kedro_airflow_k8s.config.mistakes import Mistake, raise_mistakes, unknown_key, validate_with
from kedro_airflow_k8s.config.values import (
    WITHOUT_EMPTY,
    DnsLabel,
    DnsName,
    Duration,
    PassThrough,
    Text,
    matching,
)
from kedro_airflow_k8s.config.yaml_reader import typed

_Containers = Annotated[Literal[True] | list[str] | str, BeforeValidator(typed)]


class TaskArguments(TypedDict, total=False):
    """Arguments of Airflow's BaseOperator."""

    owner: Text
    email: str | list[str]
    email_on_retry: bool
    email_on_failure: bool
    retries: NonNegativeInt
    retry_delay: Duration
    retry_exponential_backoff: bool
    max_retry_delay: Duration
    execution_timeout: Duration
    depends_on_past: bool
    ignore_first_depends_on_past: bool
    wait_for_past_depends_before_skipping: bool
    wait_for_downstream: bool
    priority_weight: int
    weight_rule: Literal["downstream", "upstream", "absolute"]
    queue: str
    pool: str
    pool_slots: PositiveInt
    max_active_tis_per_dag: PositiveInt
    max_active_tis_per_dagrun: PositiveInt
    run_as_user: str
    executor: str
    executor_config: PassThrough
    doc: Text


class PodArguments(TaskArguments, total=False):
    """Arguments of Airflow's KubernetesPodOperator."""

    in_cluster: bool
    cluster_context: str
    config_file: str
    name: DnsName
    random_name_suffix: bool
    cmds: list[Text]
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"]
    service_account_name: DnsName
    automount_service_account_token: bool
    configmaps: list[DnsName]
    priority_class_name: DnsName
    runtime_class_name: DnsName
    schedulername: DnsName
    hostnetwork: bool
    hostname: DnsLabel
    subdomain: DnsLabel
    dnspolicy: Literal["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]
    active_deadline_seconds: PositiveInt
    termination_grace_period: NonNegativeInt
    termination_message_policy: Literal["File", "FallbackToLogsOnError"]
    startup_timeout_seconds: PositiveInt
    schedule_timeout_seconds: PositiveInt
    startup_check_interval_seconds: PositiveInt
    base_container_status_polling_interval: PositiveFloat
    deferrable: bool
    poll_interval: PositiveFloat
    logging_interval: PositiveInt
    do_xcom_push: bool
    get_logs: bool
    container_logs: _Containers
    init_container_logs: _Containers
    container_name_log_prefix_enabled: bool
    log_events_on_startup: bool
    log_events_on_failure: bool
    log_pod_spec_on_failure: bool
    skip_on_exit_code: Annotated[int | list[int], BeforeValidator(typed)]
    on_finish_action: Literal["delete_pod", "delete_succeeded_pod", "delete_active_pod", "keep_pod"]
    on_kill_action: Literal["delete_pod", "keep_pod"]


def _refusing(arguments: type, remedies: Mapping[str, str], hint: str = "") -> WrapValidator:
    known = arguments.__annotations__

    def validate(value: Any, handler: Any) -> Any:
        if not isinstance(value, dict):
            return handler(value)
        given = {key: item for key, item in value.items() if item is not None}
        mistakes: list[Mistake] = [
            ((key,), remedies.get(key) or unknown_key(key, known)[1] + hint)
            for key in given
            if key not in known
        ]
        return validate_with(handler, {k: v for k, v in given.items() if k in known}, mistakes)

    return WrapValidator(validate)


_OURS = "the plugin sets this itself: remove it"
_ONE_VERSION = "only one of Airflow 2 and 3 has this, and a DAG must load on both: remove it"
_CALLBACKS = {
    f"on_{event}_callback": "YAML cannot hold a function: for alerts, use `failure_handlers`"
    for event in ("failure", "success", "retry", "execute", "skipped")
}
_NOT_FOR_TASKS = {
    **_CALLBACKS,
    **dict.fromkeys(("task_id", "trigger_rule", "inlets", "outlets", "doc_md"), _OURS),
    **dict.fromkeys(("sla", "task_concurrency", "retry_policy"), _ONE_VERSION),
    **{key: f"set run_config.{key} instead" for key in ("start_date", "end_date")},
}
_PROFILE_KEYS = {
    **{key: key for key in ("image", "labels", "annotations", "affinity", "tolerations")},
    **{key: key for key in ("volumes", "volume_mounts", "security_context")},
    "container_security_context": "container_security_context",
    "container_resources": "requests` and `limits",
    "node_selector": "node_selectors",
    "env_vars": "env",
}
_TEMPLATE_KEYS = (
    *("init_containers", "host_aliases", "dns_config", "ports", "env_from", "full_pod_spec"),
    *("pod_template_file", "pod_template_dict", "pod_runtime_info_envs"),
)
_NOT_FOR_PODS = {
    **_NOT_FOR_TASKS,
    **dict.fromkeys(("arguments", "base_container_name"), _OURS),
    **{key: f"set the profile's `{own}` instead" for key, own in _PROFILE_KEYS.items()},
    **dict.fromkeys(_TEMPLATE_KEYS, "write this in `kubernetes_pod_templates` instead"),
    **{
        key: f"set run_config.{key} instead"
        for key in ("namespace", "secrets", "image_pull_secrets", "kubernetes_conn_id")
    },
}
_RUN_KEYS = {
    **{key: key for key in ("description", "start_date", "end_date", "catchup", "max_active_runs")},
    **dict.fromkeys(("schedule", "schedule_interval", "timetable"), "cron_expression"),
    "dag_id": "run_name",
}
_NOT_FOR_DAGS = {
    **_CALLBACKS,
    **dict.fromkeys(("doc_md", "render_template_as_native_obj", "auto_register"), _OURS),
    **dict.fromkeys(
        ("fail_fast", "fail_stop", "concurrency", "default_view", "orientation", "deadline"),
        _ONE_VERSION,
    ),
    **{key: f"set run_config.{own} instead" for key, own in _RUN_KEYS.items()},
}


class DagArguments(TypedDict, total=False):
    """Arguments of Airflow's DAG."""

    dag_display_name: Text
    tags: list[Annotated[Text, Field(max_length=100)]]
    default_args: Annotated[TaskArguments, _refusing(TaskArguments, _NOT_FOR_TASKS)]
    params: PassThrough
    dagrun_timeout: Duration
    max_active_tasks: PositiveInt
    max_consecutive_failed_dag_runs: NonNegativeInt
    is_paused_upon_creation: bool
    owner_links: dict[
        str, Annotated[str, matching(r"https?://[^\s/]\S*|mailto:\S+", "an http(s) or mailto link")]
    ]
    access_control: dict[str, list[str] | dict[str, list[str]]]


DagArgs = Annotated[DagArguments, _refusing(DagArguments, _NOT_FOR_DAGS)]
_NEWER = " An argument that this plugin does not know goes in `unchecked_operator_args`."
OperatorArgs = Annotated[PodArguments, _refusing(PodArguments, _NOT_FOR_PODS, _NEWER)]


def _unknown_only(given: dict[str, object]) -> dict[str, object]:
    """Refuse the arguments that have a setting of their own, or that the plugin sets."""
    known = dict.fromkeys(PodArguments.__annotations__, "move this to `operator_args`")
    remedies = {key: text for key, text in _NOT_FOR_PODS.items() if text != _ONE_VERSION} | known
    remedies |= dict.fromkeys(("project", "dag", "task_group", "default_args"), _OURS)
    raise_mistakes(((key,), remedies[key]) for key in given if key in remedies)
    return given


UncheckedArgs = Annotated[PassThrough, WITHOUT_EMPTY, AfterValidator(_unknown_only)]
