"""Checks from inside each image: that it holds what its tasks need, and reaches the stores."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.contract.features import PodTemplates, Volume
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.contract.payload import PAYLOAD_FORMAT
from kedro_airflow_k8s.contract.task_pods import mount_claim
from kedro_airflow_k8s.contract.version import __version__
from kedro_airflow_k8s.doctor import probe
from kedro_airflow_k8s.doctor.cluster import ClusterChecks
from kedro_airflow_k8s.doctor.pods import TrialPod
from kedro_airflow_k8s.doctor.probe_pod import probe_manifest, run_probe
from kedro_airflow_k8s.doctor.spark import hadoop_urls, spark_problems
from kedro_airflow_k8s.doctor.verdicts import conclude
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.files.urls import use_credentials
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN
from kedro_airflow_k8s.planning.data import mounted_elsewhere
from kedro_airflow_k8s.planning.plan import Task
from kedro_airflow_k8s.remote.upload import without_login
from kedro_airflow_k8s.runtime.hadoop_connectors import connectors_for
from kedro_airflow_k8s.workflow.stand_ins import variable_name

_STORE_SECONDS = 60


class _Probed(NamedTuple):
    pod: TrialPod
    tasks: list[Task]
    """All that have this pod's image and service account."""
    found: probe.Found | PluginError


class ImageChecks:
    def __init__(
        self,
        dag: Compiled,
        cluster: ClusterChecks,
        folders: list[str],
        timeout: int,
        own_credentials: Callable[[str], object],
    ) -> None:
        """`folders` are those of Kedro's configuration that every task reads."""
        self._dag = dag
        self._cluster = cluster
        self._settings = settings = dag.config.run_config
        self._folders = folders
        self._timeout = timeout
        self._own_credentials = own_credentials
        self._seconds = min(_STORE_SECONDS, timeout / 2)
        self._stores: dict[str, str] = {}
        self._behind_connections: dict[str, tuple[str, str]] = {}
        for key, store in (("storage.url", settings.storage), ("caching.url", settings.caching)):
            if (
                store.url
                and store.credentials
                and settings.credentials[store.credentials].connection
            ):
                self._behind_connections[key] = store.url, store.credentials
            elif store.url:
                self._stores[key] = store.url

    @cached_property
    def _probed(self) -> list[_Probed]:
        """Starts a pod for each image and service account: a cloud's role goes with the account."""
        alike = defaultdict(list)
        for pod in self._cluster.pods:
            alike[pod.image, pod.account].append(pod)
        probed = []
        for pods in alike.values():
            ids = {task for pod in pods for task in pod.tasks}
            tasks = [task for task in self._dag.plan.tasks if task.id in ids]
            # The plainest pod is the least likely to wait for scarce hardware.
            pod = min(pods, key=lambda pod: (bool(pod.unrendered), len(repr(pod.unmounted))))
            try:
                probed.append(_Probed(pod, tasks, self._probe(pod)))
            except PluginError as error:
                probed.append(_Probed(pod, tasks, error))
        return probed

    def _probe(self, pod: TrialPod) -> probe.Found:
        shipped, code = self._dag.code, self._dag.workflow.project.code
        asked = {
            "requirements": shipped and shipped.description.requirements,
            "code": code.given() if code else {},
            "commit": self._dag.workflow.dag.commit,
            "pipeline": self._dag.workflow.project.pipeline,
            "env_variable": self._dag.workflow.project.env_variable,
            "paths": [*(() if shipped else self._folders), *self._inputs(pod.image)],
            "stores": list(self._stores.values()),
            "credentials": self._store_secrets,
            "seconds": self._seconds,
            "connect": self._settings.spark.runs_in == "connect server",
            "connectors": connectors_for(hadoop_urls(self._dag.plan, self._settings)),
        }
        volume, claim = self._dag.workflow.feature(Volume), self._cluster.run.claim
        if not volume or volume.claim_spec:
            manifest = probe_manifest(pod, claim, asked)
        else:
            manifest = probe_manifest(pod, None, asked)
            # Savepoints may be kept on the claim that runs share.
            paths = (f"{url.removeprefix('file://')}/" for url in self._stores.values())
            if any(path.startswith(f"{volume.mount_path}/") for path in paths):
                mount_claim(manifest, volume, volume.name, None)
        return run_probe(self._cluster.kube, manifest, self._timeout)

    @property
    def _store_secrets(self) -> dict[str, str]:
        """By a store's URL, the name of the credentials that the pod mounts for it."""
        stores = self._settings.storage, self._settings.caching
        named = {each.url: each.credentials for each in stores}
        return {url: name for url in self._stores.values() if (name := named[url])}

    def contents(self) -> str:
        problems, unseen = [], []
        for pod, tasks, found in self._probed:
            if not isinstance(found, PluginError):
                problems += [f"{pod.image}: {problem}" for problem in self._problems(found, tasks)]
            elif pod.unrendered:
                unseen.append(f"{pod.image}, tried without its pod template: {found}")
            else:
                problems.append(f"{pod.image}: {found}")
        images = ", ".join(dict.fromkeys(each.pod.image for each in self._probed))
        holds = "the project's requirements" if self._dag.code else "the code that was compiled"
        passed = f"{images}: starts, and holds this plugin and {holds}."
        return conclude(list(dict.fromkeys(problems)), unseen, passed)

    def stores(self) -> str:
        if not (self._stores or self._behind_connections):
            return "The DAG uses neither `storage.url` nor `caching.url`."
        problems, unseen, passed = self._try_from_here()
        problems += self._try_shipping()
        variables = [variable_name(name) for name in self._cluster.run.unknown_variables]
        for pod, _, found in self._probed if self._stores else ():
            who = f"{pod.image} as '{pod.account}'"
            if isinstance(found, PluginError) or not (answers := found.get("stores")):
                unseen.append(f"Not tried from {who}. See Image.")
                continue
            for key, url in self._stores.items():
                if not answers[url]:
                    continue
                problem = without_login(f"`{key}`, {url}, from {who}: {answers[url]}.")
                if pod.unrendered:
                    unseen.append(f"{problem} It was tried without its pod template.")
                elif variables:
                    unseen.append(f"{problem} It lacked `env_vars`: set {', '.join(variables)}.")
                else:
                    problems.append(
                        f"{problem} Check the URL, the pods' credentials and rights, and that the "
                        "image has the URL's fsspec package."
                    )
        if shown := " and ".join(dict.fromkeys(self._stores.values())):
            passed.insert(0, f"Pods can write, read and delete in {shown}.")
        return conclude(problems, unseen, without_login(" ".join(passed)))

    def _try_from_here(self) -> tuple[list[str], list[str], list[str]]:
        """Airflow does not reveal a connection's keys, so try those of the same name here."""
        problems, unseen, passed = [], [], []
        for key, (url, name) in self._behind_connections.items():
            if not isinstance(entry := self._own_credentials(name), Mapping):
                unseen.append(
                    f"`{key}` is not tried: Airflow does not reveal a connection's keys, and this "
                    f"machine has no credentials '{name}' to try in their place."
                )
                continue
            use_credentials(url, entry)
            who = f"this machine, with its own credentials '{name}' in place of the connection's"
            if problem := probe.try_stores([url], self._seconds)[url]:
                problems.append(
                    f"`{key}`, {url}, from {who}: {problem}. Check the URL and the rights."
                )
            else:
                passed.append(f"{url} works from {who}.")
        return problems, unseen, passed

    def _try_shipping(self) -> list[str]:
        storage = self._settings.storage
        if not (self._dag.code and storage.url):
            return []
        entry = storage.credentials and self._own_credentials(storage.credentials)
        if isinstance(entry, Mapping):
            use_credentials(storage.url, entry)
        problem = probe.try_stores([storage.url], self._seconds)[storage.url]
        remedy = "`code.ship` uploads from here: check this machine's credentials and packages"
        shown = without_login(
            f"`storage.url`, {storage.url}, from this machine: {problem}. {remedy}."
        )
        return [shown] if problem else []

    def _problems(self, found: probe.Found, tasks: list[Task]) -> Iterator[str]:
        if "version" not in found:
            yield "it lacks this plugin. See the Dockerfile of `init --with-dockerfile`."
            return
        if found["version"] != __version__:
            yield f"it has version {found['version']} of the plugin, not {__version__}. Rebuild it."
        elif found["payload_format"] < PAYLOAD_FORMAT:
            yield "its build of the plugin is too old to run this DAG. Rebuild it."
        if "absent" not in found:
            yield f"its WORKDIR, {found['folder']}, has no pyproject.toml. Copy the project there."
            return
        if problem := found.get("code"):
            yield problem
        wanted = {node.name for task in tasks for node in task.group.nodes}
        if missing := wanted - set(found.get("nodes", wanted)):
            yield f"it lacks the nodes {some(missing)}. Rebuild it from this commit."
        if found["absent"]:
            yield f"it lacks {some(found['absent'])}. Copy that in, and check .dockerignore."
        yield from spark_problems(found, tasks, self._dag.plan, self._settings)
        mount_path = self._settings.volume.mount_path
        mounts = any(task.id in self._dag.plan.volume.mounts for task in tasks)
        if mounts and mount_path != f"{found['folder']}/data":
            yield f"its project is at {found['folder']}. Set `volume.mount_path` to data/ in there."

    def _inputs(self, image: str) -> list[str]:
        """The local files that runs read and that only the project's image can bring."""
        plan, volume = self._dag.plan, self._settings.volume
        templates = self._dag.workflow.feature(PodTemplates)
        if image != self._settings.image or volume.existing_claim or templates:
            return []
        written = [plan.datasets[name] for task in plan.tasks for name in task.outputs]
        made = {key for each in written for key in (base_name(each.name), each.path)}
        return sorted(
            {
                dataset.path
                for task in plan.tasks
                for read in map(plan.datasets.__getitem__, task.inputs)
                # A store that its readers write to may start empty.
                if not read.changed_by_readers
                for dataset in read.files_to_load
                if dataset.place == "data" and dataset.path
                if not made.intersection([base_name(dataset.name), dataset.path])
                if not any(sign in dataset.path for sign in (UNKNOWN, "*", "?", "[", "{"))
                if not mounted_elsewhere(dataset, task, plan, self._settings)
            }
        )
