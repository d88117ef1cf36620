"""What the back ends outside Kubernetes have in common: their checks, and the files they run."""

import hashlib
import json
import re
import shlex
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from kedro_airflow_k8s.contract import names
from kedro_airflow_k8s.contract.payload import Payload, RunSpec
from kedro_airflow_k8s.contract.version import PYTHON, __version__
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.files.packages import packages_for
from kedro_airflow_k8s.files.templates import load_templates
from kedro_airflow_k8s.files.urls import Artifact
from kedro_airflow_k8s.kedro_api.versions import KEDRO_REQUIREMENT
from kedro_airflow_k8s.planning.data import shared_resolvers
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.project.lock import PYSPARK, lock
from kedro_airflow_k8s.project.packing import reading_code
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.runtime import cluster_versions
from kedro_airflow_k8s.runtime.cluster_versions import ProjectVersions
from kedro_airflow_k8s.spark.archive import LOCK_FOLDER, PLUGIN_FOLDER, pack_installation
from kedro_airflow_k8s.spark.backend import SparkBackend
from kedro_airflow_k8s.workflow.literals import literal
from kedro_airflow_k8s.workflow.part import Inputs, Part, SparkJobs

_POD_SETTINGS = ("node_selectors", "tolerations", "affinity", "volumes", "image")
_RUNTIME = (KEDRO_REQUIREMENT, "cloudpickle>=2", "packaging>=22", "psutil>=5.9")
# Every other key may change a result, so savepoints count it. `conf` is counted for all nodes.
_NO_EFFECT_ON_RESULTS = {"conf", "cluster_name", "conn_id", "artifacts_path", "upload_options"}
_NO_EFFECT_ON_RESULTS |= {"idle_timeout", "poll_interval"}


class Release(NamedTuple):
    """The versions on a cluster's machines, as far as the settings tell."""

    spark: str | None = None
    pythons: tuple[str, ...] = ()
    setting: str = ""
    """The key that chose them, and its value."""


class OutsideKubernetes(SparkBackend):
    """A back end whose cluster has no image of the project, and so installs an archive of it."""

    @abstractmethod
    def submit(
        self, inputs: Inputs, launchers: Mapping[str, str], init: str, project: Project
    ) -> Part:
        """The Airflow tasks, given the URLs of each task's script and of the install script."""

    def release(self) -> Release:
        return Release()

    def check_tasks(self, plan: Plan, tasks: Sequence[Task]) -> Iterator[Finding]:
        kind, url = self.spark.type, self.settings.storage.url
        placed = [
            task.id
            for task in tasks
            if (name := task.group.placement.profile) != names.DEFAULT_PROFILE
            and any(getattr(self.settings.resources[name], key) for key in _POD_SETTINGS)
        ]
        if placed:
            yield Finding(
                f"The tasks {some(placed)} run on {kind}, where a profile's image, volumes and "
                "placement do not apply. Describe the cluster under `run_config.spark`."
            )
        if url and "://" not in url.removeprefix("file://"):
            yield Finding(
                f"`storage.url` is the folder {url}, which every pod and every machine of the "
                f"{kind} cluster must mount. Otherwise use an object store."
            )
        # An interpreter that the settings name may be of any version.
        release = self.release()
        pythons = () if self.spark.python else release.pythons
        for difference in ProjectVersions(PYTHON, None).differences(pythons, None):
            yield Finding(f"{release.setting}: {difference}")

    def make_jobs(self, inputs: Inputs, tasks: Sequence[Task], project: Project) -> SparkJobs:
        spark, name = self.spark, _file_name(inputs.plan.snapshot.package_name)
        folder = spark.required("artifacts_path").rstrip("/")
        templates = load_templates()
        templates.filters |= {"literal": literal, "quote": shlex.quote}
        files: dict[str, Artifact] = {}

        def upload(content: bytes, ending: str) -> str:
            url = f"{folder}/{name}-{hashlib.sha256(content).hexdigest()[:16]}{ending}"
            files[url] = Artifact(content, spark.upload_options)
            return url

        code, release = self.settings.code, self.release()
        runtime = [*_RUNTIME, *packages_for([self.settings.storage.url, self.settings.caching.url])]
        graph = inputs.plan.snapshot.graph
        nodes = (node for task in tasks for node in task.group.nodes)
        types = {graph.datasets[n].type for node in nodes for n in (*node.inputs, *node.outputs)}
        with reading_code():
            locked = lock(project, runtime, code.ignore_requirements, types)
        own_spark = None if PYSPARK in map(str.lower, code.ignore_requirements) else locked.spark
        versions = ProjectVersions(PYTHON, own_spark, locked.spark_requirement)
        try:
            versions.refuse_other_spark(release.spark)
        except PluginError as error:
            raise PluginError(f"{release.setting}: {error}") from None
        archive = pack_installation(project, graph, locked, not code.ship)
        shared = {"project_folder": f"/opt/{name}", "archive": upload(archive.content, ".tar.gz")}
        install = {
            "before": self._fragment("user_init_path", project),
            "after": self._fragment("user_post_init_path", project),
            "python": spark.python,
            "project_python": PYTHON,
            "supplied": {
                PYSPARK: locked.spark or f"{release.spark or '3.5'}.99",
                "kedro_airflow_k8s": __version__,
            },
            "lock": LOCK_FOLDER,
            "runtime": runtime,
            "importable": [project.source_folder, PLUGIN_FOLDER],
        }
        script = templates.get_template("spark_init.sh.j2").render(**shared, **install)
        init, launchers = upload(script.encode(), ".sh"), {}
        for task in tasks:
            launcher = templates.get_template("spark_launcher.py.j2").render(
                **shared,
                names=names,
                init_script=init,
                conf=spark.conf,
                version_check=[cluster_versions.__name__, json.dumps(asdict(versions))],
                environment=self.settings.profiles[task.group.placement.profile].env,
                payload=_payload_without_a_run(inputs, task),
            )
            launchers[task.id] = upload(launcher.encode(), f"-{_file_name(task.group.name)}.py")
        part = self.submit(inputs, launchers, init, project)
        given = spark.model_dump(mode="json", exclude=_NO_EFFECT_ON_RESULTS)
        set_up = {"settings": given, "script": install, "requirements": archive.requirements}
        sent = SparkJobs(**vars(part), uploads=files, set_up=set_up, packed=archive.sources)
        others = (f"{release.setting}: {each}" for each in versions.differences((), release.spark))
        return replace(sent, warnings=(*locked.warnings, *others))

    def _fragment(self, key: str, project: Project) -> str:
        if not (name := getattr(self.spark, key)):
            return ""
        path = project.path / project.source_folder / name
        try:
            return str(path.read_text(encoding="utf-8-sig").strip())
        except (OSError, UnicodeError) as error:
            raise PluginError(
                f"run_config.spark.{key}: {path} cannot be read "
                f"({getattr(error, 'strerror', None) or 'it is not UTF-8'}). "
                "Name a shell script, relative to the project's source folder."
            ) from None


def _file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:100]


def _payload_without_a_run(inputs: Inputs, task: Task) -> str | None:
    """The payload for a job that is given no argument, or None if the task must know its run."""
    plan, settings = inputs.plan, inputs.settings
    own = (each for each in plan.crossings if task.id in (each.producer, each.consumer))
    needs_store = any(crossing.needs_store for crossing in own) or settings.code.ship
    if needs_store or shared_resolvers(plan, settings):
        return None
    project = replace(inputs.project, tasks=0, code=None)
    spec = replace(inputs.specs[task.id], id=task.id)
    text = Payload(project, spec, RunSpec("unknown", "unknown")).encode()
    # In hex, because Airflow parses any file beside a DAG that holds the words "airflow" and "dag".
    return text.encode().hex()
