"""Production settings against a real API server, real pods and an S3 server."""

import hashlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import fsspec
import httpx
import pytest

from tests.support.airflow import Airflow
from tests.support.processes import free_port, started, wait_until
from tests.workflow.compiling import VARIABLES, compile_dag, compile_samples

pytestmark = pytest.mark.cluster

AWKWARD = 'it\'s "q" \\ \\n\n{{ ds }} {# $(HOME) $$ ${x} \\${ ż, a=b: #'


def resource(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def test_the_api_server_accepts_every_pod(airflow3, cluster, tmp_path):
    loaded = airflow3.load(*compile_samples(tmp_path), variables=VARIABLES)
    assert not loaded["errors"]
    tasks = [task for dag in loaded["dags"].values() for task in dag["tasks"].values()]
    pods = [task["pod"] for task in tasks if task["pod"]]
    for pod in pods:
        pod["metadata"]["namespace"] = cluster.namespace
    cluster.apply(resource("ServiceAccount", "runner"))
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": pods})
    result = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", input=listed)
    assert result.stdout.count("created (server dry run)") == 6
    assert result.stderr == ""


READ_BACK = """
    import hashlib, json, os, pathlib

    def read_back(parameters):
        names = ["DB_PASSWORD", "password", "API_LOGIN", "FIXED", "TEMPLATED"]
        seen = {name: os.environ[name] for name in names}
        seen["file"] = pathlib.Path("/etc/database/password").read_text()
        seen |= parameters
        texts = {key: json.dumps(value, sort_keys=True) for key, value in seen.items()}
        hashed = {key: hashlib.md5(text.encode()).hexdigest() for key, text in texts.items()}
        print("SEEN", json.dumps(hashed), "END")

    pipeline = Pipeline([node(read_back, "parameters", None, name="read")])
"""


def test_a_node_reads_back_secrets_variables_macros_and_parameters(airflow, cluster, make_project):
    password, login, region = (f"MARKER-{i} {AWKWARD}" for i in range(3))
    template = "spec: {containers: [{env: [{name: TEMPLATED, value: {{ var.value.region }}}]}]}"
    project = make_project(
        READ_BACK,
        parameters="model: {lr: 1, depth: 3}\nv: 1\nresolved: ${runtime_params:text}\nkept: image",
        files={"conf/local/parameters.yml": "elsewhere: true"},
    )
    project.configure(
        macro_params=["ds", "tomorrow_ds_nodash"],
        variables_params=["region"],
        env_vars=["API_LOGIN"],
        secrets=[
            {"secret": "database", "key": "password", "deploy_target": "DB_PASSWORD"},
            {"secret": "database"},
            {"secret": "database", "deploy_type": "volume", "deploy_target": "/etc/database"},
        ],
        profile_defaults={"env": {"FIXED": AWKWARD}, "security_context": {"runAsUser": 1234}},
        kubernetes_pod_templates={"__default__": {"template": template}},
    )
    cluster.apply(resource("Secret", "database", stringData={"password": password}))
    cluster.deploy(project)
    dag = project.compile()
    conf = {
        "model": {"lr": 0.1},
        "s": "a,b",
        "v": "02",
        "text": AWKWARD,
        "all": [None, True, "???"],
    }
    variables = {"region": region, "API_LOGIN": login}

    dag_run = airflow.run(dag, conf=conf, variables=variables, logical_date="2024-03-04T00:00:00Z")
    assert dag_run.state == "success", dag_run
    expected = conf | {
        **dict.fromkeys(["DB_PASSWORD", "password", "file"], password),
        "API_LOGIN": login,
        "FIXED": AWKWARD,
        "TEMPLATED": region,
        "region": region,
        "ds": "2024-03-04",
        "tomorrow_ds_nodash": "20240305",
        "model": {"lr": 0.1, "depth": 3},
        "resolved": AWKWARD,
        "kept": "image",
        "elsewhere": True,
    }
    seen = dag_run.logs["read"].partition("SEEN ")[2].partition(" END")[0]
    assert json.loads(seen) == {key: hashed(value) for key, value in expected.items()}
    # The database holds the rendered fields.
    stored = b"".join(file.read_bytes() for file in airflow.home.rglob("*") if file.is_file())
    assert b"MARKER" not in stored + dag.read_bytes() + dag_run.output.encode()


def hashed(value):
    """The node prints hashes, so that a secret in the log is never the test's own doing."""
    return hashlib.md5(json.dumps(value, sort_keys=True).encode()).hexdigest()


def test_a_pod_that_the_api_server_refuses_is_not_logged(airflow3, cluster, tmp_path):
    settings = {
        "namespace": cluster.namespace,
        "service_account_name": "absent",
        "env_vars": ["API_LOGIN"],
    }
    dag = compile_dag(tmp_path, json.dumps({"run_config": settings}))
    dag_run = airflow3.run(dag, variables={"API_LOGIN": "MARKER"})
    assert dag_run.states["load"] == "failed"
    assert "error looking up service account" in dag_run.output
    assert "MARKER" not in dag_run.output


@pytest.fixture
def s3_url():
    def answers():
        try:
            return httpx.get(f"{url}/moto-api/data.json").is_success
        except httpx.TransportError:
            return False

    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with started(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port):
        wait_until(answers, "the S3 server")
        yield url


OVERLAPPING = """
    import time
    import fsspec

    def write(name):
        return name, name

    def wait_for_the_other_run(in_memory):
        # Both runs have written by the time that either reads.
        s3 = fsspec.filesystem("s3", use_listings_cache=False)
        deadline = time.monotonic() + 600
        while len(s3.find("bucket/model.txt")) < 2:
            assert time.monotonic() < deadline, "the other run never wrote"
            time.sleep(0.5)
        return in_memory

    def read(versioned, waited):
        return f"{versioned} {waited}"

    pipeline = Pipeline([
        node(write, "params:name", ["versioned", "in_memory"], name="write"),
        node(wait_for_the_other_run, "in_memory", "waited", name="wait"),
        node(read, ["versioned", "waited"], "result", name="read"),
    ])
"""
CATALOG = """
    versioned: {type: text.TextDataset, filepath: "s3://bucket/model.txt", versioned: true}
    result: {type: text.TextDataset, filepath: "s3://bucket/${runtime_params:name}.txt"}
"""


@pytest.mark.extended
def test_overlapping_runs_read_their_own_data_through_s3_with_no_volume(
    cluster, make_project, s3_url, tmp_path
):
    s3 = fsspec.filesystem("s3", endpoint_url=s3_url, use_listings_cache=False)
    s3.mkdir("bucket")
    project = make_project(OVERLAPPING, catalog=CATALOG, parameters="name: none")
    endpoint = f"http://{cluster.expose(httpx.URL(s3_url).port)}"
    project.configure(
        {"output": "s3://bucket/dags"},
        max_active_runs=2,
        deferrable=True,
        volume={"disabled": True},
        storage={"url": "s3://bucket/runs"},
        profile_defaults={"env": {"AWS_ENDPOINT_URL": endpoint}},
    )
    cluster.deploy(project)
    project.cli("upload-pipeline", env={"AWS_ENDPOINT_URL": s3_url})
    dag = tmp_path / "tiny.py"
    dag.write_bytes(s3.cat("bucket/dags/tiny.py"))

    def run(major):
        return Airflow(major, tmp_path / str(major)).run(dag, conf={"name": f"on{major}"})

    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(run, [2, 3]))
    for each in runs:
        assert each.state == "success", each.output[-8000:]
    assert [s3.cat(f"bucket/on{major}.txt") for major in (2, 3)] == [b"on2 on2", b"on3 on3"]
    assert "create_pipeline_storage" not in runs[0].states
    assert cluster.names("persistentvolumeclaims") == set()
    assert {file.split("/")[3] for file in s3.find("bucket/runs")} == {"records"}
