"""Savepoints: run only what changed. Other packages use only the names below.

`run_check` runs once at the start of a run and decides which nodes have work. A `Recorder` in each
task saves what its nodes produced. A wrong hit is far worse than a miss, so when in doubt a node
runs, or is not saved.
"""

from kedro_airflow_k8s.savepoints.check import run_check
from kedro_airflow_k8s.savepoints.inventory import Inventory
from kedro_airflow_k8s.savepoints.recorder import Recorder

__all__ = ["Inventory", "Recorder", "run_check"]
