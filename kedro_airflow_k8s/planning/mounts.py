"""Finds the volumes and mounts that a profile and a pod template give a task's pod."""

from collections.abc import Iterator
from functools import cache

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.templates import outline
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.contract.pods import MAIN_CONTAINER, Manifest
from kedro_airflow_k8s.planning.classify import Placement

_PER_POD = {"emptyDir", "ephemeral"}
_outline = cache(outline)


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


def lasting_mount(path: str, placement: Placement, settings: RunConfig) -> Manifest | None:
    """The profile's innermost mount that holds the path, unless its volume is lost with the pod."""
    if not (mounts := settings.profiles[placement.profile].volume_mounts):
        return None
    in_pod = settings.volume.path_in_pod(path)
    above = (each for each in mounts if is_within(in_pod, each["mountPath"]))
    mount = max(above, key=lambda each: len(each["mountPath"].rstrip("/")), default=None)
    is_lost = mount and is_per_pod(pod_volumes(placement, settings).get(mount["name"], {}))
    return None if is_lost else mount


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
