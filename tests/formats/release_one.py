"""The project that release 1.0 compiled into v1/dags.tar.gz, once for each environment."""

import tarfile
from pathlib import Path

import yaml

from tests.spark.projects import FACTORY, OLD_CLUSTER_CONFIG
from tests.support.processes import ROOT
from tests.support.project import Project

COMMIT = {"KEDRO_CONFIG_COMMIT_ID": "example"}
SOURCE = """
    SPARK = "kedro-airflow-k8s.group.pyspark"

    def add(*numbers):
        print("Sum:", sum(numbers) + 1)
        return sum(numbers) + 1

    def steps(spark=(), huge=(), proxied=()):
        return Pipeline([
            node(add, "params:start", "raw", name="load", tags=spark),
            node(add, "raw", "clean", name="clean", tags=spark),
            node(add, "clean", "model", name="train", tags=huge),
            node(add, ["clean", "model"], "scores", name="score", tags=[*spark, *huge]),
            node(add, "scores", "report", name="publish", tags=proxied),
        ])

    pipelines = {
        "__default__": steps([SPARK], ["resources.huge"], ["k8s_template.proxied"]),
        "plain": steps(),
    }
"""
_BASE = """
    run_config:
      lean_imports: false
      resources: {huge: {requests: {memory: 16Gi}, retries: 2, env: {MODE: $(fast)}}}
      kubernetes_pod_templates: {proxied: {template: "spec: {hostname: proxy}"}}
"""
_QUEUES = {
    "queues": {"a100": {"slots": 4}, "shared": {"kueue": "team"}},
    "resources": {"huge": {"queue": "a100"}, "__default__": {"queue": "shared"}},
}
_SECRETS = [
    {"secret": "database", "key": "RATE"},
    {"secret": "cloud", "key": "TOKEN"},
    {"secret": "old", "deploy_type": "volume", "deploy_target": "/var/keys"},
]
_PODS = {"cluster_config": yaml.safe_load(OLD_CLUSTER_CONFIG)}
_CACHING = {"caching": {"enabled": True, "url": "s3://bucket/savepoints"}}
_CLOUD = {"storage": {"url": "s3://bucket/runs"}, "env_vars": ["TOKEN"], **_QUEUES}
_FACTORY = {"operator_factory": "tiny.factory.Factory", "artifacts_path": "s3://bucket/code"}
SETTINGS = {
    "plain": {},
    "in_pod": {"spark": {"conf": {"spark.ui.enabled": False}}, **_CACHING, **_QUEUES},
    "k8s": {"spark": {"type": "k8s", **_PODS}, "secrets": _SECRETS, **_CACHING},
    "operator": {"spark": {"type": "operator", **_PODS}, "secrets": _SECRETS, **_QUEUES},
    "emr": {"spark": {"type": "emr", "artifacts_path": "s3://bucket/code"}, **_CLOUD, **_CACHING},
    "dataproc": {
        "spark": {"type": "dataproc", "region": "eu", "artifacts_path": "gs://bucket/code"},
        **_CLOUD,
    },
    "custom": {"spark": _FACTORY | {"cluster_config": {"size": 1, "command": "true"}}, **_CLOUD},
    # Its DAG of 1.0 also has the sensor `wait_for_a_None`, which such a schedule now refuses.
    "mlflow": {"schedule_on_assets": ["s3://bucket/in"]},
    **{
        name: yaml.safe_load((ROOT / "tests/workflow" / f"{name}.yaml").read_text())["run_config"]
        for name in ("old_plugin", "new_settings")
    },
}


def make_project(folder: Path) -> Project:
    model = {"type": "pickle.PickleDataset", "filepath": "s3://bucket/model", "versioned": True}
    files = {
        "src/tiny/factory.py": FACTORY,
        # Compiling asks only whether it is installed.
        "src/kedro_mlflow/__init__.py": "",
        "conf/mlflow/mlflow.yml": {"server": {"mlflow_tracking_uri": "https://mlflow.example"}},
        "conf/plain/catalog.yml": {"model": model | {"filepath": "data/model"}},
    }
    for name, settings in SETTINGS.items():
        files[f"conf/{name}/airflow-k8s.yaml"] = {"run_config": settings | {"run_name": name}}
    parameters = {"start": 1, "model": {"lr": 0.5, "shuffle": True, "layers": [1, 2]}}
    return Project.create(
        folder, SOURCE, catalog={"model": model}, parameters=parameters, config=_BASE, files=files
    )


def options_for(name: str) -> list[str]:
    return ["-e", name, *(["-p", "plain"] if name == "plain" else [])]


def unpack_dags(folder: Path) -> Path:
    with tarfile.open(Path(__file__).with_name("v1") / "dags.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder
