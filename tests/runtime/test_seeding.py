from kedro_airflow_k8s.runtime.seeding import seed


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
