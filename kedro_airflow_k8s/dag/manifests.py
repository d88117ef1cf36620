"""The Kubernetes manifest of a profile's pods, as far as it is known before a run."""

from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.pods import Secret, with_device_limits
from kedro_airflow_k8s.dag.blueprint import Blueprint, present
from kedro_airflow_k8s.dag.literals import Call
from kedro_airflow_k8s.planning.classify import Placement


def image_of(placement: Placement, run: RunConfig) -> str:
    template = run.kubernetes_pod_templates.get(placement.template)
    own = (template and template.image) or run.profiles[placement.profile].image
    return own or run.required("image", "--image")


def pod_template(blueprint: Blueprint, placement: Placement, run: RunConfig) -> Call | None:
    template = run.kubernetes_pod_templates.get(placement.template)
    if not (template and template.template):
        return None
    return Call(blueprint.use(".template", "PodTemplate"), {"text": template.template})


def pod_manifest(placement: Placement, run: RunConfig) -> dict[str, Any]:
    profile = run.profiles[placement.profile]
    mounted = {f"secret-{i}": s for i, s in enumerate(run.secrets) if s.deploy_type == "volume"}
    in_env = [secret for secret in run.secrets if secret.deploy_type == "env"]
    container = {
        "name": "base",
        "image": image_of(placement, run),
        "imagePullPolicy": run.image_pull_policy,
        "resources": present({"requests": profile.requests, "limits": with_device_limits(profile)}),
        "env": [
            # Kubernetes expands $(NAME), and reads $$ as $.
            *({"name": k, "value": v.replace("$", "$$")} for k, v in profile.env.items()),
            *(_secret_variable(secret) for secret in in_env if secret.key),
        ],
        "envFrom": [{"secretRef": {"name": s.secret}} for s in in_env if not s.key],
        "volumeMounts": [
            *profile.volume_mounts,
            *(
                {"name": name, "mountPath": secret.deploy_target, "readOnly": True}
                for name, secret in mounted.items()
            ),
        ],
        "securityContext": profile.container_security_context,
    }
    spec = {
        "containers": [present(container)],
        "serviceAccountName": run.service_account_name,
        "imagePullSecrets": [{"name": name} for name in run.image_pull_secrets],
        "nodeSelector": profile.node_selectors,
        "tolerations": [each.model_dump(exclude_none=True) for each in profile.tolerations],
        "affinity": profile.affinity,
        "securityContext": profile.security_context,
        "volumes": [*profile.volumes, *(_secret_volume(n, s) for n, s in mounted.items())],
    }
    metadata = present({"labels": profile.labels, "annotations": profile.annotations})
    return {"metadata": metadata, "spec": present(spec)}


def _secret_variable(secret: Secret) -> dict[str, Any]:
    source = {"secretKeyRef": {"name": secret.secret, "key": secret.key}}
    return {"name": secret.deploy_target or secret.key, "valueFrom": source}


def _secret_volume(name: str, secret: Secret) -> dict[str, Any]:
    items = [{"key": secret.key, "path": secret.key}] if secret.key else []
    return {"name": name, "secret": present({"secretName": secret.secret, "items": items})}
