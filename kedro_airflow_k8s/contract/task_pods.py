"""What a run adds to a task's compiled pod. Airflow and `doctor` both build pods with these."""

import copy
import json
from dataclasses import replace

from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import (
    CLAIM_LABEL,
    POD_IP_VARIABLE,
    POD_NAME_VARIABLE,
    POD_NAMESPACE_VARIABLE,
    PULL_POLICY_PROPERTY,
    RUNTIME,
    SEEDING,
    SPARK_CONTAINER,
    SPARK_VARIABLE,
    escape_dollars,
)
from kedro_airflow_k8s.contract.paths import is_same_folder
from kedro_airflow_k8s.contract.payload import CheckSpec, Payload, SparkSetup
from kedro_airflow_k8s.contract.pods import SEED_CONTAINER, Manifest, lay_over, main_container
from kedro_airflow_k8s.contract.workflow import SparkPod


def mount_claim(pod: Manifest, volume: Volume, claim: str, seed_image: str | None) -> None:
    """Give the pod the run's PVC. With `seed_image`, it first copies that image's data to it."""
    spec, container = pod["spec"], main_container(pod)
    mounts = container.setdefault("volumeMounts", [])
    # A pod template may have mounted the claim itself.
    own = next((m for m in mounts if is_same_folder(m["mountPath"], volume.mount_path)), None)
    if own:
        data = {key: own[key] for key in ("name", "subPath", "subPathExpr") if key in own}
    else:
        data = {"name": claim_volume(spec.setdefault("volumes", []), claim)}
        if not (seed_image and volume.link_target):
            mounts.append(data | {"mountPath": volume.mount_path})
    if volume.link_target:
        # Later tasks too, since a first one may pass on a path in which the link is resolved.
        mounts.append(data | {"mountPath": volume.link_target})
    volume.set_owner(pod)
    if volume.one_node:
        label = {CLAIM_LABEL: digest([claim], 12)}
        pod["metadata"]["labels"] |= label
        rules = spec.setdefault("affinity", {}).setdefault("podAffinity", {})
        rules.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(
            {"labelSelector": {"matchLabels": label}, "topologyKey": "kubernetes.io/hostname"}
        )
    if seed_image and not volume.link_target:
        copied = ["imagePullPolicy", "resources", "securityContext"]
        copied += ["env", "envFrom"] if "subPathExpr" in data else []
        seeder = {
            **{key: copy.deepcopy(container[key]) for key in copied if key in container},
            "name": SEED_CONTAINER,
            "image": seed_image,
            "args": ["python", "-m", SEEDING, volume.mount_path, "/mnt/kedro-volume"],
            "volumeMounts": [data | {"mountPath": "/mnt/kedro-volume"}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        spec.setdefault("initContainers", []).insert(0, seeder)


def claim_volume(volumes: list[Manifest], claim: str) -> str:
    """Add the PVC to `volumes` unless it is there: a pod that names it twice never starts."""
    for volume in volumes:
        if volume.get("persistentVolumeClaim", {}).get("claimName") == claim:
            return str(volume["name"])
    name = "kedro-storage" if any(v["name"] == "storage" for v in volumes) else "storage"
    volumes.append({"name": name, "persistentVolumeClaim": {"claimName": claim}})
    return name


def set_up_check(pod: Manifest, payload: Payload) -> None:
    """Make this the savepoint check's pod: an init container fingerprints each other image."""
    check, container = payload.task, main_container(pod)
    assert isinstance(check, CheckSpec)
    images = sorted({task.image for task in check.checks.values() if task.image})
    for index, image in enumerate(images if payload.run.cache else ()):
        own = replace(payload, task=replace(check, surveys=image))
        survey = {
            key: copy.deepcopy(value)
            for key, value in container.items()
            if key != "lifecycle" and not key.endswith("Probe")
        }
        arguments = ["python", "-m", RUNTIME, *own.arguments()]
        survey |= {"name": f"survey-{index}", "image": image, "args": arguments}
        pod["spec"].setdefault("initContainers", []).append(survey)
    container["terminationMessagePath"] = check.verdict


def spark_properties(driver: Manifest, spark: SparkPod) -> dict[str, str]:
    """The task's Spark properties. One gives the pull policy, as Spark ignores a template's."""
    policy = {PULL_POLICY_PROPERTY: main_container(driver)["imagePullPolicy"]}
    return ({} if spark.executor is None else policy) | dict(spark.spark_conf)


def set_up_driver(pod: Manifest, spark: SparkPod) -> None:
    """Make this the pod of Spark's driver: tell it Spark's properties and its executors' pod."""
    executor = None if spark.executor is None else executor_pod(pod, spark.executor)
    env = main_container(pod)["env"]
    env.append(spark_variable(SparkSetup(conf=spark_properties(pod, spark), executor=executor)))
    paths = {
        POD_IP_VARIABLE: "status.podIP",
        POD_NAME_VARIABLE: "metadata.name",
        POD_NAMESPACE_VARIABLE: "metadata.namespace",
    }
    for name, path in paths.items() if executor else ():
        env.append({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})


def executor_pod(driver: Manifest, extras: Manifest) -> Manifest:
    """An executor's pod: the driver's placement, volumes and environment. Spark adds the size."""
    pod = copy.deepcopy(lay_over(driver, extras))
    metadata, spec = pod["metadata"], pod["spec"]
    pod["metadata"] = {key: metadata[key] for key in ("labels", "annotations") if key in metadata}
    if starters := [c for c in spec.pop("initContainers", []) if c["name"] != SEED_CONTAINER]:
        spec["initContainers"] = starters
    main_container(pod)["args"] = ["python", "-m", SPARK_CONTAINER]
    main_container(pod).pop("resources", None)
    return pod


def spark_variable(setup: SparkSetup) -> Manifest:
    text = escape_dollars(json.dumps({"format": setup.format, **setup.given()}))
    return {"name": SPARK_VARIABLE, "value": text}
