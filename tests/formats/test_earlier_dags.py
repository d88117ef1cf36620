"""The DAGs of release 1.0: today's are equal to them, `plan --diff` reads them, and they run."""

import json
from dataclasses import asdict

import pytest

from kedro_airflow_k8s import __version__
from kedro_airflow_k8s.contract.names import GENERATOR_TAG
from kedro_airflow_k8s.runtime.payloads import decode
from tests.formats.release_one import COMMIT, SETTINGS, make_project, options_for, unpack_dags
from tests.spark.operator_stand_in import DENIED
from tests.support.airflow import Airflow
from tests.support.processes import ROOT

EMPTY = "EmptyOperator"
CONF = {"model": {"lr": 1}, "kedro_labels": {"team": "ours", "job": "one"}}
VARIABLES = {"region": "eu $(west)", "TOKEN": "t0ken"}
SAME_FOR_TASKS = (
    *("retries", "retry_delay", "execution_timeout", "pool", "pool_slots", "priority_weight"),
    *("owner", "kubernetes_conn_id", "startup_timeout_seconds", "external_dag_id"),
    *("log_pod_spec_on_failure", "execution_delta", "external_task_id"),
)
SAME_FOR_DAGS = (
    *("timetable", "timezone", "start_date", "end_date", "catchup", "max_active_runs", "tags"),
    *("description", "dagrun_timeout", "access_control"),
)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return unpack_dags(tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def new(project):
    for name in SETTINGS:
        project.cli(*options_for(name), "compile", env=COMMIT)
    return [
        *(project.path / "dags" / f"{n}.py" for n in SETTINGS),
        ROOT / "examples/dags/flights.py",
    ]


def load(airflow, files):
    loaded = airflow.load(*files, conf=CONF, variables=VARIABLES)
    assert (loaded["errors"], loaded["warnings"]) == ({}, {})
    return loaded["dags"]


@pytest.fixture(scope="module")
def dags(old, new, tmp_path_factory):
    airflow = Airflow(3, tmp_path_factory.mktemp("airflow"))
    return load(airflow, old.glob("*.py")), load(airflow, new)


def without_mends_for_the_operator(spec):
    """An application's spec without the mended properties or expiry, its arguments expanded."""
    container = spec["driver"]["template"]["spec"]["containers"][0]
    named = {f"$({each['name']})": each for each in container["env"]}
    arguments = [named[each]["value"] if each in named else each for each in spec["arguments"]]
    container["env"] = [e for e in container["env"] if f"$({e['name']})" not in spec["arguments"]]
    mended = {*DENIED, "spark.jars.ivy"}
    conf = {key: value for key, value in spec["sparkConf"].items() if key not in mended}
    return spec | {"arguments": arguments, "sparkConf": conf, "timeToLiveSeconds": None}


def comparable(value, key=""):
    """A manifest without its random name, and with each payload as the runtime reads it."""
    if key in ("args", "arguments") and '{"format"' in value[-1]:
        payload = asdict(decode(value[-1:]))
        # These differ on purpose. The check's ingredients are those of savepoints' format 2.
        for field in ("node_hashes", "wiring_hashes", "code", "tasks", "tidy", "secret_params"):
            del payload["project"][field]
        del payload["run"]["commit"]
        for field in ("imports", "sweeps", "last", "packed"):
            payload["task"].pop(field, None)
        for task in payload["task"].get("checks", {}).values():
            task["ingredients"] = sorted(task["ingredients"])
        return [*value[:-1], payload]
    if key == "value" and value.startswith('{"format"'):
        return comparable(json.loads(value))
    if key == "conf":
        # Executors now get the driver's pull policy, on purpose.
        value.pop("spark.kubernetes.container.image.pullPolicy", None)
    if key == "spec" and "sparkConf" in value:
        value = without_mends_for_the_operator(value)
    if isinstance(value, dict):
        # An existing claim's files now keep their group, which differs on purpose.
        own = value.keys() - {"name" if key == "metadata" else "fsGroupChangePolicy"}
        return {name: comparable(value[name], name) for name in own}
    return [comparable(item) for item in value] if isinstance(value, list) else value


def order(dag, empty):
    """For `final` and each task that is not empty, all such tasks that come before it."""

    def above(task_id):
        parents = [first for first, second in dag["edges"] if second == task_id]
        return {*parents, *(each for parent in parents for each in above(parent))}

    tasks = dag["tasks"].keys() - empty
    return {task_id: above(task_id) & tasks for task_id in {*tasks, "final"}}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SETTINGS, "flights"])
def test_the_ids_order_assets_and_pods_are_those_of_release_one(dags, name):
    before, after = (each[name] for each in dags)
    if name == "mlflow":
        del before["tasks"]["wait_for_a_None"]
        before["edges"].remove(["wait_for_a_None", "start_mlflow_run"])
        before["edges"].remove(["wait_for_a_None", "final"])
        # Another DAG may have named this asset, so it is now only referred to, on purpose.
        timetables = [each["serialized"].pop("timetable") for each in (before, after)]
        assert all("s3://bucket/in" in json.dumps(each) for each in timetables)
    # No task waits for an empty one now, so only the order of the others is the same.
    empty = {task_id for task_id, task in after["tasks"].items() if task["class"] == EMPTY}
    after["tasks"].pop("finish_run", None)
    assert order(after, empty) == order(before, empty)
    assert after["params"] == before["params"]
    tags = before["serialized"]["tags"]
    tags[tags.index(f"{GENERATOR_TAG}:1.0.0")] = f"{GENERATOR_TAG}:{__version__}"
    for key in SAME_FOR_DAGS:
        assert after["serialized"].get(key) == before["serialized"].get(key), key
    assert after["tasks"].keys() == before["tasks"].keys()
    for task_id, was in before["tasks"].items():
        now = after["tasks"][task_id]
        for key in ("assets", "group"):
            assert now[key] == was[key], (task_id, key)
        waits_for_none = task_id not in empty and set() < set(now["upstream"]) <= empty
        assert now["trigger_rule"] == ("always" if waits_for_none else was["trigger_rule"]), task_id
        for key in () if task_id in empty else SAME_FOR_TASKS:
            assert now["attributes"].get(key) == was["attributes"].get(key), (task_id, key)
        assert comparable(now["pod"]) == comparable(was["pod"]), task_id
        # A pod that its volume ties to a node may now wait a day for room there, on purpose.
        waits = [task["attributes"].get("schedule_timeout_seconds") for task in (now, was)]
        is_tied = "podAffinity" in json.dumps(was["pod"])
        if now["class"] == "SparkApplicationOperator" and waits[1] == 120:
            # The provider's default gave way to `startup_timeout`, on purpose.
            waits[1] = was["attributes"]["startup_timeout_seconds"]
        assert waits[0] == waits[1] or (is_tied and waits[0] == 24 * 3600), task_id


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SETTINGS if name != "mlflow"])
def test_an_unchanged_project_differs_from_its_old_dag_only_in_the_support_code(project, old, name):
    told = project.cli(*options_for(name), "plan", "--diff", old, env=COMMIT).stdout
    assert [part.splitlines()[0] for part in told.split("\n\n")[1:]] == ["Other changes:"], told


def test_changes_since_an_old_dag_are_told(old, tmp_path):
    project = make_project(tmp_path)
    project.edit("src/tiny/nodes.py", 'name="publish"', 'name="announce"')
    project.configure(cron_expression="@weekly", volume={"size": "5Gi"}, image="tiny:2")
    told = project.cli(*options_for("plain"), "plan", "--diff", old).stdout
    for line in ("'publish', from publish", 'was "@daily", now "@weekly"', 'now "5Gi"', '"tiny:2"'):
        assert line in told


@pytest.mark.cluster
def test_an_old_dag_runs_on_an_image_with_this_release(project, old, cluster, airflow3, tmp_path):
    text = (old / "plain.py").read_text().replace("tiny:1", cluster.build_image(project.path))
    dag = tmp_path / "plain.py"
    dag.write_text(text.replace('"default"', f'"{cluster.namespace}"'))
    dag_run = airflow3.run(dag, conf={"start": 10})
    assert dag_run.state == "success", dag_run
    assert "Sum: 27" in dag_run.logs["publish"]
