"""Lets executors' pods be decommissioned, and checks that they have the driver's code.

The driver calls `add_executor_defaults`, and each executor calls `prepare_executor`.
"""

import json
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kedro_airflow_k8s.contract.names import escape_dollars
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.runtime import image_check

if TYPE_CHECKING:
    from pyspark import SparkConf

_SOURCE_VARIABLE = "KEDRO_DRIVERS_SOURCE"
_DECOMMISSION_SCRIPT = "/tmp/kedro-decommission.sh"


def add_executor_defaults(conf: "SparkConf") -> None:
    """Tell the executors which code the driver has, and Spark how to decommission them."""
    conf.setIfMissing("spark.kubernetes.decommission.script", _DECOMMISSION_SCRIPT)
    if image_check.source_in_use:
        text = escape_dollars(json.dumps(image_check.source_in_use))
        conf.set(f"spark.executorEnv.{_SOURCE_VARIABLE}", text)


def prepare_executor() -> None:
    """Write the preStop script and check the code, in the process that will become the JVM."""
    # Without a writable /tmp, only decommissioning is lost.
    with suppress(OSError):
        write_decommission_script(Path(_DECOMMISSION_SCRIPT), os.getpid())
    drivers = json.loads(os.environ.get(_SOURCE_VARIABLE, "{}"))
    own = image_check.source_digests(drivers, Path.cwd())
    if changed := [root for root in own if own[root] != drivers[root]]:
        _refuse_python_workers(
            f"Error: The image of the executor {os.environ.get('SPARK_EXECUTOR_POD_NAME')} has "
            f"other code than the driver's, in {some(changed)}. Its cluster node may hold an older "
            "image of the same name. Give each build a tag of its own, as --build does, or set "
            "`image_pull_policy: Always`."
        )


def write_decommission_script(script: Path, executor: int) -> None:
    """Write the pod's preStop hook, which has the executor hand its blocks over and end."""
    script.write_text(
        f"#!/bin/sh\nkill -{signal.SIGPWR:d} {executor}\n"
        f"while kill -0 {executor} 2>/dev/null; do sleep 1; done\n"
    )
    script.chmod(0o755)


def _refuse_python_workers(message: str) -> None:
    """Have each Python process that the JVM starts end at once, with the message.

    Spark then fails the job and shows the message in the driver's log. If the executor itself
    ended, Spark would delete its pod and its log, and start another.
    """
    folder = tempfile.mkdtemp()
    source = f"import os\nos.write(2, {message.encode()!r})\nos._exit(1)\n"
    Path(folder, "sitecustomize.py").write_text(source)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))
