"""`schema`."""

import click

from kedro_airflow_k8s.cli.options import file_option
from kedro_airflow_k8s.cli.output import say
from kedro_airflow_k8s.config.schema import schema_text
from kedro_airflow_k8s.remote.upload import write_file


@click.command("schema")
@file_option
def schema(output: str | None) -> None:
    """Print the JSON Schema of airflow-k8s.yaml, for editors."""
    if output:
        write_file(output, schema_text().encode())
    else:
        say(schema_text().rstrip())
