"""Runs inside the image, as `python -c`, and prints what it finds as one line of JSON.

It is sent as text, since the image may lack this plugin or hold another version of it.
"""

import importlib.util
import json
import os
import shutil
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

MARK = "kedro-doctor: "


class Found(TypedDict, total=False):
    folder: str
    version: str
    payload_format: int
    nodes: list[str]  # only if the image should hold the project
    code: str  # how its code or its packages are not what the DAG needs
    absent: list[str]
    spark: bool  # it has what its Spark back end needs
    connectors: list[str]  # those of Hadoop that it lacks
    stores: dict[str, str]  # by URL: what went wrong, or nothing


def look(asked: dict[str, Any]) -> Found:
    found: Found = {"folder": os.getcwd()}
    try:
        # The package of this name on PyPI has no runtime.
        import kedro_airflow_k8s.runtime
    except ImportError:
        return found
    found["version"] = kedro_airflow_k8s.__version__
    try:
        from kedro_airflow_k8s.contract.payload import PAYLOAD_FORMAT
    except ImportError:
        PAYLOAD_FORMAT = 1
    found["payload_format"] = PAYLOAD_FORMAT
    if asked["requirements"] is not None:
        with suppress(ImportError):  # the image holds release 1.0
            from kedro_airflow_k8s.runtime.requirements import in_words, unmet_requirements

            unmet = unmet_requirements(asked["requirements"])
            found["code"] = f"it {in_words(unmet)}" if unmet else ""
    elif os.path.isfile("pyproject.toml"):
        found |= look_at_the_project(asked)
    else:
        return found
    for url, name in asked["credentials"].items():
        with suppress(ImportError):  # the image holds release 1.0
            from kedro_airflow_k8s.files.urls import use_credentials
            from kedro_airflow_k8s.runtime.given_credentials import mounted_credentials

            use_credentials(url, mounted_credentials([name])[name])
    found["absent"] = [path for path in asked["paths"] if not os.path.exists(path)]
    found["stores"] = try_stores(asked["stores"], asked["seconds"])
    found.update(look_at_spark(asked))
    return found


def look_at_spark(asked: dict[str, Any]) -> Found:
    if asked["connect"]:
        with suppress(ImportError):
            importlib.import_module("pyspark.sql.connect.session")
            return {"spark": True}
        return {"spark": False}
    java = shutil.which("java") or shutil.which("java", path=f"{os.getenv('JAVA_HOME')}/bin")
    found: Found = {"spark": bool(java and importlib.util.find_spec("pyspark"))}
    if found["spark"] and asked["connectors"]:
        with suppress(ImportError):  # the image holds release 1.0
            from kedro_airflow_k8s.runtime.hadoop_connectors import missing_connectors

            found["connectors"] = missing_connectors(asked["connectors"])
    return found


def look_at_the_project(asked: dict[str, Any]) -> Found:
    found: Found = {}
    with suppress(ImportError):  # the image holds release 1.0
        from kedro_airflow_k8s.contract.payload import CodeSpec
        from kedro_airflow_k8s.runtime.image_check import other_code

        found["code"] = other_code(CodeSpec(**asked["code"]), asked["commit"], Path.cwd()) or ""
    if asked.get("env_variable"):
        os.environ["KEDRO_ENV"] = asked["env_variable"]
    from kedro.framework.project import pipelines
    from kedro.framework.startup import bootstrap_project

    bootstrap_project(os.getcwd())
    pipeline = pipelines.get(asked["pipeline"])
    found["nodes"] = [node.name for node in pipeline.nodes] if pipeline else []
    return found


def try_stores(urls: list[str], seconds: float) -> dict[str, str]:
    """Try the stores in parallel, and give up on one whose client goes on retrying."""
    if not importlib.util.find_spec("kedro_airflow_k8s.contract"):
        return {}  # the image holds release 1.0
    problems = dict.fromkeys(urls, f"no answer came in {seconds:g} s")

    def attempt(url: str) -> None:
        problems[url] = try_store(url)

    threads = [threading.Thread(target=attempt, args=[url], daemon=True) for url in urls]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return dict(problems)


def try_store(url: str) -> str:
    """Write, read and delete a file as tasks do. Returns what went wrong, if anything did."""
    name, problems = f".doctor-{uuid.uuid4().hex}", []
    file, step = f"{url.rstrip('/')}/{name}", "open it"
    try:
        from kedro_airflow_k8s.files.urls import file_system, read_file, write_file

        fs, path = file_system(file)
        step = "write there"
        write_file(file, name.encode())
        try:
            if read_file(file) != name.encode():
                problems.append("it does not read back what it wrote")
        except Exception as error:
            problems.append(f"it cannot read there ({type(error).__name__}: {error})")
        step = f"delete its file {name} there"
        fs.rm_file(path)
    except Exception as error:
        # Each fsspec back end has exceptions of its own.
        problems.append(f"it cannot {step} ({type(error).__name__}: {error})")
    return ", and ".join(problems)


if __name__ == "__main__":
    print(f"\n{MARK}{json.dumps(look(json.loads(sys.argv[1])))}", flush=True)
