"""Why a pod ended decides whether it is started again."""

import json

import pytest
from kubernetes.client import ApiClient

from kedro_airflow_k8s.contract.workflow import Pod
from kedro_airflow_k8s.operators.pod_status import Ending, ending_of, waiting_reason
from kedro_airflow_k8s.operators.restarts import Restarts, next_restart

OUT_OF_MEMORY = Ending("out of memory", "")
PRESSURE = "The node was low on resource: memory."
OWN_DISK = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."


def pod(**status):
    whole = {"metadata": {"name": "p"}, "spec": {"containers": []}, "status": status}
    return ApiClient().deserialize(json.dumps(whole), "V1Pod", "application/json")


def container(name="base", **state):
    fixed = {"image": "i", "imageID": "i", "ready": False, "restartCount": 0}
    return [{"name": name, "state": state, **fixed}]


def exited(code, reason="Error", name="base"):
    key = "containerStatuses" if name == "base" else "initContainerStatuses"
    return {key: container(name, terminated={"exitCode": code, "reason": reason})}


def marked(reason, kind="DisruptionTarget"):
    return {"conditions": [{"type": kind, "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("status", "cause", "words"),
    [
        (exited(1), "failed", "exit code 1 (Error)"),
        (exited(137), "failed", "exit code 137 (Error)"),
        (exited(137, "OOMKilled"), "out of memory", "exit code 137 (OOMKilled)"),
        (exited(137, "OOMKilled", "seed"), "failed", "of its container seed"),
        (exited(143) | marked("EvictionByEvictionAPI"), "disrupted", "EvictionByEvictionAPI"),
        (exited(137) | marked("PreemptionByScheduler"), "disrupted", "PreemptionByScheduler"),
        (exited(143) | marked("StoppedByKueue", "TerminationTarget"), "disrupted", "Kueue"),
        (exited(1) | marked("EvictionByEvictionAPI"), "failed", "exit code 1"),
        (exited(137) | {"reason": "Evicted", "message": PRESSURE}, "disrupted", "low on resource"),
        (exited(137) | {"reason": "Evicted", "message": OWN_DISK}, "failed", "its own limit"),
        (exited(143) | {"reason": "DeadlineExceeded"}, "failed", "DeadlineExceeded"),
        ({"reason": "OutOfcpu"}, "disrupted", "OutOfcpu"),
    ],
)
def test_the_cause_is_read_from_the_pods_status(status, cause, words):
    ending = ending_of(pod(phase="Failed", **status), "base")

    assert ending.cause == cause and words in ending.detail


def test_a_pod_that_vanished_is_disrupted_unless_its_node_had_failed():
    running = pod(phase="Running", containerStatuses=container(running={}))

    assert ending_of(running, "base") is None
    assert ending_of(running, "base", is_gone=True).cause == "disrupted"
    assert ending_of(pod(phase="Failed", **exited(1)), "base", is_gone=True).cause == "failed"


def test_a_pending_pod_says_what_holds_it_back():
    message = "0/2 nodes are available: 2 Insufficient memory. preemption: 0/2 nodes"
    full = {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
    pulling = container(waiting={"reason": "ImagePullBackOff", "message": "no such image"})

    assert waiting_reason(pod(phase="Pending", **full)).endswith("2 Insufficient memory.")
    assert "no such image" in waiting_reason(pod(phase="Pending", containerStatuses=pulling))


def test_disruptions_are_bounded_and_a_nodes_own_error_is_not_retried():
    settings, evicted = Pod(disruption_retries=2), Ending("disrupted", "")

    assert next_restart(Restarts(1), evicted, settings, {})[0] == Restarts(2)
    assert next_restart(Restarts(2), evicted, settings, {})[0] is None
    assert next_restart(Restarts(), Ending("failed", ""), settings, {})[0] is None


@pytest.mark.parametrize(
    ("had", "gets"),
    [
        ({"requests": "1Gi", "limits": "2Gi"}, {"requests": "2Gi", "limits": "4Gi"}),
        ({"requests": "4Gi", "limits": "4Gi"}, {"requests": "6Gi", "limits": "6Gi"}),
        ({"requests": "1G"}, {"requests": "1908Mi"}),
        ({"requests": "1Gi", "limits": "6Gi"}, None),
        ({}, None),
    ],
)
def test_memory_grows_up_to_its_limit(had, gets):
    settings = Pod(on_oom={"factor": 2, "max": "6Gi"})
    resources = {bound: {"memory": amount} for bound, amount in had.items()}

    restarts, advice = next_restart(Restarts(), OUT_OF_MEMORY, settings, resources)

    assert (restarts and restarts.memory) == gets and advice
