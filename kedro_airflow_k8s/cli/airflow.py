"""The Airflow, and the DAG on it, that a command means."""

from typing import TYPE_CHECKING

import click

from kedro_airflow_k8s.cli.invocation import Invocation

if TYPE_CHECKING:
    from kedro_airflow_k8s.remote.api import AirflowApi
    from kedro_airflow_k8s.remote.connection import AirflowConnection

which_dag_option = click.option("-d", "--dag-name", help="The DAG. [default: the pipeline's]")


def connection_of(invocation: Invocation) -> "AirflowConnection":
    # `--help` should not wait for an HTTP library.
    from kedro_airflow_k8s.remote.connection import connect

    return connect(invocation.compiler.project, invocation.config)


def api_of(invocation: Invocation) -> "AirflowApi":
    return connection_of(invocation).api


def dag_of(invocation: Invocation, dag_name: str | None) -> str:
    from kedro_airflow_k8s.compiler import dag_id

    return dag_name or dag_id(invocation.config)
