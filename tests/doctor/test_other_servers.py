"""An address that leads to some other service fails its check, with no traceback."""

import pytest

from tests.doctor.test_without_access import kubeconfig
from tests.remote.scripted import Scripted


@pytest.mark.parametrize(
    "body",
    [
        {"version": 7},
        {"version": "4.2.0", "status": "ok"},
        pytest.param({"version": "4.2.0", "dags": 3}, marks=pytest.mark.slow),
        pytest.param("<html>Welcome</html>", marks=pytest.mark.slow),
    ],
)
def test_a_service_that_answers_everything_is_neither_airflow_nor_kubernetes(
    make_project, doctor, tmp_path, body
):
    answers = [(200, body)]
    with Scripted({"GET /api/v2/version": answers, "*": answers}) as server:
        config = kubeconfig(tmp_path / "config", {"server": server.url})
        report = doctor(make_project(config={"host": server.url}), kubeconfig=config)

    assert report["Airflow"].startswith(f"failed: {server.url} ")
    assert "Set `host` to Airflow's base URL." in report["Airflow"]
    assert report["Providers"] == "skipped: See Airflow."
    assert report["Cluster"].startswith(f"failed: {server.url} answers, but is not")
    assert report["Namespace"] == "skipped: See Cluster."
