"""What runs have left in Airflow about their dates and their turns is still understood."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from kedro_airflow_k8s.remote.records import Run, TaskGraph, TaskRun
from kedro_airflow_k8s.remote.retrying import tasks_to_retry
from kedro_airflow_k8s.runtime.payloads import decode
from tests.workflow.compiling import compile_dag, container

SAMPLES = Path(__file__).with_name("v2") / "scheduling"


@pytest.mark.slow
def test_the_dates_in_a_runs_conf_become_its_macros(airflow3, tmp_path):
    settings = "run_config: {macro_params: {day: ds, until: next_ds, before: yesterday_ds}}"
    conf = json.loads((SAMPLES / "dates.json").read_text())

    pod = airflow3.load_one(compile_dag(tmp_path, settings), conf=conf)["tasks"]["load"]["pod"]

    params = decode(container(pod)["args"][-1:]).run.params
    assert params == {"day": "2024-03-01", "until": "2024-03-02", "before": "2024-02-29"}


@pytest.mark.parametrize(("last_turn", "again"), [("b", {"stage"}), ("a", set())])
def test_a_retry_writes_again_only_what_a_later_turn_has_replaced(last_turn, again):
    sample = json.loads((SAMPLES / "turns.json").read_text().replace("b" * 32, last_turn * 32))
    edges = {"wait_for_turn": ["stage", "count"], "stage": ["count"], "count": []}
    states = dict.fromkeys(edges, "success") | {"count": "failed"}
    api = SimpleNamespace(
        task_graph=lambda _: TaskGraph(
            {"task_id": task, "downstream_task_ids": below} for task, below in edges.items()
        ),
        tasks=lambda dag, run: [TaskRun(dag, run, *each) for each in states.items()],
        xcom=lambda run, task, key: sample["xcoms"].get(task),
        variable=lambda key: json.dumps(sample["variable"]),
        log=lambda task, token: ([], None),
    )

    assert tasks_to_retry(api, Run("shop", "first", "failed")) == {"wait_for_turn", "count", *again}
