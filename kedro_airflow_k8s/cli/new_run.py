"""What `run-once` and `runs start` share: the options of a new run, and its job."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import date
from functools import wraps
from typing import Any

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import (
    cache_option,
    date_option,
    load_versions_option,
    params_option,
    to_outputs_option,
    unpause_option,
    wait_option,
)
from kedro_airflow_k8s.cli.output import json_option, notice, say
from kedro_airflow_k8s.cli.run_checks import check_run_options
from kedro_airflow_k8s.cli.run_display import conclude
from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.contract.names import CHECK_TASK
from kedro_airflow_k8s.contract.workflow import KedroTask, Workflow
from kedro_airflow_k8s.remote.deployment import DagFile
from kedro_airflow_k8s.remote.job import PipelineJob


@dataclass(frozen=True)
class NewRun:
    """The values of `new_run_options`."""

    minutes: float
    params: dict[str, object]
    cache: bool | None
    to_outputs: list[str]
    day: date | None
    load_versions: dict[str, str]
    labels: dict[str, str]
    run_id: str | None
    unpause: bool
    as_json: bool

    def job(
        self,
        invocation: Invocation,
        display_name: str,
        file: DagFile | None = None,
        dag_id: str | None = None,
    ) -> PipelineJob:
        return PipelineJob(
            display_name,
            file,
            dag_id=dag_id,
            job_id=self.run_id,
            parameter_values=self.params,
            labels=self.labels,
            enable_caching=self.cache,
            to_outputs=self.to_outputs,
            date=self.day,
            load_versions=self.load_versions,
            connection=invocation.connection,
            report=notice,
        )

    def check(self, dag: Compiled) -> None:
        settings = dag.config.run_config
        check_run_options(dag.plan, settings, self.cache, self.to_outputs, self.load_versions)

    def follow(self, invocation: Invocation, job: PipelineJob, dag: Workflow | None) -> None:
        """Say that the job has started, and watch it if that was asked for."""
        (notice if self.as_json else say)(f"Started the run '{job.job_id}': {job.url}")
        conclude(
            invocation, job, self.minutes, self.as_json, _one_for_each_image(dag) if dag else ()
        )


def _one_for_each_image(dag: Workflow) -> list[str]:
    """Tasks whose logs show if an image has other code. A task with no work has no such log."""
    if dag.project.code and dag.project.code.archive:
        return []
    tasks = reversed([(k, t) for k, t in dag.tasks.items() if isinstance(t, KedroTask) and t.pod])
    return [CHECK_TASK, *{dag.pods[task.pod or ""].image: k for k, task in tasks}.values()]


def _labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"{wrong[0]!r} has no `=`. Write key=value.")
    return dict(pair.split("=", 1) for pair in given)


def new_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of a new run. The command gets them as one argument, `run`."""

    @wait_option
    @params_option
    @cache_option
    @to_outputs_option
    @date_option
    @load_versions_option
    @click.option(
        "--label", "labels", multiple=True, callback=_labels, help="key=value, for the run's pods."
    )
    @click.option("--run-id", help="The run's id. [default: a name and a timestamp]")
    @unpause_option
    @json_option
    @wraps(command)
    def gathered(**given: Any) -> None:
        run = NewRun(**{each.name: given.pop(each.name) for each in fields(NewRun)})
        command(run=run, **given)

    return gathered
