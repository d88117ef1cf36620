"""What a Spark job outside Kubernetes is told: the runtime's payload, and its environment."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

from kedro_airflow_k8s.dag.embedded.run import KedroProject


def spark_order(
    project: KedroProject, operator: Any, spec: Mapping[str, Any], context: Any
) -> tuple[str, bool]:
    """One word that no shell or template alters, and whether it may hold a secret."""
    environment = project.environment(context)
    payload = project.payload(operator, spec, context)
    order = {"format": 1, "payload": payload, "environment": environment}
    word = base64.urlsafe_b64encode(zlib.compress(json.dumps(order).encode())).decode()
    return word, bool(environment or project.variable_params)
