"""`runs report`."""

import json

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import (
    chosen_format,
    file_option,
    project_options,
    which_dag_option,
)
from kedro_airflow_k8s.cli.output import columns, json_option, notice, say
from kedro_airflow_k8s.cli.which_run import job_of, whole_record
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.local.last_run import read_last_run
from kedro_airflow_k8s.record.run import DONE
from kedro_airflow_k8s.remote.run_data import start_of
from kedro_airflow_k8s.remote.upload import write_file
from kedro_airflow_k8s.views.pages import plan_svg
from kedro_airflow_k8s.views.report import COLUMNS, VIZ_FILE, Report


@click.command()
@click.argument("run_id", required=False)
@click.option("--local", is_flag=True, help="Report on the latest `run-local`.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "html", "viz"]),
    default="text",
    show_default=True,
    help=f"`html` is one offline page. `viz` writes {VIZ_FILE} for Kedro-Viz.",
)
@json_option
@file_option
@which_dag_option
@project_options
@click.pass_obj
def report(
    invocation: Invocation,
    run_id: str | None,
    local: bool,
    form: str,
    as_json: bool,
    output: str | None,
    dag_name: str | None,
) -> None:
    """Show each node's time, CPU, peak memory and data. By default, the newest run's."""
    form = chosen_format(form, as_json)
    if local and (run_id or dag_name):
        raise click.UsageError("--local takes no run and no --dag-name.")
    found = _local(invocation) if local else _remote(invocation, dag_name, run_id)
    start, project = found.record.start, invocation.compiler.project
    pipeline = start.pipeline if start else invocation.pipeline
    if form == "text":
        heading = f"Run '{found.run_id}': {found.state}\n"
        text = "\n".join([heading, *columns(COLUMNS, found.rows()), *found.restarts])
    elif form == "json":
        text = json.dumps(found.fields(), indent=2)
    elif form == "html":
        text = found.page(_picture(invocation, pipeline))
    else:
        nodes = {node.name: node for each in project.pipelines.values() for node in each.nodes}
        text = json.dumps(list(found.viz_events(nodes)), indent=2)
        output = output or str(project.path / VIZ_FILE)
    if output:
        write_file(output, f"{text}\n".encode(errors="replace"))
        notice(f"Wrote {output}")
    else:
        say(text)


def _local(invocation: Invocation) -> Report:
    record = read_last_run(invocation.compiler.project.path, invocation.pipeline)
    ends = (task.latest.get("task_end") for task in record.tasks.values())
    is_whole = all(node.state in (*DONE, "not needed") for node in record.nodes.values())
    is_whole &= all(end and end.outcome == "succeeded" for end in ends)
    return Report("run-local", "success" if is_whole else "failed", record)


def _remote(invocation: Invocation, dag_name: str | None, run_id: str | None) -> Report:
    status = job_of(invocation, dag_name, run_id).status()
    record = whole_record(invocation, status)
    start_of(status.run, record)
    return Report(status.run.run_id, status.run.state, record)


def _picture(invocation: Invocation, pipeline: str) -> str:
    try:
        plan, config = invocation.compiler.preview(pipeline, on_cluster=False)
        return plan_svg(plan, config.run_config)
    except PluginError as error:
        notice(f"The page has no picture of the plan. {error}")
        return ""
