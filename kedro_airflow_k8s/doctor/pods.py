"""The pods that a run would make, built with the code that builds them in Airflow."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import yaml

from kedro_airflow_k8s.contract.credentials import OWN_SECRET, Credentials
from kedro_airflow_k8s.contract.features import Caching, PodTemplates, Volume
from kedro_airflow_k8s.contract.names import RUNTIME, SPARK_DRIVER
from kedro_airflow_k8s.contract.payload import CheckSpec, Payload, RunSpec
from kedro_airflow_k8s.contract.pods import Manifest, env_entries, main_container
from kedro_airflow_k8s.contract.task_pods import mount_claim, set_up_check, set_up_driver
from kedro_airflow_k8s.contract.templates import with_template
from kedro_airflow_k8s.contract.workflow import KedroTask, SparkPod, Workflow
from kedro_airflow_k8s.doctor.provider import as_the_provider_sends
from kedro_airflow_k8s.doctor.trial_run import RUN_ID, TrialRun

NAME_PREFIX = "kedro-doctor-"


@dataclass(frozen=True)
class TrialPod:
    """One kind of pod, and the tasks that start it."""

    tasks: list[str]
    manifest: Manifest
    """As a run would send it to the API server."""
    unmounted: Manifest
    """The same without the payload, and the PVC, Secret and containers that a run adds."""
    unrendered: str | None
    """Why its pod template is left out, if it is."""

    @property
    def image(self) -> str:
        return str(main_container(self.manifest)["image"])

    @property
    def account(self) -> str:
        return str(self.manifest["spec"].get("serviceAccountName", "default"))


def trial_pods(workflow: Workflow, run: TrialRun) -> list[TrialPod]:
    """One pod for all tasks whose pods differ only in their payload and ids."""
    kinds, given = defaultdict(list), workflow.feature(Credentials) or Credentials()
    for task_id, task in workflow.tasks.items():
        if isinstance(task, KedroTask) and task.pod:
            kind = task.pod, task.operator, task.spec.volume, task.seeds_volume
            kinds[(*kind, *given.of_task(task_id))].append(task_id)
    return [_trial_pod(workflow, run, tasks) for tasks in kinds.values()]


def _trial_pod(workflow: Workflow, run: TrialRun, tasks: list[str]) -> TrialPod:
    """Build the pod with the steps of `task_manifest` and the operators, in their order."""
    task_id, unrendered = tasks[0], None
    task, compiled = workflow.kedro_task(task_id), workflow.pod_of(task_id)
    pod = compiled.whole_manifest()
    pod["metadata"]["labels"] |= run.labels
    main_container(pod)["env"] += env_entries(run.environment)
    if compiled.template and (templates := workflow.feature(PodTemplates)):
        from kubernetes.client import models

        render = partial(run.render, templates.texts[compiled.template], task_id)
        try:
            pod = with_template(pod, render, yaml, models)
        except Exception as error:
            # A template can call anything. YAML's own message could quote a Variable's value.
            is_yaml = isinstance(error, yaml.YAMLError)
            unrendered = "it does not give valid YAML here" if is_yaml else str(error).rstrip(".")
    pod["metadata"] |= {"namespace": compiled.namespace, "generateName": NAME_PREFIX}
    pod["metadata"].pop("name", None)
    unmounted = copy.deepcopy(pod)
    if task.spec.volume and (volume := workflow.feature(Volume)) and run.claim:
        mount_claim(pod, volume, run.claim, volume.seed_image if task.seeds_volume else None)
        volume.set_owner(unmounted)
    if given := workflow.feature(Credentials):
        names = given.of_task(task_id)
        given.mount(pod, names, OWN_SECRET + RUN_ID)
        given.mount(unmounted, [name for name in names if name in given.secrets], "")
    spec = workflow.spec_of(task_id)
    caches = workflow.feature(Caching) is not None
    payload = Payload(workflow.project, spec, RunSpec(RUN_ID, RUN_ID, cache=caches))
    if isinstance(spec, CheckSpec):
        set_up_check(pod, payload)
    if isinstance(compiled, SparkPod):
        set_up_driver(pod, compiled)
    module = SPARK_DRIVER if isinstance(compiled, SparkPod) else RUNTIME
    main_container(pod)["args"] = ["python", "-m", module, *payload.arguments()]
    finish = partial(as_the_provider_sends, dag_id=workflow.dag.dag_id, task_id=task_id)
    return TrialPod(
        tasks,
        finish(pod, compiled.arguments),
        finish(unmounted, {**compiled.arguments, "do_xcom_push": False}),
        unrendered,
    )


def values_under(key: str, manifests: object) -> Iterator[Any]:
    """Every value of `key`, at any depth of these manifests."""
    if isinstance(manifests, dict):
        for name, item in manifests.items():
            if name not in ("metadata", "nodeSelector"):
                yield from [item] if name == key else values_under(key, item)
    elif isinstance(manifests, list):
        for item in manifests:
            yield from values_under(key, item)
