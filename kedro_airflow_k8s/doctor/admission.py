"""Dry runs of a run's pods and PVC, which test quotas and admission policies."""

from collections.abc import Sequence

from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.doctor.kube import Identity, Kube, Rejected
from kedro_airflow_k8s.doctor.pods import TrialPod
from kedro_airflow_k8s.doctor.trial_run import TrialRun
from kedro_airflow_k8s.doctor.verdicts import Skipped, conclude
from kedro_airflow_k8s.errors import some


def check_admission(
    kube: Kube,
    pods: Sequence[TrialPod],
    volume: Volume | None,
    run: TrialRun,
    accounts: Sequence[Identity],
) -> str:
    """Try each pod and the PVC as Airflow's accounts, or else as the user."""
    trials = [
        (f"The pod of {some(pod.tasks, 3)}", "pod", pod.manifest)
        for pod in pods
        if not pod.unrendered
    ]
    if volume and volume.claim_spec:
        metadata: Manifest = {"name": run.claim, "namespace": volume.namespace}
        metadata |= {"labels": run.labels, "annotations": run.ids}
        claim = {"metadata": metadata, "spec": volume.claim_spec}
        trials.append(("The run's claim", "persistent_volume_claim", claim))
    clients = {each: client for each in accounts if (client := kube.acting_as(each))}
    problems = [
        problem
        for client in clients.values() or [kube]
        for trial in trials
        if (problem := _refusal(client, *trial, impersonated=bool(clients)))
    ]
    unseen = [
        f"The pod of {some(pod.tasks, 3)} has a template that only Airflow can render "
        f"({pod.unrendered})."
        for pod in pods
        if pod.unrendered
    ]
    whose = f"from {', '.join(map(str, clients))}" if clients else "from you"
    if accounts and not clients:
        whose += ", who may not impersonate Airflow"
    passed = f"The API server accepts each kind of pod {whose}."
    return conclude(list(dict.fromkeys(problems)), unseen, passed)


def _refusal(kube: Kube, what: str, kind: str, manifest: Manifest, impersonated: bool) -> str:
    namespace = manifest["metadata"]["namespace"]
    try:
        kube.core(f"create_namespaced_{kind}", namespace, manifest, dry_run="All")
    except Rejected as error:
        remedy = "profile under `resources`" if kind == "pod" else "`volume` settings"
        return f"{what} is refused. {error} Change its {remedy}."
    except Skipped as lacking:
        if not impersonated:
            raise
        return f"{lacking} Apply what `kedro airflow-k8s rbac` prints for it."
    return ""
