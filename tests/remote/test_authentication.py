"""Token commands and extra headers, against proxies. Real Airflow is in test_live.py."""

import pytest

from kedro_airflow_k8s.errors import DEBUG_VARIABLE, PluginError, traceback_if_asked
from kedro_airflow_k8s.remote.job import AirflowConnection
from tests.remote.scripted import Scripted
from tests.remote.test_client import GET_RUN, RUN, SECRET, get, one_line_error

# Prints token-1, then token-2, and so on.
COUNTING = "echo >> calls; echo token-$(wc -l < calls | tr -d ' ')"


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda: len((tmp_path / "calls").read_text())


def sent(server, header, route=GET_RUN):
    return [request.headers[header] for request in server.seen(route)]


@pytest.mark.parametrize("expiry", [(401, {}), (403, {}), (302, "", {"Location": "/login"})])
def test_the_token_command_runs_again_only_when_its_token_has_expired(expiry):
    with Scripted({GET_RUN: [(200, RUN), expiry, (200, RUN)]}) as server:
        job = get(server.url, token_command=COUNTING)
        assert [job.state, job.state] == ["running", "running"]
    assert sent(server, "Authorization") == [f"Bearer token-{n}" for n in (1, 1, 2, 2)]


def test_a_token_that_is_never_accepted_is_renewed_once(calls):
    with Scripted({GET_RUN: [(401, {})]}) as server:
        message = one_line_error(server.url, token_command=COUNTING)
    assert "rejected the token from `token_command`" in message
    assert calls() == 2


def test_asking_again_for_what_is_forbidden_does_not_run_the_command_each_time(calls):
    with Scripted({GET_RUN: [(403, {"detail": "Forbidden"})]}) as server:
        api = AirflowConnection(server.url, token_command=COUNTING).api
        for _ in range(5):
            with pytest.raises(PluginError, match="may not read the run"):
                api.run("d", "r")
    assert calls() == 2


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"echo {SECRET}; echo {SECRET} >&2; exit 3", "exited with 3"),
        (f"echo Your token is {SECRET}", "printed more than one word"),
        (f"true {SECRET}", "printed nothing"),
        (f"read answer && echo {SECRET}", "exited with 1"),
        (f"./absent {SECRET}", "is not installed"),
        (["./absent", SECRET], "cannot be started (No such file or directory)"),
        (f"echo {SECRET}; exec sleep 60", "did not end within 0.2 s"),
    ],
)
def test_a_failing_command_is_explained_and_never_quoted(command, cause, capfd, monkeypatch):
    monkeypatch.setenv(DEBUG_VARIABLE, "1")
    with Scripted() as server, pytest.raises(PluginError) as caught:
        get(server.url, token_command=command, timeout=0.2 if "within" in cause else 30)
    assert cause in str(caught.value)
    assert SECRET not in traceback_if_asked(caught.value) + "".join(capfd.readouterr())
    assert server.requests == []


def test_a_header_can_carry_the_token_as_a_session_cookie():
    run = "GET /api/v1/dags/d/dagRuns/r"
    routes = {
        "GET /api/v2/version": [(404, {})],
        "GET /api/v1/version": [(200, {"version": "2.11.0"}, {"Set-Cookie": "session=visitor"})],
        run: [(401, {}), (200, RUN)],
    }
    with Scripted(routes) as server:
        get(server.url, token_command=COUNTING, headers={"Cookie": "session={token}"})
    assert sent(server, "Cookie", run) == ["session=token-1", "session=token-2"]
    assert sent(server, "Authorization", run) == [None, None]


def test_a_proxy_gets_the_commands_token_while_airflow_gets_the_password():
    routes = {"POST /auth/token": [(201, {"access_token": "jwt"})], GET_RUN: [(200, RUN)]}
    login = {"username": "u", "password": SECRET, "token_command": ["echo", "for-proxy"]}
    with Scripted(routes) as server:
        get(server.url, **login, headers={"Proxy-Authorization": "Bearer {token}"})
    assert {each.headers["Proxy-Authorization"] for each in server.requests} == {"Bearer for-proxy"}
    assert sent(server, "Authorization") == ["Bearer jwt"]


def test_no_token_or_header_follows_a_redirect():
    with Scripted() as other:
        moved = (307, "", {"Location": f"{other.url}/{SECRET}"})
        with Scripted({GET_RUN: [moved]}) as server:
            message = one_line_error(server.url, token_command=COUNTING, headers={"X-Key": SECRET})
    assert f"redirects to {other.url}/***" in message
    assert other.requests == []


def test_tokens_old_and_new_and_headers_that_the_server_echoes_are_not_printed():
    echo = (400, {"detail": f"token-1 became token-2, with {SECRET}"})
    login = {"token_command": COUNTING, "headers": {"Cookie": f"id={SECRET}"}}
    with Scripted({GET_RUN: [(401, {}), echo]}) as server:
        assert one_line_error(server.url, **login).endswith("*** became ***, with ***")
        assert SECRET not in repr(vars(AirflowConnection(server.url, **login)))


@pytest.mark.parametrize(
    ("headers", "cause"),
    [
        ({"X-Key": f"{SECRET}\nmore"}, "the header X-Key needs one line"),
        ({f"X-Key: {SECRET}": "1"}, "is not a header's name"),
        ([f"X-Key: {SECRET}"], "must map header names"),
        ({"X-Key": "${gate_key}"}, "KEDRO_CONFIG_GATE_KEY"),
        ({"X-Key": "${oc.env:GATE}"}, "KEDRO_CONFIG_GATE fills in ${gate}"),
        ({"Cookie": "session={token}"}, "there is no token"),
    ],
)
def test_an_unusable_header_is_refused_without_quoting_it(headers, cause):
    with Scripted() as server:
        assert cause in one_line_error(server.url, headers=headers)
    assert server.requests == []


@pytest.mark.slow
def test_secret_headers_come_from_credentials_or_variables_and_a_given_token_wins(make_project):
    listing = "GET /api/v2/dags"
    access = {"token_command": "cat token.txt", "headers": {"X-Id": "${gate_id}", "X-Key": "none"}}
    files = {
        "token.txt": "printed\n",
        "conf/local/credentials.yml": {"airflow": {"headers": {"x-key": SECRET}}},
        "conf/base/credentials.yml": {"for_pods": {"key": "${oc.env:ONLY_IN_PODS}"}},
    }
    with Scripted({listing: [(200, {"dags": [], "total_entries": 0})]}) as server:
        project = make_project(config={"host": server.url, "access": access}, files=files)
        env = {"KEDRO_CONFIG_GATE_ID": "me"}
        project.cli("list-pipelines", env=env)
        project.cli("list-pipelines", env=env | {"AIRFLOW_API_TOKEN": "given"})
    assert sent(server, "Authorization", listing) == ["Bearer printed", "Bearer given"]
    assert {(r.headers["X-Id"], r.headers["X-Key"]) for r in server.requests} == {("me", SECRET)}
