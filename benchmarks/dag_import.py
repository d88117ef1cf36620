"""How long Airflow takes to import a large DAG."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import compared, in_turn
from benchmarks.subjects import large_project
from tests.support.airflow import Airflow

_LOOP = """\
import json
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG, Asset

TASKS = json.loads({tasks!r})

with DAG("loop", schedule=None) as dag:
    tasks = {{
        name: KubernetesPodOperator(
            task_id=name,
            namespace="default",
            image="tiny:1",
            arguments=["kedro", "run", "--nodes", name],
            inlets=[Asset(uri) for uri in task["inlets"]],
            outlets=[Asset(uri) for uri in task["outlets"]],
        )
        for name, task in TASKS.items()
    }}
for name, task in TASKS.items():
    tasks[name].set_upstream([tasks[other] for other in task["upstream"]])
"""
_TASKS = """
    import json, runpy, sys

    print(json.dumps({
        task.task_id: {
            "inlets": [asset.uri for asset in task.inlets],
            "outlets": [asset.uri for asset in task.outlets],
            "upstream": sorted(task.upstream_task_ids),
        }
        for task in runpy.run_path(sys.argv[1])["dag"].tasks
    }))
"""
# Airflow's DAG processor has its own modules loaded before it opens a file, and caches no bytecode.
_IMPORT = """
    import runpy, sys, time
    import airflow.providers.cncf.kubernetes.operators.pod, airflow.sdk

    started = time.process_time()
    runpy.run_path(sys.argv[1])
    print(time.process_time() - started)
"""


def against_a_loop(folder: Path, repeats: int) -> Iterator[str]:
    airflow = Airflow(3, folder / "airflow")

    def seconds(file: Path) -> float:
        return float(airflow.script(_IMPORT, file).stdout.split()[-1])

    for size in (1000, 5000):
        project = large_project(folder, size, "none")
        dag = project.compile()
        tasks = airflow.script(_TASKS, dag).stdout.splitlines()[-1]
        loop = project.write("loop.py", _LOOP.format(tasks=tasks))
        samples = in_turn(partial(seconds, dag), partial(seconds, loop), repeats, warm_up=False)
        yield compared(f"Airflow's import of {size:,} tasks, CPU, against a loop", *samples)
