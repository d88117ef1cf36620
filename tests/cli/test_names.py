"""Any name that Kedro accepts compiles, loads in Airflow, and finds its node again."""

import re

import pytest

from kedro_airflow_k8s.runtime.payloads import decode
from tests.support.project import Project

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?")

NAMES = [
    *("1st", "class", "import", "None", "dag", "DAG"),
    *("数据清洗", "данные", "café", "___", "-"),
    *("x" * 300, "x" * 299 + "y"),
    *("load_a", "load-a", "load.a", "LOAD_A"),
    *("final", "kedro", "create_pipeline_storage", "delete_pipeline_storage", "data_volume_init"),
    *("start_mlflow_run", "create-spark-cluster", "external_pipelines"),
    *("pyspark_0", "kedro-pyspark-0"),
]
NAMESPACE = 'a, b\'s "c" {{ d }} $(HOME) \\n'
SOURCE = f"""
    from functools import partial

    def count(total=0, step=1):
        with open("calls.txt", "a") as calls:
            calls.write(".")
        return total + step

    nodes = [node(lambda: 0, None, "d0", name="spark", tags="kedro-airflow-k8s.group.pyspark")]
    for name in {NAMES!r}:
        nodes.append(node(count, f"d{{len(nodes) - 1}}", f"d{{len(nodes)}}", name=name))
    for function in (lambda total: count(total), partial(count, step=1)):
        nodes.append(node(function, f"d{{len(nodes) - 1}}", f"d{{len(nodes)}}"))
    nodes.append(node(count, f"d{{len(nodes) - 1}}", "last", name="n", namespace={NAMESPACE!r}))
    pipeline = Pipeline(nodes)
"""
NODES = len(NAMES) + 4


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project.create(tmp_path_factory.mktemp("names"), SOURCE)


@pytest.fixture(scope="module")
def tasks(project):
    return project.plan()["tasks"]


@pytest.fixture(scope="module")
def dag_file(project):
    return project.compile()


def test_each_awkward_name_gets_a_task_of_its_own(tasks):
    nodes = [node for task in tasks for node in task["nodes"]]
    assert set(nodes) > {*NAMES, f"{NAMESPACE}.n"}
    assert len(nodes) == len({task["id"] for task in tasks}) == NODES


@pytest.mark.slow
def test_airflow_keeps_every_task_and_edge_and_builds_legal_pods(airflow, dag_file, tasks):
    loaded = airflow.load_one(dag_file)["tasks"]
    planned = {task["id"] for task in tasks}
    assert {task_id for task_id, task in loaded.items() if task["pod"]} == planned
    for task in tasks:
        assert planned.intersection(loaded[task["id"]]["upstream"]) == set(task["upstream"])
        pod = loaded[task["id"]]["pod"]
        assert DNS_LABEL.fullmatch(pod["metadata"]["name"])
        assert all(map(LABEL_VALUE.fullmatch, pod["metadata"]["labels"].values()))
        assert payload_of(pod).task.nodes == task["nodes"]
    assert loaded["final"]["downstream"] == []


@pytest.mark.slow
def test_the_runtime_finds_every_node_by_its_name(make_project):
    project = make_project(SOURCE, config={"run_config": {"grouping": "single"}})
    project.cli("run-local")
    assert project.read("calls.txt") == "." * (NODES - 1)


def payload_of(pod):
    container = pod["spec"]["containers"][0]
    words = [*container.get("command", []), *container["args"]]
    # Kubernetes reduces $$ to $, and would have expanded a lone $(NAME).
    pieces = words[words.index("kedro_airflow_k8s.runtime") + 1 :]
    assert not any("$(" in piece.replace("$$", "") for piece in pieces)
    return decode([piece.replace("$$", "$") for piece in pieces])
