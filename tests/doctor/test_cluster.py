"""`doctor` against a real cluster."""

import os

import fsspec
import pytest
import yaml

from tests.support.processes import environment, wait_until
from tests.support.project import CONFIG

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
CHECKS += ["Storage class", "Claims", "Pods", "Image", "Stores"]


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
    assert f"from system:serviceaccount:{cluster.namespace}:airflow" in report["Pods"]
    assert not cluster.names("pods") and cluster.names("pvc") == {"models"}


def test_each_import_error_of_an_image_is_told_apart(cluster, make_project, examine, tmp_path):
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
    for check in {*CHECKS} - {"Cluster", "Spark's RBAC", "Claims", "Stores"}:
        assert report[check].startswith("skipped: User"), report


def test_the_dry_run_has_what_only_a_run_adds_and_is_made_as_airflow(
    cluster, make_project, examine
):
    project = make_project(SOURCE.replace("group.pyspark", "other"), catalog=CATALOG, files=FILES)
    templates = {"__default__": {"template": "spec: {priorityClassName: 'day-{{ ds }}'}"}}
    project.configure(namespace=cluster.namespace, kubernetes_pod_templates=templates)
    account = ("--airflow-account", f"{cluster.namespace}:airflow")

    report = examine(project, "--no-pods", *account)

    assert report["Pods"].startswith("failed: User") and "cannot create resource" in report["Pods"]

    cluster.kubectl("apply", "-f", "-", input=project.cli("rbac", *account).stdout)
    cluster.kubectl("create", "quota", "no-disks", "--hard=persistentvolumeclaims=0")
    wait_until(lambda: cluster.get("quota")[0]["status"], "the quota to be counted")
    line = examine(project, "--no-pods", *account)["Pods"]

    assert "The pod of 'first' is refused" in line and "no PriorityClass with name day-2" in line
    assert "The run's claim is refused" in line and "exceeded quota" in line

    cluster.kubectl("delete", "quota", "no-disks")
    project.edit(CONFIG, "{{ ds }}", "{{ var.value.priority }}")
    report = examine(project, "--no-pods")

    assert report["Pods"].startswith("skipped") and "set AIRFLOW_VAR_PRIORITY" in report["Pods"]
    assert report["Image"].startswith("skipped") and "--no-pods" in report["Image"]


def test_the_stores_are_tried_from_a_pod_whose_sidecar_never_ends(
    cluster, make_project, examine, s3_port
):
    s3 = fsspec.filesystem(
        "s3", endpoint_url=f"http://127.0.0.1:{s3_port}", use_listings_cache=False
    )
    s3.mkdir("bucket")
    project = make_project()
    image = cluster.deploy(project)
    sidecar = {"name": "proxy", "image": image, "command": ["sleep", "3600"]}
    template = yaml.safe_dump({"spec": {"containers": [{"name": "base"}, sidecar]}})
    project.configure(
        storage={"url": "s3://bucket/runs"},
        caching={"url": "/mnt/closed/savepoints"},
        kubernetes_pod_templates={"__default__": {"template": template}},
        profile_defaults={
            "env": {"AWS_ENDPOINT_URL": f"http://{cluster.expose(s3_port)}"},
            "volumes": [{"name": "closed", "emptyDir": {}}],
            "volume_mounts": [{"name": "closed", "mountPath": "/mnt/closed", "readOnly": True}],
        },
    )

    report = examine(project)

    assert report["Image"].startswith("passed"), report
    assert report["Stores"].startswith("failed: `caching.url`, /mnt/closed/savepoints, from")
    assert "it cannot write there" in report["Stores"] and "storage.url" not in report["Stores"]

    project.configure(caching={"url": "s3://bucket/savepoints"})

    assert examine(project)["Stores"].startswith("passed: Pods can write, read and delete in s3:")
    assert s3.find("bucket") == [] and not cluster.names("pods")
