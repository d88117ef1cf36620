"""What the DAG makes of a run's conf: which code it names, and which version of the file."""

import json
import time

import pytest

from kedro_airflow_k8s.contract.hashes import plan_part
from kedro_airflow_k8s.contract.header import read_header
from tests.support.processes import ROOT

pytestmark = pytest.mark.slow

# Prints what the first task does with each conf, in a DAG file of the given age.
ASK = """
    import json, os, runpy, sys, time

    driver, file, confs = runpy.run_path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])
    task = runpy.run_path(file)["dag"].get_task("first")
    time.sleep = lambda seconds: None
    for conf, age in confs:
        os.utime(file, (0, time.time() - age))
        context = driver["context_of"](task, conf, "run")
        context["dag_run"].clear_number = 0
        try:
            task.project.has_work("first", context)
            print("Answer: runs", task.project.payload("first", context).run.code)
        except Exception as error:
            print("Answer:", type(error).__name__, error)
"""


def answers(airflow, project, *confs):
    driver, dag = ROOT / "tests/support/airflow_driver.py", project.path / "dags/tiny.py"
    printed = airflow.script(ASK, driver, dag, json.dumps(confs)).stdout
    return [line.partition("Answer: ")[2] for line in printed.splitlines() if "Answer: " in line]


def test_a_run_may_name_a_hash_and_nothing_else_and_an_older_file_does_not_run_it(
    shipping, project, any_airflow
):
    shipping.upload()
    own, now = plan_part(read_header(project.read("dags/tiny.py")).hash), time.time()

    def meant_for(plan, replaced, at):
        return {"kedro_job": {"dag": {"plan": plan, "replaced": replaced, "at": at}}}

    wrong = ("s3://bucket/x.tar.gz", f"../{'a' * 61}", "a" * 64 + "\n", "", ["a" * 64])
    hashes = [{"kedro_code": each} for each in ("a" * 64, *wrong)]
    odd = [{"kedro_job": each} for each in ("text", {"dag": 1}, {"dag": {"plan": "newer"}})]
    # The file arrived `age` seconds ago. Waiting lasts until 300 s after the run's start.
    same, later, waits, gives_up, may_be_late, rolled_back, good, *others = answers(
        any_airflow,
        project,
        (meant_for(own, "older", now), 0),
        (meant_for("older", "oldest", now - 60), 0),
        (meant_for("newer", "between", now), 900),
        (meant_for("newer", own, now - 600), 900),
        (meant_for("newer", own, now - 60), 0),
        (meant_for("newer", own, now - 600), 0),
        *((conf, 0) for conf in hashes + odd),
    )

    refused, ignored = others[: len(wrong)], others[len(wrong) :]
    assert good == f"runs {'a' * 64}"
    assert all("kedro_code must be the SHA-256 of an archive" in each for each in refused)
    assert [each.strip() for each in (same, later, rolled_back, *ignored)] == ["runs"] * 6
    fails = f"AirflowException This worker has version {own} of the DAG"
    can_wait = not (any_airflow.major == 3 and any_airflow.oldest)
    assert waits.startswith("AirflowRescheduleException" if can_wait else fails)
    assert may_be_late.startswith("AirflowRescheduleException" if can_wait else "runs")
    assert gives_up.startswith(fails)
