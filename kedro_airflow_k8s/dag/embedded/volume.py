"""The run's volume: how pods mount it, and its making, expiry and removal, all idempotent."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from airflow.providers.common.compat.sdk import BaseOperator
from kubernetes.client.rest import ApiException

from kedro_airflow_k8s.dag.embedded.run import run_conf, run_labels, short_hash

EXPIRES = "kedro-airflow-k8s/expires"


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        if error.status not in statuses:
            raise


class RunVolume:
    """With `claim_spec`, each run gets a claim whose name starts with `name`."""

    def __init__(
        self,
        name: str,
        namespace: str,
        mount_path: str,
        owner: int,
        one_node: bool,
        seed_image: str,
        claim_spec: dict[str, Any] | None = None,
        keep_days: int = 0,
    ) -> None:
        self.name = name
        self.namespace = namespace
        self.mount_path = mount_path
        self.owner = owner
        self.one_node = one_node
        self.seed_image = seed_image
        self.claim_spec = claim_spec
        self.keep_days = keep_days

    def claim_name(self, context: Any) -> str:
        suffix = run_labels(context)["kedro-airflow-k8s/run"]
        return f"{self.name}.{suffix}" if self.claim_spec else self.name

    def attach(self, pod: dict[str, Any], context: Any, seed: bool) -> None:
        claim, spec = self.claim_name(context), pod["spec"]
        container = spec["containers"][0]
        mounts = container.setdefault("volumeMounts", [])
        # A pod template may have mounted the claim itself.
        name = next((m["name"] for m in mounts if m["mountPath"] == self.mount_path), None)
        if name is None:
            name = self.volume_name(spec.setdefault("volumes", []), claim)
            mounts.append({"name": name, "mountPath": self.mount_path})
        spec.setdefault("securityContext", {}).setdefault("fsGroup", self.owner)
        if self.one_node:
            label = {"kedro-airflow-k8s/claim": short_hash(claim)}
            pod["metadata"]["labels"] |= label
            rules = spec.setdefault("affinity", {}).setdefault("podAffinity", {})
            rules.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(
                {"labelSelector": {"matchLabels": label}, "topologyKey": "kubernetes.io/hostname"}
            )
        if seed:
            shared = ("imagePullPolicy", "resources", "securityContext")
            command = ["python", "-m", "kedro_airflow_k8s.runtime.seeding"]
            seeder = {
                **{key: copy.deepcopy(container[key]) for key in shared if key in container},
                "name": "data-volume-init",
                "image": self.seed_image,
                "args": [*command, self.mount_path, "/mnt/kedro-volume"],
                "volumeMounts": [{"name": name, "mountPath": "/mnt/kedro-volume"}],
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }
            spec.setdefault("initContainers", []).insert(0, seeder)

    def volume_name(self, volumes: list[dict[str, Any]], claim: str) -> str:
        """Adds the claim unless it is there: a pod that names one claim twice never starts."""
        for volume in volumes:
            if volume.get("persistentVolumeClaim", {}).get("claimName") == claim:
                return str(volume["name"])
        name = "kedro-storage" if any(v["name"] == "storage" for v in volumes) else "storage"
        volumes.append({"name": name, "persistentVolumeClaim": {"claimName": claim}})
        return name

    def ensure(self, client: Any, context: Any) -> None:
        """Make the claim, or put off its expiry. A failed run has a day at least to be resumed."""
        if not self.claim_spec:
            return
        name = self.claim_name(context)
        expires = datetime.now(timezone.utc) + timedelta(days=max(self.keep_days, 1))
        annotations = {
            EXPIRES: expires.isoformat(timespec="seconds"),
            "kedro-airflow-k8s/dag-id": context["dag"].dag_id,
            "kedro-airflow-k8s/run-id": context["run_id"],
        }
        metadata = {"name": name, "labels": run_labels(context), "annotations": annotations}
        for _ in range(300):
            with ignoring(404):
                patch = {"metadata": metadata}
                found = client.patch_namespaced_persistent_volume_claim(name, self.namespace, patch)
                if not found.metadata.deletion_timestamp:
                    return
                time.sleep(1)
                continue
            with ignoring(409):
                claim = {"metadata": metadata, "spec": self.claim_spec}
                client.create_namespaced_persistent_volume_claim(self.namespace, claim)
                return
        raise TimeoutError(f"The claim {name} is still being deleted. Delete the pods that use it.")

    def expired_claims(self, client: Any, context: Any) -> Iterator[Any]:
        """The metadata of this DAG's expired claims that no unfinished pod uses."""
        mine = "kedro-airflow-k8s/dag=" + run_labels(context)["kedro-airflow-k8s/dag"]
        pods = client.list_namespaced_pod(self.namespace, label_selector=mine).items
        busy = {
            pod.metadata.labels.get("kedro-airflow-k8s/run")
            for pod in pods
            if pod.status.phase not in ("Succeeded", "Failed")
        }
        claims = client.list_namespaced_persistent_volume_claim(self.namespace, label_selector=mine)
        now = datetime.now(timezone.utc)
        for metadata in (claim.metadata for claim in claims.items):
            try:
                expires = datetime.fromisoformat((metadata.annotations or {})[EXPIRES])
            except (KeyError, ValueError):
                continue
            idle = metadata.labels.get("kedro-airflow-k8s/run") not in busy
            if idle and expires.astimezone(timezone.utc) < now:
                yield metadata


class VolumeOperator(BaseOperator):
    def __init__(self, *, volume: RunVolume, cluster: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.volume = volume
        self.cluster = cluster

    def connect(self) -> Any:
        return KubernetesHook(**self.cluster).core_v1_client


class CreateVolumeOperator(VolumeOperator):
    def execute(self, context: Any) -> None:
        context["ti"].xcom_push(key="pvc_name", value=self.volume.claim_name(context))
        if not self.volume.claim_spec:
            return
        client = self.connect()
        self.volume.ensure(client, context)
        for claim in self.volume.expired_claims(client, context):
            self.log.info("Deleting the expired claim %s", claim.name)
            # The precondition spares a claim whose run was resumed a moment ago.
            unchanged = {"preconditions": {"resourceVersion": claim.resource_version}}
            with ignoring(404, 409):
                client.delete_namespaced_persistent_volume_claim(
                    claim.name, self.volume.namespace, body=unchanged
                )


class DeleteVolumeOperator(VolumeOperator):
    """Runs only after success, so that a failed run can be resumed."""

    def __init__(self, *, holds_results: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.holds_results = holds_results

    def execute(self, context: Any) -> None:
        name = self.volume.claim_name(context)
        if self.holds_results and not run_conf(context).get("kedro_store"):
            self.volume.ensure(self.connect(), context)
            self.log.info("Results stay on the claim %s for %s days", name, self.volume.keep_days)
        else:
            with ignoring(404):
                client = self.connect()
                client.delete_namespaced_persistent_volume_claim(name, self.volume.namespace)
