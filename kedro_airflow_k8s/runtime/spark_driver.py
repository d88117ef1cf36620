"""`python -m kedro_airflow_k8s.runtime.spark_driver PAYLOAD...`: a task as Spark's driver."""

import inspect
import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING

from kedro_airflow_k8s.contract import names
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime import shipped_code
from kedro_airflow_k8s.runtime.__main__ import run_payload
from kedro_airflow_k8s.runtime.payloads import decode_spark_setup
from kedro_airflow_k8s.runtime.spark_executors import add_executor_defaults
from kedro_airflow_k8s.runtime.spark_sessions import SessionOverrides, is_local_master
from kedro_airflow_k8s.runtime.supervisor import supervise

if TYPE_CHECKING:
    from pyspark import SparkConf

_MAX_PREFIX = 47
_PACKAGES = "spark.jars.packages"
_LISTS = (_PACKAGES, "spark.jars.repositories")
_WORKERS_PATH = "spark.executorEnv.PYTHONPATH"


def main(arguments: list[str]) -> int:
    return supervise(lambda: _drive(arguments))


def _drive(arguments: list[str]) -> bool:
    try:
        setup = decode_spark_setup(os.environ.pop(names.SPARK_VARIABLE, "{}"))
    except PluginError as error:
        print(f"Error: {error}")
        return False
    conf = dict(setup.conf)
    with tempfile.TemporaryDirectory() as folder:
        if setup.executor:
            template = Path(folder, "executor.json")
            pod = {"apiVersion": "v1", "kind": "Pod", **setup.executor}
            template.write_text(json.dumps(pod))
            conf = _from_this_pod(template) | conf
        try:
            conf = conf | _from_spark_submit()
            if setup.project and not is_local_master(conf.get("spark.master", "")):
                conf = _with_project_archive(setup.project, conf)
            _override_context(conf, {name: os.environ[name] for name in setup.variables})
        except ImportError as error:
            print(
                f"Error: A Spark task needs pyspark and a Java runtime in its image: {error}. "
                "For a Spark Connect server, set `spark.type: connect`."
            )
            return False
        try:
            return run_payload(arguments)
        finally:
            _stop_spark()


def _stop_spark() -> None:
    """Release the executors. The container ends with this process, before the JVM could."""
    from pyspark import SparkContext

    if context := SparkContext._active_spark_context:
        context.stop()


def _from_spark_submit() -> dict[str, str]:
    """The master and deploy mode that spark-submit chose, if it started this process."""
    from pyspark import SparkConf, SparkContext

    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        return {}
    SparkContext._ensure_initialized()
    submitted = SparkConf()
    keys = ("spark.master", "spark.submit.deployMode")
    return {key: value for key in keys if (value := submitted.get(key))}


def _with_project_archive(archive: str, conf: dict[str, str]) -> dict[str, str]:
    os.environ["PYSPARK_PYTHON"] = "./kedro-project/.venv/bin/python"
    archives = filter(None, [conf.get("spark.archives"), f"file://{archive}#kedro-project"])
    return conf | {"spark.archives": ",".join(archives)}


def _override_context(conf: Mapping[str, str], variables: dict[str, str]) -> None:
    """Patch SparkContext so that `conf` overrides its settings, whoever builds it.

    The project's hook builds the session, so that its settings apply, also those that Spark reads
    only at its start. Such hooks often name a local master, and Spark has no way to overrule them.
    """
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    original = SparkContext.__init__

    @wraps(original)
    def initialise(*args: object, **kwargs: object) -> None:
        call = inspect.signature(original).bind(*args, **kwargs)
        own = call.arguments["conf"] = call.arguments.get("conf") or SparkConf()
        for key, value in conf.items():
            added = key in _LISTS
            own.set(key, _with_own_packages(key, value, own.get(key, "")) if added else value)
        if "spark.master" in conf:
            call.arguments["master"] = None
        if conf.get("spark.master", "").startswith("k8s:"):
            # Spark may take this for a JVM job, and would leave Python's workers only 10%.
            own.setIfMissing("spark.executor.memoryOverheadFactor", "0.4")
            if own.get("spark.dynamicAllocation.enabled", "").lower() != "true":
                own.setIfMissing("spark.executor.instances", "1")
            # By now Kedro has put the project's source there, which a UDF's worker must import.
            own.setIfMissing(_WORKERS_PATH, _own_python_path())
            add_executor_defaults(own)
        if shipped_code.in_use:
            _send_shipped_code(own, shipped_code.in_use)
        if "KEDRO_ENV" in os.environ:
            variables["KEDRO_ENV"] = os.environ["KEDRO_ENV"]
        # As properties, the values would show in Spark's UI and event log.
        call.arguments["environment"] = (call.arguments.get("environment") or {}) | variables
        original(*call.args, **call.kwargs)

    SparkContext.__init__ = initialise
    replaced = {key: value for key, value in conf.items() if key not in _LISTS}
    SessionOverrides(replaced).patch(SparkSession.Builder)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)


def _send_shipped_code(conf: "SparkConf", code: shipped_code.Shipped) -> None:
    """Have the executors import the driver's code, before any other copy of the project."""
    master, paths = conf.get("spark.master") or "local", _own_python_path().split(os.pathsep)
    own = [path for path in paths if Path(path).is_relative_to(code.folder)]
    if is_local_master(master):
        return
    if master.startswith("k8s:"):
        conf.set(f"spark.executorEnv.{names.CODE_VARIABLE}", code.encode())
    else:
        archive = f"file://{code.folder}/{shipped_code.ARCHIVE_FILE}#kedro-code"
        conf.set("spark.archives", ",".join(filter(None, [conf.get("spark.archives"), archive])))
        own = [path.replace(code.folder, "kedro-code", 1) for path in own]
    conf.set(_WORKERS_PATH, os.pathsep.join(filter(None, [*own, conf.get(_WORKERS_PATH)])))


def _with_own_packages(key: str, given: str, own: str) -> str:
    """Both lists, with the version in `given` for a package in both. An empty `given` drops all."""

    def name(entry: str) -> str:
        # The ending of an artifact's name says which Scala it is for.
        return re.sub(r"(_2\.\d+)?:[^:]*$", "", entry) if key == _PACKAGES else entry

    entries = filter(None, map(str.strip, f"{own},{given}".split(",")))
    return given and ",".join({name(entry): entry for entry in entries}.values())


def _own_python_path() -> str:
    """PYTHONPATH without spark-submit's zipped pyspark, which would hide the installed one."""
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return os.pathsep.join(path for path in paths if not path.endswith((".zip", ".jar")))


def _from_this_pod(template: Path) -> dict[str, str]:
    name, address = os.environ[names.POD_NAME_VARIABLE], os.environ[names.POD_IP_VARIABLE]
    server = _in_url(os.environ["KUBERNETES_SERVICE_HOST"])
    # The end of the pod's name is random, which keeps runs and tries apart.
    prefix = name if len(name) <= _MAX_PREFIX else f"{name[:38].rstrip('-.')}-{name[-8:]}"
    return {
        "spark.master": f"k8s://https://{server}:{os.environ['KUBERNETES_SERVICE_PORT']}",
        "spark.submit.deployMode": "client",
        "spark.driver.host": _in_url(address),
        "spark.driver.bindAddress": _in_url(address),
        "spark.kubernetes.namespace": os.environ[names.POD_NAMESPACE_VARIABLE],
        # This makes the pod the owner of its executors, so that they are deleted with it.
        "spark.kubernetes.driver.pod.name": name,
        "spark.kubernetes.executor.podNamePrefix": prefix.replace(".", "-"),
        "spark.kubernetes.executor.podTemplateFile": str(template),
    }


def _in_url(address: str) -> str:
    return f"[{address}]" if ":" in address else address


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
