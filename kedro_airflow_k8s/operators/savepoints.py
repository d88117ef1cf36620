"""Savepoints: one pod finds out which tasks have work, and the others start no pod."""

from dataclasses import replace

from kedro_airflow_k8s.contract.features import Caching
from kedro_airflow_k8s.contract.names import (
    CHECK_TASK,
    CONF_CACHE,
    CONF_TO_OUTPUTS,
    CREATE_CLUSTER,
    DELETE_CLUSTER,
    IDLE_TASKS_XCOM,
)
from kedro_airflow_k8s.contract.payload import CheckSpec, RunSpec
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.task_pods import set_up_check
from kedro_airflow_k8s.operators.compat import AirflowFailException, Context
from kedro_airflow_k8s.operators.pod import KedroPodOperator
from kedro_airflow_k8s.operators.project import Extension
from kedro_airflow_k8s.operators.this_run import run_conf


class Savepoints(Extension[Caching]):
    """Lets a task skip its pod or job when the check found that it has no work."""

    def is_on(self, context: Context) -> bool:
        chosen = run_conf(context).get(CONF_CACHE)
        return self.settings.enabled if chosen is None else bool(chosen)

    def needs_check(self, context: Context) -> bool:
        return self.is_on(context) or bool(run_conf(context).get(CONF_TO_OUTPUTS))

    def has_work(self, task_id: str, context: Context) -> bool:
        if not self.needs_check(context):
            return task_id != CHECK_TASK
        idle = context["ti"].xcom_pull(task_ids=CHECK_TASK, key=IDLE_TASKS_XCOM) or ()
        if task_id in idle:
            context["task"].log.info("Nothing to do. The log of %s says why.", CHECK_TASK)
        return task_id not in idle

    def edit_run(self, run: RunSpec, task_id: str, context: Context) -> RunSpec:
        return replace(run, cache=self.is_on(context), checked=self.needs_check(context))


class CheckSavepointsOperator(KedroPodOperator):
    """Runs the pod that decides which tasks have work, and passes its answer on as an XCom.

    The pod answers in its termination message, which needs neither a sidecar nor exec rights.
    """

    @property
    def check(self) -> CheckSpec:
        spec = self.project.workflow.spec_of(self.task_id)
        assert isinstance(spec, CheckSpec)
        return spec

    def execute(self, context: Context) -> None:
        if not self.project.has_work(self.task_id, context):
            self.log.info("Savepoints are off for this run.")
            return
        super().execute(context)
        busy = self.check.busy_tasks(self.termination_message())
        idle = self.check.checks.keys() - busy
        if idle.issuperset(self.project.extension(Savepoints).settings.spark_tasks):
            idle |= {CREATE_CLUSTER, DELETE_CLUSTER}
        context["ti"].xcom_push(key=IDLE_TASKS_XCOM, value=sorted(idle))

    def termination_message(self) -> str:
        for status in self.remote_pod.status.container_statuses:
            if status.name == self.base_container_name and status.state.terminated.message:
                return str(status.state.terminated.message)
        raise AirflowFailException(
            f"The pod left no termination message in {self.check.verdict}. Let it write there, "
            f"or run with {CONF_CACHE} set to false."
        )

    def manifest_for(self, context: Context) -> Manifest:
        pod = super().manifest_for(context)
        set_up_check(pod, self.project.payload(self.task_id, context))
        return pod
