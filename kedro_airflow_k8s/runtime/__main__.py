"""`python -m kedro_airflow_k8s.runtime PAYLOAD...`, or `-` to read the payload from input."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import PluginError, traceback_if_asked
from kedro_airflow_k8s.runtime.events import TaskEvents, say
from kedro_airflow_k8s.runtime.given_credentials import use_store_credentials
from kedro_airflow_k8s.runtime.image_check import check_image, source_digests, source_in_use
from kedro_airflow_k8s.runtime.payloads import decode
from kedro_airflow_k8s.runtime.supervisor import Stopped, supervise
from kedro_airflow_k8s.runtime.volume import use_volume


def main(arguments: list[str]) -> int:
    return supervise(lambda: run_payload(arguments))


def run_payload(arguments: list[str]) -> bool:
    """Run the task in this process. Returns whether it succeeded; if not, it has said why."""
    try:
        payload = decode([sys.stdin.read()] if arguments == ["-"] else arguments)
    except PluginError as error:
        say(f"{traceback_if_asked(error)}Error: {error}")
        return False
    events, outcome = TaskEvents(payload), "failed"
    try:
        outcome = "succeeded" if _run(payload, events) else "failed"
    except PluginError as error:
        events.error = f"Error: {error}".splitlines()
        events.tell_airflow(f"\nError: {error}")
        say(f"{traceback_if_asked(error)}Error: {error}")
    except Stopped:
        outcome = "interrupted"
        raise
    finally:
        events.end(outcome)
    return outcome == "succeeded"


def _run(payload: Payload, events: TaskEvents) -> bool:
    if payload.project.env_variable:
        os.environ["KEDRO_ENV"] = payload.project.env_variable
    if not payload.run.local:
        # With no terminal, Kedro's log would wrap at 80 columns.
        os.environ.setdefault("COLUMNS", "200")
    use_store_credentials(payload)
    payload = _with_the_right_code(payload)
    events.start(payload)
    use_volume(payload.task, project_folder())
    # Importing Kedro takes a while, and reads conf/logging.yml from the working folder.
    from kedro_airflow_k8s.runtime.task import run_task

    # On one machine, Spark is set up as it is for `kedro run`.
    if payload.run.local or not (connect := payload.project.connect):
        return run_task(payload, project_folder(), events)
    from kedro_airflow_k8s.runtime.spark_connect import using_spark_connect

    with using_spark_connect(payload, connect):
        return run_task(payload, project_folder(), events)


def _with_the_right_code(payload: Payload) -> Payload:
    """Change to the shipped code, or check the image's."""
    code, task = payload.project.code, payload.task
    if code and code.archive:
        from kedro_airflow_k8s.runtime.shipped_code import use_shipped_code

        payload = use_shipped_code(payload)
        is_as_compiled = payload.run.code == code.archive
    else:
        is_as_compiled = not code or check_image(code, payload.run.commit, project_folder())
        if code and task.spark:
            source_in_use.update(source_digests(code.source, project_folder()))
    # Only the whole registry shows whether other code has other nodes.
    return payload if is_as_compiled else replace(payload, task=replace(task, imports=[]))


def project_folder() -> Path:
    project = Path.cwd()
    if not (project / "pyproject.toml").is_file():
        raise PluginError(
            f"The working folder, {project}, holds no Kedro project. Copy the project, with its "
            "pyproject.toml and conf/, into the image, and make its folder the image's WORKDIR."
        )
    return project


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
