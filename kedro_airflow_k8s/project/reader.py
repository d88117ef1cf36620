"""Opens a Kedro project, and takes snapshots of its pipelines."""

import importlib.util
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path

from kedro.framework.project import pipelines as registered
from kedro.framework.project import settings
from kedro.framework.startup import ProjectMetadata, bootstrap_project
from kedro.pipeline import Pipeline
from omegaconf import OmegaConf

from kedro_airflow_k8s.contract.names import COMMIT_VARIABLE, DEFAULT_PIPELINE, base_name
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.dataset_credentials import (
    names_in,
    resolve_or_mark,
    unset_variable,
)
from kedro_airflow_k8s.kedro_api.dataset_paths import location_of
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN, DatasetSpec
from kedro_airflow_k8s.kedro_api.resolvers import intercepting
from kedro_airflow_k8s.kedro_api.sessions import find_kedro_project
from kedro_airflow_k8s.kedro_api.varying import Variation
from kedro_airflow_k8s.project.configuration import (
    Configuration,
    Describe,
    catalog_with_hooks,
    flatten,
    inert_catalog,
    other_configuration,
    read_section,
    with_credential_names,
)
from kedro_airflow_k8s.project.git import short_commit
from kedro_airflow_k8s.project.graph import read_graph
from kedro_airflow_k8s.project.hooks import seeding_places, starts_spark
from kedro_airflow_k8s.project.registry import (
    explaining,
    find_subpipelines,
    refusing_skipped_pipelines,
    select_nodes,
)
from kedro_airflow_k8s.project.snapshot import Graph, Snapshot


class Project:
    """One project, seen in one Kedro environment. Nothing is read until it is asked for."""

    def __init__(
        self,
        start: Path,
        env: str | None = None,
        conf_source: str | None = None,
        with_hooks: bool = False,
        params: Mapping[str, object] | None = None,
        opened: ProjectMetadata | None = None,
    ) -> None:
        """`params` are those of the run that is to be planned.

        `opened` is the project that Kedro's command line has already set up in this process.
        """
        self._params = dict(params or {})
        if not (path := find_kedro_project(start := start.resolve())):
            raise PluginError(
                f"{start} is not inside a Kedro project: no pyproject.toml here or above has "
                "[tool.kedro]. Change to the project's folder."
            )
        self.path = path
        with self._reading("The project"):
            if opened and opened.project_path == path:
                self.metadata = opened
                # Another plugin may have loaded the pipelines, and Kedro warns only while it loads.
                registered.configure(f"{opened.package_name}.pipeline_registry")
            else:
                self.metadata = bootstrap_project(path)
            loader_args = settings.CONFIG_LOADER_ARGS
        self.base_env: str = loader_args.get("base_env") or "base"
        self.default_env: str = loader_args.get("default_run_env") or "local"
        self._env_variable = os.environ.get("KEDRO_ENV") or None
        self.env: str = env or self._env_variable or self.default_env
        self.with_hooks = with_hooks
        self._overrides_conf = conf_source is not None
        self.conf_source: str = conf_source or str(self.path / settings.CONF_SOURCE)
        if "://" not in self.conf_source:
            self.conf_source = str(Path(self.conf_source).resolve())

    @property
    def relative_conf_source(self) -> str:
        return self.conf_source.removeprefix(f"{self.path}/")

    @property
    def source_folder(self) -> str:
        """The folder that holds the package, as a path from the project's."""
        return Path(self.metadata.source_dir).resolve().relative_to(self.path).as_posix()

    @cached_property
    def pipelines(self) -> dict[str, Pipeline]:
        with refusing_skipped_pipelines(self.path):
            if self.with_hooks:
                # As in `kedro run`, hooks fire first. Building the catalog may load the registry.
                _ = self._describe
            failure = "The project's pipelines cannot be loaded"
            with explaining(self.path, failure, "`kedro registry list` works"):
                return dict(registered)

    def snapshot(
        self, pipeline: str, tags: Sequence[str] = (), parameters: Sequence[str] = ()
    ) -> Snapshot:
        nodes = select_nodes(self.pipelines, pipeline, tags)
        package = self.metadata.source_dir / self.metadata.package_name
        describe = self._describe
        with self._reading("The catalog"):
            subpipelines = find_subpipelines(self.pipelines, pipeline, package)
            graph = read_graph(nodes, describe, subpipelines)
        has_plugin = bool(importlib.util.find_spec("kedro_mlflow"))
        conf = Path(self.conf_source)
        is_outside = conf.is_absolute() and not conf.is_relative_to(self.path)
        return Snapshot(
            project_name=self.metadata.project_name,
            package_name=self.metadata.package_name,
            env=self.env,
            pipeline=pipeline,
            graph=graph,
            conf_source=self.relative_conf_source if self._overrides_conf else None,
            commit=self.commit,
            parameters=self._parameters(parameters) if parameters else {},
            tags=tuple(tags),
            writing_pipelines=self.writing_pipelines,
            credentials=self._credential_names,
            hooks={type(hook).__name__: starts_spark(hook) for hook in settings.HOOKS},
            seeds=tuple(seeding_places(list(settings.HOOKS), self.metadata.package_name)),
            resolvers=self._resolvers,
            mlflow=self._mlflow if has_plugin else None,
            lacks_kedro_mlflow=not has_plugin and self._has_mlflow_settings,
            spark_conf=self._spark_conf(graph),
            env_variable=self._env_variable,
            outer_conf_source=self.conf_source if is_outside else None,
        )

    def describe(self, names: Iterable[str]) -> list[DatasetSpec]:
        describe = self._describe
        with self._reading("The catalog"):
            return [describe(name) for name in sorted(names)]

    def entries_without_defaults(self, graph: Graph) -> dict[str, DatasetSpec]:
        """The datasets whose place a run can change, with a placeholder even for a default."""
        persisted = [name for name, each in graph.datasets.items() if each.place != "memory"]
        # An entry that only a hook or a resolver can give keeps the path that it has.
        with suppress(Exception), other_configuration(self.conf_source, self._loader_env) as loader:
            found = map(inert_catalog(loader, self.path), persisted)
            return {each.name: each for each in found if UNKNOWN in repr(each.content)}
        return {}

    @property
    def has_run_parameters(self) -> bool:
        """Whether the catalog uses any."""
        return bool(self._configuration.run_parameters("catalog"))

    def required_parameters(self) -> list[str]:
        """The run parameters without which the catalog or the parameters cannot be read."""
        used = map(self._configuration.run_parameters, ("catalog", "parameters"))
        return sorted({name for each in used for name, is_required in each.items() if is_required})

    @cached_property
    def writing_pipelines(self) -> dict[str, str]:
        """For each dataset, a pipeline that writes it: the default one only if no other does."""
        in_order = sorted(self.pipelines, key=lambda name: (name == DEFAULT_PIPELINE, name))
        return {
            base_name(dataset): name
            for name in reversed(in_order)
            for dataset in self.pipelines[name].all_outputs()
        }

    def written_as(self, graph: Graph) -> dict[str, str]:
        """For each dataset that some pipeline writes under another name, that name."""
        outputs = {name for each in self.pipelines.values() for name in each.all_outputs()}
        names = {location_of(each): base_name(each.name) for each in self.describe(outputs)}
        return {
            base_name(name): names[location_of(each)]
            for name, each in graph.datasets.items()
            if base_name(name) not in self.writing_pipelines and location_of(each) in names
        }

    def credentials(self, name: str) -> object:
        """One entry of Kedro's credentials with its real values, or None if there is none."""
        try:
            loader = settings.CONFIG_LOADER_CLASS(
                conf_source=self.conf_source, env=self._loader_env, **settings.CONFIG_LOADER_ARGS
            )
            with intercepting(resolve_or_mark):
                entry = read_section(loader, "credentials").get(name)
        except Exception as error:
            # The parser's own message could quote a secret.
            raise PluginError(
                f"Kedro's credentials cannot be read ({type(error).__name__}). "
                "Fix them, so that `kedro run` can read them too."
            ) from None
        if variable := unset_variable(entry):
            raise PluginError(
                f"Kedro's credentials '{name}' read the environment variable {variable}. Set it."
            )
        return entry

    @cached_property
    def _loader_env(self) -> str:
        # conf/local is rarely in version control, and Kedro refuses a missing folder.
        missing = Path(self.conf_source).is_dir() and not Path(self.conf_source, self.env).is_dir()
        return self.base_env if missing else self.env

    @cached_property
    def _configuration(self) -> Configuration:
        return Configuration(self.conf_source, self._loader_env, {})

    @cached_property
    def _describe(self) -> Describe:
        source, env = self.conf_source, self._loader_env
        with self._reading("The catalog"):
            if self.with_hooks:
                describe = catalog_with_hooks(self.path, source, env, self._params)
                return with_credential_names(describe, self._configuration.loader)
            read = Configuration(source, env, self._params) if self._params else self._configuration
            return inert_catalog(read.loader, self.path)

    @cached_property
    def _credential_names(self) -> frozenset[str]:
        if self.with_hooks:
            # Hooks may use any credentials for any dataset.
            return frozenset()
        with self._reading("The catalog"):
            return frozenset(names_in(read_section(self._configuration.loader, "catalog")))

    @cached_property
    def _resolvers(self) -> dict[str, Variation]:
        with self._reading("The configuration"):
            return self._configuration.resolvers_in_use()

    def _parameters(self, names: Sequence[str]) -> dict[str, object]:
        with self._reading("The parameters"):
            known = dict(flatten(read_section(self._configuration.loader, "parameters")))
        return {name: known[name] for name in names if name in known}

    @cached_property
    def _mlflow(self) -> Mapping[str, object] | None:
        with self._reading("mlflow.yml"):
            # kedro-mlflow's hook would register this, and a random name would change the DAG.
            OmegaConf.register_new_resolver("km.random_name", lambda *_: UNKNOWN, replace=True)
            patterns = ("mlflow*", "mlflow*/**", "**/mlflow*")
            return read_section(self._configuration.loader, "mlflow", *patterns) or None

    def _spark_conf(self, graph: Graph) -> dict[str, object]:
        """spark.yml, if the pipeline uses Spark. It only silences checks, so errors are ignored."""
        in_datasets = any(each.spark or each.spark_service for each in graph.datasets.values())
        if in_datasets or any(node.spark_annotation for node in graph.nodes):
            with suppress(Exception):
                return read_section(self._configuration.loader, "spark", "spark*", "spark*/**")
        return {}

    @property
    def _has_mlflow_settings(self) -> bool:
        """Whether mlflow.yml has kedro-mlflow's form, and is not for a hook of the project's."""
        with suppress(PluginError):
            return not {"server", "tracking"}.isdisjoint(self._mlflow or ())
        return False

    @cached_property
    def commit(self) -> str:
        return os.environ.get(COMMIT_VARIABLE) or short_commit(self.path)

    def _reading(self, what: str) -> AbstractContextManager[None]:
        return explaining(self.path, f"{what} cannot be read", "`kedro run` can read it too")
