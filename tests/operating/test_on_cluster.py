"""Runs that go wrong, under a real scheduler: their pods are healed, and their nodes resumed."""

import json
import os
import re
import signal
from contextlib import contextmanager

import psutil
import pytest

from kedro_airflow_k8s import JobFailed
from kedro_airflow_k8s.remote import deployment
from tests.operating.fused import json_file
from tests.remote.live import Live, attempts, ending, shipping_through, states
from tests.shipping.deployed import SOURCE
from tests.support.airflow_server import AirflowServer
from tests.support.outputs import assert_same_outputs
from tests.support.processes import run, wait_until

pytestmark = pytest.mark.cluster
extended = pytest.mark.extended

EIGHT = """
    def add(number):
        return lambda before: [*before, number]

    def seventh(numbers, divisor):
        return [number / divisor for number in numbers]

    pipeline = Pipeline([
        node(lambda: [1], None, "x1", name="n1"),
        *(node(add(n), f"x{n - 1}", f"x{n}", name=f"n{n}") for n in range(2, 7)),
        node(seventh, ["x6", "params:divisor"], "x7", name="n7"),
        node(lambda x2, x7: x2 + x7, ["x2", "x7"], "out", name="n8"),
    ])
"""
HOLDS = """
    import os, pathlib, time

    def hold(numbers):
        print("Holding", "on", sep="\\n", flush=True)
        while "KUBERNETES_SERVICE_HOST" in os.environ and not pathlib.Path("/tmp/go").exists():
            time.sleep(0.1)
        return [*numbers, 2]

    pipeline = Pipeline([
        node(lambda: [1], None, "x", name="start"), node(hold, "x", "out", name="hold")
    ])
"""
NEEDS_MEMORY = """
    import os

    def hungry(mebibytes):
        if int(os.environ["LIMIT"]) < mebibytes << 20:
            os.kill(os.getpid(), 9)
        return mebibytes

    pipeline = Pipeline([node(hungry, "params:need", "x", name="hungry")])
"""
# The test cluster enforces no limit. So the node kills itself, and the worker is told the reason
# that a kubelet would give.
REPORTS_OOM = """
def _reporting_oom(api, *args, _read=CoreV1Api.read_namespaced_pod, **kwargs):
    pod = _read(api, *args, **kwargs)
    for state in (each.state.terminated for each in pod.status.container_statuses or ()):
        if state and state.exit_code == 137 and "hungry" in str(state.message):
            state.reason = "OOMKilled"
    return pod

CoreV1Api.read_namespaced_pod = _reporting_oom
"""
REGROUPED = """
    MAIN = ["group.main"]

    pipeline = Pipeline([
        node(lambda: 1, None, "x", name="a", tags=MAIN),
        node(lambda x: x + 1, "x", "y", name="b", tags=MAIN),
        node(lambda y: y / 0, "y", "out", name="evaluate", tags=[]),
    ])
"""
IMPORT = "from kedro_airflow_k8s import PipelineJob"
NO_VOLUME = {"disabled": True}


@pytest.fixture(scope="module", params=[3, pytest.param(2, marks=extended)])
def server(request):
    lost_after = {
        3: "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT",
        2: "SCHEDULER__SCHEDULER_ZOMBIE_TASK_THRESHOLD",
    }
    settings = {lost_after[request.param]: "90"}
    with AirflowServer(request.param, preload=True, triggerer=True, settings=settings) as server:
        yield server


@pytest.fixture
def deploy(server, cluster, make_project):
    def make(source, catalog=None, parameters="", **settings):
        entries = json_file("out") if catalog is None else catalog
        project = make_project(source, catalog=entries, parameters=parameters)
        return Live.deploy(server, cluster, project, cluster.namespace, **settings)

    return make


def nodes_started(job) -> list[str]:
    """In each task's latest try."""
    lines = (re.search(r"Node (\S+) started$", line) for _, line in job.logs())
    return list(dict.fromkeys(match[1] for match in lines if match))


def redeploy(live) -> None:
    """Build the image again, and wait until Airflow serves the DAG that names it."""
    live.cluster.deploy(live.project)
    file, folder = deployment.DagFile.at(live.project.compile()), str(live.server.dags)
    deployment.deploy(live.connection.api, file, folder, deployment.Consent(), 420, print)


def holding_pod(live, but=()) -> str:
    def found():
        names = live.cluster.names("pods") - set(but)
        logs = {name: live.cluster.kubectl("logs", name, check=False).stdout for name in names}
        return next((name for name, log in logs.items() if "Holding" in log), None)

    return wait_until(found, "a pod in the middle of its node")


@contextmanager
def kept_in_the_api(cluster, pod):
    """If the pod is deleted meanwhile, its containers stop, and it can still be read."""

    def set_finalizers(names):
        patch = json.dumps({"metadata": {"finalizers": names}})
        cluster.kubectl("patch", "pod", pod, "--type", "merge", "-p", patch)

    set_finalizers(["test.example/keep"])
    try:
        yield
    finally:
        set_finalizers([])


def most_at_once(history) -> int:
    """The most pods whose task's container ran at one moment."""
    running, most = set(), 0
    for pod in history:
        state = next((each["state"] for each in pod["status"].get("containerStatuses", [])), {})
        (running.add if "running" in state else running.discard)(pod["metadata"]["name"])
        most = max(most, len(running))
    return most


@pytest.mark.parametrize("place", ["volume", pytest.param("s3", marks=extended)])
def test_the_seventh_node_is_replayed_fixed_resumed_and_its_result_fetched(
    deploy, place, request, tmp_path
):
    on_s3 = place == "s3"
    catalog = json_file("out") | json_file("x2", versioned=True)
    live = deploy(EIGHT, catalog, {"divisor": 2}, volume={"disabled": on_s3})
    project = live.project
    if on_s3:
        shipping_through(request.getfixturevalue("s3_server"), live.cluster, project)

    failed = live.cli("run-once -w --run-id story --params divisor=0", check=False)

    assert "node n6 succeeded after" in failed.stdout, failed
    assert re.search(r"in the node 'n7':\n +File \"src/tiny/nodes.py\"", failed.stderr), failed
    assert re.search(r"\n  n7 +failed .*\n  n8 +pending", live.cli("runs status").stdout)
    assert re.search(r"story .* divisor=0", live.cli("runs list").stdout)
    job = live.get(live.cluster.namespace, "story")
    (task,) = (task for task in job.status().tasks if task.state == "failed")
    log = "\n".join(live.connection.api.log(task, None)[0])
    assert "Node n7 started" in log.partition("::group::n7")[2].partition("::endgroup::")[0]

    debugged = live.cli("runs replay --pdb", check=False, input="up\np numbers, divisor\nq\n")
    assert "ZeroDivisionError" in debugged.stderr and debugged.returncode == 1, debugged
    assert "([1, 2, 3, 4, 5, 6], 0)" in debugged.output
    project.edit(SOURCE, "/ divisor", "/ (divisor or 1)")
    replayed = live.cli("runs replay --node n7 --params divisor=0.0")
    assert "'n7' succeeded here" in replayed.stdout
    assert "other values of 'params:divisor'" in replayed.stderr
    assert "other values" not in debugged.stderr
    assert "'n1' succeeded here" in live.cli("runs replay --node n1").stdout
    assert os.listdir(project.path / "data") == [".gitkeep"]

    if not on_s3:
        assert "first deploy it" in live.cli("runs retry --new-code", check=False).stderr
        redeploy(live)
    assert "n7 failed" not in live.cli("runs retry -w" + " --new-code" * on_s3).stdout
    assert nodes_started(job) == ["n7", "n8"]
    report = json.loads(live.cli("runs report --format json").stdout)
    assert [(n["name"], n["state"]) for n in report["nodes"]] == [
        (f"n{number}", "succeeded") for number in range(1, 9)
    ]
    assert "Measured: " + ", ".join(f"'n{n}'" for n in range(1, 9)) in live.cli("tune story").stdout

    live.cli(f"runs fetch -o {tmp_path}/fetched")
    project.kedro_run("--params", "divisor=0")
    assert_same_outputs(tmp_path / "fetched/data", project.path / "data")
    script = f"{IMPORT}; print(PipelineJob.get('{job.dag_id}', 'story').load('x2'))"
    assert run(project.python, "-c", script, cwd=project.path).stdout.endswith("[1, 2]\n")
    wait_until(lambda: not live.cluster.names("pods"), "the pods that read the volume to go")


@pytest.mark.parametrize("deferrable", [False, pytest.param(True, marks=extended)])
def test_an_evicted_pod_and_a_deleted_one_come_back_within_one_try(deploy, deferrable, tmp_path):
    live = deploy(HOLDS, deferrable=deferrable)
    cluster, history = live.cluster, live.cluster.record("pods")

    with live.background("run-once -w --run-id healed") as watching:
        evicted = holding_pod(live)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": evicted}}
        path = f"/api/v1/namespaces/{cluster.namespace}/pods/{evicted}/eviction"
        # Only the pod itself says that it was evicted, and a busy worker may look when it is gone.
        with kept_in_the_api(cluster, evicted):
            cluster.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
            deleted = holding_pod(live, but=[evicted])
        cluster.kubectl("delete", "pod", deleted, "--force", "--grace-period=0")
        last = holding_pod(live, but=[evicted, deleted])
        assert "Resuming" in cluster.kubectl("logs", last).stdout
        cluster.kubectl("exec", last, "--", "touch", "/tmp/go", check=False)
        watching.exits_with(0)

    how = r"on the cluster node \S+ was evicted .*"
    assert re.search(rf"{evicted} {how}\(1 of 3\)", watching.printed), watching.printed
    assert re.search(rf"{deleted} .*was deleted.*\(2 of 3\)", watching.printed), watching.printed
    assert set(attempts(live.get(cluster.namespace, "healed")).values()) <= {0, 1}
    assert most_at_once(pod for pod in history() if pod["metadata"]["name"] != deleted) == 1
    live.cli(f"runs fetch -o {tmp_path}/fetched")
    live.project.kedro_run()
    assert_same_outputs(tmp_path / "fetched/data", live.project.path / "data")


@extended
@pytest.mark.parametrize("deferrable", [False, True])
def test_a_pod_that_is_out_of_memory_comes_back_larger_up_to_the_limit(deploy, deferrable):
    limit = {"name": "LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}}
    profile = {
        "requests": {"memory": "100Mi"},
        "limits": {"memory": "200Mi"},
        "on_oom": {"max": "300Mi"},
        "unchecked_pod_fields": {"spec": {"containers": [{"env": [limit]}]}},
    }
    settings = {"resources": {"__default__": profile}, "deferrable": deferrable}
    live = deploy(NEEDS_MEMORY, {}, {"need": 250}, volume=NO_VOLUME, **settings)
    dag = live.project.compile()
    dag.write_text(dag.read_text() + REPORTS_OOM)

    live.job(dag).run()

    advice = "resources.__default__: {requests: {memory: 200Mi}, limits: {memory: 300Mi}}"
    assert advice in live.cli("runs status").stdout
    with pytest.raises(JobFailed) as failed:
        live.job(dag_id=live.cluster.namespace, parameter_values={"need": 999}).run()
    assert "failed in the node 'hungry'" in str(failed.value)
    assert "exit code 137 (OOMKilled). It had 300Mi, and `on_oom.max` allows" in str(failed.value)
    warned = live.cli(f"tune --dag-name {live.cluster.namespace}").stderr
    assert "200Mi, is too low: the task hungry needs more than 300Mi" in warned


@extended
def test_a_run_that_is_tuned_from_the_last_one_has_one_pod_of_the_measured_size(deploy):
    fork = """
        pipeline = Pipeline([
            node(lambda: 1, None, "x", name="a"),
            node(lambda: 2, None, "y", name="b"),
            node(lambda x, y: x + y, ["x", "y"], "out", name="c"),
        ])
    """
    live = deploy(fork, grouping="auto")
    live.cli("run-once -w --run-id first")

    said = live.cli("tune first").stdout

    assert "in 3 tasks before" in said and "in 1 task after" in said
    assert "as measured on the cluster" in said and "get `limits` of 1Gi" in said
    assert "a-to-c: success" in live.cli("run-once -w --run-id second").stdout


@pytest.mark.parametrize(
    ("retries", "whole_worker"),
    [(0, False), pytest.param(1, False, marks=extended), pytest.param(0, True, marks=extended)],
)
def test_a_killed_worker_leaves_no_pod_running_and_never_two(deploy, retries, whole_worker):
    live = deploy(HOLDS, {}, volume=NO_VOLUME, profile_defaults={"retries": retries})
    live.project.configure(profile_defaults={"retry_delay": "1s"})
    history, job = live.cluster.record("pods"), live.job(live.project.compile())
    job.run(sync=False)
    pod = holding_pod(live)
    path = f"/dags/{job.dag_id}/dagRuns/{job.job_id}/taskInstances/start-to-hold"
    task = psutil.Process(live.connection.api.http.call("GET", path, to="find the worker")["pid"])

    for process in [task.parent()] * whole_worker + [task, *task.children(recursive=True)]:
        process.send_signal(signal.SIGKILL)

    if retries:
        wait_until(lambda: attempts(job)["start-to-hold"] == 2, "the second try")
        wait_until(lambda: any("Holding" in line for _, line in job.logs()), "its pod")
        live.release("task_id=start-to-hold")
    assert ending(job) == ("success" if retries else "failed")

    def is_gone():
        # Airflow keeps a callback that arrives during a parse for the next, which is rare here.
        # The failed task's own callback starts such a parse.
        live.connection.api.request_parse(live.connection.api.dag(job.dag_id))
        return not live.cluster.get("pods")

    wait_until(is_gone, f"{pod} to go")
    assert most_at_once(history()) == 1


@extended
@pytest.mark.parametrize("deferrable", [False, True])
def test_a_pod_waits_for_its_quota_and_then_for_memory_and_says_so(deploy, deferrable):
    profile = {"requests": {"memory": "9000Gi"}}
    live = deploy(HOLDS, {}, volume=NO_VOLUME, profile_defaults=profile, deferrable=deferrable)
    cluster, image = live.cluster, live.cluster.build_image(live.project.path)
    cluster.kubectl("create", "quota", "one", "--hard=pods=1")
    wait_until(lambda: cluster.get("resourcequotas")[0]["status"].get("used"), "the quota")
    cluster.kubectl("run", "other", f"--image={image}", "--command", "--", "sleep", "600")

    with live.background("run-once -w --run-id waits") as watching:
        watching.prints("its pod is waiting: exceeded quota: one")
        cluster.kubectl("delete", "pod", "other", "--grace-period=1")
        watching.prints("Insufficient memory")
        assert "Insufficient memory" in live.json("runs status")["tasks"][0]["waiting"]
        live.cli("runs cancel waits")
        watching.exits_with(1)


@extended
@pytest.mark.parametrize("button", ["retry", "clear"])
def test_a_failed_node_that_joined_a_finished_task_runs_before_the_run_is_green(
    deploy, button, tmp_path
):
    live = deploy(REGROUPED, grouping="none")
    assert "in the node 'evaluate'" in live.cli("run-once -w --run-id r", check=False).stderr
    job = live.get(live.cluster.namespace, "r")
    live.project.edit(SOURCE, "y / 0", "y / 4")
    live.project.edit(SOURCE, "tags=[]", "tags=MAIN")
    redeploy(live)

    if button == "clear":
        unfinished = {task for task, state in states(job).items() if state != "success"}
        live.connection.api.clear(job.status().run, unfinished)
        assert ending(job) == "failed"
        assert "'main' succeeded before the DAG gave it 'evaluate'" in str(job.failures()[0])
    live.cli("runs retry -w")

    live.cli(f"runs fetch out -o {tmp_path}")
    assert json.loads((tmp_path / "data/out.json").read_text()) == 0.5


@extended
def test_a_finished_task_runs_again_after_a_node_is_put_before_it(deploy, tmp_path):
    live = deploy(REGROUPED.replace('["group.main"]', "[]"), grouping="none")
    live.cli("run-once -w --run-id r", check=False)
    live.project.edit(SOURCE, "y / 0", "y")
    inserted = 'node(lambda x: 10 * x, "x", "x10", name="scale"), node(lambda x: x + 1, "x10"'
    live.project.edit(SOURCE, 'node(lambda x: x + 1, "x"', inserted)
    redeploy(live)

    live.cli("runs retry -w")

    live.cli(f"runs fetch out -o {tmp_path}")
    assert json.loads((tmp_path / "data/out.json").read_text()) == 11


@extended
def test_an_edited_node_is_mentioned_and_from_node_runs_it_again(deploy):
    live = deploy(EIGHT, parameters={"divisor": 0})
    live.cli("run-once -w --run-id r", check=False)
    job = live.get(live.cluster.namespace, "r")
    live.project.edit(SOURCE, "lambda: [1]", "lambda: [10]")
    redeploy(live)

    said = live.cli("runs retry -w", check=False).stderr
    assert "The code of 'n1' has changed since it ran" in said and "--from-node n1" in said
    assert nodes_started(job) == ["n7"]

    live.cli("runs retry -w --from-node n1", check=False)
    assert nodes_started(job) == [f"n{number}" for number in range(1, 8)]
