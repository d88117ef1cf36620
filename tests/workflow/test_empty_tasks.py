"""Only tasks that run nodes take a worker or a wait, and any failure still fails the run."""

import json

import pytest

from kedro_airflow_k8s.contract.features import Volume
from kedro_airflow_k8s.contract.workflow import KedroTask
from kedro_airflow_k8s.views.deployed import read_deployed
from tests.support.graphs import step
from tests.workflow.compiling import compile_dag

CHAIN = (step("a"), step("b", "a"))
FORK = (*CHAIN, step("c", "a"))
WITH_SPARK = (step("Spark"), step("b", "Spark"))
EMPTY = {"create_pipeline_storage", "data_volume_init", "delete_pipeline_storage", "final"}
SENSOR = {"external_dependencies": [{"dag_id": "up"}]}
FILE = {"b": {"type": "json.JSONDataset", "filepath": "data/b.json"}}
HOME_ON_A_SHARE = {
    "volumes": [{"name": "team", "persistentVolumeClaim": {"claimName": "team"}}],
    "volume_mounts": [{"name": "team", "mountPath": "/home/kedro/"}],
}
IN_THE_TASK = {"seed_in": "task_container"}


def workflow_of(folder, nodes, catalog=None, **settings):
    dag = compile_dag(folder, json.dumps({"run_config": settings}), nodes, catalog)
    return read_deployed(dag.read_text()).workflow


def on_a_worker(workflow):
    return {name for name, task in workflow.tasks.items() if task.operator != "EmptyOperator"}


def above(workflow, name):
    parents = workflow.tasks[name].upstream
    return {*parents, *(each for parent in parents for each in above(workflow, parent))}


def test_the_ids_of_release_one_stay_and_take_no_worker(tmp_path):
    workflow = workflow_of(tmp_path, CHAIN)
    assert workflow.tasks.keys() == {"a", "b", *EMPTY}
    assert on_a_worker(workflow) == {"a", "b"}


def test_the_first_task_does_not_wait_for_empty_ones_but_is_cleared_with_them(tmp_path):
    workflow = workflow_of(tmp_path, WITH_SPARK)
    assert workflow.tasks["kedro-pyspark-0"].arguments["trigger_rule"] == "always"
    assert "trigger_rule" not in workflow.tasks["b"].arguments
    assert {"create_pipeline_storage", "create-spark-cluster"} <= above(workflow, "b")
    assert set(workflow.tasks["final"].upstream) == {"b", "kedro-pyspark-0"}


def test_empty_tasks_end_while_a_sensor_still_holds_the_work_back(tmp_path):
    workflow = workflow_of(tmp_path, CHAIN, **SENSOR)
    assert above(workflow, "data_volume_init") == {"create_pipeline_storage"}
    assert "wait_for_up_None" in workflow.tasks["a"].upstream
    assert "trigger_rule" not in workflow.tasks["a"].arguments


@pytest.mark.parametrize(
    ("nodes", "settings", "others"),
    [
        (CHAIN, {}, set()),
        (CHAIN, SENSOR, {"wait_for_up_None"}),
        (FORK, {"storage": {"url": "s3://bucket"}}, set()),
        (FORK, {}, {"finish_run"}),
        (CHAIN, {"grouping": "single"}, {"finish_run"}),
        (WITH_SPARK, {}, {"finish_run"}),
    ],
)
def test_without_empty_tasks_the_order_of_the_others_is_the_same(tmp_path, nodes, settings, others):
    whole = workflow_of(tmp_path, nodes, **settings)
    lean = workflow_of(tmp_path, nodes, empty_tasks=False, **settings)
    assert lean.tasks.keys() == on_a_worker(whole)
    assert {name for name, t in lean.tasks.items() if not isinstance(t, KedroTask)} == others
    for name, task in lean.tasks.items():
        assert above(lean, name) == above(whole, name) & lean.tasks.keys()
        assert "trigger_rule" not in task.arguments


@pytest.mark.parametrize(("template", "is_real"), [("pvc_name", False), ("ti.PULL", True)])
def test_only_a_template_that_names_its_xcom_makes_a_storage_task_run(tmp_path, template, is_real):
    pull = "xcom_pull('create_pipeline_storage', key='pvc_name')"
    text = f"metadata:\n  annotations:\n    claim: {{{{ {template.replace('PULL', pull)} }}}}"
    templates = {"__default__": {"template": text}}
    workflow = workflow_of(tmp_path, CHAIN, kubernetes_pod_templates=templates, empty_tasks=False)
    assert ("create_pipeline_storage" in above(workflow, "a")) == is_real


@pytest.mark.parametrize(
    ("catalog", "storage", "has_volume"),
    [({}, {}, False), (FILE, {}, True), (FILE, {"keep_days": 0}, False)],
)
def test_a_single_task_has_a_volume_only_to_keep_results(tmp_path, catalog, storage, has_volume):
    workflow = workflow_of(tmp_path, CHAIN, catalog, grouping="single", storage=storage)
    assert bool(workflow.feature(Volume)) == has_volume


@pytest.mark.parametrize(
    ("settings", "seeds_itself"),
    [
        ({}, True),
        (
            {"profile_defaults": {"container_security_context": {"readOnlyRootFilesystem": True}}},
            False,
        ),
        ({"profile_defaults": {"image": "other:1"}}, False),
        ({"kubernetes_pod_templates": {"__default__": {"template": "spec: {}"}}}, False),
        ({"profile_defaults": HOME_ON_A_SHARE}, False),
        ({"caching": {"url": "s3://bucket"}}, False),
        (
            {
                "secrets": [
                    {"secret": "s", "deploy_type": "volume", "deploy_target": "/home/kedro/data/s"}
                ]
            },
            False,
        ),
    ],
)
def test_a_task_seeds_the_volume_itself_unless_it_is_known_that_it_cannot(
    tmp_path, settings, seeds_itself
):
    workflow = workflow_of(tmp_path, CHAIN, volume=IN_THE_TASK, **settings)
    target = "/home/kedro/data-volume" if seeds_itself else None
    assert workflow.feature(Volume).link_target == target
    assert [workflow.spec_of(name).seeds for name in "ab"] == [target, None]
