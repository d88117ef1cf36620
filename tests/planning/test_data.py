import pytest

from kedro_airflow_k8s.errors import PluginError
from tests.support.graphs import plan_of, step

PAIR = [step("write", "", "x"), step("read", "x", "")]
URL = {"url": "s3://bucket/runs"}
NFS = {"name": "nfs", "persistentVolumeClaim": {"claimName": "nfs"}}
SCRATCH = {"name": "tmp", "emptyDir": {}}


def csv(path, **more):
    return {"type": "pandas.CSVDataset", "filepath": path, **more}


@pytest.mark.parametrize(
    ("entry", "settings", "needed"),
    [
        ({}, {}, True),
        ({}, {"storage": URL}, False),
        (csv("s3://b/x"), {}, False),
        (csv("s3://b/x", versioned=True), {}, True),
        (csv("data/x.csv"), {"storage": URL}, True),
        ({"type": "CachedDataset", "dataset": csv("s3://b/x")}, {}, False),
    ],
)
def test_a_volume_is_made_only_when_the_plan_needs_one(entry, settings, needed):
    plan = plan_of(PAIR, {"x": entry}, **settings)
    assert plan.volume.mounts == ({"write", "read"} if needed else set())
    assert plan.volume.seeders == ({"write"} if needed else set())


@pytest.mark.parametrize(
    ("entry", "settings", "remedy"),
    [
        ({}, {"volume": {"disabled": True}}, "storage.url"),
        (csv("s3://b/x", versioned=True), {"volume": {"disabled": True}}, "storage.url"),
        (csv("data/x.csv"), {"volume": {"disabled": True}}, "storage.url.*shared storage"),
        (csv("out/x.csv"), {"volume": {"disabled": True}, "storage": URL}, "Move it under data/"),
        (csv("/tmp/x.csv"), {}, "Move it under data/"),
        (csv("data/../x.csv"), {}, "Move it under data/"),
    ],
)
def test_unreachable_data_names_the_dataset_both_tasks_and_the_remedy(entry, settings, remedy):
    with pytest.raises(
        PluginError, match=f"'x' cannot get from the task 'write' to 'read'.*{remedy}"
    ):
        plan_of(PAIR, {"x": entry}, **settings)


@pytest.mark.parametrize(("path", "mount"), [("/nfs/x", "/nfs"), ("out/x", "/home/kedro/out")])
def test_a_file_on_a_profiles_own_volume_can_cross(path, mount):
    profile = {
        "volumes": [{"name": "nfs", "persistentVolumeClaim": {"claimName": "nfs"}}],
        "volume_mounts": [{"name": "nfs", "mountPath": mount}],
    }
    plan = plan_of(PAIR, {"x": csv(path)}, profile_defaults=profile)
    assert (plan.volume.mounts, plan.warnings) == (set(), ())


def mounting(volumes, **mounts):
    return {
        "volumes": volumes,
        "volume_mounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
    }


def with_template(text):
    return {"kubernetes_pod_templates": {"__default__": {"template": text}}}


@pytest.mark.parametrize(
    ("path", "profile", "settings"),
    [
        ("/mnt/x", mounting([{"name": "tmp", "emptyDir": None}], tmp="/mnt"), {}),
        ("/mnt/tmp/x", mounting([NFS, SCRATCH], nfs="/mnt", tmp="/mnt/tmp"), {}),
        ("../x", mounting([NFS], nfs="/home/kedro"), {}),
        ("/mnt/x", mounting([], tmp="/mnt"), with_template("spec: {volumes: [{name: tmp}]}")),
    ],
)
def test_a_file_that_is_lost_with_its_pod_cannot_cross(path, profile, settings):
    with pytest.raises(PluginError, match="'x' cannot get from the task 'write' to 'read'"):
        plan_of(PAIR, {"x": csv(path)}, profile_defaults=profile, **settings)


def test_a_mount_may_name_a_volume_of_a_kind_that_the_plugin_does_not_know():
    newer = {"spec": {"volumes": [{"name": "lake", "newKind": {"id": "a"}}]}}
    profile = mounting([], lake="/mnt") | {"unchecked_pod_fields": newer}
    assert plan_of(PAIR, {"x": csv("/mnt/x")}, profile_defaults=profile).warnings == ()


@pytest.mark.parametrize("pattern", ["data/in/*.csv", "data/in/{a,b}.csv", "data/in/[ab].csv"])
def test_the_reader_of_a_pattern_shares_the_volume_with_the_writer_of_a_match(pattern):
    nodes = [step("write", "", "a flag"), step("read", "flag all", "")]
    catalog = {"a": csv("data/in/a.csv"), "all": csv(pattern), "flag": csv("s3://b/flag")}
    assert plan_of(nodes, catalog, storage=URL).volume.mounts == {"write", "read"}


def test_a_store_on_the_pods_own_disk_is_warned_of():
    (warning,) = plan_of(PAIR, storage={"url": "/mnt/runs"}).warnings
    assert "for 'read', 'write' is on no volume" in warning


def test_two_entries_for_one_file_share_the_volume():
    nodes = [step("write", "", "out flag"), step("read", "flag again", "")]
    catalog = {"out": csv("data/x.csv"), "again": csv("data/x.csv"), "flag": csv("s3://b/flag")}
    assert plan_of(nodes, catalog, storage=URL).volume.mounts == {"write", "read"}


@pytest.mark.parametrize(
    ("path", "settings", "warning"),
    [
        ("data/x.csv", {}, "only 7 days"),
        ("data/x.csv", {"storage": {"keep_days": 0}}, "are lost"),
        ("data/x.csv", {"volume": {"disabled": True}}, "are lost"),
        ("reports/x.csv", {}, "are lost"),
        ("reports/x.csv", {"storage": URL}, None),
        ("data/x.csv", {"volume": {"existing_claim": "ours"}}, None),
    ],
)
def test_no_result_is_lost_without_a_warning(path, settings, warning):
    warnings = plan_of([step("x")], {"x": csv(path)}, **settings).warnings
    assert [warning in each and "'x'" in each for each in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("node", "catalog"),
    [
        (step("x"), {"x": csv("data/x.csv", save_args={"mode": "a"})}),
        (step("x", "old"), {"x": csv("data/x.csv"), "old": csv("data/x.csv")}),
        (
            step("n", "x", "", confirms=("x",)),
            {
                "x": {
                    "type": "partitions.IncrementalDataset",
                    "path": "data/x",
                    "dataset": "text.TextDataset",
                }
            },
        ),
    ],
)
def test_local_state_needs_a_claim_that_outlives_the_run(node, catalog):
    with pytest.raises(PluginError, match=r"'x' .* must outlive the run.*existing_claim"):
        plan_of([node], catalog)
    assert plan_of([node], catalog, volume={"existing_claim": "ours"}).volume.mounts


def test_overlapping_runs_warn_of_unversioned_outputs():
    catalog = {"plain": csv("s3://b/plain"), "safe": csv("s3://b/safe", versioned=True)}
    (warning,) = plan_of([step("plain"), step("safe")], catalog, max_active_runs=2).warnings
    assert "'plain'" in warning
    assert "'safe'" not in warning


def test_a_one_node_volume_cannot_serve_profiles_that_exclude_each_other():
    nodes = [step("a"), step("b", "a", tags="resources.gpu")]
    pools = {
        "__default__": {"node_selectors": {"pool": "cpu"}},
        "gpu": {"node_selectors": {"pool": "gpu"}},
    }
    with pytest.raises(PluginError, match=r"'a', 'b' share a ReadWriteOnce volume.*'pool'"):
        plan_of(nodes, resources=pools)
    assert plan_of(nodes, resources=pools, volume={"access_modes": ["ReadWriteMany"]}).volume.mounts


def test_a_hook_that_starts_spark_everywhere_warns_until_it_is_confined():
    nodes, hooks = [step("S1"), step("p", "S1")], {"SparkHooks": True}
    assert "spark_hooks: [SparkHooks]" in plan_of(nodes, hooks=hooks).warnings[0]
    assert not plan_of(nodes, hooks=hooks, spark_hooks=["SparkHooks"]).warnings
    with pytest.raises(PluginError, match="Did you mean 'SparkHooks'"):
        plan_of(nodes, hooks=hooks, spark_hooks=["SparkHook"])


def table(name):
    login = {"con": "sqlite:///data/x.db"}
    return {"type": "pandas.SQLTableDataset", "table_name": name, "credentials": login}


@pytest.mark.parametrize(
    ("nodes", "catalog"),
    [
        (
            [step("a", "", "part flag"), step("b", "flag all", "")],
            {"part": csv("data/parts/a.csv"), "all": csv("data/parts/*.csv")},
        ),
        (
            [step("a", "", "one flag"), step("b", "flag", "two")],
            {"one": table("t"), "two": table("u")},
        ),
    ],
)
def test_tasks_that_touch_the_same_files_share_the_volume(nodes, catalog):
    plan = plan_of(nodes, catalog, storage=URL)
    assert (plan.volume.mounts, plan.warnings) == ({"a", "b"}, ())
    assert plan_of(nodes, catalog, storage=URL, volume={"disabled": True}).warnings == ()
    shared = catalog | {"flag": csv("s3://b/flag")}
    assert "share no volume" in plan_of(nodes, shared, volume={"disabled": True}).warnings[0]


def test_a_file_that_is_read_under_another_name_needs_an_order():
    catalog = {"out": csv("data/x.csv"), "again": csv("data/x.csv")}
    with pytest.raises(PluginError, match="'a', 'b' may run at the same time"):
        plan_of([step("a", "", "out"), step("b", "again", "")], catalog)


def test_a_local_checkpoint_of_shared_data_is_on_the_existing_claim():
    entry = {
        "type": "partitions.IncrementalDataset",
        "path": "s3://b/in",
        "checkpoint": {"filepath": "data/CHECKPOINT"},
    }
    node = step("n", "x", "", confirms=("x",))
    assert plan_of([node], {"x": entry}, volume={"existing_claim": "ours"}).volume.mounts == {"n"}


def test_a_projects_own_dataset_may_call_its_path_anything():
    plan = plan_of(PAIR, {"x": {"type": "own.Model", "folder": "data/model"}}, storage=URL)
    assert plan.volume.mounts == {"write", "read"}


def test_a_path_beside_a_servers_address_is_no_local_file():
    entry = {"type": "own.Api", "base_url": "https://api.example", "path": "/v1/items"}
    plan = plan_of(PAIR, {"x": entry})
    assert (plan.datasets["x"].place, plan.warnings) == ("shared", ())
