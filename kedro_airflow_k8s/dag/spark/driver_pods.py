"""Turns `cluster_config` and a profile into a driver's pod and its Spark properties."""

import copy
import math
from dataclasses import replace
from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.pods import Profile
from kedro_airflow_k8s.config.spark_kubernetes import KubernetesCluster, mebibytes
from kedro_airflow_k8s.config.values import amount
from kedro_airflow_k8s.dag.blueprint import present
from kedro_airflow_k8s.dag.literals import Call, literal
from kedro_airflow_k8s.dag.manifests import image_of
from kedro_airflow_k8s.dag.pods import pod_operator
from kedro_airflow_k8s.dag.spark.backend import SparkWork
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.planning.classify import Placement
from kedro_airflow_k8s.planning.plan import Task
from kedro_airflow_k8s.rbac import makes_claims

# What Spark itself adds to the heap of a Python job's pod.
_OVERHEAD = 0.4
_LEAST_OVERHEAD = 384
_MEBIBYTE = 1 << 20


def driver_operator(work: SparkWork, task: Task, function: str) -> Call:
    """The task's pod operator, as the class `function` and with Spark's settings."""
    blueprint, placement = work.blueprint, task.group.placement
    call = pod_operator(blueprint, work.plan, work.run, task, work.specs[task.id])
    key, shared = next(
        (key, shared)
        for key, shared in blueprint.constants["PODS"].items()
        if call.unpack == (f"PODS[{literal(key)}]",)
    )
    drivers = blueprint.constants.setdefault("SPARK_PODS", {})
    if key not in drivers:
        drivers[key] = _driver_arguments(shared, placement, work.run)
    return replace(call, function=function, unpack=(f"SPARK_PODS[{literal(key)}]",))


def spark_image(placement: Placement, run: RunConfig) -> str:
    """The image of a Spark task's driver and executors."""
    template = run.kubernetes_pod_templates.get(placement.template)
    named = _named_profile(placement, run)
    if run.spark.reach != "pods" or (template and template.image) or (named and named.image):
        return image_of(placement, run)
    given = run.spark.given_conf.get("spark.kubernetes.container.image")
    return given or run.spark.kubernetes.image or image_of(placement, run)


def _named_profile(placement: Placement, run: RunConfig) -> Profile | None:
    """The profile that a node asks for by name says more about it than `cluster_config` does."""
    return run.profiles[placement.profile] if placement.profile != "__default__" else None


def _driver_arguments(
    shared: dict[str, Any], placement: Placement, run: RunConfig
) -> dict[str, Any]:
    cluster = run.spark.kubernetes
    given = run.spark.given_conf
    conf = _properties(cluster) | _without_claims(run) | given
    manifest = copy.deepcopy(shared["manifest"])
    container = manifest["spec"]["containers"][0]
    _add_cluster_config(manifest, cluster)
    if account := run.spark.service_account:
        manifest["spec"]["serviceAccountName"] = account

    container["image"] = spark_image(placement, run)
    named = _named_profile(placement, run)
    resources = container.get("resources", {})
    if named and "spark.driver.memory" not in given and _memory(resources):
        conf.pop("spark.driver.memory", None)
    for kind, sizes in _driver_sizes(conf).items():
        if not (named and (kind in named.requests or kind in named.limits)):
            for bound in ("requests", "limits"):
                resources[bound] = present({**resources.get(bound, {}), kind: sizes.get(bound)})
    if present(resources):
        container["resources"] = present(resources)
    conf |= _driver_properties(resources, conf)
    conf["spark.kubernetes.container.image"] = container["image"]
    return shared | {
        "image": container["image"],
        "manifest": manifest,
        "spark_conf": dict(sorted(conf.items())),
        "executor_extras": _executor(cluster),
    }


def _properties(cluster: KubernetesCluster) -> dict[str, str]:
    memory = cluster.limits.memory or cluster.requests.memory
    cpu = cluster.requests.cpu
    values: dict[str, object] = {
        "spark.executor.instances": cluster.num_executors,
        "spark.driver.port": cluster.driver_port,
        "spark.blockManager.port": cluster.block_manager_port,
        "spark.jars": cluster.jars,
        "spark.jars.packages": cluster.packages,
        "spark.jars.repositories": cluster.repositories,
        # The driver is reached by its address, and would otherwise need rights over Services.
        "spark.kubernetes.driver.service.deleteOnTermination": "false",
    }
    for role in ("driver", "executor"):
        values |= {
            f"spark.{role}.memory": memory and f"{mebibytes(memory)}m",
            f"spark.{role}.cores": cpu and max(1, math.ceil(amount(cpu))),
            # Spark's default request of one core could lie above the limit.
            f"spark.kubernetes.{role}.request.cores": cpu or cluster.limits.cpu,
            f"spark.kubernetes.{role}.limit.cores": cluster.limits.cpu,
        }
    if (dynamic := cluster.dynamic_allocation).max_executors:
        values |= {
            "spark.dynamicAllocation.enabled": "true",
            # Kubernetes has no shuffle service, so an executor must stay while its files are used.
            "spark.dynamicAllocation.shuffleTracking.enabled": "true",
            "spark.dynamicAllocation.minExecutors": dynamic.min_executors,
            "spark.dynamicAllocation.maxExecutors": dynamic.max_executors,
        }
    return {key: str(value) for key, value in present(values).items()}


def _without_claims(run: RunConfig) -> dict[str, str]:
    """By default the driver lists and deletes claims, which is a right that it need not have."""
    verbs = () if makes_claims(run) else ("own", "reuse")
    return {f"spark.kubernetes.driver.{verb}PersistentVolumeClaim": "false" for verb in verbs}


def _add_cluster_config(manifest: dict[str, Any], cluster: KubernetesCluster) -> None:
    metadata, spec = manifest.setdefault("metadata", {}), manifest["spec"]
    container = spec["containers"][0]
    if cluster.labels:
        metadata["labels"] = metadata.get("labels", {}) | cluster.labels
    if cluster.env_vars:
        container["env"] = [
            *(each for each in container.get("env", []) if each["name"] not in cluster.env_vars),
            *({"name": k, "value": v.replace("$", "$$")} for k, v in cluster.env_vars.items()),
        ]
    for i, (secret, folder) in enumerate(cluster.secrets.items()):
        mounts = container.setdefault("volumeMounts", [])
        # `run_config.secrets` reaches Spark's pods too, and may have mounted the same one.
        mounts[:] = [mount for mount in mounts if mount.get("mountPath") != folder]
        name = f"spark-secret-{i}"
        mounts.append({"name": name, "mountPath": folder, "readOnly": True})
        spec.setdefault("volumes", []).append({"name": name, "secret": {"secretName": secret}})


def _driver_sizes(conf: dict[str, str]) -> dict[str, dict[str, str | None]]:
    """The requests and limits that Spark would give the driver's pod, if it made that pod."""
    sizes: dict[str, dict[str, str | None]] = {}
    limit = conf.get("spark.kubernetes.driver.limit.cores")
    request = conf.get("spark.kubernetes.driver.request.cores") or conf.get("spark.driver.cores")
    if request or limit:
        sizes["cpu"] = {"requests": request, "limits": limit}
    if heap := _size(conf, "spark.driver.memory"):
        overhead = _size(conf, "spark.driver.memoryOverhead")
        total = heap + (overhead or max(_LEAST_OVERHEAD, int(heap * _OVERHEAD)))
        sizes["memory"] = dict.fromkeys(("requests", "limits"), f"{total}Mi")
    return sizes


def _driver_properties(resources: dict[str, Any], conf: dict[str, str]) -> dict[str, str]:
    """The other way round: Spark's properties for a pod that a profile has sized."""
    values = {
        f"spark.kubernetes.driver.{bound}.cores": resources.get(f"{bound}s", {}).get("cpu")
        for bound in ("request", "limit")
    }
    heap = int(_memory(resources) / (1 + _OVERHEAD))
    # Below Spark's default heap, a profile is better ignored than turned into a failure to start.
    if "spark.driver.memory" not in conf and heap > 1024:
        values["spark.driver.memory"] = f"{heap}m"
    return present(values)


def _memory(resources: dict[str, Any]) -> int:
    size = resources.get("limits", {}).get("memory") or resources.get("requests", {}).get("memory")
    return int(amount(size) / _MEBIBYTE) if size else 0


def _size(conf: dict[str, str], key: str) -> int | None:
    if key not in conf:
        return None
    try:
        return int(conf[key]) if conf[key].isdecimal() else mebibytes(conf[key])
    except ValueError as error:
        raise PluginError(f"airflow-k8s.yaml: the Spark property {key}: {error}.") from None


def _executor(cluster: KubernetesCluster) -> dict[str, Any]:
    """What an executor's pod has that the driver's has not."""
    scratch = cluster.local_storage
    if not scratch.size:
        return {}
    # Spark spills to a volume of this name. An ephemeral claim goes with its pod.
    name = "spark-local-dir-1"
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": scratch.class_name,
        "resources": {"requests": {"storage": scratch.size}},
    }
    return {
        "volumes": [{"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}],
        "volumeMounts": [{"name": name, "mountPath": "/var/data/scratch"}],
    }
