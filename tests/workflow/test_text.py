"""Any text survives YAML, Python, Airflow's Jinja, Kubernetes' $(VAR) and OmegaConf."""

import json
import re
import subprocess

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kedro.config import OmegaConfigLoader

from kedro_airflow_k8s.contract.payload import Payload, ProjectSpec, RunSpec, TaskSpec
from kedro_airflow_k8s.runtime.credentials import TaskCredentials
from kedro_airflow_k8s.runtime.payloads import decode
from kedro_airflow_k8s.runtime.run_values import RunValues
from kedro_airflow_k8s.runtime.session import loader_class
from tests.support.airflow import Airflow
from tests.support.processes import ROOT, started
from tests.workflow.compiling import compile_dag, container, description, environment

PIECES = [
    "{{",
    "}}",
    "{%",
    "{#",
    "$",
    "$(HOME)",
    "${",
    "}",
    "\\",
    "'",
    '"',
    '"""',
    "\n",
    "\r",
    "???",
]
# No environment variable can hold NUL. The last two are Unicode's noncharacters.
CHARACTERS = st.characters(codec="utf-8", exclude_characters="\0\ufdd0\ufdd1")
TEXT = st.lists(st.sampled_from([*PIECES, ": ", " #", ".json"]) | st.text(CHARACTERS)).map("".join)
PLACEHOLDER = re.compile(r"\$\{[a-z_]\w*[|}]")
TEMPLATE = """
    metadata:
      annotations:
        templated: {{ var.value.text }}
    spec:
      containers:
        - env: [{name: TEMPLATED, value: "{{ var.value.text }}"}]
"""
LOAD_EACH = """
import json, os, runpy, sys

load = runpy.run_path(sys.argv[1])["load"]
for line in sys.stdin:
    file, text = json.loads(line)
    os.environ["AIRFLOW_VAR_TEXT"] = text
    answer = load([file], {"given": text, "nested": {"list": [text]}}, "manual__1")
    print("\\nANSWER", json.dumps(answer, default=str, skipkeys=True), flush=True)
"""


@pytest.fixture(scope="module", params=[3, 2], ids="airflow{}".format)
def load(request, tmp_path_factory):
    """Builds pods in one Airflow process, as starting one takes seconds."""
    airflow = Airflow(request.param, tmp_path_factory.mktemp("airflow"))
    driver = ROOT / "tests" / "support" / "airflow_driver.py"
    command = [airflow.venv / "bin" / "python", "-P", "-c", LOAD_EACH, driver]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with started(*command, env=airflow.env, cwd=airflow.home, **pipes) as process:

        def ask(file, text):
            print(json.dumps([str(file), text]), file=process.stdin, flush=True)
            answer = next(line for line in process.stdout if line.startswith("ANSWER "))
            loaded = json.loads(answer.removeprefix("ANSWER "))
            assert not loaded["errors"]
            return loaded["dags"]["shop"]

        yield ask


def as_kubernetes_reads(value):
    assert "$" not in value.replace("$$", ""), "a lone $ may start a $(VAR)"
    return value.replace("$$", "$")


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(text=TEXT.filter(lambda text: not PLACEHOLDER.search(text)))
@example(text="".join(PIECES))
@example(text="02")
def test_any_text_comes_back_from_the_built_pod(load, tmp_path_factory, text):
    run_config = {
        "description": text,
        "experiment_name": text,
        "run_name": "shop",
        "variables_params": ["text"],
        "env_vars": ["TEXT"],
        "dag_args": {"params": {"note": text}, "default_args": {"doc": text}},
        "profile_defaults": {"annotations": {"note": text}, "env": {"FIXED": text}},
        "kubernetes_pod_templates": {"__default__": {"template": TEMPLATE}},
        "failure_handlers": [{"type": "slack", "connection_id": "c", "message_template": text}],
    }
    folder = tmp_path_factory.mktemp("dag")
    dag = load(compile_dag(folder, yaml.safe_dump({"run_config": run_config})), text)

    task = dag["tasks"]["load"]
    pod = task["pod"]
    assert pod["metadata"]["annotations"] == {"note": text, "templated": text}
    variables = {name: as_kubernetes_reads(value) for name, value in environment(pod).items()}
    assert variables == dict.fromkeys(["TEMPLATED", "FIXED", "TEXT"], text)
    payload = decode([as_kubernetes_reads(each) for each in container(pod)["args"][3:]])
    assert payload.run.params == {"text": text, "given": text, "nested": {"list": [text]}}
    assert description(dag) == dag["params"]["note"] == text
    assert task["attributes"]["doc"] == text


@pytest.fixture(scope="module")
def conf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conf")
    for name, text in {
        "base/parameters.yml": "model: {note: old, depth: 3, copy: '${.note}'}\nown: {a: 1, b: 1}",
        "local/parameters.yml": "own: {a: 2}\nresolved: ${runtime_params:model.note}",
        "base/catalog.yml": "table: {filepath: 'data/${runtime_params:model.note}.csv'}",
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.filterwarnings("ignore:register_new_resolver")
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(text=TEXT, strategy=st.sampled_from(["destructive", "soft"]))
@example(text="???", strategy="destructive")
@example(text="\\???", strategy="soft")
@example(text="\\\\${a} ${", strategy="soft")
@pytest.mark.slow
def test_any_text_reaches_parameters_and_resolvers_beside_its_siblings(conf, text, strategy):
    overrides = {"model": {"note": text}, "own": {"a": [text]}}
    options = {"base_env": "base", "merge_strategy": {"parameters": strategy}}
    credentials = TaskCredentials(
        Payload(ProjectSpec("base", "all"), TaskSpec(), RunSpec("d", "r"))
    )
    kind = loader_class(OmegaConfigLoader, RunValues(None, {}), None, credentials)
    loader = kind(conf, "local", overrides, **options)
    assert loader["parameters"] == {
        "model": {"note": text, "depth": 3, "copy": text},
        # An environment that has the key replaces base's, unless the project merges softly.
        "own": {"a": [text], "b": 1} if strategy == "soft" else {"a": [text]},
        "resolved": text,
    }
    assert loader["catalog"] == {"table": {"filepath": f"data/{text}.csv"}}
