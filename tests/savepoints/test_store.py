"""What the store holds, and `cache list` and `cache prune`."""

import json
import re

import pytest

from kedro_airflow_k8s.savepoints.records import seal, unseal

PRUNE = ("cache", "prune", "--older-than")
SOURCE = """
    def scale(raw, n): return raw * n

    pipeline = Pipeline([node(scale, ["raw", "params:n"], "scaled", name="scale")])
"""


@pytest.fixture
def project(cached_project):
    catalog = {"{name}": {"type": "json.JSONDataset", "filepath": "data/{name}.json"}}
    files = {"data/raw.json": "2"}
    return cached_project(SOURCE, catalog=catalog, parameters={"n": 1}, files=files)


def listed(commands, project, **options):
    output = commands(project, "cache", "list", "--json", **options).output
    return json.loads(output[re.search(r"^\[(\]|$)", output, re.MULTILINE).start() :])


def test_pruning_goes_by_last_use_and_spares_other_files(project, commands, store):
    for n in (1, 2):
        commands.run(project, "--params", f"n={n}")
    for folder in list(store.glob("*/nodes/*/*")):
        # The time of saving is in both a savepoint's name and its record, so age them together.
        record = unseal((folder / "savepoint.json").read_bytes())
        record["id"] = "2020" + record["id"][4:]
        (folder / "savepoint.json").write_bytes(seal(record))
        folder.rename(folder.with_name(record["id"]))
    assert commands.run(project, "--params", "n=1").ran == set()
    older, newer = sorted(store.glob("*/nodes/*/*"))
    foreign = [store / "a.json", store / "savepoints-v1/uses/b.json", newer / "notes.txt"]
    for file in foreign:
        file.write_text("mine")

    assert "Would delete 1 savepoint" in commands(project, *PRUNE, "30d", "--dry-run").output
    assert [row["node"] for row in listed(commands, project)] == ["scale", "scale"]
    assert "Deleted 1 savepoint" in commands(project, *PRUNE, "30d").output

    assert commands.run(project, "--params", "n=1").ran == set()
    (older / "savepoint.json").write_text("{")
    assert "(incomplete)" in commands(project, "cache", "list").output
    commands(project, *PRUNE, "0s")
    assert {file for file in store.rglob("*") if file.is_file()} == set(foreign)
    assert listed(commands, project) == []


@pytest.mark.parametrize("age", ["30", "soon", "-1d"])
def test_an_unclear_age_prunes_nothing(age, project, commands):
    outcome = commands(project, *PRUNE, age, check=False)

    assert outcome.status == 2
    assert "is not an age with a unit" in outcome.output


@pytest.mark.slow
def test_a_credential_is_neither_stored_nor_part_of_a_fingerprint(cached_project, commands, store):
    dataset = """
        from kedro.io import AbstractDataset

        class Warehouse(AbstractDataset):
            def __init__(self, url, headers, credentials, metadata): pass
            def load(self): return 1
            def save(self, data): pass
            def _describe(self): return {}
    """
    entry = {
        "type": "tiny.datasets.Warehouse",
        "url": "https://me:hunter2@warehouse.example/rows?day=1",
        "headers": {"pad_token": "0"},
        "credentials": "warehouse",
        "metadata": {"kedro-airflow-k8s": {"cache_key": 1}},
    }
    login = {"warehouse": {"con": "postgresql://me:hunter2@test.example/db", "key": "hunter2"}}
    files = {"src/tiny/datasets.py": dataset, "conf/local/credentials.yml": login}
    project = cached_project(SOURCE, catalog={"raw": entry}, parameters={"n": 1}, files=files)
    output = commands.run(project).output

    assert "hunter2" not in output
    assert not [f for f in store.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]
    project.edit("conf/local/credentials.yml", "hunter2", "rotated")
    project.edit("conf/base/catalog.yml", "hunter2", "rotated")
    assert commands.run(project).ran == set()
    project.edit("conf/local/credentials.yml", "test.example", "live.example")
    assert commands.run(project).misses == {"scale": "the definition of raw changed"}
    project.edit("conf/base/catalog.yml", "'0'", "'1'")
    assert commands.run(project).misses == {"scale": "the definition of raw changed"}
    project.edit("src/tiny/datasets.py", "return 1", "return 2")
    assert "module tiny.datasets changed" in commands.run(project).misses["scale"]


@pytest.mark.slow
def test_inputs_outputs_and_savepoints_in_an_object_store(project, commands, s3, s3_port):
    env = {"env": {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}"}}
    entry = {"type": "json.JSONDataset", "filepath": "s3://bucket/{name}.json"}
    versioned = entry | {"filepath": "s3://bucket/scaled.json", "versioned": True}
    project.write("conf/base/catalog.yml", {"{name}": entry, "scaled": versioned})
    project.configure(caching={"url": "s3://bucket/savepoints"})

    def run_on(raw):
        s3.pipe("bucket/raw.json", raw)
        reason = commands.run(project, **env).misses.get("scale")
        assert s3.cat(max(s3.find("bucket/scaled.json"))) == raw
        return reason

    assert run_on(b"1") == "it has no savepoint yet"
    assert run_on(b"1") is None
    assert run_on(b"2") == "input raw changed"
    # The version that it wrote is still there, but readers would load a later one.
    assert run_on(b"1") == "output scaled has changed"
    assert len(listed(commands, project, **env)) == 3
    commands(project, *PRUNE, "0s", **env)
    assert s3.find("bucket/savepoints") == []
