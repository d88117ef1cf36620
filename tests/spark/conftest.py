from pathlib import Path

import pytest
import yaml


@pytest.fixture
def confine(cluster, tmp_path):
    """Apply what `rbac` prints. Returns the environment of an Airflow that has no other rights."""

    def apply(project) -> dict[str, Path]:
        printed = project.cli("rbac", "--airflow-account", f"{cluster.namespace}:airflow").stdout
        cluster.kubectl("apply", "-f", "-", input=printed)
        cluster.kubectl("create", "serviceaccount", "airflow")
        token = cluster.kubectl("create", "token", "airflow", "--duration=2h").stdout.strip()
        config = yaml.safe_load(cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
        config["users"][0]["user"] = {"token": token}
        path = tmp_path / "kubeconfig"
        path.write_text(yaml.safe_dump(config))
        return {"KUBECONFIG": path}

    return apply
