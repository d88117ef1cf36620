"""Executors have pods of their own, which must see the driver's files and run its code."""

import os
import signal
import subprocess
import sys

import pytest
import yaml

from kedro_airflow_k8s.contract.names import SPARK_VARIABLE
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.image_check import source_digests
from kedro_airflow_k8s.runtime.spark_executors import write_decommission_script
from tests.support.graphs import plan_of, step
from tests.support.processes import started

WRITE = [step("S", "", "x")]
STORE = {"storage": {"url": "s3://b/runs"}}
CLAIM = {"persistentVolumeClaim": {"claimName": "nfs"}}
PER_POD = [{"emptyDir": {}}, {"ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]


def spark(path, **more):
    return {"type": "spark.SparkDataset", "filepath": path, **more}


def warnings_of(nodes, catalog, back_end="k8s", conf=None, **settings):
    spark = {"type": back_end, "conf": conf or {}}
    return plan_of(nodes, catalog, spark=spark, **STORE | settings).warnings


def in_profile(source, path="/mnt"):
    mounts = [{"name": "own", "mountPath": path}]
    return {"profile_defaults": {"volumes": [{"name": "own", **source}], "volume_mounts": mounts}}


def in_template(source, path="/mnt"):
    container = {"name": "base", "volumeMounts": [{"name": "own", "mountPath": path}]}
    pod = {"spec": {"volumes": [{"name": "own", **source}], "containers": [container]}}
    return {"kubernetes_pod_templates": {"__default__": {"template": yaml.safe_dump(pod)}}}


@pytest.mark.parametrize("back_end", ["k8s", "operator"])
@pytest.mark.parametrize("path", ["/tmp/out", "out", "file:///tmp/out", "data/../out"])
def test_an_output_outside_the_volume_is_refused(path, back_end):
    with pytest.raises(PluginError, match=r"cannot use the local files of 'x'.*under data/"):
        warnings_of(WRITE, {"x": spark(path)}, back_end)
    assert warnings_of(WRITE, {"x": spark("data/out")}, back_end) == ()


@pytest.mark.parametrize(
    ("folder", "settings"),
    [("/tmp", {}), ("data", {"volume": {"disabled": True}, "storage": {"url": None}})],
)
def test_an_input_that_only_the_driver_has_is_refused(folder, settings):
    nodes = [step("S1", "", "table"), step("S2", "table x", "")]
    table = {"type": "pandas.CSVDataset", "filepath": f"{folder}/in/a.csv"}
    with pytest.raises(PluginError, match="cannot use the local files of 'x'"):
        warnings_of(nodes, {"table": table, "x": spark(f"{folder}/in/*.csv")}, **settings)


def test_a_path_that_reaches_no_executors_disk_is_accepted():
    for conf in ({"spark.hadoop.fs.defaultFS": "hdfs://nn:8020"}, {"spark.master": "local[*]"}):
        assert warnings_of(WRITE, {"x": spark("/warehouse/x")}, conf=conf) == ()


def test_the_drivers_volume_properties_count_only_where_spark_applies_them():
    key = "spark.kubernetes.{}.volumes.persistentVolumeClaim.d.mount.path"
    conf = {key.format(role): "/shared" for role in ("driver", "executor")}
    assert warnings_of(WRITE, {"x": spark("/shared/x")}, "operator", conf) == ()
    with pytest.raises(PluginError, match="cannot use the local files of 'x'"):
        warnings_of(WRITE, {"x": spark("/shared/x")}, "k8s", conf)


@pytest.mark.parametrize(
    ("entry", "settings", "said"),
    [
        (spark("/user/x"), in_profile({"hostPath": {"path": "/srv"}}, "/user"), "hostPath"),
        (spark("/Volumes/x"), in_profile(PER_POD[1], "/Volumes"), "are lost"),
        (spark("/user/x"), {"conf": {"spark.hadoop.fs.defaultFS": "hdfs:///"}}, "are lost"),
        (
            {"type": "spark.SparkHiveDataset", "database": "d", "table": "t"},
            {"profile_defaults": {"env": {"DATABRICKS_HOST": "for-mlflow"}}},
            "are lost",
        ),
    ],
)
def test_what_only_looks_like_lasting_storage_is_warned_of(entry, settings, said):
    (warning,) = warnings_of(WRITE, {"x": entry}, **settings)
    assert said in warning


def test_an_input_from_the_image_needs_no_volume():
    assert warnings_of([step("S", "x", "")], {"x": spark("/opt/reference")}) == ()


@pytest.mark.parametrize("mounted", [in_profile, in_template])
def test_a_volume_of_ones_own_counts_only_if_all_pods_share_it(mounted):
    assert warnings_of(WRITE, {"x": spark("/mnt/x")}, **mounted(CLAIM)) == ()
    for source in PER_POD:
        for folder, path in (("/mnt", "/mnt/x"), ("/home/kedro/data/tmp", "data/tmp/x")):
            with pytest.raises(PluginError, match="cannot use the local files of 'x'"):
                warnings_of(WRITE, {"x": spark(path)}, **mounted(source, folder))


@pytest.mark.parametrize("key", ["volumes", "containers"])
def test_a_template_may_leave_an_item_of_a_list_to_the_run(key):
    template = f"spec:\n  {key}:\n    - {{{{ var.json.item | tojson }}}}\n"
    settings = {"kubernetes_pod_templates": {"__default__": {"template": template}}}
    assert warnings_of(WRITE, {"x": spark("data/x")}, **settings) == ()


@pytest.mark.parametrize("mounted", [in_profile, in_template])
def test_a_cluster_nodes_folder_is_warned_of_until_it_is_declared_shared(mounted):
    settings = mounted({"hostPath": {"path": "/srv"}})
    (warning,) = warnings_of(WRITE, {"x": spark("/mnt/x")}, **settings)
    assert "hostPath" in warning and "stored_in: shared" in warning
    declared = spark("/mnt/x", metadata={"kedro-airflow-k8s": {"stored_in": "shared"}})
    assert warnings_of(WRITE, {"x": declared}, **settings) == ()


def test_a_claim_that_sparks_properties_mount_counts_if_the_driver_has_it_too():
    def mount(role):
        prefix = f"spark.kubernetes.{role}.volumes.persistentVolumeClaim.nfs"
        return {f"{prefix}.mount.path": "/mnt", f"{prefix}.options.claimName": "nfs"}

    catalog = {"x": spark("/mnt/x")}
    assert warnings_of(WRITE, catalog, "operator", mount("driver") | mount("executor")) == ()
    assert warnings_of(WRITE, catalog, "k8s", mount("executor"), **in_profile(CLAIM)) == ()
    with pytest.raises(PluginError, match="cannot use the local files of 'x'"):
        warnings_of(WRITE, catalog, "operator", mount("executor"))


def test_a_streams_checkpoint_must_be_shared_too():
    stream = {
        "type": "spark.SparkStreamingDataset",
        "filepath": "s3a://b/x",
        "save_args": {"checkpoint": "/mnt/state"},
    }
    assert warnings_of(WRITE, {"x": stream}, **in_profile(CLAIM)) == ()
    with pytest.raises(PluginError, match="share no volume at /mnt/state"):
        warnings_of(WRITE, {"x": stream}, **in_profile(PER_POD[1]))


@pytest.mark.parametrize(
    "cluster",
    [
        {"num_executors": 20},
        {"dynamic_allocation": {"max_executors": 20}},
        {"conf": {"spark.executor.instances": 20}},
    ],
)
def test_executors_that_a_volume_ties_to_one_cluster_node_are_warned_of(cluster):
    def warnings(path, **settings):
        back_end = {"type": "k8s", "cluster_config": cluster}
        return plan_of(WRITE, {"x": spark(path)}, spark=back_end, **STORE, **settings).warnings

    (warning,) = warnings("data/x")
    assert "The 20 executors of 'kedro-pyspark-0' must" in warning and "ReadWriteMany" in warning
    assert warnings("data/x", volume={"access_modes": ["ReadWriteMany"]}) == ()
    assert warnings("s3a://b/x") == ()


def test_only_python_source_tells_an_executors_image_from_the_drivers(tmp_path):
    package = tmp_path / "src" / "tiny"
    package.mkdir(parents=True)
    (package / "nodes.py").write_text("RATE = 1")
    roots = ["src/tiny", "src/absent_from_the_image"]
    drivers = source_digests(roots, tmp_path)
    (package / "written_by_a_hook.log").touch()
    assert source_digests(roots, tmp_path) == drivers and list(drivers) == ["src/tiny"]
    (package / "nodes.py").write_text("RATE = 2")
    assert source_digests(roots, tmp_path) != drivers


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has SIGPWR.")
def test_the_decommission_script_signals_the_executor_and_waits_for_its_end(tmp_path):
    with started("sleep", "600") as executor:
        write_decommission_script(tmp_path / "script", executor.pid)
        with started(tmp_path / "script") as script:
            assert executor.wait(60) == -signal.SIGPWR
            assert script.wait(60) == 0


@pytest.mark.parametrize("setup", ['{"format": 99}', '{"format": 1, "from_a_later_release": 1}'])
def test_a_driver_refuses_settings_that_its_image_does_not_know(setup):
    done = subprocess.run(
        [sys.executable, "-m", "kedro_airflow_k8s.runtime.spark_driver"],
        env={**os.environ, SPARK_VARIABLE: setup},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1 and not done.stderr
    assert done.stdout.startswith("Error: The image is too old for this DAG")
