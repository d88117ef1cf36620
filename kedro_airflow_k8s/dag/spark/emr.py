"""`emr`: each task is a step on an Amazon EMR cluster."""

from typing import Any

from kedro_airflow_k8s.config.files import deep_merge
from kedro_airflow_k8s.config.spark import Spark
from kedro_airflow_k8s.config.spark_emr import Emr
from kedro_airflow_k8s.dag.blueprint import present
from kedro_airflow_k8s.dag.spark.artifacts import add_artifacts
from kedro_airflow_k8s.dag.spark.backend import SparkOperators, SparkWork
from kedro_airflow_k8s.dag.spark.cloud import add_cluster, create_call, delete_call, job_call
from kedro_airflow_k8s.errors import PluginError

# Of a step's 10,240 characters, the rest is for its name and the order.
_MAX_COMMAND = 6000


def operators(work: SparkWork) -> SparkOperators:
    spark = work.spark
    uploaded = add_artifacts(work)
    add_cluster(
        work,
        work.blueprint.use(".emr", "EmrCluster"),
        connection={"aws_conn_id": spark.conn_id or "aws_default", "region_name": spark.region},
        request=None if spark.existing_cluster else _request(spark, uploaded.init_script),
        upload_options=spark.upload_options,
    )
    jobs = {
        task.id: job_call(
            work, task, "KedroEmrStepOperator", command=_command(spark, uploaded.launchers[task.id])
        )
        for task in work.tasks
    }
    if spark.existing_cluster:
        return SparkOperators(jobs)
    return SparkOperators(
        jobs,
        create_call("KedroEmrCreateOperator", emr_conn_id=None),
        delete_call("KedroEmrTerminateOperator", job_flow_id=""),
    )


def _command(spark: Spark, launcher: str) -> list[str]:
    # In client mode, what the nodes print is in the step's own log.
    conf = [part for key, value in spark.conf.items() for part in ("--conf", f"{key}={value}")]
    command = ["spark-submit", "--deploy-mode", "client", *conf, launcher]
    if sum(map(len, command)) > _MAX_COMMAND:
        raise PluginError(
            "run_config.spark.conf is too long for an EMR step. Move properties to the "
            "`spark-defaults` classification in `spark.emr.configurations`."
        )
    return command


def _request(spark: Spark, init_script: str) -> dict[str, Any]:
    """The arguments of RunJobFlow, but for the run's name and tags."""
    emr, extra = spark.emr, spark.pass_through
    _check(extra)
    own_machines = {"InstanceFleets", "MasterInstanceType"} & extra.get("Instances", {}).keys()
    instances = {
        "InstanceGroups": None if own_machines else _groups(emr),
        "KeepJobFlowAliveWhenNoSteps": True,
        "TerminationProtected": False,
        "Ec2SubnetId": emr.subnet,
        "EmrManagedMasterSecurityGroup": emr.primary_security_group,
        "EmrManagedSlaveSecurityGroup": emr.core_security_group,
        "ServiceAccessSecurityGroup": emr.service_security_group,
        "AdditionalMasterSecurityGroups": emr.security_groups,
        "AdditionalSlaveSecurityGroups": emr.security_groups,
    }
    request = {
        "ReleaseLabel": emr.release,
        "Applications": [{"Name": "Hadoop"}, {"Name": "Spark"}],
        "ServiceRole": emr.service_role,
        "JobFlowRole": emr.instance_role,
        "LogUri": emr.log_uri or f"{spark.required('artifacts_path').rstrip('/')}/logs/",
        "Instances": present(instances),
        "Configurations": [_with_text_properties(each) for each in emr.configurations],
        "AutoTerminationPolicy": {"IdleTimeout": int(spark.idle_timeout.total_seconds())},
        "VisibleToAllUsers": True,
    }
    install = {"Name": "Install the Kedro project", "ScriptBootstrapAction": {"Path": init_script}}
    actions = {"BootstrapActions": [*extra.get("BootstrapActions", []), install]}
    return dict(deep_merge(present(request), extra | actions))


def _groups(emr: Emr) -> list[dict[str, Any]]:
    shared = {"InstanceType": emr.instance_type, "Market": emr.market.upper()}
    return [
        present({"InstanceRole": role, "InstanceCount": count, **shared, "BidPrice": emr.bid_price})
        for role, count in (("MASTER", 1), ("CORE", emr.instance_count - 1))
        if count
    ]


def _with_text_properties(configuration: dict[str, Any]) -> dict[str, Any]:
    """YAML makes numbers and booleans of values that EMR takes only as text."""
    written = dict(configuration)
    if isinstance(properties := written.get("Properties"), dict):
        written["Properties"] = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in properties.items()
        }
    if isinstance(inner := written.get("Configurations"), list):
        written["Configurations"] = [
            _with_text_properties(each) if isinstance(each, dict) else each for each in inner
        ]
    return written


def _check(extra: dict[str, Any]) -> None:
    where = "run_config.spark.cluster_config"
    for key, kind in (("Instances", dict), ("BootstrapActions", list), ("Tags", list)):
        if not isinstance(extra.get(key, kind()), kind):
            what = "a list" if kind is list else "keys and values"
            raise PluginError(f"{where}.{key}: expected {what}, as in EMR's RunJobFlow.")
    for key in extra:
        if not key[:1].isupper():
            raise PluginError(
                f"{where}.{key}: not a field of EMR's RunJobFlow, which are spelled like "
                "`StepConcurrencyLevel`. The plugin's own keys go under `spark.emr`."
            )
    if "Name" in extra:
        raise PluginError(f"{where}.Name: a run finds its cluster by name. Use `cluster_name`.")
    instances = extra.get("Instances", {})
    if (
        instances.get("TerminationProtected")
        or instances.get("KeepJobFlowAliveWhenNoSteps") is False
    ):
        raise PluginError(
            f"{where}.Instances: the cluster must wait for its steps, and the run must be able to "
            "end it. Remove `KeepJobFlowAliveWhenNoSteps` and `TerminationProtected`."
        )
