"""`plan`."""

import click

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.options import (
    chosen_format,
    file_option,
    params_option,
    project_options,
    strict_option,
)
from kedro_airflow_k8s.cli.output import json_option, say, warn
from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.upload import dag_file_url, read_file, without_login, write_file
from kedro_airflow_k8s.views.deployed import read_deployed
from kedro_airflow_k8s.views.diff import describe_changes
from kedro_airflow_k8s.views.formats import FORMATS


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS)),
    default="text",
    show_default=True,
    help="`json` is for programs. `mermaid`, `svg` and `html` are pictures.",
)
@json_option
@file_option
@click.option(
    "--diff",
    "against",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Say what differs from the deployed DAG in `output`, or from this DAG file or folder.",
)
@click.option("-i", "--image", help="With --diff: the image that you would deploy.")
@click.option("-d", "--dag-name", help="With --diff: the DAG's id and file name.")
@params_option
@strict_option
@project_options
@click.pass_obj
def plan(
    invocation: Invocation,
    form: str,
    as_json: bool,
    output: str | None,
    against: str | None,
    image: str | None,
    dag_name: str | None,
    params: dict[str, object],
    strict: bool,
) -> None:
    """Show the tasks, their nodes, and the data that passes between them."""
    invocation.params, form = params, chosen_format(form, as_json)
    if against is not None:
        if form != "text":
            raise click.UsageError("--diff prints only text. Leave out --format and --json.")
        text = _differences(invocation.compile(flags(image, dag_name), strict), against)
    elif image or dag_name:
        raise click.UsageError("--image and --dag-name change no plan. Use them with --diff.")
    else:
        planned, config = invocation.compiler.preview(invocation.pipeline)
        # The other formats hold the warnings themselves.
        if strict or form in ("mermaid", "svg"):
            warn(planned.warnings, strict)
        text = FORMATS[form](planned, config.run_config)
    if output:
        write_file(output, (text + "\n").encode())
    else:
        say(text)


def _differences(dag: Compiled, against: str) -> str:
    folder = against or dag.config.required("output", "a file to --diff")
    url = against if against.endswith(".py") else dag_file_url(folder, dag.text.header.dag_id)
    shown, deployed = without_login(url), read_file(url)
    if deployed is None:
        if against:
            raise PluginError(f"{shown} does not exist. Give --diff a compiled DAG, or its folder.")
        return f"{shown} is not deployed yet. It would have {len(dag.workflow.tasks)} tasks."
    try:
        old = read_deployed(deployed.decode(errors="replace"))
    except PluginError as error:
        raise PluginError(f"{shown}: {error}") from None
    changes = describe_changes(old, dag.workflow, dag.text.support)
    return (
        "\n".join([f"Compared with {shown}:", *changes]) if changes else f"{shown} is up to date."
    )
