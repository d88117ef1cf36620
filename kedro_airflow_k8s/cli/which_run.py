"""Finds the run that a `runs` command means, and its record."""

from functools import partial

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.output import notice
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.job import JobStatus, PipelineJob
from kedro_airflow_k8s.remote.recording import RecordReader
from kedro_airflow_k8s.remote.run_data import copied_events


def job_of(
    invocation: Invocation, dag_name: str | None, run_id: str | None, state: str | None = None
) -> PipelineJob:
    """The named run, or else the newest that is in this state."""
    connection, dag = invocation.connection, invocation.dag_id(dag_name)
    if run_id is None:
        if not (newest := PipelineJob.list(dag, state=state, limit=1, connection=connection)):
            which = (
                f"no run in the state {state}. Name one"
                if state
                else "no runs. Start one with `runs start`"
            )
            raise PluginError(f"The DAG '{dag}' has {which}.")
        run_id = newest[0].job_id
    return PipelineJob.get(dag, run_id, connection=connection, report=notice)


def whole_record(invocation: Invocation, status: JobStatus) -> RunRecord:
    project, settings = invocation.compiler.project, invocation.config.run_config
    copies = partial(copied_events, status.run, project, settings)
    return RecordReader(invocation.connection.api, copies).read(status.tasks)
