"""Volumes that a profile or a pod template mounts above, at or inside data/."""

import pytest
import yaml

from kedro_airflow_k8s.errors import PluginError
from tests.planning.test_data import NFS, PAIR, SCRATCH, URL, csv, mounting, with_template
from tests.support.graphs import plan_of, step

DATA = "/home/kedro/data"
CLAIM = {"volume": {"existing_claim": "nfs"}}
APPENDED = {"x": csv("data/s/x.csv", save_args={"mode": "a"})}


def share_at(folder, volume=NFS, **mount):
    mounts = [{"name": volume["name"], "mountPath": folder, **mount}]
    return {"volumes": [volume], "volume_mounts": mounts}


def template_of(profile):
    container = {"name": "base", "volumeMounts": profile["volume_mounts"]}
    return yaml.safe_dump({"spec": {"volumes": profile["volumes"], "containers": [container]}})


def pvc(claim, name="nfs"):
    return {"name": name, "persistentVolumeClaim": {"claimName": claim}}


def export(**more):
    return {"name": "nfs", "nfs": {"server": "files", "path": "/shop", **more}}


def warnings_between(writer, reader, entry=None, **settings):
    nodes = [step("write", "", "x", tags="resources.w"), step("read", "x", "", tags="resources.r")]
    catalog = {"x": csv("data/s/x.csv") if entry is None else entry}
    settings = {"resources": {"w": writer, "r": reader}, "storage": URL} | settings
    return plan_of(nodes, catalog, **settings).warnings


def test_the_runs_volume_hides_the_data_folder_of_a_volume_mounted_above_it():
    catalog = {"x": csv("data/x.csv", save_args={"mode": "a"})}
    with pytest.raises(PluginError, match=r"'x' .* must outlive the run.*'nfs' does not count"):
        plan_of([step("x")], catalog, profile_defaults=share_at("/home/kedro"))


@pytest.mark.parametrize(
    ("folder", "path", "settings"),
    [
        ("/home/kedro", "data/x.csv", {"volume": {"disabled": True}}),
        ("/home/kedro", "data/x.csv", {"storage": URL}),
        ("/home/kedro", "state/x.csv", {}),
        ("/home/kedro/data/", "data/x.csv", {}),
        ("/home/kedro/data/state", "data/state/x.csv", {}),
    ],
)
def test_local_state_may_lie_on_a_profiles_volume_that_nothing_hides(folder, path, settings):
    catalog = {"x": csv(path, save_args={"mode": "a"})}
    plan = plan_of([step("x")], catalog, profile_defaults=share_at(folder), **settings)
    assert plan.warnings == ()


@pytest.mark.parametrize("key", ["storage", "caching"])
def test_a_store_on_a_hidden_volume_needs_a_claim(key):
    def warnings(**more):
        settings = {key: {"url": "/home/kedro/data/store"}, **more}
        catalog = {"x": csv("data/x.csv")}
        return plan_of(PAIR, catalog, profile_defaults=share_at("/home/kedro"), **settings).warnings

    assert any(f"`{key}.url`" in each and "'nfs' does not count" in each for each in warnings())
    assert warnings(volume={"existing_claim": "ours"}) == ()


@pytest.mark.parametrize(
    ("folder", "entry", "settings", "is_apart"),
    [
        ("/home/kedro/data/s", csv("data/s/x.csv"), {}, True),
        (DATA, csv("data/x.csv"), {}, True),
        (DATA, {}, {}, True),
        ("/home/kedro/data/s", csv("data/x.csv"), {}, False),
        ("/home/kedro/data/s", {}, {}, False),
        (DATA, {}, {"storage": URL}, False),
        (DATA, csv("data/x.csv"), {"volume": {"existing_claim": "nfs"}}, False),
    ],
)
def test_a_volume_that_only_the_writer_mounts_in_data_is_warned_of(
    folder, entry, settings, is_apart
):
    def warns(**mounts):
        nodes = [step("write", "", "x", tags="resources.own"), PAIR[1]]
        said = plan_of(nodes, {"x": entry}, **mounts, **settings).warnings
        return any("The readers of 'x' may not find" in each for each in said)

    assert warns(resources={"own": share_at(folder)}) == is_apart
    assert not warns(resources={"own": {}}, profile_defaults=share_at(folder))


@pytest.mark.parametrize("claim", ["{{ var.json.claim | tojson }}", "null"])
def test_a_volume_in_data_may_come_from_a_template_that_names_no_claim(claim):
    template = with_template(
        f"spec:\n  volumes:\n    - name: nfs\n      persistentVolumeClaim: {claim}"
    )
    profile = mounting([], nfs=DATA)
    plan = plan_of(PAIR, {"x": csv("data/x.csv")}, profile_defaults=profile, **template)
    assert plan.warnings == ()


@pytest.mark.parametrize(("claim", "is_unused"), [("ours", True), ("nfs", False)])
def test_a_claim_that_a_profiles_volume_replaces_is_warned_of(claim, is_unused):
    settings = {
        "profile_defaults": share_at(DATA),
        "volume": {"existing_claim": claim},
    }
    said = plan_of([step("x")], {"x": csv("data/x.csv")}, **settings).warnings
    assert ["`volume.existing_claim` is not mounted in 'x'" in each for each in said] == [
        True
    ] * is_unused


@pytest.mark.parametrize(
    ("writer", "reader", "settings", "where"),
    [
        (share_at(DATA, SCRATCH), share_at(DATA, SCRATCH), {}, "lost with its pod"),
        ({}, share_at(f"{DATA}/s", SCRATCH), {}, "lost with its pod"),
        (share_at(DATA), share_at(DATA, pvc("other")), {}, "the PVC 'other'"),
        (share_at(DATA, subPath="a"), share_at(DATA, subPath="b"), {}, "subPath b"),
        (share_at(DATA), share_at(f"{DATA}/s"), {}, f"at {DATA}/s"),
        ({}, share_at(DATA, subPath="a"), CLAIM, "subPath a"),
        ({}, share_at("/home/kedro//data"), {}, f"at {DATA}"),
    ],
)
def test_a_path_that_leads_two_tasks_to_different_places_is_warned_of(
    writer, reader, settings, where
):
    (warning,) = warnings_between(writer, reader, **settings)
    assert "The readers of 'x' may not find" in warning
    assert where in warning.partition("in the task 'write'")[2].partition("in the task 'read'")[0]


@pytest.mark.parametrize(
    ("writer", "reader", "settings"),
    [
        (share_at(DATA), share_at(DATA, pvc("nfs", name="other")), {}),
        (share_at(DATA), share_at(f"{DATA}/s", subPath="s"), {}),
        ({}, share_at(f"{DATA}/s", subPath="s"), CLAIM),
        (share_at(DATA, export()), share_at(DATA, export(readOnly=True)), {}),
        (share_at(f"{DATA}/tmp", SCRATCH), {}, {}),
        (share_at(DATA), {}, with_template(template_of(share_at(DATA)))),
        (share_at(DATA, SCRATCH), share_at(DATA, SCRATCH), {"volume": {"disabled": True}}),
    ],
)
def test_one_place_may_be_mounted_in_different_ways(writer, reader, settings):
    assert warnings_between(writer, reader, **settings) == ()


def test_a_volume_inside_a_datasets_folder_is_needed_by_its_readers():
    folder = {
        "type": "partitions.PartitionedDataset",
        "path": "data/s",
        "dataset": "text.TextDataset",
    }
    (warning,) = warnings_between(share_at(f"{DATA}/s/2026"), {}, folder)
    assert f"because {DATA}/s/2026 is on the PVC 'nfs'" in warning


def test_a_local_store_must_be_one_volume_in_all_tasks():
    mounts = share_at("/mnt"), share_at("/mnt", pvc("other"))
    (warning,) = warnings_between(*mounts, {}, storage={"url": "/mnt/runs"})
    assert "The readers of `storage.url` may not find" in warning


@pytest.mark.parametrize("folder", [DATA, f"{DATA}/s"])
def test_an_empty_dir_over_the_claim_keeps_neither_state_nor_results(folder):
    settings = {"profile_defaults": share_at(folder, SCRATCH), **CLAIM}
    with pytest.raises(PluginError, match=r"must outlive the run.*'tmp' .* lost with its pod"):
        plan_of([step("x")], APPENDED, **settings)
    said = plan_of([step("x")], {"x": csv("data/s/x.csv")}, **settings).warnings
    assert "The local files of 'x' are lost" in said[-1]


def test_the_reader_of_a_file_that_a_later_task_rewrites_needs_its_volume_too():
    nodes = [step("read", "old", "x"), step("write", "x", "new", tags="resources.own")]
    catalog = dict.fromkeys(("old", "new"), csv("data/s/x.csv"))
    with pytest.raises(PluginError, match=r"'old' .* must outlive the run, but the task 'read'"):
        plan_of(nodes, catalog, resources={"own": share_at(f"{DATA}/s")})
    shared = {"resources": {"own": {}}, "profile_defaults": share_at(f"{DATA}/s")}
    assert plan_of(nodes, catalog, **shared).warnings == ()


@pytest.mark.parametrize("folder", [DATA, f"{DATA}/s"])
def test_local_state_may_lie_on_a_pod_templates_volume(folder):
    template = with_template(template_of(share_at(folder)))
    assert plan_of([step("x")], APPENDED, **template).warnings == ()


@pytest.mark.parametrize(
    "text",
    [
        template_of(share_at(DATA, pvc("{{ pvc_name }}"))),
        template_of(share_at(f"{DATA}/s", pvc("{{ pvc_name }}"))),
        "{% if params.keep %}\n" + template_of(share_at(DATA)) + "{% endif %}",
    ],
)
def test_a_templates_mount_of_the_runs_claim_or_in_a_branch_keeps_no_state(text):
    with pytest.raises(PluginError, match="must outlive the run"):
        plan_of([step("x")], APPENDED, **with_template(text))


def test_a_claim_that_a_pod_templates_volume_replaces_is_warned_of():
    template = with_template(template_of(share_at(DATA, pvc("other"))))
    (warning,) = plan_of([step("x")], APPENDED, **template, **CLAIM).warnings
    assert "`volume.existing_claim` is not mounted in 'x'" in warning
