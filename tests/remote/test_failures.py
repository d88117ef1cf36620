"""What is shown of a failed task's log."""

import pytest

from kedro_airflow_k8s.remote.logs import diagnose

AIRFLOW_SAYS = ["Task failed with exception", "AirflowException: Pod x returned a failure."]


def pod(*lines):
    return [f"[base] {line}" for line in lines]


def test_a_long_traceback_is_cut_to_its_end():
    frames = [f"  File {number}" for number in range(50)]
    log = pod("Node a.b failed after 1.2 s", "Traceback", *frames, "KeyError: 'x'")
    failure = diagnose("task", log + AIRFLOW_SAYS)
    assert failure.node == "a.b"
    assert failure.lines == (*frames[-11:], "KeyError: 'x'")


def test_an_error_of_the_runtime_is_shown_alone():
    failure = diagnose("task", pod("noise", "Error: The image is too old.") + AIRFLOW_SAYS)
    assert str(failure) == "The task 'task' failed:\n    Error: The image is too old."


def test_a_deferred_tasks_traceback_is_shown_once_and_bare():
    lines = ["Node a failed after 0.1 s", "Traceback", "  File 1", "KeyError: 'x'"]
    log = pod(*lines[:2], *(f"logs: {line}" for line in lines))
    assert diagnose("task", log).lines == tuple(lines[1:])


def test_a_killed_pod_shows_its_last_words_and_airflows_exception():
    failure = diagnose("task", ["Building pod", *pod("Node big started"), *AIRFLOW_SAYS])
    assert failure.lines == ("Node big started", AIRFLOW_SAYS[1])


def test_a_pod_that_never_started_shows_airflows_exception():
    cause = "PodLaunchTimeoutException: Pod took too long to start."
    assert diagnose("task", ["Building pod", cause, "Done"]).lines == (cause,)


@pytest.mark.parametrize(
    ("logged", "said"),
    [
        (
            [
                "NotFoundException: (404)",
                "Reason: Not Found",
                'HTTP response body: {"kind":"Status","status":"Failure",'
                r'"message":"namespaces \"shop\" not found","reason":"NotFound","code":404}',
            ],
            'Kubernetes answered: namespaces "shop" not found',
        ),
        (
            [
                "MaxRetryError: HTTPSConnectionPool(host='kube.example', port=6443): Max retries "
                "exceeded with url: /api/v1/namespaces/shop/pods/a (Caused by NewConnectionError)",
                "ConnectionRefusedError: [Errno 111] Connection refused",
            ],
            "Airflow could not reach Kubernetes at kube.example:6443.",
        ),
    ],
)
def test_a_failed_request_to_kubernetes_is_named_only_if_it_ended_the_task(logged, said):
    *_, cause, remedy = diagnose("task", [AIRFLOW_SAYS[0], *logged]).lines
    assert cause == said and "doctor" in remedy
    assert diagnose("task", logged + AIRFLOW_SAYS).lines == (AIRFLOW_SAYS[1],)
