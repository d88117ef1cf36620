import os
import tempfile
from pathlib import Path

import pytest

from kedro_airflow_k8s.runtime.seeding import seed
from kedro_airflow_k8s.runtime.volume import is_on_a_mount
from tests.support.tasks import run_task


def test_a_newer_image_replaces_its_own_files_but_never_what_a_run_wrote(tmp_path):
    image, volume = tmp_path / "image", tmp_path / "volume"
    (image / "raw/empty").mkdir(parents=True)
    volume.mkdir()
    for name in ("input", "state", "deleted"):
        (image / "raw" / name).write_text("old")
    seed(image, volume)
    assert (volume / "raw/empty").is_dir()

    (volume / "raw/state").write_text("from a run")
    (volume / "raw/deleted").unlink()
    for name in ("input", "state"):
        (image / "raw" / name).write_text("new")
    seed(image, volume)
    seed(image, volume)
    assert (volume / "raw/input").read_text() == "new"
    assert (volume / "raw/state").read_text() == "from a run"
    assert not (volume / "raw/deleted").exists()


def test_an_image_without_a_data_folder_seeds_nothing(tmp_path):
    seed(tmp_path / "missing", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [".kedro-airflow-k8s"]


def shouting(make_project, tmp_path):
    source = "pipeline = Pipeline([node(str.upper, 'given', 'loud', name='shout')])"
    catalog = {"{name}": {"type": "text.TextDataset", "filepath": "data/{name}.txt"}}
    project, volume = make_project(source, catalog=catalog), tmp_path / "volume"
    project.write("data/given.txt", "hello")
    volume.mkdir()
    task = {"nodes": ["shout"], "volume": str(project.path / "data"), "seeds": str(volume)}
    return project, task, volume


def test_a_task_that_seeds_the_volume_itself_works_on_it(make_project, tmp_path):
    if is_on_a_mount(tmp_path):
        pytest.skip("The project must be on the root file system, as in an image.")
    project, task, volume = shouting(make_project, tmp_path)
    run_task(project, task, version=2, store=None, tasks=1, tidy=False)
    assert [(volume / f"{n}.txt").read_text() for n in ("given", "loud")] == ["hello", "HELLO"]


@pytest.mark.skipif(not os.path.ismount("/dev/shm"), reason="It stands in for another volume.")
def test_a_data_folder_on_another_volume_is_never_deleted(make_project, tmp_path):
    project, task, _ = shouting(make_project, tmp_path)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as share:
        Path(share, "given.txt").write_text("precious")
        (project.path / "data").rename(tmp_path / "old")
        (project.path / "data").symlink_to(share)

        refused = run_task(project, task, version=2, store=None, check=False)

        assert refused.returncode == 1 and "it is on another volume" in refused.output
        assert Path(share, "given.txt").read_text() == "precious"
