"""Runs and queues on real Airflow servers. Each is started once, and each test has its own DAGs."""

import json
import signal
import sys
import time
from itertools import pairwise

import httpx
import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.job import AirflowConnection, JobFailed, PipelineJob
from tests.remote.live import NODES, Live, attempts, ending, reach, states
from tests.remote.scripted import HANG_UP, Scripted
from tests.support.airflow_server import PASSWORD, AirflowServer
from tests.support.cluster import Cluster
from tests.support.processes import wait_until
from tests.support.project import CONFIG, Project

pytestmark = pytest.mark.cluster
either_airflow = pytest.mark.parametrize(
    "live", [3, pytest.param(2, marks=pytest.mark.extended)], indirect=True
)
airflow_3 = pytest.mark.parametrize("live", [3], indirect=True)


@pytest.fixture(scope="module")
def live(request, tmp_path_factory):
    new = request.param == 3
    # Tokens expire within the longer tests.
    settings = {"API_AUTH__JWT_EXPIRATION_TIME": "10"}
    with (
        Cluster() as cluster,
        AirflowServer(
            request.param, schedulers=1 + new, triggerer=new, preload=True, settings=settings
        ) as server,
    ):
        project = Project.create(
            tmp_path_factory.mktemp("live") / "project",
            NODES,
            parameters={"word": "hello"},
            catalog={"note": {"type": "text.TextDataset", "filepath": "data/note.txt"}},
            config={"host": server.url, "output": str(server.dags), "access": {"timeout": 300}},
            files={
                "conf/local/credentials.yml": {
                    "airflow": {"username": "admin", "password": PASSWORD}
                }
            },
        )
        cluster.deploy(project)
        yield Live(server, cluster, project)


@pytest.fixture(autouse=True)
def own_settings(live):
    before = {name: live.project.read(name) for name in (CONFIG, "src/tiny/nodes.py")}
    yield
    for name, text in before.items():
        live.project.write(name, text)


def one_line(result):
    assert result.returncode == 1
    (line,) = result.stderr.partition("Error: ")[2].splitlines()
    return line


@either_airflow
def test_run_once_reports_success_and_then_runs_the_changed_pipeline(live):
    good = live.cli("run-once -w --params word=there --run-id good")
    assert "greet: success after" in good.stdout
    assert good.stdout.endswith("The run 'good' succeeded.\n")

    live.project.edit("src/tiny/nodes.py", ': one(greet, "greet"),', ': one(explode, "bang"),')
    live.cluster.deploy(live.project)
    bad = live.cli("run-once -w 10 --run-id bad", check=False)
    assert bad.returncode == 1
    assert "The task 'bang' failed in the node 'bang':" in bad.stderr
    assert f"    ValueError: cannot stand hello\nSee {live.get('tiny', 'bad').url}\n" in bad.stderr

    status = live.json("runs status")
    assert [(task["task_id"], task["state"]) for task in status["tasks"]] == [
        ("bang", "failed"),
        ("final", "upstream_failed"),
    ]
    assert status["failures"][0]["node"] == "bang"
    assert httpx.get(status["url"]).status_code in (200, 302)
    listed = [(run["run_id"], run["state"]) for run in live.json("runs list")]
    assert listed == [("bad", "failed"), ("good", "success")]
    assert "bang | [base] Node bang started" in live.cli("runs logs bad").stdout
    table = [line.split() for line in live.cli("list-pipelines").stdout.splitlines()]
    assert table[0] == ["Name", "ID"]
    assert ["tiny", "tiny"] in table
    assert not any("seed" in row for row in table)


@either_airflow
def test_cancel_removes_the_pod_and_retry_repeats_nothing(live):
    # A cancelled task must not use its retries.
    live.project.configure({"pipelines": {"gated": {"profile_defaults": {"retries": 2}}}})
    start = "-p gated run-once -d gated -w --run-id stop --label team=blue --params word=this"
    with live.background(start) as command:
        command.prints("hold: running")
        live.running_pod("task_id=hold,team=blue")
        command.process.send_signal(signal.SIGINT)
        command.exits_with(1)
        assert "To cancel it: kedro airflow-k8s runs cancel stop -d gated" in command.printed
    job = live.get("gated", "stop")
    assert job.state == "running"

    live.cli("runs cancel stop -d gated")
    wait_until(lambda: not live.pods("task_id=hold"), "the pod to go")
    assert ending(job) == "failed"
    assert job.has_failed
    # Airflow would take a skipped task for a success, once the failed one is cleared.
    assert "skipped" not in states(job).values()

    live.cli("runs retry stop -d gated")
    with live.background("runs logs stop -d gated -t hold --follow") as command:
        command.prints("Holding this")
        live.release("task_id=hold")
        command.exits_with(0)
    assert "Node hold finished" in command.printed
    assert command.printed.count("Building pod") == command.printed.count("Deleting pod") == 1
    job.wait(timeout=600)
    assert (attempts(job)["greet"], attempts(job)["hold"]) == (1, 2)


@either_airflow
def test_a_cancelled_run_cleans_up_and_fails_and_its_retry_gets_a_new_cluster(live, tmp_path):
    diary = tmp_path / "diary"
    tasks = f"""
    def step(name, then="true", **options):
        return Bash(task_id=name, bash_command=f"echo {{name}} >> {diary}; {{then}}", **options)
    work = step("work", "test -e {tmp_path}/go || sleep 600")
    delete, final = step("delete-spark-cluster", trigger_rule="all_done"), Empty(task_id="final")
    step("create-spark-cluster") >> work >> [Empty(task_id="later"), delete] >> final"""
    job = live.job(live.sketch("spark", tasks))
    job.run(sync=False)
    wait_until(lambda: diary.exists() and "work" in diary.read_text(), "the work to begin")

    queued = live.job(dag_id="spark")
    queued.run(sync=False)
    queued.cancel()
    assert queued.state == "failed"

    job.cancel()
    with pytest.raises(JobFailed) as failed:
        job.wait(timeout=600)
    assert failed.value.failed_tasks == ["work"]
    with pytest.raises(PluginError, match="has already ended"):
        job.cancel()

    (tmp_path / "go").touch()
    job.retry()
    assert diary.read_text().split() == ["create-spark-cluster", "work", "delete-spark-cluster"] * 2
    with pytest.raises(PluginError, match="Only a failed run"):
        job.retry()


@airflow_3
def test_runs_take_the_one_gpu_in_order_and_one_can_be_removed(live):
    resource = f"{live.cluster.namespace}.example/gpu"
    live.project.configure(
        {"pipelines": {"holder": {"deferrable": True}, "trainer": {"max_active_runs": 3}}},
        queues={"nvidia-tesla.v100": {"slots": 1}},
        resources={"gpu": {"queue": "NVIDIA_TESLA_V100", "limits": {resource: 1}}},
    )
    with live.gpu(resource):
        first = live.cli("-p holder run-once -d holder --run-id first")
        assert "Created the queue 'nvidia_tesla_v100' of size 1." in first.stderr
        holder = live.get("holder", "first")
        # Ids that sort against the order of arrival.
        live.cli("-p trainer run-once -d trainer --run-id z-second")
        later = [live.get("trainer", "z-second")]
        for run_id in ("y-third", "x-fourth"):
            later.append(live.job(dag_id="trainer", job_id=run_id))
            later[-1].run(sync=False)
        reach(holder, "train", "deferred")
        for job in later:
            reach(job, "train", "scheduled")

        shown = live.json("queue show Nvidia-Tesla-V100")
        assert [task["run_id"] for task in shown["waiting"]] == ["z-second", "y-third", "x-fourth"]
        assert [task["run_id"] for task in shown["holding"]] == ["first"]
        table = [line.split() for line in live.cli("queue list").stdout.splitlines()]
        assert ["nvidia_tesla_v100", "1", "1", "3"] in table
        refused = live.cli("queue remove nvidia-tesla.v100 first", check=False)
        assert "has already got its slot" in one_line(refused)

        live.cli("queue remove nvidia-tesla.v100 z-second")
        live.release("dag_id=holder")
        holder.wait(timeout=600)
        assert list(map(ending, later)) == ["failed", "success", "success"]
    assert not any("Node train" in line for _, line in later[0].logs("train"))
    turns = [job.status().tasks[0] for job in (holder, *later[1:])]
    assert all(earlier.ended <= following.started for earlier, following in pairwise(turns))
    jobs = live.connection.api.http.call(
        "GET", "/jobs", to="list jobs", query={"job_type": "SchedulerJob", "is_alive": True}
    )
    assert len(jobs["jobs"]) == 2


@airflow_3
def test_a_dead_tasks_slots_come_back(live, tmp_path):
    # The shell's parent is the process that runs the task.
    command = f"test -e {tmp_path}/died || (touch {tmp_path}/died; kill -9 $PPID)"
    tasks = f"Bash(task_id='final', pool='t4', pool_slots=2, bash_command={command!r})"
    dies = live.job(live.sketch("dies", tasks, pools={"t4": 2}))
    dies.run(sync=False)
    follows = live.job(dag_id="dies")
    follows.run(sync=False)
    assert (ending(dies), ending(follows)) == ("failed", "success")


@either_airflow
def test_uploading_creates_pools_and_leaves_their_size_to_resize(live):
    def upload(slots, **options):
        live.project.configure(
            queues={"A100": {"slots": slots}}, resources={"gpu": {"queue": "a100"}}
        )
        unwatched = live.project.path.parent / "unwatched"
        return live.cli(f"-p trainer upload-pipeline -o {unwatched}", **options).stderr

    if live.server.version == 3:
        printed = upload(2, env=live.server.login | {"AIRFLOW_API_USERNAME": "viewer"})
        assert "may not create the pool 'a100'" in printed
        assert "airflow pools set a100 2 'Kedro queue' --include-deferred" in printed
    assert "Created the queue 'a100' of size 2." in upload(2)
    assert "has size 2 in Airflow, but 4 in the settings" in upload(4)
    live.cli("queue resize A100 4")
    api = live.connection.api
    api.create_pool("a100", 9)
    assert [(p.slots, p.counts_deferred) for p in api.pools() if p.name == "a100"] == [(4, True)]
    assert live.json("queue show a100")["waiting"] == []


@airflow_3
def test_a_wait_outlasts_a_restart_of_the_api_server(live, tmp_path):
    command = f"echo ran >> {tmp_path}/diary; until test -e {tmp_path}/go; do sleep 0.2; done"
    job = live.job(live.sketch("restart", f"Bash(task_id='final', bash_command={command!r})"))
    job.run(sync=False)
    with live.background("runs status -d restart -w") as command:
        command.prints("final: running")
        wait_until((tmp_path / "diary").exists, "the task to run")
        live.server.stop_api()
        try:
            (tmp_path / "go").touch()
            command.prints("Airflow is not answering")
        finally:
            live.server.start_api()
        command.exits_with(0)
    assert "final: success" in command.printed
    assert (tmp_path / "diary").read_text() == "ran\n"
    jobs = PipelineJob.list("restart", connection=live.connection)
    assert [(each.job_id, each.display_name) for each in jobs] == [(job.job_id, "A test")]


@either_airflow
def test_a_trigger_whose_answer_is_lost_starts_one_run(live):
    def relay(request):
        method, path = request.route.split()
        headers = {
            k: v for k, v in request.headers.items() if k.lower() in ("authorization", "accept")
        }
        options = {"params": request.query, "json": request.body or None, "headers": headers}
        answer = httpx.request(method, live.server.url + path, timeout=300, **options)
        return answer.status_code, answer.text

    trigger = f"POST /api/v{live.server.version - 1}/dags/once/dagRuns"
    routes = {
        "GET /api/v2/version": [relay],
        trigger: [lambda request: relay(request) and HANG_UP, relay],
        "*": [relay],
    }
    # More tasks than one page holds.
    dag = live.sketch("once", "[Empty(task_id=f't{n}') for n in range(120)]")
    with Scripted(routes) as proxy:
        live.job(dag, job_id="only", connection=live.connect(proxy.url)).run(sync=False)
    assert len(proxy.seen(trigger)) == 2
    with pytest.raises(PluginError, match="already has a run 'only'"):
        live.job(dag, job_id="only").run()
    with pytest.raises(PluginError, match=r"refused to start a run of 'once': .*kedro_cache"):
        live.job(dag, enable_caching=True).run()
    (job,) = PipelineJob.list("once", connection=live.connection)
    assert ending(job) == "success"
    assert len(states(job)) == 120


@airflow_3
def test_a_run_never_gets_the_tasks_of_the_upload_before(live):
    for name in ("old", "new", "old"):
        job = live.job(live.sketch("changing", f"Empty(task_id={name!r})"))
        job.run()
        assert states(job) == {name: "success"}


@either_airflow
def test_no_schedule_is_removed_or_started_unasked(live):
    scheduled = live.sketch("nightly", schedule="@daily")
    with pytest.raises(PluginError, match="would also start its schedule"):
        live.job(scheduled).run()
    deployed = (live.server.dags / "nightly.py").read_text()
    refused = live.cli("-p producer run-once -d nightly --force", check=False)
    assert "is deployed with a schedule" in refused.stderr
    assert (live.server.dags / "nightly.py").read_text() == deployed

    api = live.connection.api
    api.trigger("nightly", "backlog", {"logical_date": api.http.now()}, {})
    plain = live.sketch("nightly")
    with pytest.raises(PluginError, match=r"would also start its unfinished runs \('backlog'\)"):
        live.job(plain).run(drop_schedule=True)
    assert live.get("nightly", "backlog").state == "queued"

    if live.server.version == 3:
        live.job(plain, job_id="mine").run(drop_schedule=True, unpause=True)
        jobs = PipelineJob.list("nightly", connection=live.connection)
        assert [job.job_id for job in jobs] == ["mine", "backlog"]


@either_airflow
def test_a_wrong_login_gives_one_line(live):
    wrong = live.server.login | {"AIRFLOW_API_PASSWORD": "not-the-password"}
    line = one_line(live.cli("list-pipelines", env=wrong, check=False))
    assert "rejected the user name or password from AIRFLOW_API_USERNAME" in line
    assert "not-the-password" not in line
    line = one_line(live.cli("runs list", env={"AIRFLOW_API_TOKEN": "forged"}, check=False))
    assert "rejected the token from AIRFLOW_API_TOKEN" in line


@airflow_3
@pytest.mark.parametrize(
    "headers", [{}, pytest.param({"Cookie": "_token={token}"}, marks=pytest.mark.extended)]
)
def test_a_token_command_outlasts_its_tokens(live, tmp_path, headers):
    script = f"""if True:
        import json, urllib.request as http
        login = json.dumps({{"username": "admin", "password": "{PASSWORD}"}}).encode()
        asked = http.Request("{live.server.url}/auth/token", login)
        asked.add_header("Content-Type", "application/json")
        token = json.load(http.urlopen(asked))["access_token"]
        print(token)
        print(token, file=open("{tmp_path}/tokens", "a"))
    """

    def renewed():
        assert api.dag("seed").usable
        return len(set((tmp_path / "tokens").read_text().split())) > 1

    command = [sys.executable, "-c", script]
    api = AirflowConnection(live.server.url, token_command=command, headers=headers).api
    wait_until(lambda: time.sleep(1) or renewed(), "the first token to expire")


@either_airflow
def test_runs_start_runs_a_dag_that_came_by_git_and_can_wait_for_its_next_version(live):
    def push():
        """Deploy as git would: the file names the commit before the one that holds it."""
        dag = live.project.compile("-p", "trainer", env={"KEDRO_CONFIG_COMMIT_ID": "parent"})
        (live.server.dags / dag.name).write_text(dag.read_text())

    def start(options, **more):
        return live.cli(f"-p trainer runs start {options}", **more)

    own = {"run_name": "pushed", "cron_expression": None, "queues": {"L4": {"slots": 3}}}
    own["resources"] = {"gpu": {"queue": "l4"}}
    live.project.configure({"output": None, "pipelines": {"trainer": own}})
    assert "has no DAG 'pushed'" in one_line(start("", check=False))
    push()
    live.connection.api.request_parse(live.connection.api.dag("seed"))

    first = start("--wait-for-dag -w --params word=git --run-id first")
    assert "Created the queue 'l4' of size 3." in first.stderr
    assert "Warning" not in first.stderr
    assert ("train", "[base] The word is git") in live.get("pushed", "first").logs("train")

    live.project.configure({"pipelines": {"trainer": {"description": "The next version"}}})
    late = one_line(start("--wait-for-dag 0", check=False))
    assert "no run was started: it has another version of 'pushed'" in late
    stale = start("--run-id stale")
    assert "Warning: Airflow's DAG 'pushed' differs from what the project" in stale.stderr
    live.get("pushed", "stale").cancel()

    push()
    assert "Warning" not in start("--wait-for-dag --run-id next").stderr
    live.get("pushed", "next").cancel()
    served = live.connection.api.http.call("GET", "/dags/pushed", to="read the DAG")
    assert served["description"] == "The next version"
    assert len(PipelineJob.list("pushed", connection=live.connection)) == 3


@pytest.mark.extended
@pytest.mark.parametrize("live", [2], indirect=True)
def test_a_role_that_has_no_dag_yet_can_run_its_first(live):
    def right(action, resource):
        return {"action": {"name": action}, "resource": {"name": resource}}

    rights = [right("can_read", each) for each in ("DAG Runs", "Task Instances", "ImportError")]
    role = {"name": "team", "actions": [*rights, right("can_create", "DAG Runs")]}
    user = {"username": "ada", "password": PASSWORD, "email": "ada@example.invalid"}
    user |= {"first_name": "Ada", "last_name": "L", "roles": [{"name": "team"}]}
    live.connection.api.http.call("POST", "/roles", to="make a role", body=role)
    live.connection.api.http.call("POST", "/users", to="make a user", body=user)

    dag = live.sketch("teams")
    granted = "access_control={'team': {'can_read', 'can_edit'}}, catchup"
    dag.write_text(dag.read_text().replace("catchup", granted))
    job = live.job(dag, connection=live.connect(username="ada"))
    job.run()
    assert states(job) == {"final": "success"}


@either_airflow
def test_a_broken_dag_gives_one_line_and_its_mended_version_runs(live):
    good = live.sketch("broken")
    live.job(good).run()
    cause = r"^Airflow cannot import \S*broken\.py: ModuleNotFoundError: No module named 'absent'$"
    for job in (live.job(live.sketch("broken", "import absent")), live.job(dag_id="broken")):
        with pytest.raises(PluginError, match=cause):
            job.run()
    live.job(live.sketch("broken")).run()


@airflow_3
def test_an_upload_that_airflow_never_sees_times_out_with_a_reason(live, tmp_path):
    line = f"-p gated run-once -d lost -o {tmp_path} --parse-timeout 1"
    message = one_line(live.cli(line, check=False))
    assert "no run was started: it has no DAG 'lost'. Check that `output`" in message


@airflow_3
@pytest.mark.extended
def test_an_asset_starts_a_dag_while_a_pod_held_for_kueue_outwaits_its_start_up_timeout(live):
    gated = {"spec": {"schedulingGates": [{"name": "example.com/admission"}], "containers": [{}]}}
    shared = {"volume": {"existing_claim": "notes"}}
    held = {
        "startup_timeout": 30,
        "queues": {"shared": {"kueue": "team-a"}},
        "resources": {"gpu": {"queue": "shared"}},
        "kubernetes_pod_templates": {"__default__": {"template": json.dumps(gated)}},
    }
    on_asset = {"schedule_on_assets": ["note"], "dag_args": {"is_paused_upon_creation": False}}
    consumer = {"run_name": "consumer", **shared, **on_asset}
    live.project.configure({"pipelines": {"held": held, "producer": shared, "consumer": consumer}})
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "notes"}}
    live.cluster.apply(claim | {"spec": size})

    live.cli("-p consumer upload-pipeline")
    live.cli("-p held run-once -d held --run-id held")
    (pod,) = wait_until(lambda: live.pods("kueue.x-k8s.io/queue-name=team-a"), "the held pod")
    overdue = time.monotonic() + held["startup_timeout"] + 3
    wait_until(lambda: live.connection.api.dag("consumer"), "the consumer to be parsed")

    live.cli("-p producer run-once -d producer -w --emit-assets --params word=news")
    (started,) = wait_until(
        lambda: PipelineJob.list("consumer", connection=live.connection), "the asset's run"
    )
    assert started.job_id.startswith("asset_triggered__")
    started.wait(timeout=600)
    assert ("read", "[base] The word is news") in started.logs()
    refused = live.cli("-p consumer run-once -d consumer", check=False)
    assert "is deployed with a schedule" in refused.stderr

    time.sleep(max(0, overdue - time.monotonic()))
    admit = '{"spec": {"schedulingGates": null}}'
    live.cluster.kubectl("patch", "pod", pod["metadata"]["name"], "--type=merge", "-p", admit)
    live.get("held", "held").wait(timeout=600)
