"""`python -m kedro_airflow_k8s.runtime PAYLOAD...`, or `-` to read the payload from input."""

import signal
import sys

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.spec import decode


def main(arguments: list[str]) -> int:
    # As process 1 of a container, Python would ignore the signal, and a cancel would wait for it.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        payload = decode([sys.stdin.read()] if arguments == ["-"] else arguments)
        # Importing Kedro takes a while, and a bad payload should not wait for it.
        from kedro_airflow_k8s.runtime.task import run_task

        return 0 if run_task(payload) else 1
    except PluginError as error:
        print(f"Error: {error}", flush=True)
        return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
