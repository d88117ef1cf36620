"""Finds the volumes and mounts that a profile and a pod template give a task's pod."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.kubernetes import UNKNOWN_VALUE
from kedro_airflow_k8s.config.templates import outline
from kedro_airflow_k8s.contract.names import PVC_XCOM
from kedro_airflow_k8s.contract.paths import is_same_folder, is_within
from kedro_airflow_k8s.contract.pods import MAIN_CONTAINER, Manifest
from kedro_airflow_k8s.planning.classify import Placement

_PER_POD = {"emptyDir", "ephemeral"}
_BRANCH = re.compile(r"\{%[-+]?\s*(if|for)\b")
_outline = cache(outline)


@dataclass(frozen=True)
class Mount:
    """A volume that a profile or a pod template mounts in the task's container."""

    name: str
    title: str
    folder: str
    source: str
    """The PVC's name, or another text that is the same wherever this storage is mounted."""
    sub_path: str
    is_per_pod: bool


def template_outline(placement: Placement, settings: RunConfig) -> Manifest | None:
    """The pod template's YAML. It is empty with no template, and None if only a run can tell."""
    template = settings.kubernetes_pod_templates.get(placement.template)
    return _outline(template.template) if template and template.template else {}


def pod_volumes(placement: Placement, settings: RunConfig) -> dict[str, Manifest]:
    """The pod's volumes by name, without the run's own."""
    specs = _specs(placement, settings)
    return {str(each.get("name")): each for spec in specs for each in _entries(spec, "volumes")}


def container_mounts(placement: Placement, settings: RunConfig) -> Iterator[Manifest]:
    """The mounts of the task's container. Of two at one path, the later one counts."""
    for spec in _specs(placement, settings):
        containers = _entries(spec, "containers")
        main = min(containers, key=lambda each: each.get("name") != MAIN_CONTAINER, default=None)
        yield from _entries(main, "volumeMounts")


def is_per_pod(volume: Manifest) -> bool:
    """Whether each pod has its own. Kubernetes takes a volume with no source for an emptyDir."""
    return bool(volume.keys() & _PER_POD) or volume.keys() == {"name"}


def sure_mounts(placement: Placement, settings: RunConfig) -> list[Mount]:
    """The container's mounts that every run has, without that of the run's volume."""
    given = list(container_mounts(placement, settings))
    if not given:
        return []
    template = settings.kubernetes_pod_templates.get(placement.template)
    text = (template and template.template) or ""
    of_profile = settings.profiles[placement.profile].volume_mounts
    volumes, mounts = pod_volumes(placement, settings), dict[str, Mount]()
    for each in of_profile if _BRANCH.search(text) else given:
        name, folder = str(each.get("name")), posixpath.normpath(str(each.get("mountPath")))
        volume = volumes.get(name, {})
        source, title = _identify(name, volume)
        if UNKNOWN_VALUE in source:
            at_data = is_same_folder(folder, settings.volume.mount_path)
            if PVC_XCOM in text and (at_data or each not in of_profile):
                continue
            source, title = name, f"the volume '{name}'"
        sub_path = str(each.get("subPath") or each.get("subPathExpr") or "")
        mounts[folder] = Mount(name, title, folder, source, sub_path, is_per_pod(volume))
    return list(mounts.values())


def innermost_mount(path: str, placement: Placement, settings: RunConfig) -> Mount | None:
    """The one of `sure_mounts` that holds the path, if any does."""
    mounts = sure_mounts(placement, settings)
    above = (each for each in mounts if is_within(settings.volume.path_in_pod(path), each.folder))
    return max(above, key=lambda each: len(each.folder), default=None)


def _identify(name: str, volume: Manifest) -> tuple[str, str]:
    """The `source` and the `title` of the volume's mounts."""
    match volume:
        case {"persistentVolumeClaim": {"claimName": claim}}:
            return str(claim), f"the PVC '{claim}'"
    kinds = {
        kind: fields | {"readOnly": None} if isinstance(fields, dict) else fields
        for kind, fields in volume.items()
        if kind != "name"
    }
    return json.dumps(kinds, sort_keys=True, default=str), f"the volume '{name}'"


def _specs(placement: Placement, settings: RunConfig) -> list[object]:
    """The parts of the pod's `spec`, in the order in which they are laid over each other."""
    profile = settings.profiles[placement.profile]
    return [
        (template_outline(placement, settings) or {}).get("spec"),
        {"volumes": profile.volumes, "containers": [{"volumeMounts": profile.volume_mounts}]},
        profile.unchecked_pod_fields.get("spec"),
    ]


def _entries(parent: object, key: str) -> list[Manifest]:
    """The items of a list, without those that a template's expression stands for."""
    items = parent.get(key) if isinstance(parent, dict) else None
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []
