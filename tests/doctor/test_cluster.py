"""`doctor` against a real cluster."""

import os

import pytest
import yaml

from tests.support.processes import environment

pytestmark = pytest.mark.cluster

SOURCE = """
    pipeline = Pipeline([
        node(len, "raw", "count", name="first"),
        node(repr, "count", "text", name="second", tags="kedro-airflow-k8s.group.pyspark"),
    ])
"""
CATALOG = "raw: {type: json.JSONDataset, filepath: data/01_raw/raw.json}"
FILES = {"data/01_raw/raw.json": "[1]"}
CHECKS = ["Cluster", "Namespace", "Service account", "Airflow's RBAC", "Spark's RBAC", "Secrets"]
CHECKS += ["Storage class", "Claims", "Pods", "Image"]


@pytest.fixture
def examine(doctor):
    return lambda *arguments: doctor(*arguments, kubeconfig=os.environ["KUBECONFIG"])


def test_each_fault_is_found_and_passes_once_it_is_mended(cluster, make_project, examine):
    project = make_project(SOURCE, catalog=CATALOG, files=FILES)
    image = cluster.deploy(project)
    account = ("--airflow-account", f"{cluster.namespace}:airflow")
    claim = {"name": "models", "persistentVolumeClaim": {"claimName": "models"}}
    project.configure(
        namespace=f"{cluster.namespace}-typo",
        service_account_name="runner",
        secrets=[{"secret": "login", "key": "password"}],
        image_pull_secrets="registry",
        volume={"storageclass": "nowhere"},
        spark={"type": "k8s"},
        resources={"__default__": {"volumes": [claim], "env": {"PRICE": "$(five)"}}},
    )

    report = examine(project)

    assert report["Namespace"].startswith("failed: There is no namespace")
    assert report["Secrets"] == "skipped: See Namespace."

    project.configure(namespace=cluster.namespace)
    cluster.kubectl("create", "secret", "generic", "login", "--from-literal=passwd=hunter2")
    report = examine(project, *account)

    assert report["Service account"].startswith("failed: There is no service account 'runner'")
    assert (
        report["Airflow's RBAC"].startswith("failed") and "create pods" in report["Airflow's RBAC"]
    )
    assert report["Spark's RBAC"].startswith(f"failed: {cluster.namespace}:runner may not")
    assert report["Secrets"].startswith("failed: The Secret 'login' has no key 'password'")
    assert "no Secret 'registry'" in report["Secrets"] and "hunter2" not in str(report)
    assert report["Storage class"].startswith("failed: There is no storage class 'nowhere'")
    assert report["Claims"].startswith("failed: There is no claim 'models'")

    cluster.kubectl("apply", "-f", "-", input=project.cli("rbac", *account).stdout)
    cluster.kubectl("create", "secret", "generic", "registry")
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    cluster.apply(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "models"},
            "spec": storage,
        }
    )
    project.configure(secrets=[{"secret": "login", "key": "passwd"}], volume={"storageclass": None})
    policy = "pod-security.kubernetes.io/enforce"
    cluster.kubectl("label", "namespace", cluster.namespace, f"{policy}=restricted")
    report = examine(project, *account)

    assert report["Pods"].startswith("failed") and "violates PodSecurity" in report["Pods"]
    assert report["Image"] == "skipped: See Pods."

    cluster.kubectl("label", "namespace", cluster.namespace, f"{policy}-")
    report = examine(project, *account)

    assert [check for check in CHECKS if not report[check].startswith("passed")] == [], report
    assert image in report["Image"]
    assert not cluster.names("pods") and cluster.names("pvc") == {"models"}


def test_each_fault_of_an_image_is_told_apart(cluster, make_project, examine, tmp_path):
    (tmp_path / "empty").mkdir()
    broken = make_project("import not_installed")
    images = {
        "absent": "never-built:1",
        "bare": cluster.build_image(make_project().path, venv=environment("airflow2")),
        "empty": cluster.build_image(tmp_path / "empty"),
        "broken": cluster.build_image(broken.path),
    }
    project = make_project(SOURCE, catalog=CATALOG)
    stale = cluster.deploy(project)
    nodes = "".join(f"node(repr, 'raw', '{n}', name='{n}', tags='resources.{n}'), " for n in images)
    project.edit("src/tiny/nodes.py", 'name="first"),', f'name="renamed"), {nodes}')
    project.configure(
        image_pull_policy="Never",
        resources={name: {"image": image} for name, image in images.items()},
    )

    line = examine(project)["Image"]

    assert line.startswith("failed")
    assert f"{stale}: it lacks the nodes 'renamed'" in line
    assert f"{stale}: it lacks 'data/01_raw/raw.json'" in line
    assert f"{images['absent']}: it does not start" in line
    assert f"{images['bare']}: it lacks this plugin" in line
    assert f"{images['empty']}: its WORKDIR, /home/kedro, has no pyproject.toml" in line
    assert f"{images['broken']}: the project does not load" in line and "not_installed" in line
    assert not cluster.names("pods")


def test_what_the_user_may_not_see_is_skipped(cluster, make_project, doctor, tmp_path):
    project = make_project(SOURCE, catalog=CATALOG)
    project.configure(namespace=cluster.namespace, secrets=[{"secret": "login"}])
    settings = yaml.safe_load(cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
    settings["users"][0]["user"] = {"token": cluster.kubectl("create", "token", "default").stdout}
    powerless = tmp_path / "kubeconfig"
    powerless.write_text(yaml.safe_dump(settings))

    report = doctor(project, "--airflow-account", "airflow:worker", kubeconfig=powerless)

    assert report["Cluster"].startswith("passed")
    for check in {*CHECKS} - {"Cluster", "Spark's RBAC", "Claims"}:
        assert report[check].startswith("skipped: User"), report


def test_a_pod_template_is_not_taken_for_checked(cluster, make_project, examine):
    template = {"template": "spec: {containers: [{name: base}], priorityClassName: '{{ ds }}'}"}
    project = make_project()
    project.configure(
        namespace=cluster.namespace, kubernetes_pod_templates={"__default__": template}
    )

    report = examine(project, "--no-pods")

    assert report["Pods"].startswith("skipped: The pod of 'first' has a template")
    assert report["Image"].startswith("skipped") and "--no-pods" in report["Image"]
