"""The client against networks and proxies that misbehave. Real Airflow is in test_live.py."""

import ssl
import threading
import time
from datetime import datetime

import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.job import AirflowConnection, PipelineJob
from tests.remote.scripted import HANG_UP, Scripted
from tests.support.airflow_server import reserve_port
from tests.support.processes import run

SECRET = "s3cret-value"
DAG = {"dag_id": "d", "is_paused": False, "fileloc": "/dags/d.py", "file_token": "t"}
RUN = {"dag_id": "d", "dag_run_id": "r", "state": "running"}
GET_RUN = "GET /api/v2/dags/d/dagRuns/r"
TRIGGER = "POST /api/v2/dags/d/dagRuns"
HAS_DAG = {
    "GET /api/v2/dags/d": [(200, DAG)],
    "GET /api/v2/dags/d/dagRuns": [(200, {"dag_runs": [], "total_entries": 0})],
}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses that the client asked for. None is taken."""
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def get(url, report=print, **options):
    return PipelineJob.get("d", "r", connection=AirflowConnection(url, **options), report=report)


def one_line_error(url, **options):
    with pytest.raises(PluginError) as caught:
        get(url, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert SECRET not in message
    return message


def test_a_wrong_host_gives_one_line():
    with reserve_port() as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert one_line_error(url).startswith(f"Cannot reach Airflow at {url} (")


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, "<html>Welcome</html>"), "has no Airflow REST API"),
        ((302, "", {"Location": f"/login?state={SECRET}"}), "redirects to /login."),
        ((503, "<html>\nDown\n</html>"), "is not serving requests (HTTP 503)"),
        ((401, ""), "needs a login"),
        (HANG_UP, "broke"),
    ],
)
def test_a_host_that_is_not_airflow_gives_one_line(answer, cause):
    with Scripted({"GET /api/v2/version": [answer]}) as server:
        assert cause in one_line_error(server.url)


def test_a_silent_server_times_out():
    release = threading.Event()
    with Scripted({GET_RUN: [lambda _: release.wait() and HANG_UP]}) as server:
        connection = AirflowConnection(server.url, timeout=0.05)
        with pytest.raises(PluginError, match=r"did not answer within 0\.05 s"):
            PipelineJob.get("d", "r", connection=connection)
        release.set()


def test_airflow_may_live_under_a_path():
    routes = {
        "GET /team/api/v1/version": [(200, {"version": "2.11.0"})],
        "GET /team/api/v1/dags/d/dagRuns/r": [(200, RUN)],
    }
    with Scripted(routes) as server:
        assert get(f"{server.url}/team/").url == f"{server.url}/team/dags/d/grid?dag_run_id=r"


def test_a_secret_that_the_server_echoes_is_not_printed():
    def echo(request):
        return 400, {"detail": f"bad header\n{request.headers['Authorization']}"}

    with Scripted({GET_RUN: [echo]}) as server:
        assert one_line_error(server.url, token=SECRET).endswith("bad header Bearer ***")


@pytest.mark.parametrize(
    ("host", "login"),
    [
        ("http://127.0.0.1", {"token": f"Bearer {SECRET}"}),
        ("http://127.0.0.1", {"token": f"{SECRET}\nmore"}),
        ("http://127.0.0.1", {"password": SECRET}),
        (f"http://me:{SECRET}@127.0.0.1", {}),
    ],
)
def test_a_malformed_login_is_refused_without_quoting_it(host, login):
    with pytest.raises(PluginError) as caught:
        AirflowConnection(host, **login)
    assert SECRET not in str(caught.value)


def test_a_connection_does_not_show_its_secrets():
    connection = AirflowConnection("http://127.0.0.1", token=SECRET, username="u", password=SECRET)
    assert SECRET not in repr(connection) + repr(vars(connection))


def test_a_token_from_the_environment_is_sent_without_its_line_break(monkeypatch):
    monkeypatch.setenv("AIRFLOW_API_TOKEN", f"{SECRET}\n")
    with Scripted({GET_RUN: [(200, RUN)]}) as server:
        get(server.url)
    assert server.seen(GET_RUN)[0].headers["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_token_is_renewed(status):
    routes = {
        "POST /auth/token": [(201, {"access_token": "old"}), (201, {"access_token": "new"})],
        GET_RUN: [(200, RUN), (status, {}), (200, RUN)],
    }
    with Scripted(routes) as server:
        assert get(server.url, username="u", password=SECRET).state == "running"
    tokens = [request.headers["Authorization"] for request in server.seen(GET_RUN)]
    assert tokens == ["Bearer old", "Bearer old", "Bearer new"]


def test_a_custom_certificate_authority_is_trusted_only_when_named(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", key, "-out", certificate),
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Scripted({GET_RUN: [(200, RUN)]}, tls) as server:
        assert "Set `access.ca_bundle`" in one_line_error(server.url)
        assert get(server.url, ca_bundle=certificate).state == "running"
        assert "holds no certificate" in one_line_error(server.url, ca_bundle=key)
        monkeypatch.setenv("AIRFLOW__CLIENT__SSL_VERIFY", "true")
        assert "is not trusted" in one_line_error(server.url)
        monkeypatch.setenv("AIRFLOW__CLIENT__SSL_VERIFY", "Ture")
        assert "must be True or False" in one_line_error(server.url)
        monkeypatch.setenv("AIRFLOW__CLIENT__SSL_VERIFY", "False")
        assert get(server.url).state == "running"


def test_every_page_is_read_whatever_the_servers_cap():
    runs = [RUN | {"dag_run_id": f"r{number}"} for number in range(17)]

    def page(request):
        offset = int(request.query["offset"][0])
        return 200, {"dag_runs": runs[offset : offset + 7], "total_entries": len(runs)}

    with Scripted({**HAS_DAG, "GET /api/v2/dags/d/dagRuns": [page]}) as server:
        jobs = PipelineJob.list("d", connection=AirflowConnection(server.url))
    assert [job.job_id for job in jobs] == [run["dag_run_id"] for run in runs]


def test_a_wait_backs_off_and_outlasts_an_outage(pauses):
    answers = [*[(200, RUN)] * 40, *[(502, ""), HANG_UP] * 10, (200, RUN | {"state": "success"})]
    notices = []
    with Scripted({GET_RUN: answers}) as server:
        get(server.url, notices.append).wait()
    assert pauses[:39] == sorted(pauses[:39])
    assert (pauses[0], pauses[38]) == (0.5, 10)
    assert notices == ["Airflow is not answering. Still trying.", "Airflow is answering again."]


def test_a_wait_that_times_out_says_that_the_run_goes_on():
    with Scripted({GET_RUN: [(200, RUN)]}) as server, pytest.raises(TimeoutError, match="goes on"):
        get(server.url).wait(timeout=0)


def test_a_wait_on_a_paused_dag_says_why_nothing_happens():
    notices = []
    routes = {GET_RUN: [(200, RUN)], "GET /api/v2/dags/d": [(200, DAG | {"is_paused": True})]}
    with Scripted(routes) as server, pytest.raises(TimeoutError):
        get(server.url, notices.append).wait(timeout=0)
    assert notices == ["The DAG 'd' is paused, so the run goes no further."]


def test_a_run_is_dated_by_airflows_clock_when_this_one_is_wrong():
    clock = {"Date": "Mon, 01 Jan 2024 12:00:00 GMT"}
    routes = {
        **HAS_DAG,
        "GET /api/v2/dags/d/details": [(200, DAG, clock)],
        TRIGGER: [(200, RUN)],
    }
    with Scripted(routes) as server:
        PipelineJob("job", dag_id="d", connection=AirflowConnection(server.url)).run(sync=False)
    sent = datetime.fromisoformat(server.seen(TRIGGER)[0].body["logical_date"])
    assert f"{sent:%Y-%m-%d %H}" == "2024-01-01 12"


def test_a_retry_whose_answer_is_lost_is_not_sent_again():
    task = RUN | {"task_id": "t", "state": "failed", "try_number": 1, "pool": "p", "pool_slots": 1}
    clear = "POST /api/v2/dags/d/clearTaskInstances"
    routes = {
        **HAS_DAG,
        GET_RUN: [(200, RUN | {"state": "failed"})],
        f"{GET_RUN}/taskInstances": [(200, {"task_instances": [task], "total_entries": 1})],
        clear: [HANG_UP],
    }
    with Scripted(routes) as server, pytest.raises(PluginError, match="broke"):
        get(server.url).retry()
    assert len(server.seen(clear)) == 1


def test_a_jobs_options_become_the_runs_conf():
    with Scripted({**HAS_DAG, TRIGGER: [(200, RUN)]}) as server:
        PipelineJob(
            "job",
            dag_id="d",
            parameter_values={"kedro_rate": 0.5},
            labels={"team": "a"},
            pipeline_root="s3://bucket/mine/",
            enable_caching=False,
            to_outputs="model",
            connection=AirflowConnection(server.url),
        ).run(sync=False)
    conf = server.seen(TRIGGER)[0].body["conf"]
    assert conf.pop("kedro_job")["display_name"] == "job"
    assert conf == {
        "kedro_params": {"kedro_rate": 0.5},
        "kedro_labels": {"team": "a"},
        "kedro_store": "s3://bucket/mine",
        "kedro_cache": False,
        "kedro_to_outputs": ["model"],
    }
