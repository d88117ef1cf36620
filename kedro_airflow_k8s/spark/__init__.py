"""The Spark back ends. Nothing outside this package depends on which one a project uses."""

from pkgutil import resolve_name

from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.spark.backend import SparkBackend

BACKENDS = {
    "local": "in_pods:LocalBackend",
    "k8s": "in_pods:K8sBackend",
    "operator": "in_pods:OperatorBackend",
    "connect": "connect:ConnectBackend",
    "emr": "emr:EmrBackend",
    "dataproc": "dataproc:DataprocBackend",
    "custom": "custom:CustomBackend",
}
"""Each back end's module and class. Only the one that a project uses is imported."""


def backend_of(config: PluginConfig) -> SparkBackend:
    backend: type[SparkBackend] = resolve_name(
        f"{__name__}.{BACKENDS[config.run_config.spark.type]}"
    )
    return backend(config)
