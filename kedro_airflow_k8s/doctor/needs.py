"""What a compiled DAG asks of the cluster, read from the DAG itself."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.views.outline import read_outline

Manifest = dict[str, Any]


@dataclass(frozen=True)
class Pod:
    """What the tasks of one profile and template have in common."""

    tasks: list[str]
    manifest: Manifest
    executor: Manifest
    """What Spark's executors add to it."""
    templated: bool
    """Airflow lays it over a pod template, which only Airflow can render."""

    @property
    def image(self) -> str:
        return str(self.manifest["spec"]["containers"][0]["image"])

    def named(self, prefix: str) -> Manifest:
        """A whole manifest, which the caller may change."""
        pod: Manifest = copy.deepcopy(self.manifest) | {"apiVersion": "v1", "kind": "Pod"}
        pod.setdefault("metadata", {})["generateName"] = prefix
        pod["spec"]["restartPolicy"] = "Never"
        return pod


@dataclass(frozen=True)
class Needs:
    pods: list[Pod]
    claim_spec: Manifest | None
    """Of the claim that each run makes."""
    existing_claim: str | None

    def under(self, key: str) -> list[Any]:
        """Every value of `key`, at any depth of any manifest."""
        return list(_under(key, [[pod.manifest, pod.executor] for pod in self.pods]))


def needs_of(dag: Compiled) -> Needs:
    outline = read_outline(dag.source)
    volume = outline.settings.get("VOLUME", {})
    pods: dict[str, Pod] = {}
    for task_id, arguments in outline.tasks.items():
        shared = copy.deepcopy(outline.shared(task_id))
        if manifest := shared.get("manifest"):
            if "volume" in arguments:
                context = manifest["spec"].setdefault("securityContext", {})
                context.setdefault("fsGroup", volume["owner"])
            pod = Pod([], manifest, shared.get("executor_extras", {}), "template" in shared)
            pods.setdefault(repr(pod), pod).tasks.append(task_id)
    claim_spec = volume.get("claim_spec")
    return Needs(list(pods.values()), claim_spec, None if claim_spec else volume.get("name"))


def _under(key: str, value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in ("metadata", "nodeSelector"):
                yield from [item] if name == key else _under(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _under(key, item)
