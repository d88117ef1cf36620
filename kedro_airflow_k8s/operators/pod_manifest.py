"""Makes the arguments of a pod's operator, and the manifest of a task's pod in one run."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from kubernetes.client import ApiClient, V1Pod, V1ResourceRequirements

from kedro_airflow_k8s.contract.names import CONF_LABELS
from kedro_airflow_k8s.contract.pods import (
    MAIN_CONTAINER,
    XCOM_CONTAINER,
    Manifest,
    env_entries,
    main_container,
    needs_images_user,
)
from kedro_airflow_k8s.contract.workflow import Pod
from kedro_airflow_k8s.operators.compat import (
    Context,
)
from kedro_airflow_k8s.operators.project import KedroProject
from kedro_airflow_k8s.operators.this_run import run_conf, run_labels

# Airflow shows these in its Rendered tab. They can hold neither a secret nor Jinja.
SHOWN_FIELDS = ("namespace", "image", "container_resources", "labels")


def pod_arguments(pod: Pod, kind: type) -> dict[str, object]:
    """The arguments of a pod's operator. Each task gets its own copy, for a policy to change."""
    if unknown := sorted(pod.arguments.keys() - argument_names(kind)):
        raise TypeError(
            f"This Airflow's cncf-kubernetes provider has no argument {', '.join(unknown)}. "
            "Upgrade the provider, or correct the profile's operator arguments and compile again."
        )
    resources = {bound: amounts.copy() for bound, amounts in pod.resources.items()}
    return {
        "namespace": pod.namespace,
        "image": pod.image,
        "container_resources": V1ResourceRequirements(**resources) if resources else None,
        "labels": dict(pod.labels),
        **pod.arguments,
    }


@cache
def argument_names(kind: type) -> set[str]:
    inits = (vars(each)["__init__"] for each in kind.__mro__ if "__init__" in vars(each))
    return {name for init in inits for name in inspect.signature(init).parameters}


def task_manifest(operator: KubernetesPodOperator, context: Context) -> Manifest:
    """The task's pod in this run: the compiled pod, a policy's changes, and the run's values."""
    project: KedroProject = operator.project
    # The provider finds a pod again by `labels`, and a pod_mutation_hook may have changed those.
    labels, operator.labels = vars(operator).setdefault("pod_labels", operator.labels), {}
    pod = replace(
        project.workflow.pod_of(operator.task_id),
        image=operator.image,
        resources=ApiClient().sanitize_for_serialization(operator.container_resources) or {},
        labels=labels | (run_conf(context).get(CONF_LABELS) or {}) | run_labels(context),
    ).whole_manifest()
    main_container(pod)["env"] += env_entries(project.environment(context))
    for extension in project.extensions:
        pod = extension.edit_pod(pod, operator, context)
    return pod


def missing_fields(given: object, kept: object, path: str = "") -> Iterator[str]:
    if isinstance(given, dict) and isinstance(kept, dict):
        for key, value in given.items():
            inner = f"{path}.{key}".lstrip(".")
            yield from missing_fields(value, kept[key], inner) if key in kept else [inner]
    elif isinstance(given, list) and isinstance(kept, list):
        for one, other in zip(given, kept, strict=True):
            yield from missing_fields(one, other, path)


def secure_xcom_sidecar(pod: V1Pod) -> None:
    """Give the provider's XCom sidecar the task's security context, for Pod Security's sake."""
    own = min(pod.spec.containers, key=lambda each: each.name != MAIN_CONTAINER)
    for sidecar in pod.spec.containers:
        if sidecar.name == XCOM_CONTAINER and not sidecar.security_context:
            sidecar.security_context = own.security_context
            runs_as_root = sidecar.image.partition(":")[0] == "alpine"
            if runs_as_root and needs_images_user(ApiClient().sanitize_for_serialization(pod)):
                sidecar.image, sidecar.image_pull_policy = own.image, own.image_pull_policy
