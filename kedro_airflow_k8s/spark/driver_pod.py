"""Turns `cluster_config` and a profile into a driver's pod and its Spark properties."""

import math
from dataclasses import replace

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.spark_kubernetes import KubernetesCluster, spark_memory_mib
from kedro_airflow_k8s.config.values import amount
from kedro_airflow_k8s.contract.names import DEFAULT_PROFILE, SPARK_IMAGE_PROPERTY
from kedro_airflow_k8s.contract.pods import Manifest, env_entries, lay_over
from kedro_airflow_k8s.contract.workflow import SparkPod
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.planning.classify import Placement
from kedro_airflow_k8s.workflow.part import without_empty
from kedro_airflow_k8s.workflow.pods import make_pod

# What Spark itself adds to the heap of a Python job's pod.
_OVERHEAD = 0.4
_LEAST_OVERHEAD = 384
_MEBIBYTE = 1 << 20


def driver_pod(placement: Placement, settings: RunConfig) -> SparkPod:
    pod, cluster = make_pod(placement, settings), settings.spark.kubernetes
    given = settings.spark.given_conf
    conf = _properties(cluster) | _without_claims(settings) | given
    # A profile or template that a node asks for by name says more than `cluster_config` does.
    named = settings.profiles[placement.profile] if placement.profile != DEFAULT_PROFILE else None
    template = settings.kubernetes_pod_templates.get(placement.template)
    image = given.get(SPARK_IMAGE_PROPERTY) or cluster.image or pod.image
    if (template and template.image) or (named and named.image):
        image = pod.image

    resources = dict(pod.resources)
    if named and "spark.driver.memory" not in given and _memory(resources):
        conf.pop("spark.driver.memory", None)
    for kind, sizes in _driver_sizes(conf).items():
        if not (named and (kind in named.requests or kind in named.limits)):
            for bound in ("requests", "limits"):
                resources[bound] = without_empty({**resources.get(bound, {}), kind: sizes[bound]})
    conf |= _driver_properties(resources, conf)
    conf[SPARK_IMAGE_PROPERTY] = image
    driver = replace(
        pod,
        image=image,
        resources=without_empty(resources),
        labels={**pod.labels, **cluster.labels},
        env={name: value for name, value in pod.env.items() if name not in cluster.env_vars},
        manifest=lay_over(pod.manifest, _cluster_fields(settings)),
    )
    executor = _scratch_volume(cluster)
    if account := given.get("spark.kubernetes.authenticate.executor.serviceAccountName"):
        executor = lay_over(executor, {"spec": {"serviceAccountName": account}})
    return SparkPod(**vars(driver), spark_conf=dict(sorted(conf.items())), executor=executor)


def makes_claims(settings: RunConfig) -> bool:
    """Whether a Spark property asks the driver for a PVC for each executor."""
    return "OnDemand" in settings.spark.given_conf.values()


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
            f"spark.{role}.memory": memory and f"{spark_memory_mib(memory)}m",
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
    return {key: str(value) for key, value in without_empty(values).items()}


def _without_claims(settings: RunConfig) -> dict[str, str]:
    """Properties that keep the driver from listing PVCs, so that it needs no right to."""
    verbs = () if makes_claims(settings) else ("own", "reuse")
    return {f"spark.kubernetes.driver.{verb}PersistentVolumeClaim": "false" for verb in verbs}


def _cluster_fields(settings: RunConfig) -> Manifest:
    """The variables, secrets and service account that the settings give Spark's pods alone."""
    cluster = settings.spark.kubernetes
    secrets = {f"spark-secret-{i}": item for i, item in enumerate(cluster.secrets.items())}
    mounts = [{"name": n, "mountPath": path, "readOnly": True} for n, (_, path) in secrets.items()]
    container = without_empty({"env": env_entries(cluster.env_vars), "volumeMounts": mounts})
    spec = {
        "containers": [container] if container else None,
        "volumes": [{"name": n, "secret": {"secretName": s}} for n, (s, _) in secrets.items()],
        "serviceAccountName": settings.spark.service_account,
    }
    return without_empty({"spec": without_empty(spec)})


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


def _driver_properties(resources: Manifest, conf: dict[str, str]) -> dict[str, str]:
    """Spark's properties for a driver's pod that a profile has sized."""
    values = {
        f"spark.kubernetes.driver.{bound}.cores": resources.get(f"{bound}s", {}).get("cpu")
        for bound in ("request", "limit")
    }
    heap = int(_memory(resources) / (1 + _OVERHEAD))
    # Below Spark's default heap, a profile is better ignored than turned into a failure to start.
    if "spark.driver.memory" not in conf and heap > 1024:
        values["spark.driver.memory"] = f"{heap}m"
    return without_empty(values)


def _memory(resources: Manifest) -> int:
    size = resources.get("limits", {}).get("memory") or resources.get("requests", {}).get("memory")
    return int(amount(size) / _MEBIBYTE) if size else 0


def _size(conf: dict[str, str], key: str) -> int | None:
    if key not in conf:
        return None
    try:
        return int(conf[key]) if conf[key].isdecimal() else spark_memory_mib(conf[key])
    except ValueError as error:
        raise PluginError(f"airflow-k8s.yaml: the Spark property {key}: {error}.") from None


def _scratch_volume(cluster: KubernetesCluster) -> Manifest:
    """The part of an executor's pod that `local_storage` asks for."""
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
    volume = {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
    container = {"volumeMounts": [{"name": name, "mountPath": "/var/data/scratch"}]}
    return {"spec": {"volumes": [volume], "containers": [container]}}
