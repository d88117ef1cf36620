"""The operators are plain subclasses, and what they override exists in every supported Airflow."""

import json

import pytest

from tests.support.processes import ROOT

OVERRIDES = {
    "KedroPodManager": [
        *("__init__", "await_pod_completion", "container_is_running", "delete_pod"),
        *("fetch_container_logs", "read_pod", "run_pod_async"),
    ],
    "KedroPodOperator": [
        *("__init__", "build_pod_request_obj", "defer", "execute", "get_or_create_pod"),
        *("invoke_defer_method", "pod_manager", "template_fields", "trigger_reentry"),
    ],
    "NotesItsEnd": ["post_execute", "prepare_for_execution"],
    "StartOtherDaysOperator": ["__init__", "execute"],
    "WaitForTurnOperator": ["__init__", "poke"],
    "SparkApplicationOperator": [
        *("__init__", "custom_obj_api", "execute", "get_or_create_spark_crd", "pod_manager"),
        *("process_pod_deletion", "template_ext", "template_fields", "trigger_reentry"),
    ],
    "CreateClusterOperator": ["execute", "on_kill"],
    "SparkJobOperator": ["__init__", "execute", "on_kill"],
    "KedroOperator": ["__init__"],
    **{
        f"{name}Operator": ["execute"]
        for name in (
            *("CheckSavepoints", "CreateVolume", "FinishRun", "DeleteCluster"),
            *("StartMlflowRun", "EndMlflowRun"),
        )
    },
}
# For each of our classes: its bases, and the names in its source that a class of Airflow's has too.
DESCRIBE = """
    import ast, importlib, inspect, json, pkgutil
    from kedro_airflow_k8s import operators

    found = {}
    for entry in pkgutil.iter_modules(operators.__path__):
        if entry.name not in ("emr", "dataproc"):
            module = importlib.import_module(f"{operators.__name__}.{entry.name}")
            for node in ast.parse(inspect.getsource(module)).body:
                if isinstance(node, ast.ClassDef):
                    kind = getattr(module, node.name)
                    if node.name == "NotesItsEnd":  # the one mixin
                        kind = module.KedroOperator
                    bases = [b for b in node.bases if ast.unparse(b) != "NotesItsEnd"] or [object]
                    theirs = [c for c in kind.__mro__ if c.__module__.startswith("airflow.")]
                    own = [getattr(s, "name", None) or ast.unparse(s).split()[0] for s in node.body]
                    shared = [n for n in own if any(n.rstrip(":") in vars(c) for c in theirs)]
                    if theirs:
                        found[node.name] = [len(bases), sorted(shared)]
    print(json.dumps(found))
"""


@pytest.mark.slow
def test_each_override_exists_in_its_one_parent_and_none_is_an_accident(any_airflow):
    printed = any_airflow.script(DESCRIBE, env={"PYTHONPATH": ROOT}).stdout
    found = json.loads(printed.splitlines()[-1])
    if not any_airflow.oldest:
        found["KedroPodManager"][1].remove("_log_message")  # The oldest providers never call it.
    assert {bases for bases, _ in found.values()} == {1}
    assert {name: shared for name, (_, shared) in found.items() if shared} == OVERRIDES
