"""Edits reach real pods, under a real scheduler and through a real S3, in an image built once."""

import os
import re
import time

import pytest

from kedro_airflow_k8s.contract.hashes import plan_part
from kedro_airflow_k8s.contract.header import read_header
from tests.remote.live import Live, ending, shipping_through
from tests.shipping.deployed import NODES, SOURCE
from tests.spark.projects import SMALL_PODS
from tests.support.airflow_server import AirflowServer
from tests.support.doctor import examine
from tests.support.processes import wait_until

pytestmark = pytest.mark.cluster
either_airflow = pytest.mark.parametrize(
    "server", [3, pytest.param(2, marks=pytest.mark.extended)], indirect=True
)

WAITS = """
    import pathlib, time

    def first(word):
        print("First: B", letters.NEW, word, pathlib.Path("mounted/word").read_text(), flush=True)
        while word == "hold" and not pathlib.Path("/tmp/go").exists():
            time.sleep(0.1)
        return word
"""
WITH_A_UDF = """
    import socket, time
    from pyspark.sql import DataFrame, SparkSession, functions

    def label(number):
        time.sleep(2)
        return f"old {socket.gethostname()}"

    def make() -> DataFrame:
        numbers = SparkSession.builder.getOrCreate().range(0, 4, 1, 4)
        return numbers.select(functions.udf(label)("id").alias("label"))

    def tell(labels):
        print("Labels:", sorted({row.label for row in labels.collect()}), flush=True)

    pipeline = Pipeline([node(make, None, "labels"), node(tell, "labels", None)])
"""


@pytest.fixture(scope="module")
def server(request):
    with AirflowServer(request.param, preload=True) as server:
        yield server


def live_project(server, cluster, make_project, name) -> Live:
    project = make_project(NODES, parameters={"word": "one"})
    return Live.deploy(server, cluster, project, name, volume={"disabled": True})


def printed(job) -> list[str]:
    lines = (re.search(r"\[base\] ((First|Second|Third): .*)", line) for _, line in job.logs())
    return list(dict.fromkeys(match[1] for match in lines if match))


@either_airflow
@pytest.mark.extended
def test_edits_take_effect_with_the_image_unchanged(server, cluster, s3_server, make_project):
    live = live_project(server, cluster, make_project, "edits")
    project, dag = live.project, server.dags / "edits.py"
    shipping_through(s3_server, cluster, project)
    cluster.kubectl("create", "secret", "generic", "words", "--from-literal=word=sesame")
    mounted = {"secret": "words", "deploy_type": "volume", "deploy_target": "/home/kedro/mounted"}
    project.configure(grouping="none", secrets=[mounted])

    # An edited function, a new module and a changed parameter, of which the second task is faulty.
    project.write("src/tiny/letters.py", "NEW = 'module'")
    project.write("conf/base/parameters.yml", {"word": "two"})
    edited = f"from tiny import letters\nif True:{WAITS}\npipeline ="
    project.edit(SOURCE, "pipeline =", edited)
    project.edit(SOURCE, '"Second: A"', "1 / 0")
    failed = live.cli("run-once -w --run-id faulty", check=False)
    assert "ZeroDivisionError" in failed.stderr and "Add --new-code" in failed.stderr, failed
    project.edit(SOURCE, "1 / 0", '"Second: fixed"')
    project.edit(SOURCE, "First: B", "First: C")
    live.cli("runs retry faulty --new-code -w")
    assert printed(live.get("edits", "faulty")) == ["First: B module two sesame", "Second: fixed"]

    before = dag.stat().st_mtime_ns
    assert "The DAG file stays as it is" in live.cli("run-once -w --run-id quick").stderr
    assert printed(live.get("edits", "quick"))[0] == "First: C module two sesame"
    assert dag.stat().st_mtime_ns == before

    # A run that names no code, as a scheduled one, while another version is deployed.
    live.cli("upload-pipeline")
    earlier = dag.read_bytes()
    held = live.job(dag_id="edits", parameter_values={"word": "hold"})
    held.run(sync=False)
    pod = live.running_pod("task_id=first")["metadata"]["name"]
    wait_until(lambda: "First: C" in cluster.kubectl("logs", pod).stdout, "the first node")
    project.edit(SOURCE, "Second: fixed", "Second: later")
    live.cli("upload-pipeline")
    live.release("task_id=first")
    held.wait()
    assert printed(held)[1] == "Second: fixed"

    third = 'node(lambda y: print("Third: new"), "y", None, name="third"),'
    project.edit(SOURCE, 'name="second"),', f'name="second"), {third}')
    live.cli("run-once -w --run-id grown")
    assert printed(live.get("edits", "grown"))[1:] == ["Second: later", "Third: new"]

    project.write("earlier/edits.py", earlier)
    back = live.job(project.path / "earlier/edits.py")
    back.run()
    assert printed(back) == ["First: C module two sesame", "Second: fixed"]

    project.write("requirements.txt", "no-such-package>=2")
    checks = examine(project, kubeconfig=os.environ["KUBECONFIG"])
    assert "it lacks the project's requirement no-such-package>=2." in checks["Image"]
    assert checks["Stores"].startswith("passed")


@either_airflow
def test_a_stale_image_and_a_stale_dag_file_are_not_run_silently(server, cluster, make_project):
    live = live_project(server, cluster, make_project, "stale")
    project, dag = live.project, server.dags / "stale.py"
    project.configure(profile_defaults={"env": {"KEDRO_CONFIG_COMMIT_ID": "1111111"}})
    project.edit(SOURCE, "First: A", "First: B")
    commit = {"KEDRO_CONFIG_COMMIT_ID": "5a72918"}
    said = (
        f"they differ in '{SOURCE}'. The DAG was compiled at commit 5a72918, and the image built "
        "at commit 1111111."
    )

    assert said in live.cli("run-once -w --run-id warned", env=commit).stderr
    verdict = examine(project, kubeconfig=os.environ["KUBECONFIG"], env=commit)["Image"]
    assert verdict.startswith("failed") and said in verdict

    # The worker keeps the file before, while Airflow serves the one that names the new image.
    older = dag.read_text()
    cluster.deploy(project)
    newer = project.compile().read_text()
    version = {"replaced": plan_part(read_header(older).hash), "at": time.time()}
    conf = {"kedro_job": {"dag": version | {"plan": plan_part(read_header(newer).hash)}}}
    api = live.connection.api
    api.trigger("stale", "waits", {"logical_date": api.http.now()}, conf)
    job = live.get("stale", "waits")
    logs = server.home / "logs/dag_id=stale/run_id=waits"
    wait_until(lambda: any("Waiting for" in f.read_text() for f in logs.rglob("*.log")), "a wait")
    assert not cluster.names("pods")
    dag.write_text(newer)
    assert ending(job) == "success", [f.read_text()[-5000:] for f in logs.rglob("*.log")]
    assert printed(job)[0] == "First: B one"
    assert not any("Warning: The image" in line for _, line in job.logs())


@pytest.mark.extended
def test_a_changed_udf_runs_on_two_executors_that_write_to_the_volume(
    airflow3, cluster, s3_server, make_project
):
    entry = {"type": "spark.SparkDatasetV2", "filepath": "data/labels"}
    project = make_project(WITH_A_UDF, catalog={"labels": entry})
    pods = SMALL_PODS | {"num_executors": 2, "service_account_name": "spark"}
    conf = {"spark.scheduler.minRegisteredResourcesRatio": 1, "spark.ui.enabled": "false"}
    project.configure(spark={"type": "k8s", "conf": conf, "cluster_config": pods})
    cluster.deploy(project)
    shipping_through(s3_server, cluster, project)
    project.edit(SOURCE, 'f"old {', "f\"{__import__('tiny.words').words.NEW} {")
    project.write("src/tiny/words.py", "NEW = 'new'")
    project.cli("upload-pipeline", "-o", "dags")

    dag_run = airflow3.run(project.path / "dags/tiny.py", env=cluster.confine(project))

    assert dag_run.state == "success", dag_run
    labels = re.search(r"Labels: (.*)", dag_run.output)[1]
    assert re.findall(r"'(\w+) \S+-exec-(\d)'", labels) == [("new", "1"), ("new", "2")]
