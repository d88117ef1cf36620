"""The ids, labels and keys that the plugin's parts share."""

import re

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

EMR_STARTING = ("STARTING", "BOOTSTRAPPING")
EMR_READY = ("RUNNING", "WAITING")


def escape_dollars(text: str) -> str:
    """The same JSON with no `$`, which Kubernetes would expand in an argument or a variable."""
    return text.replace("$", "\\u0024")


def google_label(text: str) -> str:
    """The text as Google Cloud allows it in a label's key or value."""
    return re.sub("[^a-z0-9_-]", "-", text.lower())[:63].strip("-_")


def is_parameter(dataset: str) -> bool:
    return dataset == "parameters" or dataset.startswith("params:")


def base_name(dataset: str) -> str:
    """The name without its transcoding suffix, which is what joins two nodes."""
    return dataset.partition("@")[0]
