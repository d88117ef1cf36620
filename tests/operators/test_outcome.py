"""A run's outcome reaches a real MLflow server, and a Slack webhook."""

import base64
import dataclasses
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from kedro_airflow_k8s.errors import PluginError
from tests.formats.release_one import unpack_dags
from tests.support.airflow import Airflow
from tests.support.graphs import step
from tests.support.processes import environment, free_port, started, wait_until
from tests.workflow.compiling import compile_dag

LOGIN = {"MLFLOW_TRACKING_USERNAME": "me", "MLFLOW_TRACKING_PASSWORD": "MARKER-$(x)"}
WITH_VARIABLES = {"type": "Vars", "params": list(LOGIN)}


def encoded(text):
    return base64.b64encode(text.encode()).decode()


ID_TOKEN = ".".join(map(encoded, ['{"alg": "RS256"}', '{"exp": 9999999999}', "MARKER"]))
ACCEPTED = (f"Basic {encoded(':'.join(LOGIN.values()))}", f"Bearer {ID_TOKEN}")


class Gate(BaseHTTPRequestHandler):
    """Asks for a login in front of MLflow, and plays Slack and Google's token server."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path == "/slack":
            self.server.alerts.append(json.loads(body)["text"])
            status, content = 200, b"ok"
        elif self.path == "/token":
            status, content = 200, json.dumps({"id_token": ID_TOKEN}).encode()
        elif self.headers.get("Authorization") in ACCEPTED:
            response = self.server.mlflow.request(self.command, self.path, content=body)
            status, content = response.status_code, response.content
        else:
            status, content = 401, b"{}"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = answer


@pytest.fixture(scope="module")
def mlflow(tmp_path_factory):
    def answers():
        try:
            return client.get("/health").is_success
        except httpx.TransportError:
            return False

    folder, port = tmp_path_factory.mktemp("mlflow"), free_port()
    command = [environment("mlflow") / "bin" / "python", "-m", "mlflow", "server", "--workers=1"]
    options = ["--host=127.0.0.1", f"--port={port}", f"--backend-store-uri=sqlite:///{folder}/db"]
    options.append("--enable-workspaces")
    headers = {"Content-Type": "application/json"}
    with (
        started(
            *command, *options, cwd=folder, env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        ),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120) as client,
    ):
        wait_until(answers, "MLflow")
        yield client


@pytest.fixture
def gate(mlflow):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gate) as server:
        server.mlflow, server.alerts = mlflow, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def runs_by_experiment(mlflow, workspace="default"):
    def post(path, **body):
        options = {"json": body, "headers": {"X-MLFLOW-WORKSPACE": workspace}}
        return mlflow.post(f"/api/2.0/mlflow/{path}", **options).raise_for_status().json()

    return {
        each["name"]: post("runs/search", experiment_ids=[each["experiment_id"]]).get("runs", [])
        for each in post("experiments/search", max_results=100)["experiments"]
    }


def logged(run, kind):
    return {each["key"]: each["value"] for each in run["data"][kind]}


def google_key(folder, token_url):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "me@example.com", "token_uri": token_url}
    file = folder / "key.json"
    file.write_text(json.dumps(account | {"private_key": key.decode()}))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(file), "GOOGLE_AUDIENCE": "mlflow"}


@pytest.mark.slow
def test_a_failed_run_alerts_once_and_its_mlflow_run_fails_until_it_is_resumed(
    any_airflow, mlflow, gate, tmp_path
):
    airflow = any_airflow
    name, message = (
        f"outcome-{airflow.venv.name}",
        '{task} of {dag} at {execution_time} {{ "x" }}\n{url}',
    )
    run_config = {
        "experiment_name": name,
        # The newest Airflow 2's environment lacks Google's library.
        "authentication": WITH_VARIABLES
        if name == "outcome-airflow2"
        else {"type": "GoogleOAuth2"},
        # The first task fails for want of it, before it looks for a cluster.
        "env_vars": ["MISSING"],
        "volume": {"disabled": True},
        "storage": {"url": "s3://unused"},
        "failure_handlers": [
            {"type": "slack", "connection_id": "chat", "message_template": message}
        ],
    }
    settings = yaml.safe_dump({"run_config": run_config})
    tracking = {"server": {"mlflow_tracking_uri": gate.url}}
    dag = compile_dag(tmp_path, settings, [step("a"), step("b", "a")], mlflow=tracking)
    webhook = {"conn_type": "slackwebhook", "password": f"{gate.url}/slack"}
    airflow.env |= google_key(tmp_path, f"{gate.url}/token")
    airflow.env |= {"AIRFLOW_CONN_CHAT": json.dumps(webhook), "KUBECONFIG": tmp_path / "none"}

    failed = airflow.run(dag, variables=LOGIN, logical_date="2024-03-04T05:06:07+00:00")
    assert failed.state == failed.states["final"] == "failed", failed
    assert "The Airflow Variable 'MISSING' does not exist" in failed.output
    (run,) = runs_by_experiment(mlflow)[name]
    assert (run["info"]["status"], run["info"]["run_name"]) == ("FAILED", failed.run_id)
    assert logged(run, "params") == {
        "image": "shop:1",
        "dag_id": name,
        "execution_date": "2024-03-04T05:06:07+00:00",
    }
    (alert,) = gate.alerts
    # Airflow 3.0 knows a log's URL on a worker, but not in `airflow dags test`.
    url = "" if airflow.venv.name == "airflow3-oldest" else "http"
    assert alert.startswith(f'a of {name} at 2024-03-04 05:06:07+00:00 {{{{ "x" }}}}\n{url}')

    # The task that starts the run goes again too, and now with another image.
    dag.write_text(dag.read_text().replace("shop:1", "shop:2"))
    resumed = airflow.resume(dag, failed, clear=list(failed.states), variables=LOGIN, skip="^[ab]$")
    assert resumed.state == "success", resumed
    assert resumed.tries["start_mlflow_run"] == 2
    (again,) = runs_by_experiment(mlflow)[name]
    assert (again["info"]["run_id"], again["info"]["status"]) == (run["info"]["run_id"], "FINISHED")
    # Airflow 3.0's `dags test` ignores the log level, and prints each request to mask a secret.
    output = re.sub(r".*\[debug +\].*msg=MaskSecret\(.*", "", failed.output + resumed.output)
    assert "MARKER" not in output and ID_TOKEN not in output


ONLY_THE_START = "([^s]|s[^t]).*"  # skips every other task; Airflow 2 has no lookahead


def tracked_dag(folder, url, name, **run_config):
    settings = yaml.safe_dump({"run_config": {"experiment_name": name, **run_config}})
    return compile_dag(folder, settings, mlflow={"server": {"mlflow_tracking_uri": url}})


@pytest.mark.slow
def test_two_airflows_with_one_dag_and_run_id_each_get_a_run_in_the_pods_workspace(
    mlflow, tmp_path
):
    mlflow.post("/api/3.0/mlflow/workspaces", json={"name": "team"}).raise_for_status()
    in_workspace = {"env": {"MLFLOW_WORKSPACE": "team"}}
    dag = tracked_dag(tmp_path, str(mlflow.base_url), "twins", profile_defaults=in_workspace)
    # Airflow 2 makes a test run's id from its date alone, as every Airflow does a scheduled run's.
    staging, production = (
        Airflow(2, tmp_path / name).run(dag, logical_date="2024-03-04", skip=ONLY_THE_START)
        for name in ("staging", "production")
    )
    assert staging.run_id == production.run_id
    assert len(runs_by_experiment(mlflow, "team")["twins"]) == 2, (staging, production)
    assert "twins" not in runs_by_experiment(mlflow)


@pytest.mark.slow
def test_a_run_begun_under_release_one_keeps_its_mlflow_run_from_other_airflows(
    airflow2, mlflow, tmp_path
):
    url, options = str(mlflow.base_url), {"logical_date": "2024-03-04", "skip": ONLY_THE_START}
    old = unpack_dags(tmp_path / "old") / "mlflow.py"
    old.write_text(old.read_text().replace("https://mlflow.example", url))
    begun = airflow2.run(old, **options)
    (run,) = runs_by_experiment(mlflow)["tiny"]

    new = tracked_dag(tmp_path, url, "tiny", run_name="mlflow")
    other = Airflow(2, tmp_path / "other").run(new, **options)
    assert other.run_id == begun.run_id
    assert len(runs_by_experiment(mlflow)["tiny"]) == 2

    resumed = airflow2.resume(new, begun, clear=["start_mlflow_run"], skip=ONLY_THE_START)
    assert f"The MLflow run is {run['info']['run_id']}" in resumed.output
    assert len(runs_by_experiment(mlflow)["tiny"]) == 2


def test_tasks_cannot_share_an_mlflow_run_across_workspaces(tmp_path):
    profiles = {name: {"env": {"MLFLOW_WORKSPACE": name}} for name in ("a", "b")}
    nodes = [step(name, tags=f"resources.{name}") for name in profiles]
    settings = yaml.safe_dump({"run_config": {"resources": profiles}})
    tracking = {"server": {"mlflow_tracking_uri": "https://mlflow.example"}}
    with pytest.raises(PluginError, match="set MLFLOW_WORKSPACE to 'a', 'b'"):
        compile_dag(tmp_path, settings, nodes, mlflow=tracking)


THREE_TASKS = """
    import mlflow

    def prepare(rate):
        mlflow.log_metric("prepared", 1)
        return rate

    def train(prepared, rate):
        is_retry = "attempt" in mlflow.get_run(mlflow.active_run().info.run_id).data.params
        mlflow.log_param("attempt", 2 if is_retry else 1)
        if not is_retry:
            raise RuntimeError("The first try fails.")
        mlflow.log_metric("trained", 2)
        return prepared

    def report(trained):
        ended = mlflow.get_run(mlflow.active_run().info.run_id).info.end_time
        mlflow.log_metric("ended_by_a_task", int(bool(ended)))

    pipeline = Pipeline([
        node(prepare, "params:rate", "prepared", name="prepare"),
        node(train, ["prepared", "params:rate"], "trained", name="train"),
        node(report, "trained", None, name="report"),
    ])
"""


@pytest.mark.cluster
@pytest.mark.extended
def test_three_tasks_of_which_one_is_retried_make_one_mlflow_run(
    airflow3, cluster, make_project, mlflow, gate
):
    tracking = {
        "server": {"mlflow_tracking_uri": f"http://{cluster.expose(gate.server_port)}"},
        "tracking": {"experiment": {"name": "laptop"}, "run": {"name": "${km.random_name:}"}},
    }
    project = make_project(
        THREE_TASKS, parameters="rate: 0.5", files={"conf/base/mlflow.yml": tracking}
    )
    project = dataclasses.replace(project, python=environment("mlflow") / "bin" / "python")
    retried = {"retries": 1, "retry_delay": 0}
    project.configure(
        experiment_name="Tiny Shop", authentication=WITH_VARIABLES, profile_defaults=retried
    )
    image = cluster.deploy(project, venv=environment("mlflow"))
    airflow3.prefix = cluster.on_network
    dag = project.compile()

    dag_run = airflow3.run(dag, variables=LOGIN)
    assert dag_run.state == "success", dag_run
    assert [dag_run.tries[task] for task in ("prepare", "train", "report")] == [1, 2, 1]
    experiments = runs_by_experiment(mlflow)
    assert "laptop" not in experiments
    assert experiments["Default"] == []
    (run,) = experiments["tiny-shop"]
    assert (run["info"]["status"], run["info"]["run_name"]) == ("FINISHED", dag_run.run_id)
    assert logged(run, "metrics") == {"prepared": 1, "trained": 2, "ended_by_a_task": 0}
    assert logged(run, "params").items() >= {"rate": "0.5", "attempt": "1", "image": image}.items()
    assert logged(run, "tags")["changed.attempt"] == "2"
    assert "MARKER" not in dag.read_text() + dag_run.output + json.dumps(run)
