"""The private attributes that the dataset describer reads, checked against the installed Kedro."""

from importlib.resources import files

from kedro.io import AbstractDataset, CachedDataset, DataCatalog, MemoryDataset, Version
from kedro_datasets.json import JSONDataset
from kedro_datasets.partitions import PartitionedDataset


def test_ephemeral_marks_data_that_does_not_persist():
    assert AbstractDataset._EPHEMERAL is False
    assert MemoryDataset()._EPHEMERAL is True
    assert JSONDataset(filepath="x")._EPHEMERAL is False


def test_init_args_holds_the_arguments_by_name():
    assert vars(JSONDataset(filepath="x"))["_init_args"]["filepath"] == "x"


def test_init_args_of_a_subclass_without_init_holds_args_and_kwargs():
    class Child(MemoryDataset):
        pass

    recorded = vars(Child([1], copy_mode="copy"))["_init_args"]
    assert recorded == {"args": ([1],), "kwargs": {"copy_mode": "copy"}}


def test_version_is_set_by_the_versioned_key_or_attribute_and_not_by_the_version_key():
    class Always(JSONDataset):
        versioned = True

    def version(kind, **more):
        entry = {"type": kind, "filepath": "x", **more}
        return vars(AbstractDataset.from_config("x", entry))["_version"]

    assert isinstance(version(JSONDataset, versioned=True), Version)
    assert isinstance(version(Always), Version)
    assert version(JSONDataset, version=2) is None


def test_a_cached_dataset_holds_its_inner_dataset():
    inner = JSONDataset(filepath="x")
    assert vars(CachedDataset(inner))["_dataset"] is inner


def test_filepath_path_protocol_and_fs_prefix_hold_the_location():
    file = vars(JSONDataset(filepath="memory:///folder/x"))
    assert (file["_protocol"], str(file["_filepath"]).lstrip("/")) == ("memory", "folder/x")
    assert vars(PartitionedDataset(path="folder", dataset=JSONDataset))["_path"] == "folder"
    # This class cannot be imported without a client for HDFS.
    source = (files("kedro_datasets") / "spark/spark_dataset.py").read_text(encoding="utf-8")
    assert "self._fs_prefix = fs_prefix" in source


def test_load_versions_holds_what_the_catalog_was_told_to_load():
    entries = {"x": {"type": "json.JSONDataset", "filepath": "x", "versioned": True}}
    catalog = DataCatalog.from_config(entries, load_versions={"x": "monday"})
    assert catalog._load_versions == {"x": "monday"}
