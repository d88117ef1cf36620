"""Old archives go, unless a DAG or a run may still need them. Airflow's answers are scripted."""

import os
import shutil
import time

import pytest

from tests.remote.scripted import Scripted
from tests.shipping.deployed import SOURCE
from tests.shipping.scripted import DAG, LOGIN, serving


def edited(shipping, name):
    """Upload another version, without pruning. Returns its archive's hash."""
    shipping.project.write(SOURCE, f"{shipping.project.read(SOURCE)}# {name}\n")
    shipping.upload()
    return shipping.workflow.project.code.archive


@pytest.mark.slow
def test_only_an_archive_that_nothing_names_is_pruned(shipping, project):
    names = ("unused", "served", "in_conf", "under_way", "elsewhere", "in_folder", "newest")
    archives, files = {}, {}
    for name in names:
        # Another Airflow shares the store and the DAG's id.
        project.configure({"host": f"https://{'other' if name == 'elsewhere' else 'own'}.invalid"})
        archives[name], files[name] = edited(shipping, name), project.read("dags/tiny.py")
        if name == "under_way":
            shipping.task("first")
    project.write("dags/tiny.py", files["in_folder"])

    with serving(archives["served"], [{"kedro_code": archives["in_conf"]}]) as airflow:
        project.configure({"host": airflow.url, "output": "dags"}, code={"keep_days": 0})
        said = shipping.cli("code", "prune", "--dry-run", env=LOGIN).output
        assert f"Would delete 1 archive: '{archives['unused'][:12]}'" in said
        assert len(shipping.archives) == len(names)
        shipping.cli("code", "prune", env=LOGIN)

    assert set(archives.values()) - shipping.archives.keys() == {archives["unused"]}
    asked = airflow.seen(f"{DAG}/dagRuns")[0].query["state"]
    assert asked == ["queued", "running", "failed"]


@pytest.mark.parametrize("reachable", [True, False])
def test_deploying_prunes_but_keeps_what_it_replaces_for_a_rollback(shipping, project, reachable):
    with serving() if reachable else Scripted({"*": [(403, {})]}) as airflow:
        project.configure({"host": airflow.url})
        replaced = edited(shipping, "deployed long ago")
        forgotten = shipping.archive.with_name(f"{'f' * 64}.tar.gz")
        for file in (shipping.archive, forgotten):
            file.touch()
            os.utime(file, (0, time.time() - 31 * 86400))
        project.write("README.md", "new")

        said = shipping.upload(env=LOGIN).output

    assert replaced in shipping.archives
    assert (forgotten.exists(), "were not pruned" in said) == (not reachable, not reachable)


def test_an_archive_that_a_task_ran_lately_is_kept_for_an_airflow_that_cannot_be_asked(
    shipping, project
):
    archives = {}
    for name in ("idle", "run"):
        archives[name] = edited(shipping, name)
        shipping.task("first", key=name, code=archives[name])
    shutil.rmtree(next(shipping.store.glob("*/code/deployed")))
    (project.path / "dags/tiny.py").unlink()
    for file in (*shipping.archives.values(), *shipping.store.glob(f"*/*/used/{archives['idle']}")):
        os.utime(file, (0, time.time() - 31 * 86400))

    with serving() as airflow:
        project.configure({"host": airflow.url})
        shipping.cli("code", "prune", env=LOGIN)

    assert list(shipping.archives) == [archives["run"]]
    assert [file.name for file in shipping.store.glob("*/code/used/*")] == [archives["run"]]
