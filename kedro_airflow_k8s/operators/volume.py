"""Creates, mounts and deletes the run's PVC. Each step may be repeated safely."""

import json
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from kubernetes.client import CoreV1Api, V1ObjectMeta
from kubernetes.client.rest import ApiException

from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.names import (
    CONF_STORE,
    DAG_LABEL,
    LABEL_PREFIX,
    PVC_XCOM,
    RUN_LABEL,
)
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.task_pods import mount_claim
from kedro_airflow_k8s.operators.api_server import ignoring, with_retries
from kedro_airflow_k8s.operators.base import KedroOperator
from kedro_airflow_k8s.operators.compat import (
    AirflowException,
    AirflowFailException,
    BaseOperator,
    Context,
)
from kedro_airflow_k8s.operators.pod_status import has_ended
from kedro_airflow_k8s.operators.project import Extension
from kedro_airflow_k8s.operators.this_run import run_conf, run_ids, run_labels

EXPIRES = LABEL_PREFIX + "expires"
QUOTA_SECONDS = 60


class RunVolume(Extension[Volume]):
    """Gives the run's PVC to the pods that need it."""

    def claim_name(self, context: Context) -> str:
        return self.settings.claim_name(run_labels(context)[RUN_LABEL])

    def connect(self) -> CoreV1Api:
        return KubernetesHook(**self.settings.connection).core_v1_client

    def before_pod(self, operator: BaseOperator, context: Context) -> None:
        if operator.project.workflow.spec_of(operator.task_id).volume:
            if operator.namespace != self.settings.namespace:
                raise AirflowFailException(
                    f"A policy moved the pod to {operator.namespace}, away from the run's volume. "
                    "Set `run_config.namespace` to that, and compile again."
                )
            self.provide(operator.client, context)

    def finish_run(self, context: Context) -> None:
        """Delete the run's PVC, unless it holds results."""
        name, settings = self.claim_name(context), self.settings
        if not settings.claim_spec:
            return
        if settings.holds_results and not run_conf(context).get(CONF_STORE):
            self.ensure(self.connect(), context)
            log = context["task"].log
            log.info("Results stay on the claim %s for %s days", name, settings.keep_days)
        else:
            with ignoring(404):
                delete = self.connect().delete_namespaced_persistent_volume_claim
                with_retries(delete, name, settings.namespace)

    def edit_pod(self, pod: Manifest, operator: BaseOperator, context: Context) -> Manifest:
        workflow, volume = operator.project.workflow, self.settings
        if (task := workflow.kedro_task(operator.task_id)).spec.volume:
            # A policy may have changed the task's image, as for a registry mirror.
            same = volume.seed_image == workflow.pod_of(operator.task_id).image
            image = operator.image if same else volume.seed_image
            mount_claim(pod, volume, self.claim_name(context), image if task.seeds_volume else None)
        return pod

    def provide(self, client: CoreV1Api, context: Context) -> None:
        """Create the PVC if it is missing, and leave its name in an XCom for pod templates."""
        context["ti"].xcom_push(key=PVC_XCOM, value=self.claim_name(context))
        if self.settings.claim_spec:
            self.ensure(client, context)

    def ensure(self, client: CoreV1Api, context: Context) -> None:
        """Create the PVC, or put off its expiry. A failed run has at least a day to be resumed."""
        name, namespace = self.claim_name(context), self.settings.namespace
        expires = datetime.now(timezone.utc) + timedelta(days=max(self.settings.keep_days, 1))
        annotations = {EXPIRES: expires.isoformat(timespec="seconds"), **run_ids(context)}
        labels = run_labels(context)
        metadata = {"name": name, "labels": labels, "annotations": annotations}
        claim = {"metadata": metadata, "spec": self.settings.claim_spec}
        for second in range(300):
            time.sleep(1 if second else 0)
            with ignoring(404):
                patch = client.patch_namespaced_persistent_volume_claim
                found = with_retries(patch, name, namespace, {"metadata": metadata})
                if not found.metadata.deletion_timestamp:
                    return
                continue
            self.delete_expired(client, context)
            try:
                with ignoring(409):
                    with_retries(client.create_namespaced_persistent_volume_claim, namespace, claim)
                    return
            except ApiException as error:
                if "exceeded quota" not in str(error.body):
                    raise
                # Another task may have just made this claim, or deleted one that still counts.
                if second >= QUOTA_SECONDS:
                    raise AirflowException(
                        f"The namespace {namespace} has no room for the run's claim: "
                        f"{json.loads(error.body)['message']}. Raise the quota, or delete the "
                        f"claims of earlier runs (label {DAG_LABEL}={labels[DAG_LABEL]}). Fewer "
                        "are kept with a lower `storage.keep_days`, or with `storage.url`."
                    ) from None
        raise TimeoutError(f"The claim {name} is still being deleted. Delete the pods that use it.")

    def delete_expired(self, client: CoreV1Api, context: Context) -> None:
        for claim in self.expired_claims(client, context):
            context["task"].log.info("Deleting the expired claim %s", claim.name)
            # The precondition spares a claim whose run was resumed a moment ago.
            unchanged = {"preconditions": {"resourceVersion": claim.resource_version}}
            with ignoring(404, 409):
                delete = client.delete_namespaced_persistent_volume_claim
                with_retries(delete, claim.name, claim.namespace, body=unchanged)

    def expired_claims(self, client: CoreV1Api, context: Context) -> Iterator[V1ObjectMeta]:
        """The metadata of the expired PVCs of this DAG's other runs that no unfinished pod uses."""
        mine, namespace = f"{DAG_LABEL}={run_labels(context)[DAG_LABEL]}", self.settings.namespace
        pods = with_retries(client.list_namespaced_pod, namespace, label_selector=mine).items
        busy = {pod.metadata.labels.get(RUN_LABEL) for pod in pods if not has_ended(pod)}
        busy.add(run_labels(context)[RUN_LABEL])
        list_claims = client.list_namespaced_persistent_volume_claim
        claims = with_retries(list_claims, namespace, label_selector=mine)
        now = datetime.now(timezone.utc)
        for metadata in (claim.metadata for claim in claims.items):
            try:
                expires = datetime.fromisoformat((metadata.annotations or {})[EXPIRES])
            except (KeyError, ValueError):
                continue
            idle = metadata.labels.get(RUN_LABEL) not in busy
            if idle and expires.astimezone(timezone.utc) < now:
                yield metadata


class CreateVolumeOperator(KedroOperator):
    """Creates the run's PVC ahead of the other tasks, for a template that reads this one's XCom."""

    def execute(self, context: Context) -> None:
        volume = self.project.extension(RunVolume)
        volume.provide(volume.connect(), context)
