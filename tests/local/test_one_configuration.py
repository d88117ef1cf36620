"""All tasks of a run see one configuration, one pipeline and one run."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

from kedro_airflow_k8s.contract.hashes import name_hashes
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.store import RunStore
from tests.support.graphs import plan_of, step
from tests.support.tasks import run_task

SHOW = """
    def show(value): print("got", value)
    pipeline = Pipeline([node(show, "params:value", None, name=name) for name in "ab"])
"""
SETTINGS = """
    import os, time, uuid
    from omegaconf.resolvers import oc

    VAULT = dict(password=os.environ.get("PASSWORD"))
    resolvers = {
        "oc.env": oc.env,
        "id": lambda prefix="": f"{prefix}{uuid.uuid4()}",
        "vault": lambda key: VAULT[key],
        "lease": lambda key: VAULT[key] if time.time() > 0 else None,
        "token": lambda: f"{os.environ['PASSWORD']}-{time.time_ns()}",
    }
    CONFIG_LOADER_ARGS = dict(base_env="base", default_run_env="local", custom_resolvers=resolvers)
"""
PASSWORD = {"PASSWORD": "hunter2-hunter2"}
A, B = ({"id": name, "nodes": [name]} for name in "ab")


@pytest.fixture
def resolving(make_project):
    def make(value, **files):
        named = {f"conf/base/{name}.yml": content for name, content in files.items()}
        files = {"src/tiny/settings.py": SETTINGS, **named}
        return make_project(SHOW, parameters={"value": value}, files=files)

    return make


def shown(output):
    return re.findall(r"got (.*)", output)


@pytest.mark.slow
def test_a_value_lasts_for_a_run_and_its_retries_and_no_longer(resolving):
    project = resolving("${globals:batch}", globals={"batch": "${id:}"})
    tries = [(A, "first"), (B, "first"), (A, "first"), (A, "second")]
    a, b, retry, next_run = (shown(run_task(project, *each, tasks=9).stdout) for each in tries)
    assert a == b == retry != next_run


@pytest.mark.slow
def test_no_secret_is_stored(resolving):
    secrets = ["${oc.env:PASSWORD}", "${vault:password}", "${lease:password}", "${token:}"]
    given = [*secrets[:2], "${globals:key}", "${key}"]
    project = resolving(
        [*secrets, *(f"${{id:{each}}}" for each in given)],
        globals={"key": "hunter2"},
        credentials={"db": {"password": "${id:drawn-}"}},
    )
    planned = {"tasks": 9, "node_hashes": name_hashes("ab"), "run": {"params": {"key": "hunter2"}}}
    run_task(project, A, variables=PASSWORD, **planned)
    records = [json.loads(f.read_text()) for f in project.path.glob("store/**/record.json")]
    assert len(records) == 6
    assert all(record.keys() == {"format", "checksum"} for record in records)
    assert all(len(record["checksum"]) == 4 for record in records)


@pytest.mark.slow
def test_a_dag_of_release_one_is_not_failed_for_a_value_that_differs(resolving):
    project = resolving("${token:}")
    a, b = (shown(run_task(project, each, tasks=9, variables=PASSWORD).stdout) for each in (A, B))
    assert a != b


@pytest.mark.parametrize(("choice", "values"), [("per_run", 1), ("per_task", 2)])
def test_a_setting_answers_for_a_resolver_that_may_give_a_secret(
    commands, resolving, choice, values
):
    project = resolving("${token:}")
    assert "`resolvers: {token: per_run}`" in commands(project, "plan").output
    project.configure(resolvers={"token": choice})
    output = commands.run(project, env=PASSWORD).output
    assert len(set(shown(output))) == values
    assert "Warning" not in output


def test_tasks_that_start_together_agree_on_a_value(tmp_path, s3_port, monkeypatch):
    options = {"endpoint_url": f"http://127.0.0.1:{s3_port}"}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    fsspec.filesystem("s3").mkdir("race")
    for root in (str(tmp_path), "s3://race/runs"):
        store = RunStore(root, "dag", "run")
        with ThreadPoolExecutor(8) as pool:
            records = pool.map(store.record_once, ["use"] * 8, ({"value": i} for i in range(8)))
            assert len({record["value"] for record in records}) == 1


def test_only_a_resolver_that_varies_needs_a_store():
    nodes = [step("a"), step("b")]
    assert plan_of(nodes, resolvers_used={"upper": "steady"}).volume.mounts == set()
    varying = {"resolvers_used": {"now": "varying"}}
    assert plan_of(nodes, **varying).volume.mounts == {"a", "b"}
    assert plan_of(nodes, **varying, grouping="single").volume.mounts == set()
    assert plan_of(nodes, **varying, resolvers={"now": "per_task"}).volume.mounts == set()
    with pytest.raises(PluginError, match=r"'now' would give each task another.*storage\.url"):
        plan_of(nodes, **varying, volume={"disabled": True})
    assert (
        "Did you mean 'now'" in plan_of(nodes, **varying, resolvers={"nov": "per_run"}).warnings[0]
    )


BUILT_BY_A_HOOK = {
    "hooks": """
        PARAMS = {}
        class Hooks:
            @hook_impl
            def after_context_created(self, context):
                PARAMS.update(context.config_loader["parameters"])
    """,
    "parameters": {"models": "ab"},
    "files": {
        "src/tiny/pipeline_registry.py": """
            from kedro.pipeline import Pipeline, node
            from tiny.hooks import PARAMS

            def register_pipelines():
                names = PARAMS.get("models", "a")
                nodes = [node(lambda: 1, None, name, name=f"train_{name}") for name in names]
                return {"__default__": Pipeline(nodes)}
        """
    },
}


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.slow
def test_a_task_names_the_nodes_that_the_plan_lacks(make_project, tmp_path, cached):
    project = make_project(**BUILT_BY_A_HOOK)
    project.configure(caching={"enabled": cached, "url": str(tmp_path / "savepoints")})
    result = project.cli("run-local", check=False)
    assert result.returncode == 1
    assert re.search("has the nodes 'train_b', which the plan lacks.*--with-hooks", result.output)


def test_a_pipeline_is_planned_with_the_runs_parameters(commands, make_project):
    options = ["--with-hooks", "--params", "models=xyz"]
    project = make_project(**BUILT_BY_A_HOOK)
    assert commands.run(project, *options).ran == {"train_x", "train_y", "train_z"}
    assert "train_z" in commands(project, "plan", *options).output


def test_hooks_get_the_runs_tags_and_one_id(commands, make_project):
    source = """
        pipeline = Pipeline([
            node(lambda: 1, None, name, name=name, tags=tag) for name, tag in ("at", "bt", "cu")
        ])
    """
    hooks = """
        class Hooks:
            @hook_impl
            def after_pipeline_run(self, run_params):
                run = run_params.get("run_id") or run_params["session_id"]
                print("got", run_params["tags"], run)
    """
    project = make_project(source, hooks=hooks)
    first, second = (shown(commands.run(project, "--tags", "t").output) for _ in range(2))
    assert len(first) == 2
    assert first[0] == first[1] != second[0]
    assert first[0].startswith("('t',) ")


SEED_IN_A_HOOK = """
    import numpy as np
    def fix(): np.random.seed(1)
    class Hooks:
        @hook_impl
        def {when}(self): self.prepare()
        def prepare(self): fix()
"""


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ({"hooks": SEED_IN_A_HOOK.format(when="before_pipeline_run")}, "the hook Hooks"),
        ({"hooks": SEED_IN_A_HOOK.format(when="before_node_run")}, None),
        (
            {"hooks": SEED_IN_A_HOOK.format(when="on_node_error") + "        __init__ = prepare"},
            "the",
        ),
        ({"files": {"src/tiny/settings.py": "from random import seed\nseed(1)"}}, "importing tiny"),
        ({"files": {"src/tiny/settings.py": "import random\nf = lambda: random.seed(1)"}}, None),
    ],
)
def test_seeding_in_each_task_is_warned_of(commands, make_project, code, named):
    project = make_project(SHOW, **code)
    output = commands(project, "plan").output
    assert f"seeded by {named}" in output if named else "seeded" not in output
    for answer in ({"seed_each_task": True}, {"seed_each_task": False, "grouping": "single"}):
        project.configure(**answer)
        commands(project, "plan", "--strict")


def test_a_cache_that_cannot_be_passed_on_is_warned_of():
    nodes = [step("a"), step("b", "a")]
    inner = {"type": "pandas.CSVDataset", "filepath": "s3://bucket/a"}
    catalog = {"a": {"type": "CachedDataset", "dataset": inner}}
    assert "readers of 'a' get the cached value" in plan_of(nodes, catalog).warnings[0]
    assert not plan_of(nodes, catalog, storage={"url": "s3://bucket/runs"}).warnings
