"""The check for savepoints, which comes before the pipeline's tasks."""

import posixpath
import re
from collections.abc import Mapping

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.features import Caching
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import (
    CHECK_TASK,
    CONF_CACHE,
    CONF_TO_OUTPUTS,
    DEFAULT_PROFILE,
    WAIT_FOR_TURN,
)
from kedro_airflow_k8s.contract.payload import CheckedTask, CheckSpec
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.workflow import KedroTask
from kedro_airflow_k8s.planning.classify import Placement
from kedro_airflow_k8s.planning.plan import Plan, Task
from kedro_airflow_k8s.workflow.parameters import form_field
from kedro_airflow_k8s.workflow.part import Inputs, Part, SparkJobs, without_empty
from kedro_airflow_k8s.workflow.pods import image_of, make_pod, pod_key, pod_part

_ENV = "the profile's env"
_SPARK_CAPACITY = re.compile(
    r"spark\.(dynamicAllocation\.|kubernetes\.|ui\.|(driver|executor)\.(cores|instances|memory))"
)


def check_savepoints(inputs: Inputs, work: Part, spark: SparkJobs) -> Part:
    """The task that checks for savepoints, if they are set up. `work` has the pipeline's tasks."""
    plan, settings = inputs.plan, inputs.settings
    if not settings.caching.url:
        return Part()
    default, enabled = Placement(DEFAULT_PROFILE, DEFAULT_PROFILE), settings.caching.enabled
    placement = default if settings.image else plan.tasks[0].group.placement
    spec = CheckSpec(
        # As a Spark task it has all of the project's hooks, though it lets none start a JVM.
        spark=True,
        volume=settings.volume.mount_path if plan.volume.mounts else None,
        sweeps=True,
        checks={
            task.id: _checked_task(task, placement, inputs, work, spark) for task in plan.tasks
        },
        packed=dict(spark.packed),
        check_variables=list(settings.env_vars),
    )
    check = KedroTask(
        "CheckSavepointsOperator",
        (WAIT_FOR_TURN,) if any(WAIT_FOR_TURN in t.upstream for t in work.tasks.values()) else (),
        group=None,
        # The operator reads the pod's answer after the pod has ended.
        arguments={"deferrable": False},
        pod=(key := pod_key(placement)),
        spec=spec,
        seeds_volume=bool(plan.volume.mounts) and not settings.volume.skip_init,
    )
    hint = f"Run only what changed. Leave empty for the DAG's setting, which is {enabled}."
    form = {
        CONF_CACHE: form_field(bool, hint),
        CONF_TO_OUTPUTS: form_field(list, "Run only what these datasets need."),
    }
    spark_tasks = tuple(task.id for task in plan.tasks if task.kind == "pyspark")
    caching = Caching(enabled=enabled, spark_tasks=spark_tasks)
    own = Part({CHECK_TASK: check}, form=form, features=(caching,))
    return own | pod_part(key, make_pod(placement, settings), placement, settings)


def local_check(inputs: Inputs) -> CheckSpec:
    """The check of a run on this machine, where tasks differ only in their profile's `env`."""
    checks = {}
    for task in inputs.plan.tasks:
        env = inputs.settings.profiles[task.group.placement.profile].env
        checks[task.id] = CheckedTask(inputs.specs[task.id].nodes, ingredients=_hashed({_ENV: env}))
    return CheckSpec(spark=True, checks=checks, check_variables=list(inputs.settings.env_vars))


def _hashed(surroundings: Mapping[str, object]) -> dict[str, str]:
    return {label: digest(value, 32) for label, value in without_empty(surroundings).items()}


def _checked_task(
    task: Task, check: Placement, inputs: Inputs, work: Part, spark: SparkJobs
) -> CheckedTask:
    """Describes where the task runs, as far as the check cannot see that from its own pod."""
    settings, spec, placement = inputs.settings, inputs.specs[task.id], task.group.placement
    profile = settings.profiles[placement.profile]
    template = settings.kubernetes_pod_templates.get(placement.template)
    surroundings = {
        _ENV: profile.env,
        "the profile's unchecked pod fields": profile.unchecked_pod_fields,
        "the profile's unchecked operator arguments": profile.unchecked_operator_args,
        "the pod template": template and template.template,
        "the Spark configuration": _spark_settings(settings),
        "the Spark cluster": spark.set_up if spec.remote else None,
    }
    job = work.tasks[task.id]
    image = work.pods[job.pod].image if isinstance(job, KedroTask) and job.pod else None
    return CheckedTask(
        nodes=spec.nodes,
        remote=spec.remote,
        image=None if image == image_of(check, settings) else image,
        ingredients=_hashed(surroundings),
        refusals=_on_other_volumes(task, check, inputs.plan, settings),
    )


def _spark_settings(settings: RunConfig) -> dict[str, object]:
    """The Spark settings that can change a result. Any node may come to run beside Spark."""
    spark, cluster = settings.spark, settings.spark.kubernetes
    conf = {key: value for key, value in spark.given_conf.items() if not _SPARK_CAPACITY.match(key)}
    more = {"env": cluster.env_vars, "jars": cluster.jars, "packages": cluster.packages}
    return without_empty({**conf, **more})


def _on_other_volumes(
    task: Task, check: Placement, plan: Plan, settings: RunConfig
) -> dict[str, str]:
    """The nodes with files on a volume that the check does not have, each with that reason."""

    def mounts(placement: Placement) -> list[tuple[Manifest, Manifest | None]]:
        profile = settings.profiles[placement.profile]
        volumes = {volume.get("name"): volume for volume in profile.volumes}
        return [(mount, volumes.get(mount.get("name"))) for mount in profile.volume_mounts]

    own = [mount for mount in mounts(task.group.placement) if mount not in mounts(check)]
    folders = tuple(str(mount.get("mountPath")).rstrip("/") + "/" for mount, _ in own)
    project = settings.volume.mount_path.rpartition("/")[0]
    return {
        node.name: f"dataset {name} is on a volume that only its own profile mounts"
        for node in task.group.nodes
        for name in (*node.inputs, *node.outputs)
        if name in plan.datasets and (dataset := plan.datasets[name]).local
        if f"{posixpath.join(project, dataset.path or '')}/".startswith(folders)
    }
