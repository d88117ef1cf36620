"""Gives each task the credentials that it uses."""

import base64
import json
import secrets

import yaml
from kubernetes.client.rest import ApiException

from kedro_airflow_k8s.contract.credentials import OWN_SECRET, Credentials, credentials_volume
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.operators.api_server import ignoring, with_retries
from kedro_airflow_k8s.operators.compat import (
    AirflowFailException,
    BaseOperator,
    Context,
)
from kedro_airflow_k8s.operators.connections import entry_from_connection
from kedro_airflow_k8s.operators.project import Extension
from kedro_airflow_k8s.operators.this_run import run_labels


class TaskCredentials(Extension[Credentials]):
    """Puts the values of Airflow connections into a Secret that the task's pod owns.

    The pod is created first, and waits for its volume. The Secret thus has an owner from its
    start, and Kubernetes deletes it with the pod even if the worker has died.
    """

    def __init__(self, settings: Credentials) -> None:
        super().__init__(settings)
        self.for_pods: dict[str, dict[str, dict[str, object]]] = {}

    def has_credentials(self, task_id: str) -> bool:
        return bool(self.settings.of_task(task_id))

    def credentials(self, task_id: str) -> dict[str, dict[str, object]]:
        sources = self.settings.connections
        names = (name for name in self.settings.of_task(task_id) if name in sources)
        return {name: entry_from_connection(name, sources[name]) for name in names}

    def before_pod(self, operator: BaseOperator, context: Context) -> None:
        # A mistake in a connection should fail the task before it has a pod.
        self.for_pods[operator.task_id] = self.credentials(operator.task_id)

    def edit_pod(self, pod: Manifest, operator: BaseOperator, context: Context) -> Manifest:
        names = self.settings.of_task(operator.task_id)
        self.settings.mount(pod, names, OWN_SECRET + secrets.token_hex(8))
        return pod

    def after_pod(self, owner: Manifest, operator: BaseOperator, context: Context) -> None:
        data = {
            credentials_volume(name): base64.b64encode(yaml.safe_dump(entry).encode()).decode()
            for name, entry in self.for_pods.pop(operator.task_id).items()
        }
        # A retry may have taken over the pod of an earlier try, so the owner gives the name.
        pod = owner if owner["kind"] == "Pod" else owner["spec"]["driver"]["template"]
        names = (v.get("secret", {}).get("secretName", "") for v in pod["spec"].get("volumes", ()))
        if not (name := next((each for each in names if each.startswith(OWN_SECRET)), None)):
            return
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        metadata = {"name": name, "labels": run_labels(context), "ownerReferences": [reference]}
        secret = {"metadata": metadata, "data": data, "immutable": True}
        create = operator.client.create_namespaced_secret
        try:
            with ignoring(409):
                # At the debug level, older clients log each answer that they load.
                with_retries(create, owner["metadata"]["namespace"], secret, _preload_content=False)
        except ApiException as error:
            if error.status != 403:
                raise
            raise AirflowFailException(
                "The Secret for the task's credentials was refused: "
                f"{json.loads(error.body)['message']}. Apply what `kedro airflow-k8s rbac` prints, "
                "and check the namespace's quota."
            ) from None
