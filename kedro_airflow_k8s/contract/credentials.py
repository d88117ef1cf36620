"""How Kedro's credentials reach a pod: each entry is a folder of files, mounted from a Secret."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.payload import Record
from kedro_airflow_k8s.contract.pods import Manifest, main_container
from kedro_airflow_k8s.contract.workflow import Feature

CREDENTIALS_FOLDER = "/var/run/secrets/kedro-airflow-k8s"
WHOLE_ENTRY = "credentials.yml"  # any other file holds the text of one key
CONNECTION_FIELD = r"(login|password|host|port|schema|extra(?:\.[\w-]+)+)"
OWN_SECRET = "kedro-credentials-"  # the start of the name of a Secret that Airflow creates

# The types of connection that need no `fields`.
SQL_DIALECTS = {
    "postgres": "postgresql",
    "redshift": "postgresql",
    "mysql": "mysql",
    "mssql": "mssql+pymssql",
    "oracle": "oracle+oracledb",
    "trino": "trino",
}
AWS, GOOGLE, AZURE = "aws", "google_cloud_platform", ("wasb", "adls", "azure")
SPARK_CONNECT = "spark_connect"


def is_convertible(kind: str, extra: str) -> bool:
    """Whether a connection of this type, with this JSON as its extra, needs no `fields`."""
    kinds = (*SQL_DIALECTS, AWS, GOOGLE, *AZURE, SPARK_CONNECT)
    return kind in kinds or "sqlalchemy_scheme" in extra


def credentials_volume(name: str) -> str:
    """The name of the entry's volume and folder, and its key in a Secret that Airflow creates."""
    return f"credentials-{digest(name)}"


@dataclass(frozen=True)
class FromConnection(Record):
    connection: str
    fields: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Credentials(Feature):
    """Where each of Kedro's credentials comes from, and which tasks get it. It holds no value."""

    extension: str = "TaskCredentials"
    connections: Mapping[str, FromConnection] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)  # the names of Kubernetes Secrets
    for_all_tasks: Sequence[str] = ()
    by_task: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def of_task(self, task_id: str) -> list[str]:
        return [*self.for_all_tasks, *self.by_task.get(task_id, ())]

    def mount(self, pod: Manifest, names: Sequence[str], own_secret: str) -> None:
        """Add these entries to the pod. Those from connections will be in `own_secret`."""
        for name in names:
            volume = credentials_volume(name)
            source: Manifest = {"secretName": self.secrets.get(name, own_secret)}
            if name in self.connections:
                source["items"] = [{"key": volume, "path": WHOLE_ENTRY}]
            pod["spec"].setdefault("volumes", []).append({"name": volume, "secret": source})
            main_container(pod).setdefault("volumeMounts", []).append(
                {"name": volume, "mountPath": f"{CREDENTIALS_FOLDER}/{volume}", "readOnly": True}
            )
