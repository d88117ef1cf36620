"""A real S3 server, and a role that may do nothing outside one prefix."""

import json

import pytest

from tests.runtime.pods import Pods

SOURCE = """
    import os

    def write():
        return [1], {name: name for name in os.getenv("PARTS", "ab")}, "v", b"0" * 9_000_000
    def read(value, parts, model, large, n):
        return [value, {name: load() for name, load in parts.items()}, model, len(large), n]

    names = ["value", "parts", "model", "large"]
    pipeline = Pipeline([
        node(write, None, names, name="write", tags="resources.first"),
        node(read, [*names, "params:n"], "seen", name="read", tags="resources.second"),
    ])
"""
CATALOG = """
    parts:
      type: partitions.PartitionedDataset
      path: data/p
      dataset: text.TextDataset
      overwrite: true
    model: {type: text.TextDataset, filepath: data/model.txt, versioned: true}
    large: {type: pickle.PickleDataset, filepath: data/large.pkl}
    seen: {type: json.JSONDataset, filepath: data/seen.json}
"""
STORE, SAVEPOINTS = "s3://bucket/team/runs", "s3://bucket/team/savepoints"


@pytest.fixture
def project(make_project):
    config = {"run_config": {"resources": {"first": {}, "second": {}}}}
    files = {"data/p/stale": "from the image"}
    return make_project(SOURCE, catalog=CATALOG, parameters="n: 1", config=config, files=files)


@pytest.mark.slow
def test_hand_offs_files_results_savepoints_and_sweeps_need_only_the_prefix(
    project, commands, s3_server
):
    user, s3 = s3_server.user("team"), s3_server.admin.files
    with pytest.raises(PermissionError):
        user.files.makedirs("bucket/team/folder", exist_ok=True)
    s3.pipe(f"{STORE}/dag/work/old/expires.json", b'{"format": 1, "expires": 1}')
    pods = Pods(commands, project, STORE, user.env(), caching={"url": SAVEPOINTS})
    cached = {"cache": True, "checked": True}

    pods.task("write", "retried", env={"PARTS": "xy"})
    pods.task("write", "retried")
    assert len(s3.find(f"{STORE}/dag/results/retried/data/p")) == 2
    s3.rm(f"{STORE}/dag/work/retried", recursive=True)
    assert pods.run("first", **cached) == ["write", "read"]
    assert pods.run("second", params={"n": 2}, **cached) == ["read"]

    seen = s3.cat(f"{STORE}/dag/results/second/data/seen.json")
    assert seen == pods.kedro_run("--params", "n=2")["data/seen.json"]
    assert s3.find(f"{STORE}/dag/work") == []
    commands(project, "cache", "prune", "--older-than", "0s", env=user.env())
    assert s3.find(SAVEPOINTS) == []


@pytest.mark.cluster
@pytest.mark.extended
def test_files_travel_between_real_pods_with_no_claim(project, airflow3, cluster, s3_server):
    env = s3_server.user("team").env(cluster.expose(s3_server.port))
    nodes = {"first": cluster.nodes[0], "second": cluster.nodes[-1]}
    project.configure(
        volume={"disabled": True},
        storage={"url": STORE},
        profile_defaults={"env": env},
        resources={profile: cluster.on_node(node) for profile, node in nodes.items()},
    )
    cluster.deploy(project)

    dag_run = airflow3.run(project.compile())

    assert dag_run.state == "success", dag_run.output[-8000:]
    project.kedro_run()
    s3 = s3_server.admin.files
    (seen,) = s3.glob(f"{STORE}/*/results/*/data/seen.json")
    assert json.loads(s3.cat(seen)) == json.loads(project.read("data/seen.json"))
    assert s3.glob(f"{STORE}/*/work/**") == []
    assert cluster.names("persistentvolumeclaims") == set()
