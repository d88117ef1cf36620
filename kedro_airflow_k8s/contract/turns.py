"""What runs that take turns tell each other.

An Airflow Variable of the DAG holds `{"format": 1, "turns": {KEY: TURN}, "waiting": {RUN: WAIT}}`.
A KEY stands for some shared datasets, with the values of the parameters in their paths. Its TURN is
`{"run": RUN, "id": ID}`: the last run that had them, and an id that changes whenever that does. A
WAIT is `{"keys": [KEY], "since": TIME}`.

The task `wait_for_turn` leaves an XCom with `{"key": KEY, "id": ID, "users": {TASK: [WRITER]}}` for
each set of datasets. A task that has written some leaves one with each set's ID.
"""

from kedro_airflow_k8s.contract.hashes import digest

TURNS_FORMAT = 1


def turns_variable(dag_id: str) -> str:
    return f"kedro_turns_{dag_id[:200]}_{digest(dag_id)}"
