"""Savepoints: one pod finds out which tasks have work, and the others start no pod."""

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

from airflow.providers.common.compat.sdk import AirflowFailException

from kedro_airflow_k8s.dag.embedded.pod import KedroPodOperator
from kedro_airflow_k8s.dag.embedded.run import Extension, pack, run_conf

CHECK_TASK = "check_savepoints"


class Savepoints(Extension):
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def options(self, context: Any) -> dict[str, Any]:
        """Empty when this run needs no check."""
        conf = run_conf(context)
        cache = self.enabled if conf.get("kedro_cache") is None else conf["kedro_cache"]
        chosen = {"cache": cache, "to_outputs": conf.get("kedro_to_outputs")}
        return {key: value for key, value in chosen.items() if value}

    def has_work(self, task_id: str, context: Any) -> bool:
        if task_id == CHECK_TASK:
            return bool(self.options(context))
        if not self.options(context):
            return True
        if task_id in (context["ti"].xcom_pull(task_ids=CHECK_TASK, key="idle_tasks") or ()):
            context["task"].log.info("Nothing to do. The log of %s says why.", CHECK_TASK)
            return False
        return True

    def amend(self, payload: dict[str, Any], context: Any) -> None:
        if options := self.options(context):
            payload["run"] |= {**options, "checked": True}


class CheckSavepointsOperator(KedroPodOperator):
    """The pod answers in its termination message, which needs neither a sidecar nor exec rights."""

    def __init__(self, *, serving: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        """`serving` names the tasks that matter only if one of certain others has work."""
        kwargs["deferrable"] = False
        super().__init__(**kwargs)
        self.serving = serving

    def execute(self, context: Any) -> None:
        if not self.project.has_work(self.task_id, context):
            self.log.info("Savepoints are off for this run.")
            return
        super().execute(context)
        busy = self.verdict()
        idle = {task for bit, task in enumerate(self.spec["checks"]) if not busy >> bit & 1}
        idle |= {task for task, served in self.serving.items() if idle.issuperset(served)}
        context["ti"].xcom_push(key="idle_tasks", value=sorted(idle))

    def verdict(self) -> int:
        """One bit for each task, as a termination message holds 4 KiB at most."""
        for status in self.remote_pod.status.container_statuses:
            if status.name == self.base_container_name and status.state.terminated.message:
                return int(json.loads(status.state.terminated.message)["busy"], 16)
        raise AirflowFailException(
            f"The pod left no termination message in {self.spec['verdict']}. Let it write there, "
            "or run with kedro_cache set to false."
        )

    def manifest_for(self, context: Any) -> dict[str, Any]:
        """Nodes that run in another image are fingerprinted in it, by an init container."""
        pod = super().manifest_for(context)
        container = pod["spec"]["containers"][0]
        images = sorted({task["image"] for task in self.spec["checks"].values() if "image" in task})
        for index, image in enumerate(images):
            payload = self.project.payload(self, {**self.spec, "surveys": image}, context)
            if payload["run"].get("cache"):
                survey = {
                    key: copy.deepcopy(value)
                    for key, value in container.items()
                    if key != "lifecycle" and not key.endswith("Probe")
                }
                arguments = ["python", "-m", "kedro_airflow_k8s.runtime", *pack(payload)]
                survey |= {"name": f"survey-{index}", "image": image, "args": arguments}
                pod["spec"].setdefault("initContainers", []).append(survey)
        container["terminationMessagePath"] = self.spec["verdict"]
        return pod
