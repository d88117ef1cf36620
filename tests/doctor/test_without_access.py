"""What `doctor` cannot see is skipped, and what it cannot reach fails."""

import sys

import pytest
import yaml

from kedro_airflow_k8s.doctor.kube import Kube
from kedro_airflow_k8s.doctor.verdicts import Skipped
from tests.support.airflow_server import reserve_port


def kubeconfig(path, cluster):
    settings = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "dummy"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    path.write_text(yaml.safe_dump(settings))
    return path


def test_with_no_host_folder_or_kubeconfig_all_that_needs_them_is_skipped(make_project, doctor):
    report = doctor(make_project(), "--strict")

    assert report.pop("Credentials").startswith("passed")
    assert all(line.startswith("skipped") for line in report.values())
    assert "`host`" in report["Airflow"]
    assert "`output`" in report["DAG folder"]
    assert "KUBECONFIG" in report["Cluster"]


@pytest.mark.slow
def test_what_is_named_but_not_there_fails(make_project, doctor, tmp_path):
    with reserve_port() as closed:
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        project = make_project(config={"host": address, "output": str(tmp_path / "typo")})
        report = doctor(project, kubeconfig=kubeconfig(tmp_path / "config", {"server": address}))

    assert report["Airflow"].startswith(f"failed: Cannot reach Airflow at {address}")
    assert report["Cluster"].startswith(f"failed: Cannot reach Kubernetes at {address}")
    assert report["DAG folder"].startswith("failed") and not (tmp_path / "typo").exists()
    assert report["Providers"] == "skipped: See Airflow."
    assert report["Image"] == "skipped: See Cluster."


def test_a_kubeconfig_with_no_server_leads_to_no_default_address(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig(tmp_path / "config", {})))
    with pytest.raises(Skipped, match="names no"):
        Kube(None)


def test_without_the_kubernetes_client_the_cluster_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig(tmp_path / "config", {})))
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    with pytest.raises(Skipped, match="pip install kubernetes"):
        Kube(None)
