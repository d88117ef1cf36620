"""Stands in for the Kubeflow Spark operator, whose image the test cluster cannot pull.

As the operator does, it turns a SparkApplication into a real `spark-submit` in cluster mode.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import run

_NAME = "sparkapplications.sparkoperator.k8s.io"
_VERSION = {
    "name": "v1beta2",
    "served": True,
    "storage": True,
    "subresources": {"status": {}},
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}
_DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": _NAME, "annotations": {"api-approved.kubernetes.io": "unapproved"}},
    "spec": {
        "group": "sparkoperator.k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "SparkApplication", "plural": "sparkapplications"},
        "versions": [_VERSION],
    },
}


@contextmanager
def spark_applications(cluster):
    """Fails on a cluster that has the real operator, rather than replace its definition."""
    cluster.kubectl("create", "-f", "-", input=json.dumps(_DEFINITION))
    try:
        cluster.kubectl("wait", "--for=condition=Established", f"crd/{_NAME}")
        yield
    finally:
        cluster.kubectl("delete", "crd", _NAME)


def submit(cluster, application: dict, folder: Path) -> None:
    metadata, spec = application["metadata"], application["spec"]
    name = metadata["name"]
    (service,) = cluster.get(
        "services", "-n", "default", "--field-selector=metadata.name=kubernetes"
    )
    conf = {
        "spark.app.name": name,
        "spark.kubernetes.namespace": cluster.namespace,
        "spark.kubernetes.driver.pod.name": f"{name}-driver",
        "spark.kubernetes.container.image": spec["image"],
        "spark.kubernetes.submission.waitAppCompletion": "false",
        # The test cluster has no DNS.
        "spark.kubernetes.driver.master": f"https://{service['spec']['clusterIP']}",
        "spark.executor.instances": spec["executor"]["instances"],
        **spec["sparkConf"],
    }
    for role in ("driver", "executor"):
        own, prefix = spec[role], f"spark.kubernetes.{role}"
        (folder / role).write_text(json.dumps(own["template"]))
        conf |= {
            f"{prefix}.podTemplateFile": folder / role,
            f"{prefix}.podTemplateContainerName": f"spark-kubernetes-{role}",
            f"spark.kubernetes.authenticate.{role}.serviceAccountName": own["serviceAccount"],
            f"spark.{role}.memory": own.get("memory", "1g"),
            **{f"{prefix}.label.{key}": value for key, value in own["labels"].items()},
        }
    server = cluster.kubectl("config", "view", "--minify", "-o=jsonpath={..server}").stdout
    run(
        Path(sys.prefix, "bin", "spark-submit"),
        *("--master", f"k8s://{server}", "--deploy-mode", spec["mode"]),
        *(part for key, value in conf.items() for part in ("--conf", f"{key}={value}")),
        *(spec["mainApplicationFile"], *spec["arguments"]),
        env={"PYSPARK_PYTHON": None, "SPARK_HOME": next(Path(sys.prefix).glob("lib/*/*/pyspark"))},
    )
    owner = {key: application[key] for key in ("apiVersion", "kind")}
    owners = {"ownerReferences": [owner | {"name": name, "uid": metadata["uid"]}]}
    cluster.kubectl("patch", "pod", f"{name}-driver", "-p", json.dumps({"metadata": owners}))
    status = json.dumps({"status": {"applicationState": {"state": "RUNNING"}}})
    cluster.kubectl("patch", _NAME, name, "--subresource=status", "--type=merge", "-p", status)
