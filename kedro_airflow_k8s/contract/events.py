"""Writes the events that make up a run's record. `record/events.py` says what each one holds.

An event is one line: a mark, and then JSON. Tasks print events, and so Airflow's log keeps them.
"""

import json
import time

from kedro_airflow_k8s.contract.hashes import digest

EVENT_FORMAT = 1
EVENT_MARK = "@kedro-event "


def event_line(kind: str, task: str, **values: object) -> str:
    head = {"format": EVENT_FORMAT, "kind": kind, "task": task, "time": round(time.time(), 3)}
    return EVENT_MARK + json.dumps(head | values)


def parameter_digest(value: object) -> str:
    """Long enough to notice an edit, and too short to give a secret away."""
    return digest(repr(value), 4)
