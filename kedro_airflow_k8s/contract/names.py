"""The ids, labels and keys that the plugin's parts share, and the digests that make names."""

import hashlib
import json
import re
from collections.abc import Iterable

DEFAULT_PIPELINE = "__default__"
DEFAULT_PROFILE = "__default__"  # also the name of the default pod template
SPARK_TAG = "kedro-airflow-k8s.group.pyspark"
DEFAULT_TAG = "kedro-airflow-k8s.group.default"
DATA_FOLDER = "data"  # in the project; the run's volume takes its place
TUNING_FILE = "airflow-k8s-tuning.json"  # at the top of the configuration folder

CHECK_TASK = "check_savepoints"
CREATE_CLUSTER = "create-spark-cluster"
CREATE_VOLUME = "create_pipeline_storage"
DELETE_CLUSTER = "delete-spark-cluster"
DELETE_VOLUME = "delete_pipeline_storage"
FINAL = "final"
FINISH_RUN = "finish_run"
SEED_VOLUME = "data_volume_init"
START_MLFLOW = "start_mlflow_run"
START_OTHER_DAYS = "start_other_days"
WAIT_FOR_TURN = "wait_for_turn"
KEDRO_GROUP = "kedro"  # Airflow's task group around the tasks that run nodes

EMPTY_OPERATOR = "EmptyOperator"
SENSOR_OPERATOR = "ExternalTaskSensor"
AIRFLOW_OPERATORS = (EMPTY_OPERATOR, SENSOR_OPERATOR)  # all others are the plugin's own

FINISHED_XCOM = "kedro_finished"
IDLE_TASKS_XCOM = "idle_tasks"
MLFLOW_RUN_XCOM = "mlflow_run_id"
PVC_XCOM = "pvc_name"
TURN_XCOM = "kedro_turn"

CONF_PREFIX = "kedro_"  # any other key of a run's conf is a Kedro parameter
CONF_CACHE = "kedro_cache"
CONF_CODE = "kedro_code"
CONF_DATES = "kedro_dates"  # also a key of an asset event's `extra`
CONF_JOB = "kedro_job"
CONF_LABELS = "kedro_labels"
CONF_LOAD_VERSIONS = "kedro_load_versions"
CONF_OTHER_DAYS = "kedro_other_days"
CONF_PARAMS = "kedro_params"
CONF_STORE = "kedro_store"
CONF_TO_OUTPUTS = "kedro_to_outputs"
JOB_COMMIT = "commit"  # in CONF_JOB: the commit of the code that CONF_CODE names
JOB_DAG = "dag"  # in CONF_JOB: the version of the DAG file that the run is for

OWN_SCHEME = "kedro://"  # of the assets that have no URL

LABEL_PREFIX = "kedro-airflow-k8s/"
DAG_LABEL = LABEL_PREFIX + "dag"
RUN_LABEL = LABEL_PREFIX + "run"
CLAIM_LABEL = LABEL_PREFIX + "claim"
DAG_ID_LABEL = LABEL_PREFIX + "dag-id"
RUN_ID_LABEL = LABEL_PREFIX + "run-id"

COMMIT_TAG = "commit_sha"
GENERATOR_TAG = "generated_with_kedro_airflow_k8s"
HASH_HEADING = "Content hash: "  # in the DAG's documentation
ZONE_HEADING = "Time zone: "
NODES_HEADING = "Kedro nodes:"  # in a fused task's documentation, before a list of them
OTHER_CODE = "The image's code is not the DAG's"  # in a task's log

CODE_VARIABLE = "KEDRO_SHIPPED_CODE"
COMMIT_VARIABLE = "KEDRO_CONFIG_COMMIT_ID"
MLFLOW_RUN_VARIABLE = "KEDRO_AIRFLOW_K8S_MLFLOW_RUN"
POD_IP_VARIABLE = "KEDRO_POD_IP"
POD_NAME_VARIABLE = "KEDRO_POD_NAME"
POD_NAMESPACE_VARIABLE = "KEDRO_POD_NAMESPACE"
SPARK_VARIABLE = "KEDRO_SPARK"

RUNTIME = "kedro_airflow_k8s.runtime"  # deployed DAGs run these modules, so they can never move
SEEDING = RUNTIME + ".seeding"
SPARK_CONTAINER = RUNTIME + ".spark_container"
SPARK_DRIVER = RUNTIME + ".spark_driver"
SPARK_APPLICATION_FILE = "local:///kedro-airflow-k8s/driver.py"  # SPARK_CONTAINER replaces it
SPARK_IMAGE_PROPERTY = "spark.kubernetes.container.image"
PULL_POLICY_PROPERTY = "spark.kubernetes.container.image.pullPolicy"
TASK_ARGUMENT = "KEDRO_TASK_ARGUMENT"  # in a custom factory's job, it stands for the run's values
JOB_PAYLOAD = "payload"  # the keys of those values
JOB_ENVIRONMENT = "environment"
NAME_HASH_LENGTH = 8

EMR_STARTING = ("STARTING", "BOOTSTRAPPING")
EMR_READY = ("RUNNING", "WAITING")


def digest(value: object, length: int = 8) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def escape_dollars(text: str) -> str:
    """The same JSON with no `$`, which Kubernetes would expand in an argument or a variable."""
    return text.replace("$", "\\u0024")


def plan_part(content_hash: str) -> str:
    """The part of a DAG's hash that no edit changes unless it changes a task or a setting."""
    return content_hash.partition(".")[0]


def code_part(content_hash: str) -> str:
    """With shipped code, the start of its archive's hash. A DAG of 1.0 has none."""
    return content_hash.partition(".")[2].partition(".")[0]


def is_of_release_one(content_hash: str) -> bool:
    return "." not in content_hash


def store_folder(name: str, *owners: str) -> str:
    """The folder of a DAG in the store, or with the DAG's id as `owners`, that of a run."""
    return f"{re.sub('[^A-Za-z0-9]+', '-', name)[:60]}-{digest([*owners, name], 12)}"


def google_label(text: str) -> str:
    """The text as Google Cloud allows it in a label's key or value."""
    return re.sub("[^a-z0-9_-]", "-", text.lower())[:63].strip("-_")


def nodes_digest(signatures: Iterable[str]) -> str:
    return digest(sorted(signatures), 12)


def wiring_label(node: str, inputs: Iterable[str], outputs: Iterable[str]) -> str:
    """A text that changes when the node reads or writes other datasets."""
    datasets = sorted({name for name in inputs if not is_parameter(name)})
    return f"{node} {datasets} {sorted(outputs)}"


def name_hashes(names: Iterable[str]) -> str:
    """A set of names in a few characters each, for `not_among`."""
    return "".join(sorted(digest(name, NAME_HASH_LENGTH) for name in names))


def not_among(names: Iterable[str], hashes: str) -> list[str]:
    known = {hashes[i : i + NAME_HASH_LENGTH] for i in range(0, len(hashes), NAME_HASH_LENGTH)}
    return [name for name in names if digest(name, NAME_HASH_LENGTH) not in known]


def is_parameter(dataset: str) -> bool:
    return dataset == "parameters" or dataset.startswith("params:")


def base_name(dataset: str) -> str:
    """The name without its transcoding suffix, which is what joins two nodes."""
    return dataset.partition("@")[0]
