"""`plan`."""

import json

import click

from kedro_airflow_k8s.cli.invocation import Invocation, project_options, strict_option
from kedro_airflow_k8s.cli.output import say, warn
from kedro_airflow_k8s.remote.upload import write_file
from kedro_airflow_k8s.views.data import plan_data
from kedro_airflow_k8s.views.text import plan_text


@click.command()
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option("-o", "--output", help="A file to write, in place of standard output.")
@strict_option
@project_options
@click.pass_obj
def plan(invocation: Invocation, form: str, output: str | None, strict: bool) -> None:
    """Show the tasks, their nodes, and the data that passes between them."""
    planned, _ = invocation.compiler.preview(invocation.pipeline)
    if strict:
        warn(planned.warnings, strict)
    text = plan_text(planned) if form == "text" else json.dumps(plan_data(planned), indent=2)
    if output:
        write_file(output, (text + "\n").encode())
    else:
        say(text)
