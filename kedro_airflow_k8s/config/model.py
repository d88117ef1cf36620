"""The whole of airflow-k8s.yaml."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from kedro_airflow_k8s.config.access import Access
from kedro_airflow_k8s.config.arguments import DagArgs, DagArguments
from kedro_airflow_k8s.config.budget import once, size_of, spend
from kedro_airflow_k8s.config.credentials import CredentialSource
from kedro_airflow_k8s.config.files import deep_merge
from kedro_airflow_k8s.config.mistakes import Mistake, validate_with
from kedro_airflow_k8s.config.pods import PodTemplate, Profile, Secret, Volume
from kedro_airflow_k8s.config.scheduling import (
    AssetName,
    AssetUri,
    Authentication,
    ExternalDependency,
    FailureHandler,
    MacroParams,
    Queue,
)
from kedro_airflow_k8s.config.spark import Spark
from kedro_airflow_k8s.config.values import (
    WITHOUT_EMPTY,
    Cron,
    Day,
    DnsLabel,
    DnsName,
    EnvName,
    Image,
    PackageName,
    RunName,
    Section,
    StoreUrl,
    Text,
    TimeZone,
    matching,
)
from kedro_airflow_k8s.config.yaml_reader import typed
from kedro_airflow_k8s.contract.names import DEFAULT_PROFILE
from kedro_airflow_k8s.errors import PluginError

Grouping = Literal["spark", "none", "namespace", "memory", "auto", "single"]
_AMOUNTS = ("requests", "limits", "on_oom")
"""The keys of a profile that `Profile.conflicts` compares."""


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return value


class Storage(Section):
    """The run's store: hand-offs between tasks, and results written to local files."""

    url: StoreUrl | None = None
    """Any fsspec folder that every task can reach; unset uses the run's volume."""
    credentials: str | None = None
    """The name, under `credentials`, of the options that fsspec needs for `url`."""
    keep_days: NonNegativeInt = 7
    """Days that a run's volume and a failed run's hand-offs are kept; 0 keeps no result."""


class Caching(Section):
    """Savepoints, by which a run repeats only what changed since an earlier one."""

    enabled: bool = False
    """Use savepoints in every run that does not say otherwise."""
    url: StoreUrl | None = None
    """An fsspec folder that every task can reach. Whoever can write it can run code in the pods."""
    credentials: str | None = None
    """The name, under `credentials`, of the options that fsspec needs for `url`."""

    @model_validator(mode="after")
    def _has_a_place(self) -> "Caching":
        if self.enabled and not self.url:
            raise ValueError("savepoints need a place: set `url`, as in s3://bucket/savepoints")
        return self


class Code(Section):
    """Shipping the project's code with the DAG, so that an edit needs no new image."""

    ship: bool = False
    """Upload the code to `storage.url`, and run that in place of the image's."""
    ignore_requirements: list[PackageName] = Field(default_factory=list)
    """Packages among the project's requirements that the image and Spark clusters need not have."""
    keep_days: Annotated[NonNegativeInt, Field(le=1_000_000)] = 30
    """Days that an archive is kept after it was uploaded, or replaced in the DAG."""


def _conflicts_with_defaults(profiles: dict[str, object], *given: object) -> list[Mistake]:
    """The mistakes that arise only when a profile is laid over the `_AMOUNTS` of the defaults."""
    defaults = {key: value for key, value in zip(_AMOUNTS, given, strict=True) if value}
    known, mistakes = set(Profile.conflicts(defaults)), list[Mistake]()

    def find(own: dict[str, object], *_: object) -> list[Mistake]:
        merged = deep_merge(defaults, {key: own[key] for key in _AMOUNTS if key in own})
        spend(size_of(merged), "Each profile copies `profile_defaults`: define fewer profiles.")
        reported = set(Profile.conflicts(own))
        return [f for f in Profile.conflicts(merged) if f not in known and f not in reported]

    for name, own in profiles.items() if defaults else ():
        if isinstance(own, dict):
            for path, cause in once("profile", find, own, *given):
                mistakes.append((("resources", name, *path), f"with profile_defaults, {cause}"))
    return mistakes


class RunConfig(Section):
    null_has_meaning = ("cron_expression",)

    image: Image | None = None
    """The project's image, which must have this plugin installed. `--image` overrides it."""
    image_check: Literal["warn", "fail"] = "warn"
    """Whether a task warns or fails when the image's code is not the code that was compiled."""
    build_image: bool = False
    """Tag `image` by its content, and build and push it on deploying. `--image` turns this off."""
    code: Code = Field(default_factory=Code)
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    """When the image is pulled."""
    image_pull_secrets: Annotated[
        list[DnsName],
        BeforeValidator(_split_commas),
        WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}}),
    ] = Field(default_factory=list)
    """Secrets for the registry: a list, or names joined by commas."""
    namespace: DnsLabel | None = None
    """The Kubernetes namespace of the pods."""
    service_account_name: DnsName | None = None
    """The pods' service account."""
    kubernetes_conn_id: str | None = None
    """The Airflow connection to the cluster; unset uses `kubernetes_default`."""
    startup_timeout: PositiveInt = 600
    """Seconds that a pod may take to be scheduled, and again to start."""
    deferrable: bool = False
    """Free the Airflow worker while a pod runs. Needs a triggerer."""
    experiment_name: Text | None = None
    """Its slug names the DAG's tag and the MLflow experiment."""
    run_name: RunName | None = None
    """The DAG's id and file name, which may hold {env} and {pipeline}; else `experiment_name`."""
    description: Text | None = None
    """The DAG's description."""
    cron_expression: Cron | None = "@daily"
    """The schedule; null means none."""
    schedule_on_assets: list[AssetName] = Field(default_factory=list)
    """Run when all of these are updated, in place of a cron line: asset URIs or dataset names."""
    start_date: Day = date(2024, 1, 1)
    """The first day of the schedule."""
    end_date: Day | None = None
    """The last day of the schedule."""
    timezone: TimeZone = "UTC"
    """The time zone of the schedule."""
    catchup: bool = False
    """Also run every interval since `start_date`."""
    max_active_runs: PositiveInt = 1
    """How many runs may overlap. Airflow 3 does not count a backfill's."""
    allow_overlap: list[str] = Field(default_factory=list)
    """Unversioned datasets that several runs may write at once, without taking turns."""
    assets: Literal["project", "environment", "none"] = "project"
    """Whether assets are the same in all Kedro environments, are each one's own, or are off."""
    asset_names: dict[AssetUri, Text] = Field(default_factory=dict)
    """By URL, the name under which to declare an asset, if another DAG has given it one."""
    dag_args: DagArgs = Field(default_factory=DagArguments)
    """Other arguments for Airflow's DAG."""
    exposed_params: list[str] = Field(default_factory=list)
    """Kedro parameters, such as `model.lr`, that get a field in Airflow's trigger form."""
    macro_params: MacroParams = Field(default_factory=list)
    """Airflow macros to pass as Kedro parameters: `{run_date: ds}`, or `[ds]` for the same name."""
    variables_params: list[str] = Field(default_factory=list)
    """Airflow Variables, passed as Kedro parameters of the same name."""
    env_vars: list[EnvName] = Field(default_factory=list)
    """Airflow Variables, passed as environment variables of the same name."""
    grouping: Grouping | None = None
    """How nodes are merged into tasks; by default `spark`."""
    fused_task_ids: Literal["first_to_last", "first"] = "first_to_last"
    """Which of its nodes name a fused task. With `first`, appending a node keeps the task's id."""
    task_group: bool = True
    """Put the tasks that run nodes in the group `kedro`, which Airflow's graph shows collapsed."""
    empty_tasks: bool = True
    """Keep the tasks that do nothing, such as `final`, for sensors that wait for their ids."""
    group_spark_nodes: bool = True
    """False means `grouping: none`."""
    spark_hooks: list[str] = Field(default_factory=list)
    """Class names of the project's hooks that only Spark tasks need."""
    lean_imports: bool = False
    """Let a task import only the pipelines that hold its nodes. Other imports' effects are lost."""
    resolvers: dict[str, Literal["per_run", "per_task"]] = Field(default_factory=dict)
    """For resolvers by name: `per_run` stores one value for all tasks, `per_task` stores none."""
    seed_each_task: bool = False
    """Accept that each task seeds the random generators anew, and so repeats the same draws."""
    volume: Volume = Field(default_factory=Volume)
    storage: Storage = Field(default_factory=Storage)
    caching: Caching = Field(default_factory=Caching)
    spark: Spark = Field(default_factory=Spark)
    credentials: Annotated[dict[str, CredentialSource], WITHOUT_EMPTY] = Field(default_factory=dict)
    """Where tasks get each of Kedro's credentials from, by its name."""
    secrets: list[Secret] = Field(default_factory=list)
    """Kubernetes Secrets for every task."""
    resources: dict[str, Profile] = Field(default_factory=dict)
    """Profiles by name; `__default__` serves untagged nodes."""
    profile_defaults: Profile = Field(default_factory=Profile)
    """Settings that every profile starts from."""
    queues: dict[str, Queue] = Field(default_factory=dict)
    """Queues for scarce hardware, by name."""
    kubernetes_pod_templates: dict[str, PodTemplate] = Field(default_factory=dict)
    """Pod templates by name; `__default__` serves untagged nodes."""
    external_dependencies: list[ExternalDependency] = Field(default_factory=list)
    """Other DAGs that each run waits for."""
    failure_handlers: list[FailureHandler] = Field(default_factory=list)
    """Messages to send when a task fails."""
    authentication: Authentication = Field(default_factory=Authentication)

    @model_validator(mode="wrap")
    @classmethod
    def _accept_the_documented_spelling(cls, data: Any, handler: Any) -> Any:
        if isinstance(data, dict) and "startup_time" in data:
            others = {key: value for key, value in data.items() if key != "startup_time"}
            data = {"startup_timeout": data["startup_time"], **others}
        return handler(data)

    @field_validator("*", mode="wrap")
    @classmethod
    def _check_what_pipelines_inherit_once(
        cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> object:
        return once(info.field_name, lambda given: validate_with(handler, given, []), value)

    @classmethod
    def conflicts(cls, given: dict[str, Any]) -> Iterator[Mistake]:
        catchup = given.get("catchup")
        is_on = isinstance(catchup, str | bool) and str(catchup).lower() in ("true", "yes", "on")
        if is_on and "start_date" not in given:
            yield ("catchup",), "runs every interval since `start_date`: set that too"
        if given.get("schedule_on_assets") and given.get("cron_expression"):
            yield ("schedule_on_assets",), "remove this, or set `cron_expression` to null"
        defaults, profiles = given.get("profile_defaults"), given.get("resources")
        if isinstance(defaults, dict) and isinstance(profiles, dict):
            amounts = map(defaults.get, _AMOUNTS)
            yield from once("defaults", _conflicts_with_defaults, profiles, *amounts)

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> "RunConfig":
        if self.end_date and self.end_date < self.start_date:
            raise ValueError(f"`end_date` lies before `start_date`, {self.start_date}: change one")
        return self

    @model_validator(mode="after")
    def _own_credentials_have_a_source(self) -> "RunConfig":
        for key, name in self.own_credentials.items():
            if name not in self.credentials or self.credentials[name].from_project:
                raise ValueError(
                    f"`{key}.credentials` is '{name}': give that name a `connection` or a "
                    "`secret` under `credentials`"
                )
        return self

    @model_validator(mode="after")
    def _shipped_code_has_a_place(self) -> "RunConfig":
        if self.code.ship and not self.storage.url:
            raise ValueError("`code.ship` needs a store: set `storage.url`, as in s3://bucket/runs")
        return self

    @property
    def own_credentials(self) -> dict[str, str]:
        """The names of the credentials that the plugin itself uses, by their section."""
        names = self.storage.credentials, self.caching.credentials, self.spark.credentials
        return {k: v for k, v in zip(("storage", "caching", "spark"), names, strict=True) if v}

    @property
    def delivered_credentials(self) -> dict[str, CredentialSource]:
        """Those that Airflow gives to the tasks, in order of name."""
        return {k: v for k, v in sorted(self.credentials.items()) if not v.from_project}

    @property
    def auth_config(self) -> Authentication:
        """The name under which custom Spark factories read `authentication`."""
        return self.authentication

    @property
    def macros(self) -> dict[str, str]:
        """The macro behind each parameter of `macro_params`."""
        given = self.macro_params
        return given if isinstance(given, dict) else {name: name for name in given}

    @property
    def grouping_mode(self) -> Grouping:
        return self.grouping or ("spark" if self.group_spark_nodes else "none")

    @cached_property
    def profiles(self) -> dict[str, Profile]:
        """Every profile, laid over `profile_defaults`. `__default__` is always there."""
        defaults = self.profile_defaults.model_dump(exclude_unset=True)
        own = {name: each.model_dump(exclude_unset=True) for name, each in self.resources.items()}
        plain = Profile.model_validate(defaults)
        return {DEFAULT_PROFILE: plain} | {
            name: Profile.model_validate(deep_merge(defaults, given)) if given else plain
            for name, given in own.items()
        }

    def required(self, key: str, flag: str = "") -> str:
        return _required(getattr(self, key), f"run_config.{key}", flag)


class PluginConfig(Section):
    """Settings of kedro-airflow-k8s."""

    host: (
        Annotated[
            str,
            matching(r"https?://[^\s@?#]+", "a URL such as https://airflow.example, with no login"),
        ]
        | None
    ) = None
    """Airflow's base URL."""
    # An older `init` wrote `output: False` when it was given no folder.
    output: Annotated[
        str | None, BeforeValidator(lambda value: None if typed(value) is False else value)
    ] = None
    """Airflow's DAG folder: a path or any fsspec URL."""
    access: Access = Field(default_factory=Access)
    run_config: RunConfig = Field(default_factory=RunConfig)
    pipelines: dict[str, RunConfig] = Field(default_factory=dict)
    """For each pipeline by name, `run_config` keys that differ."""

    def required(self, key: str, flag: str = "") -> str:
        return _required(getattr(self, key), key, flag)

    def for_pipeline(self, name: str) -> "PluginConfig":
        return self.model_copy(update={"run_config": self.pipelines.get(name, self.run_config)})


def _required(value: object, key: str, flag: str) -> str:
    if not value:
        other_way = f", or pass {flag}" if flag else ""
        raise PluginError(f"`{key}` is not set. Add it to airflow-k8s.yaml{other_way}.")
    return str(value)
