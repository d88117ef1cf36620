"""What each Airflow makes of the settings. One process of each loads every DAG."""

import json

import pytest

from kedro_airflow_k8s import __version__
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.payloads import decode
from tests.support.airflow import Airflow
from tests.support.graphs import step
from tests.workflow.compiling import (
    VARIABLES,
    compile_dag,
    compile_samples,
    container,
    description,
    environment,
    plan_for,
)

ASSETS = {
    "s3a://AKIA:MARKER/a+b?c@bucket/raw/a b.csv": "s3://bucket/raw/a%20b.csv",
    "gcs://bucket/day=1/me@2x.png?signature=MARKER": "gs://bucket/day=1/me@2x.png",
    "abfss://my-box@acct.dfs.core.windows.net/x/": "abfss://acct.dfs.core.windows.net/my-box/x",
    "hdfs://namenode:8020/żółw": "hdfs://namenode:8020/%C5%BC%C3%B3%C5%82w",
    "sftp://me:MARKER@host/a.csv": "kedro://shop/input4",
    "https://host/MARKER/a.csv": "kedro://shop/input5",
    "data/01_raw/a.csv": "kedro://shop/input6",
}
CRON_LINES = [
    "@once",
    "@midnight",
    "@quarterly",
    "*/5 0-6,22 L * *",
    "0 0 * jan,DEC 7",
    "0 0 * * 5#3",
]
CONF = {
    "model.lr": None,
    "model.shuffle": "false",
    "region": {"overridden": "true"},
    "kedro_params": {"model": {"depth": 3}},
    "kedro_job": {"name": "no parameter"},
}
MLFLOW = {"server": {"mlflow_tracking_uri": "https://mlflow.example"}}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dags")
    paths = {f"input{i}": path for i, path in enumerate(ASSETS)} | {"table": "s3://bucket/table"}
    catalog = {k: {"type": "pandas.CSVDataset", "filepath": path} for k, path in paths.items()}
    producer = [step("make", " ".join(list(paths)[:-1]), "table scratch")]
    triggers = "[table, 's3a://bucket/raw/a%20b.csv', 'postgres://db:5432/shop/public/sales']"
    consumer = f"run_config: {{run_name: consumer, schedule_on_assets: {triggers}}}"
    tracked = "run_config: {run_name: tracked, external_dependencies: [{dag_id: up}]}"
    return [
        *compile_samples(folder),
        compile_dag(folder, "run_config: {run_name: producer}", producer, catalog),
        compile_dag(folder, consumer, [step("use", "table")], catalog),
        compile_dag(folder, tracked, [step("a"), step("b", "a")], mlflow=MLFLOW),
        *(
            compile_dag(folder, f"run_config: {{run_name: cron{i}, cron_expression: '{line}'}}")
            for i, line in enumerate(CRON_LINES)
        ),
    ]


@pytest.fixture(scope="module", params=[3, 2], ids="airflow{}".format)
def dags(request, files, tmp_path_factory):
    airflow = Airflow(request.param, tmp_path_factory.mktemp("airflow"))
    loaded = airflow.load(*files, conf=CONF, variables=VARIABLES)
    assert (loaded["errors"], loaded["warnings"]) == ({}, {})
    assert set(loaded["dags"]) == {file.stem for file in files}
    return loaded["dags"]


def params(task):
    return decode(container(task["pod"])["args"][3:]).run.params


def uris(value):
    """Every asset that a part of a serialized DAG names; the layout differs between Airflows."""
    found = []
    json.loads(json.dumps(value), object_hook=lambda each: found.append(each.get("uri")))
    return set(found) - {None}


@pytest.mark.slow
def test_an_old_file_keeps_its_ids_and_tags(dags):
    dag = dags["shop_sales"]
    assert dag["tags"] == [
        "commit_sha:abc1234",
        "experiment_name:shop-sales-v1-2",
        f"generated_with_kedro_airflow_k8s:{__version__}",
    ]
    assert set(dag["tasks"]) == {
        *("wait_for_ingest_None", "wait_for_prices_final", "load", "train", "publish", "final"),
        *("create_pipeline_storage", "data_volume_init", "delete_pipeline_storage"),
    }
    assert description(dag) == 'Tom & Jerry\'s "sales"'
    assert (dag["serialized"]["max_active_runs"], dag["serialized"]["catchup"]) == (1, False)
    sensor = dag["tasks"]["wait_for_prices_final"]
    assert (sensor["attributes"]["timeout"], sensor["attributes"]["check_existence"]) == (
        120,
        False,
    )
    assert sensor["downstream"] == ["load"]


def test_an_old_files_pod_has_every_setting(dags):
    pod = dags["shop_sales"]["tasks"]["load"]["pod"]
    spec, main = pod["spec"], container(pod)
    assert (main["image"], main["imagePullPolicy"]) == ("registry.example/shop:dirty", "Always")
    assert spec["imagePullSecrets"] == [{"name": "registry-a"}, {"name": "registry-b"}]
    assert (spec["serviceAccountName"], spec["securityContext"]) == ("runner", {"fsGroup": 50000})
    assert main["resources"] == {
        "requests": {"cpu": "1", "memory": "1Gi"},
        "limits": {"cpu": "2", "memory": "2Gi"},
    }
    assert (spec["nodeSelector"], spec["tolerations"][0]["key"]) == ({"pool": "cheap"}, "spot")
    assert pod["metadata"]["labels"]["team"] == "data"
    assert list(pod["metadata"]["annotations"].values()) == [
        '{{- with secret "db" -}}{{ .Data.user }}{{- end }}\n'
    ]
    assert environment(pod) == {
        "DB_PASSWORD": {"secretKeyRef": {"name": "database", "key": "password"}},
        "TOKEN": "t0ken",
    }
    assert main["envFrom"] == [{"secretRef": {"name": "cloud"}}]
    assert [m["mountPath"] for m in main["volumeMounts"]] == [
        "/etc/certificates",
        "/home/kedro/data",
    ]


def test_a_runs_conf_wins_over_macros_and_variables(dags):
    assert params(dags["shop_sales"]["tasks"]["load"]) == {
        "ds": "2024-01-02",
        "execution_date": "2024-01-02 03:04:05+00:00",
        "next_ds": "2024-01-02",
        "yesterday_ds_nodash": "20240101",
        "region": {"overridden": "true"},
        "model": {"lr": None, "shuffle": "false", "depth": 3},
    }


def test_the_form_shows_exposed_parameters_and_an_empty_field_overrides_nothing(dags):
    dag = dags["shop"]
    exposed = dict.fromkeys(["model.lr", "model.shuffle", "model.layers", "kedro_params"])
    assert dag["params"].items() >= exposed.items()
    assert params(dag["tasks"]["load"])["model"] == {"shuffle": False, "depth": 3}


def test_a_templates_own_image_policy_group_and_claim_survive(dags):
    pod = dags["shop_sales"]["tasks"]["publish"]["pod"]
    main = container(pod)
    assert (main["image"], main["imagePullPolicy"]) == ("registry.example/proxied:1", "Never")
    assert pod["spec"]["securityContext"] == {"fsGroup": 77}
    assert main["resources"]["limits"] == {
        "cpu": "2",
        "memory": "2Gi",
        "ephemeral-storage": "1000000",
    }
    assert environment(pod)["DAY"] == "20240102"
    claims = [v["name"] for v in pod["spec"]["volumes"] if "persistentVolumeClaim" in v]
    assert claims == ["run"]


def test_a_templates_expressions_arrive_in_the_types_of_their_fields(dags):
    pod = dags["shop"]["tasks"]["publish"]["pod"]
    spec, region = pod["spec"], VARIABLES["region"]
    assert pod["metadata"]["labels"]["day"] == "02"
    assert pod["metadata"]["annotations"] == {"region": f"in {region}"}
    assert (spec["automountServiceAccountToken"], spec["terminationGracePeriodSeconds"]) == (
        False,
        6,
    )
    assert environment(pod) == {"A": "1", "B": "2"}
    proxy = spec["containers"][1]
    assert proxy["args"] == [f"--region={region.replace('$', '$$')}", "$(PORT)"]
    assert proxy["readinessProbe"] == {"tcpSocket": {"port": 8080}}


def test_a_profile_shapes_its_pod_and_its_task(dags):
    task = dags["shop"]["tasks"]["train"]
    spec, main = task["pod"]["spec"], container(task["pod"])
    assert main["image"] == "shop-gpu:1"
    assert main["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert main["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert spec["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": 999,
        "fsGroup": 0,
        "fsGroupChangePolicy": "OnRootMismatch",
    }
    assert '"values": ["5", "6"]' in json.dumps(spec["affinity"]["nodeAffinity"])
    assert spec["volumes"] == [
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}},
        {"name": "storage", "persistentVolumeClaim": {"claimName": "shared-data"}},
    ]
    assert (spec["hostname"], spec["activeDeadlineSeconds"]) == ("trainer", 4000)
    own, other = task["attributes"], dags["shop"]["tasks"]["load"]["attributes"]
    assert (own["retries"], own["deferrable"], own["owner"]) == (4, False, "data")
    assert (other["retries"], other["deferrable"]) == (1, True)
    assert other["kubernetes_conn_id"] == "other_cluster"


def test_the_schedule_and_other_dag_arguments_reach_airflow(dags):
    dag = dags["shop"]["serialized"]
    assert dag["timetable"]["__var"]["expression"] == "30 6 * * MON-FRI"
    assert (dag["timezone"], dag["max_active_runs"]) == ("Europe/Warsaw", 3)
    assert dag.get("catchup", "Airflow 2 leaves out its default, which is true")
    # Midnight in Warsaw's summer, and a minute before one.
    assert (dag["start_date"], dag["end_date"]) == (1719784800, 1909173540)
    assert (dag["dagrun_timeout"], dag["max_consecutive_failed_dag_runs"]) == (6 * 3600, 5)
    assert "sales" in dag["tags"]
    tasks = {task["__var"]["task_id"]: task["__var"] for task in dag["tasks"]}
    assert (tasks["train"]["retry_delay"], tasks["train"]["execution_timeout"]) == (120, 3600)


def test_persisted_datasets_are_assets_without_their_credentials(dags, files, request):
    tasks = {t["__var"]["task_id"]: t["__var"] for t in dags["producer"]["serialized"]["tasks"]}
    # On Airflow 3, a URL that is only read is left for another DAG to name.
    is_3 = request.node.callspec.params["dags"] == 3
    inlets = {uri for uri in ASSETS.values() if uri.startswith("kedro:") or not is_3}
    assert uris(tasks["make"]["inlets"]) == inlets
    assert uris(tasks["make"]["outlets"]) == {"s3://bucket/table"}
    assert not [file for file in files if "MARKER" in file.read_text()]


def test_a_dag_is_scheduled_on_the_assets_of_others(dags):
    schedule = {
        key: value for key, value in dags["consumer"]["serialized"].items() if key != "tasks"
    }
    assert uris(schedule) == {
        "s3://bucket/table",
        "s3://bucket/raw/a%20b.csv",
        "postgres://db:5432/shop/public/sales",
    }


def test_the_mlflow_run_starts_after_the_sensors_and_ends_after_every_task(dags):
    tasks = dags["tracked"]["tasks"]
    assert tasks["start_mlflow_run"]["upstream"] == ["wait_for_up_None"]
    assert set(tasks["final"]["upstream"]) == tasks.keys() - {"final", "delete_pipeline_storage"}
    assert tasks["final"]["trigger_rule"] == "all_done"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("schedule_on_assets: ['s3://bucket/table']", "each run would start another"),
        ("schedule_on_assets: [tabel]", "neither a URI nor a persisted input"),
        ("profile_defaults: {volume_mounts: [{name: a, mountPath: /a}]}", "'a' names no volume"),
        ("profile_defaults: {volumes: [{name: a}, {name: a}]}", "'a' is used twice"),
    ],
)
def test_settings_that_could_not_run_are_refused(tmp_path, setting, cause):
    catalog = {"table": {"type": "pandas.CSVDataset", "filepath": "s3://bucket/table"}}
    with pytest.raises(PluginError, match=cause):
        compile_dag(tmp_path, f"run_config: {{{setting}}}", [step("table")], catalog)


def test_a_template_that_only_a_run_can_fill_may_supply_a_mounts_volume(tmp_path):
    settings = """run_config:
      profile_defaults: {volume_mounts: [{name: a, mountPath: /a}]}
      kubernetes_pod_templates: {__default__: {template: "spec: {{ var.json.spec | tojson }}"}}
    """
    assert plan_for(tmp_path, settings, [step("a")])[0].warnings == ()


def test_mlflow_settings_that_cannot_be_shared_are_pointed_out(tmp_path):
    def warnings(mlflow):
        return " ".join(plan_for(tmp_path, "", [step("a")], mlflow=mlflow)[0].warnings)

    assert warnings(MLFLOW) == ""
    assert "run of its own" in warnings({"server": {"mlflow_tracking_uri": "mlruns"}})
    assert "`authentication`" in warnings({"server": MLFLOW["server"] | {"credentials": "login"}})
    with pytest.raises(PluginError, match="under `server:`"):
        warnings(MLFLOW["server"])
    with pytest.raises(PluginError, match="holds a login") as caught:
        warnings({"server": {"mlflow_tracking_uri": "https://me:MARKER@mlflow.example"}})
    assert "MARKER" not in str(caught.value)
