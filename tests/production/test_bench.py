"""A project where users run theirs: a built image, two nodes, and no more rights than it needs."""

import base64
import json
import os

import pytest

from tests.support.airflow_server import AirflowServer
from tests.support.doctor import examine
from tests.support.postgres import Postgres
from tests.support.processes import NO_CALLS_OUT, wait_until
from tests.support.project import CONFIG

pytestmark = pytest.mark.cluster

NODES = """
    def value(orders, prices):
        priced = orders.merge(prices)
        return priced.assign(value=priced.amount * priced.price), len(priced)

    def total(valued, count, rate):
        totals = valued.groupby("item", as_index=False).value.sum()
        return totals, f"{count} orders, worth {totals.value.sum() * rate}"

    pipeline = Pipeline([
        node(value, ["orders", "prices"], ["valued", "count"], name="value", tags="resources.a"),
        node(total, ["valued", "count", "rate"], ["totals", "report"], tags="resources.b"),
    ])
"""
CATALOG = """
    orders: {type: pandas.SQLTableDataset, table_name: orders, credentials: warehouse}
    prices: {type: pandas.CSVDataset, filepath: "s3://bucket/team/prices.csv", credentials: lake}
    rate: {type: json.JSONDataset, filepath: data/01_raw/rate.json}
    valued: {type: pandas.CSVDataset, filepath: data/02_intermediate/valued.csv}
    totals:
      type: pandas.SQLTableDataset
      table_name: totals
      credentials: warehouse
      save_args: {if_exists: replace}
    report: {type: text.TextDataset, filepath: "s3://bucket/team/report.txt", credentials: lake}
"""
FILES = {
    "data/01_raw/rate.json": "2",
    "requirements.txt": "kedro-datasets\npandas\npsycopg[binary]\nsqlalchemy\n",
}
ORDERS = "create table orders (item text, amount int);"
ORDERS += "insert into orders values ('tea', 2), ('jam', 1), ('tea', 5)"


@pytest.fixture
def warehouse():
    with Postgres(password="MARKER p@ss/#1") as server:
        server.sql(ORDERS)
        yield server


def test_a_built_image_with_connections_runs_on_two_nodes_of_a_locked_down_cluster(
    cluster, make_project, s3_server, warehouse
):
    lake = s3_server.user("team", secret="MARKER-for-s3")
    lake.files.pipe("bucket/team/prices.csv", b"item,price\ntea,3\njam,10\n")
    laptop = {
        "warehouse": {"con": warehouse.url().replace("+psycopg2", "")},
        "lake": {"key": lake.key, "secret": lake.secret, "endpoint_url": lake.endpoint},
    }
    project = make_project(NODES, catalog=CATALOG, files=FILES)
    project.write("conf/local/credentials.yml", laptop)

    def take_outputs():
        totals = warehouse.sql("table totals; drop table totals")
        report = lake.files.cat("bucket/team/report.txt")
        lake.files.rm_file("bucket/team/report.txt")
        return totals, report

    project.kedro_run()
    expected = take_outputs()
    assert expected == ([["jam", "10"], ["tea", "21"]], b"3 orders, worth 62")

    (project.path / CONFIG).unlink()
    storage = ("--storage", "s3://bucket/team/runs")
    project.cli("init", "--with-dockerfile", "--namespace", cluster.namespace, *storage)
    first, second = cluster.nodes[:2]
    project.configure(
        image=cluster.build_dockerfile(project),
        cron_expression=None,
        grouping="none",
        credentials={"warehouse": {"connection": "pg"}, "lake": {"connection": "s3"}},
        storage={"credentials": "lake"},
        profile_defaults={"env": NO_CALLS_OUT},
        resources={
            "a": cluster.on_node(first),
            "b": cluster.on_node(second) | {"security_context": {"runAsUser": 1000710000}},
        },
    )
    cluster.lock_down()
    pods, secrets = cluster.record("pods"), cluster.record("secrets")
    host, port = cluster.expose(warehouse.port).split(":")
    connections = {
        "pg": {"conn_type": "postgres", "host": host, "port": int(port), "schema": "postgres"}
        | {"login": warehouse.user, "password": warehouse.password},
        "s3": {"conn_type": "aws", "login": lake.key, "password": lake.secret}
        | {"extra": {"endpoint_url": f"http://{cluster.expose(s3_server.port)}"}},
    }

    with AirflowServer(3, preload=True, env=cluster.confine(project)) as airflow:
        project.configure({"host": airflow.url, "output": str(airflow.dags)})
        project.configure({"access": {"timeout": 300}})

        def doctor(*options):
            account = ("--airflow-account", f"{cluster.namespace}:airflow")
            kubeconfig = os.environ["KUBECONFIG"]
            return examine(project, *account, *options, kubeconfig=kubeconfig, env=airflow.login)

        assert doctor("--no-pods")["Connections"].startswith("failed: The connection 's3',")
        listed = project.path.parent / "connections.json"
        listed.write_text(json.dumps(connections))
        airflow.airflow("connections", "import", str(listed))
        report = doctor("--strict")
        assert {line.partition(":")[0] for line in report.values()} == {"passed"}, report

        said = project.cli("run-once", "--strict", "--wait-for-completion", env=airflow.login)
        files = [file for file in airflow.home.rglob("*") if file.is_file()]
        traces = [airflow.database.dump("connection").encode(), *(f.read_bytes() for f in files)]

    assert take_outputs() == expected
    left = {file.split("/")[4] for file in lake.files.find("bucket/team/runs")}
    assert left == {"code", "records", "results"}
    tasks = [pod for pod in pods() if not pod["metadata"]["name"].startswith("kedro-doctor")]
    assert {pod["spec"].get("nodeName") for pod in tasks} - {None} == {first, second}
    values = {value for secret in secrets() for value in secret["data"].values()}
    assert len(values) == 2 and all(b"MARKER" in base64.b64decode(value) for value in values)
    traces.append((json.dumps(pods()) + said.stdout + said.stderr).encode())
    assert any(b"Running node" in trace for trace in traces)
    for secret in ("MARKER", *values):
        assert not any(secret.encode() in trace for trace in traces)
    wait_until(lambda: not cluster.get("secrets"), "the Secrets' deletion")
