"""The run's volume on a cluster that is full, busy or locked down."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.task_pods import mount_claim
from kedro_airflow_k8s.views.deployed import read_deployed
from tests.support.airflow import Airflow
from tests.support.graphs import step
from tests.support.processes import ROOT, wait_until
from tests.workflow.compiling import compile_dag

CLAIMS = "persistentvolumeclaims"
DIAMOND = (step("top"), step("left", "top"), step("right", "top"), step("end", "left right"))
A_DAY = 86400


def compiled(folder, **settings):
    return compile_dag(folder, json.dumps({"run_config": settings}), DIAMOND)


def workflow_of(folder, **settings):
    return read_deployed(compiled(folder, **settings).read_text()).workflow


@pytest.mark.parametrize(
    ("volume", "own", "expected"),
    [
        ({}, {}, {"fsGroup": 0}),
        ({"owner": None}, {}, None),
        ({"owner": None}, {"fsGroup": 7}, {"fsGroup": 7}),
        ({"existing_claim": "c"}, {}, {"fsGroup": 0, "fsGroupChangePolicy": "OnRootMismatch"}),
        (
            {"existing_claim": "c", "owner": None},
            {"fsGroupChangePolicy": "Always"},
            {"fsGroupChangePolicy": "Always"},
        ),
    ],
)
def test_the_group_can_be_left_out_and_an_existing_claim_is_not_regrouped(
    tmp_path, volume, own, expected
):
    workflow = workflow_of(tmp_path, volume=volume, profile_defaults={"security_context": own})
    pod = workflow.pod_of("top").whole_manifest()
    mount_claim(pod, workflow.feature(Volume), "claim", None)
    assert pod["spec"].get("securityContext") == expected


@pytest.mark.parametrize("folder", ["/home/kedro/data", "/home/kedro/data/", "/home/kedro//data"])
def test_a_profiles_volume_at_the_data_folder_is_the_only_one_there(tmp_path, folder):
    mounts = [{"name": "mine", "mountPath": folder}]
    volumes = [{"name": "mine", "persistentVolumeClaim": {"claimName": "mine"}}]
    workflow = workflow_of(tmp_path, profile_defaults={"volumes": volumes, "volume_mounts": mounts})
    pod = workflow.pod_of("top").whole_manifest()
    mount_claim(pod, workflow.feature(Volume), "claim", None)
    assert pod["spec"]["containers"][0]["volumeMounts"] == mounts


@pytest.mark.parametrize(
    ("settings", "waiting"),
    [
        ({}, {"left", "right"}),
        ({"volume": {"existing_claim": "c"}, "max_active_runs": 2}, {n.name for n in DIAMOND}),
        ({"volume": {"access_modes": ["ReadWriteMany"]}}, set()),
        ({"storage": {"url": "s3://bucket"}}, set()),
        ({"profile_defaults": {"operator_args": {"schedule_timeout_seconds": 5}}}, set()),
    ],
)
def test_only_tasks_that_may_find_their_node_full_wait_for_a_day(tmp_path, settings, waiting):
    tasks = workflow_of(tmp_path, **settings).tasks
    timeouts = {name: t.arguments.get("schedule_timeout_seconds") for name, t in tasks.items()}
    assert {name: s for name, s in timeouts.items() if s} == dict.fromkeys(waiting, A_DAY)


@pytest.mark.cluster
@pytest.mark.extended
@pytest.mark.parametrize("oldest", [False, True], ids=["newest", "oldest-deferred"])
def test_a_task_outwaits_the_startup_timeout_for_its_node(cluster, tmp_path, oldest):
    (tmp_path / "empty").mkdir()
    image, patience = cluster.build_image(tmp_path / "empty"), 30
    # A gate keeps the pod off the node, which other tests' pods could not use if it were full.
    gated = {"spec": {"schedulingGates": [{"name": "example.com/full"}]}}
    dag = compiled(
        tmp_path,
        image=image,
        namespace=cluster.namespace,
        startup_timeout=patience,
        deferrable=oldest,
        volume={"skip_init": True},
        profile_defaults={"unchecked_pod_fields": gated, "operator_args": {"cmds": ["true"]}},
    )
    airflow = Airflow(2 if oldest else 3, tmp_path / "airflow", oldest)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(airflow.run, dag, skip="top|right|end")
        (pod,) = wait_until(lambda: cluster.names("pods"), "the pod")
        time.sleep(patience + 10)
        opened = json.dumps({"spec": {"schedulingGates": None}})
        cluster.kubectl("patch", "pod", pod, "--type=merge", "-p", opened, check=False)
        assert running.result().states["left"] == "success", running.result()


@pytest.mark.cluster
@pytest.mark.extended
def test_expired_claims_make_room_in_a_full_quota(airflow3, cluster, tmp_path):
    def quota_used():
        return cluster.get("quota")[0]["status"].get("used", {}).get(CLAIMS)

    cluster.kubectl("create", "quota", "one", f"--hard={CLAIMS}=1")
    wait_until(lambda: quota_used() == "0", "the quota to be counted")
    (tmp_path / "empty").mkdir()
    dag = compiled(
        tmp_path,
        image=cluster.build_image(tmp_path / "empty"),
        namespace=cluster.namespace,
        volume={"skip_init": True},
        profile_defaults={"operator_args": {"cmds": ["true"]}},
    )
    dag.write_text(dag.read_text().replace("QUOTA_SECONDS = 60", "QUOTA_SECONDS = 15"))
    skip = "left|right|end"
    assert airflow3.run(dag, skip=skip).state == "success"
    (earlier,) = cluster.names(CLAIMS)

    refused = airflow3.run(dag, skip=skip)
    assert refused.states["top"] == "failed"
    assert "has no room for the run's claim" in refused.output
    assert cluster.names(CLAIMS) == {earlier}

    long_ago = "kedro-airflow-k8s/expires=2020-01-01T00:00:00+00:00"
    cluster.kubectl("annotate", "--overwrite", CLAIMS, earlier, long_ago)
    dag_run = airflow3.run(dag, skip=skip)
    assert dag_run.states["top"] == "success", dag_run
    assert len(cluster.names(CLAIMS) - {earlier}) == len(cluster.names(CLAIMS)) == 1


@pytest.mark.cluster
@pytest.mark.extended
@pytest.mark.parametrize("part", [{"subPath": "shop"}, {"subPathExpr": "$(TEAM)"}], ids=str)
def test_a_volume_mounted_with_a_sub_path_is_seeded_there(cluster, tmp_path, part):
    (tmp_path / "project/data").mkdir(parents=True)
    (tmp_path / "project/data/raw.txt").write_text("from the image")
    image = cluster.build_image(tmp_path / "project")
    shared, folder = cluster.shared_volume()
    request = {
        "storageClassName": shared["storageclass"],
        "accessModes": shared["access_modes"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    head = {"apiVersion": "v1", "metadata": {"name": "team", "labels": {}}}
    cluster.apply(head | {"kind": "PersistentVolumeClaim", "spec": request})
    container = {
        "name": "base",
        "image": image,
        "args": ["cat", "data/raw.txt"],
        "env": [{"name": "TEAM", "value": "shop"}],
        "volumeMounts": [{"name": "team", "mountPath": "/home/kedro/data", **part}],
    }
    volumes = [{"name": "team", "persistentVolumeClaim": {"claimName": "team"}}]
    spec = {"containers": [container], "volumes": volumes, "restartPolicy": "Never"}
    pod = head | {"kind": "Pod", "spec": spec}

    mount_claim(pod, workflow_of(tmp_path, volume=shared).feature(Volume), "claim", image)
    cluster.apply(pod)

    ended = ("Succeeded", "Failed")
    wait_until(lambda: cluster.get("pods")[0]["status"]["phase"] in ended, "the pod to end")
    assert cluster.kubectl("logs", "team", "-c", "base").stdout == "from the image"
    assert [each.name for each in folder.iterdir()] == ["shop"]


# A real API server cannot be made to answer like this, so a stand-in does. 0 drops the connection.
BUSY_SERVER = """
    import json, runpy, sys, threading, time
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from kubernetes.client import ApiClient, Configuration, CoreV1Api

    answers, asked = [429, 0, 404, 200, 200, 503, 201, 403], []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append(self.command)
            if status := answers.pop(0):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(b'{"items": []}')

        do_GET = do_PATCH = do_POST = answer

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    task = runpy.run_path(sys.argv[2])["dag"].get_task("left")
    context = runpy.run_path(sys.argv[1])["context_of"](task, {}, "run")
    task.client = CoreV1Api(ApiClient(Configuration(f"http://127.0.0.1:{server.server_port}")))
    time.sleep = lambda seconds: None
    task.project.prepare_pod(task, context)
    try:
        task.project.prepare_pod(task, context)
    except Exception as error:
        print(json.dumps([asked, error.status]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["airflow3", "airflow_oldest"])
def test_a_task_outlasts_a_busy_api_server_but_does_not_repeat_a_refusal(request, name, tmp_path):
    driver = ROOT / "tests/support/airflow_driver.py"
    printed = request.getfixturevalue(name).script(BUSY_SERVER, driver, compiled(tmp_path)).stdout
    asked = [*["PATCH"] * 3, "GET", "GET", "POST", "POST", "PATCH"]
    assert json.loads(printed.splitlines()[-1]) == [asked, 403]
