"""The installed Kedro and OmegaConf behave as the code that touches their internals expects."""

import ast

import numpy as np
import pytest
from kedro.config import OmegaConfigLoader
from kedro.io import CachedDataset, MemoryDataset
from kedro.pipeline import Pipeline, node
from omegaconf import OmegaConf

from kedro_airflow_k8s.kedro_api import catalog, resolvers
from kedro_airflow_k8s.kedro_api.nodes import wiring
from kedro_airflow_k8s.kedro_api.parameters import lost_siblings
from kedro_airflow_k8s.kedro_api.sessions import make_runner
from kedro_airflow_k8s.kedro_api.versions import IS_KEDRO_019
from tests.support.kedro_lines import CATALOG_CLASSES, LazyCatalog
from tests.support.processes import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:register_new_resolver")

# Those of PySpark and Python, and a method of pandas's interface for extension arrays.
NOT_KEDROS = {
    "_killed",
    *("_active_spark_context", "_ensure_initialized", "_options", "_jdf", "_jsc", "_internal"),
    *("_find_spark_home", "_exit", "_getframe", "_concat_same_type", "_is_protocol"),
    *("_channel_builder", "_explain_string", "_paramMap", "_validate_startup_urls"),
    *("_asdict", "_field_defaults", "_fields", "_replace"),
}


def private_names(tree):
    """Private names that a module reads on other objects or imports, and does not define."""
    used, own = set(), set()
    for each in ast.walk(tree):
        match each:
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                own.add(name)
            case ast.FunctionDef(name=name):
                own.add(name)
            case ast.Attribute(attr=name) | ast.alias(name=name):
                used.add(name)
            case ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr")):
                used.add(getattr(each.args[1], "value", ""))
    return {name for name in used - own if str(name).startswith("_") and name[1:2] != "_"}


def test_no_other_package_touches_kedros_private_attributes():
    package = ROOT / "kedro_airflow_k8s"
    found = {
        str(file.relative_to(package)): private_names(ast.parse(file.read_text())) - NOT_KEDROS
        for file in package.rglob("*.py")
        if file.parent.name != "kedro_api"
    }
    assert {file: names for file, names in found.items() if names} == {}


@pytest.fixture(params=CATALOG_CLASSES)
def catalog_class(request):
    return request.param


def test_a_dataset_is_not_built_to_see_whether_it_exists():
    datasets = LazyCatalog.from_config({"x": {"type": "MemoryDataset"}})
    assert catalog.instantiated(datasets, "x") is None
    assert catalog.get_dataset(datasets, "x") is catalog.instantiated(datasets, "x")


@pytest.mark.parametrize("name", ["listed", "made_by_a_factory", "undeclared"])
def test_any_dataset_is_replaced_without_a_warning(name, catalog_class, caplog):
    entry = {"type": "MemoryDataset"}
    datasets = catalog_class.from_config({"listed": entry, "made_{how}": entry})
    catalog.replace_dataset(datasets, name, MemoryDataset(7))
    assert not caplog.records
    assert datasets.load(name) == catalog.instantiated(datasets, name).load() == 7


@pytest.mark.parametrize("cached", [False, True])
def test_a_version_is_told_and_pinned(tmp_path, cached, catalog_class):
    entry = {"type": "text.TextDataset", "filepath": str(tmp_path / "x")}
    entries = {"x": ({"type": "CachedDataset", "dataset": entry} if cached else entry)}
    entries["x"]["versioned"] = True
    for version in ("1", "2"):
        catalog_class.from_config(entries, save_version=version).save("x", version)
    datasets = catalog_class.from_config(entries, save_version="3")
    catalog.pin_version(datasets, "x", "1")
    assert (datasets.load("x"), catalog.save_version(datasets, "x")) == ("1", "3")


def test_every_save_is_checked_first(catalog_class, monkeypatch):
    for each in CATALOG_CLASSES:
        monkeypatch.setattr(each, "save", each.save)
    datasets, seen = catalog_class({"x": MemoryDataset(0)}), []
    catalog.before_every_save(lambda given, name: seen.append(given.load(name)))
    datasets.save("x", 1)
    name = "name" if IS_KEDRO_019 else "ds_name"
    datasets.save(**{name: "x"}, data=2)
    assert (seen, datasets.load("x")) == ([0, 1], 2)


def test_a_memory_dataset_shows_its_value_and_copy_rules():
    value = [[1]]
    assert catalog.held_value(MemoryDataset(value, copy_mode="assign")) is value
    assert catalog.declared_copy_mode(MemoryDataset(copy_mode="copy")) == "copy"
    assert catalog.declared_copy_mode(MemoryDataset()) is None
    assert [catalog.copy_mode_for(each, None) for each in (value, np.ones(1))] == [
        "deepcopy",
        "copy",
    ]
    assert catalog.copied(value, "copy")[0] is value[0] is not catalog.copied(value, "deepcopy")[0]


def test_a_cached_dataset_loads_from_a_replaced_cache():
    dataset = CachedDataset(MemoryDataset("saved"), copy_mode="assign")
    assert catalog.declared_copy_mode(dataset) == "assign"
    catalog.replace_cache(dataset, MemoryDataset("cached"))
    assert dataset.load() == "cached"


def test_a_node_keeps_its_wiring():
    assert wiring(node(lambda a: a, {"a": "x"}, {"b": "y"})) == ({"a": "x"}, {"b": "y"})
    assert wiring(node(lambda: 1, None, "y")) == (None, "y")


@pytest.mark.parametrize("kind", ["sequential", "thread"])
def test_a_runner_reports_each_node_once_its_outputs_are_saved(kind, catalog_class, monkeypatch):
    monkeypatch.setenv("KEDRO_MP_CONTEXT", "fork")

    def chunks():
        yield from (1, 2)

    datasets, done = catalog_class(), []
    pipeline = Pipeline([node(chunks, None, name, name=name) for name in "ab"])
    runner = make_runner(
        kind,
        "id",
        lambda nodes: nodes[::-1],
        lambda each: done.append((each.name, datasets.load(each.name))),
    )
    runner.run(pipeline, datasets)
    assert (done if kind == "sequential" else sorted(done)[::-1]) == [("b", 2), ("a", 2)]


def test_a_resolver_is_found_and_its_calls_are_answered():
    OmegaConf.register_new_resolver("contract", str.upper, replace=True)
    config = OmegaConf.create({"n": "x", "a": {"b": ["${contract:${n}}"]}, "c": "${a.b.0.d.e}"})
    calls = []
    with resolvers.intercepting(lambda call: calls.append(call) or f"<{call.run()}", opaque="<"):
        assert (config.a.b[0], config.c) == ("<X", "<X")
    assert (calls[0].key, calls[0].arguments, calls[0].written) == ("a.b[0]", ("x",), ("${n}",))
    assert config.a.b[0] == "X"
    assert resolvers.custom_resolvers()["contract"] is str.upper
    OmegaConf.clear_resolver("contract")


def test_the_siblings_of_an_override_are_recovered(tmp_path):
    for env, text in (("base", "model: {lr: 1, depth: 2}"), ("local", "n: ${runtime_params:n}")):
        (tmp_path / env).mkdir()
        (tmp_path / env / "parameters.yml").write_text(text)
    loader = OmegaConfigLoader(tmp_path, "local", {"model": {"lr": 9}, "n": 1}, base_env="base")
    parameters = loader["parameters"]
    parameters |= lost_siblings(loader, OmegaConfigLoader, parameters)
    assert parameters["model"] == {"lr": 9, "depth": 2}
