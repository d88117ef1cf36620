"""A run's pods and storage: through failure, clearing, success and expiry."""

import json

import fsspec
import pytest

pytestmark = pytest.mark.cluster

CLAIMS = "persistentvolumeclaims"
LONG_AGO = "kedro-airflow-k8s/expires=2020-01-01T00:00:00+00:00"
SOURCE = """
    import os

    def double(number):
        if os.environ.get("WEATHER") == "bad":
            raise RuntimeError("made to fail")
        return number * 2

    pipeline = Pipeline([
        node(lambda text: int(text), "given", "number", name="parse"),
        node(double, "number", "doubled", name="double"),
        node(lambda *numbers: repr(numbers), ["number", "doubled"], "report", name="report"),
    ])
"""
CATALOG = {
    "given": {"type": "text.TextDataset", "filepath": "data/given.txt"},
    "report": {"type": "text.TextDataset", "filepath": "data/out/report.txt"},
}


@pytest.fixture
def project(make_project):
    return make_project(SOURCE, catalog=CATALOG, files={"data/given.txt": "21"})


@pytest.mark.extended
def test_clearing_only_the_failed_tasks_finishes_a_failed_run(airflow3, cluster, project, tmp_path):
    project.configure(env_vars=["WEATHER"])
    cluster.deploy(project)
    dag = project.compile()

    failed = airflow3.run(dag, variables={"WEATHER": "bad"})
    assert failed.state == "failed", failed
    states = [failed.states[task] for task in ("parse", "double", "report")]
    assert states == ["success", "failed", "upstream_failed"], failed
    assert "RuntimeError: made to fail" in failed.logs["double"], failed
    (claim,) = cluster.names(CLAIMS)

    resumed = airflow3.resume(dag, failed, variables={"WEATHER": "fine"})
    assert (resumed.run_id, resumed.state) == (failed.run_id, "success"), resumed
    assert [resumed.tries[task] for task in ("parse", "double", "report")] == [1, 2, 1]
    assert "parse" not in resumed.logs

    assert cluster.names("pods") == set()
    assert f"Results stay on the claim {claim}" in resumed.logs["report"]
    results = cluster.read_claim(claim, tmp_path / "results")
    assert (results / "out" / "report.txt").read_text() == "(21, 42)"


@pytest.mark.extended
def test_a_run_sweeps_its_dags_expired_claims_and_no_others(airflow3, cluster, project):
    def run_once(run_name, keep_days=7):
        before = cluster.names(CLAIMS)
        project.configure(run_name=run_name, storage={"keep_days": keep_days})
        dag_run = airflow3.run(project.compile(), skip="parse|double")
        assert dag_run.state == "success", dag_run
        return cluster.names(CLAIMS) - before

    project.configure(profile_defaults={"operator_args": {"cmds": ["true"]}})
    cluster.deploy(project)
    # The two DAG ids have the same slug.
    (another_dags,) = run_once("sales_daily")
    (expired,) = run_once("sales-daily")
    (recent,) = run_once("sales-daily")
    cluster.kubectl("annotate", "--overwrite", CLAIMS, another_dags, expired, LONG_AGO)

    # This run keeps no result, so it removes its own claim too.
    run_once("sales-daily", keep_days=0)
    assert cluster.names(CLAIMS) == {another_dags, recent}


@pytest.mark.extended
def test_with_a_store_results_are_copied_and_expired_hand_offs_are_swept(
    airflow3, cluster, project, s3_port
):
    s3 = fsspec.filesystem(
        "s3", endpoint_url=f"http://127.0.0.1:{s3_port}", use_listings_cache=False
    )
    s3.mkdir("bucket")
    endpoint = {"AWS_ENDPOINT_URL": f"http://{cluster.expose(s3_port)}"}
    project.configure(storage={"url": "s3://bucket"}, profile_defaults={"env": endpoint})
    project.edit("src/tiny/nodes.py", 'name="double"', 'name="double", tags="group.rest"')
    project.edit("src/tiny/nodes.py", 'name="report"', 'name="report", tags="group.rest"')
    cluster.deploy(project)
    dag = project.compile()

    assert airflow3.run(dag, skip="rest").state == "success"
    (recent,) = s3.glob("bucket/*/work/*")
    folder = recent.rpartition("/work/")[0]
    expired, another_dags = f"{folder}/work/earlier", "bucket/another/work/earlier"
    for copy in (expired, another_dags):
        s3.copy(recent, copy, recursive=True)
        s3.pipe(f"{copy}/expires.json", json.dumps({"format": 1, "expires": 0}).encode())

    dag_run = airflow3.run(dag)
    assert dag_run.state == "success", dag_run
    assert set(s3.glob("bucket/*/work/*")) == {recent, another_dags}
    (result,) = s3.find(f"{folder}/results")
    assert result.endswith("/data/out/report.txt")
    assert s3.cat(result) == b"(21, 42)"
    assert cluster.names("pods") == cluster.names(CLAIMS) == set()
