"""`runs fetch` and `runs replay`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import (
    context_option,
    params_option,
    project_options,
    which_dag_option,
)
from kedro_airflow_k8s.cli.output import notice, say
from kedro_airflow_k8s.cli.which_run import job_of, whole_record
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import PluginError, raise_together, some, suggest
from kedro_airflow_k8s.local.replay import edited_parameters, load_inputs, replay
from kedro_airflow_k8s.record.events import DatasetUse
from kedro_airflow_k8s.record.run import NodeRecord
from kedro_airflow_k8s.remote.going_back import edited_nodes
from kedro_airflow_k8s.remote.job import PipelineJob
from kedro_airflow_k8s.remote.run_catalog import RunCatalog, gone
from kedro_airflow_k8s.remote.run_data import RunData, reporting, start_of
from kedro_airflow_k8s.remote.run_files import Advance
from kedro_airflow_k8s.runtime.task_files import result_name


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN_ID] [DATASET]...")
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to copy to.",
)
@which_dag_option
@context_option
@project_options
@click.pass_obj
def fetch(
    invocation: Invocation,
    names: tuple[str, ...],
    output: Path,
    dag_name: str | None,
    context: str | None,
) -> None:
    """Copy the local files that a run wrote. By default, all of the newest successful run's."""
    dag = invocation.dag_id(dag_name)
    is_run = bool(names and invocation.connection.api.run(dag, names[0]))
    job = job_of(invocation, dag, names[0] if is_run else None, "success")
    with _data_of(invocation, job, context) as data:
        wanted = _results(data, [base_name(name) for name in names[is_run:]], is_run)
        notice(f"From the run '{job.job_id}':")
        missing = []
        for name, use in wanted.items():
            files = data.result(name, use, lambda path: output / result_name(path))
            missing += [] if files else [str(gone(name, data))]
            for file in files:
                say(str(file))
    raise_together("Some results cannot be fetched", missing)


@click.command("replay")
@click.argument("run_id", required=False)
@click.option("--node", "name", help="The node to run. [default: the one that failed]")
@click.option("--pdb", "with_pdb", is_flag=True, help="Start the debugger where the node raises.")
@params_option
@which_dag_option
@context_option
@project_options
@click.pass_obj
def replay_node(
    invocation: Invocation,
    run_id: str | None,
    name: str | None,
    with_pdb: bool,
    params: dict[str, object],
    dag_name: str | None,
    context: str | None,
) -> None:
    """Run one node here, with a run's inputs and parameters. By default, the newest run's."""
    job, project = job_of(invocation, dag_name, run_id), invocation.compiler.project
    with _data_of(invocation, job, context) as data:
        record = data.record
        recorded = _recorded_node(data, name)
        name, start = recorded.name, start_of(data.run, record, recorded.task)
        node = _own_node(data, start.pipeline, name)
        scratch = Path(tempfile.mkdtemp(prefix="kedro-replay-"))
        catalog = RunCatalog(data, start, scratch, params, notice)
        try:
            inputs = load_inputs(node, recorded, catalog)
        except BaseException:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
    notice(f"Replaying '{name}' of the run '{job.job_id}' with this folder's code, in {scratch}.")
    if edited := set(edited_nodes(record, project)) - {name}:
        notice(f"Its inputs are as the run made them, before the edits to {some(edited)}.")
    if edited_here := edited_parameters(recorded, inputs):
        notice(
            f"The run had other values of {some(edited_here)}. To replay it as it was, check out "
            "its configuration, or give those values with --params."
        )
    if not replay(node, inputs, catalog.folder, scratch / "outputs", with_pdb, say):
        raise PluginError(
            f"The node '{name}' failed here." + ("" if with_pdb else " Add --pdb to look around.")
        )
    say(f"The node '{name}' succeeded here.")


def _results(data: RunData, names: list[str], is_named: bool) -> dict[str, DatasetUse]:
    """The named local datasets, or all. Unless the run `is_named`, a name may be a run's id."""
    outputs = {base_name(name): use for name, use in data.record.outputs.items()}
    local, run = {name: use for name, use in outputs.items() if use.path}, data.run
    elsewhere = "Read a dataset in shared storage with PipelineJob.load, or where the catalog says."
    for name in names:
        if name not in outputs:
            nor = "" if is_named else f"The DAG '{run.dag_id}' has no run '{name}'. "
            raise PluginError(
                f"{nor}The run '{run.run_id}' wrote no '{name}'. {suggest(name, local)}"
            )
        if outputs[name].place == "memory":
            raise PluginError(f"'{name}' is only in memory. To keep it, add it to the catalog.")
        if name not in local:
            raise PluginError(f"'{name}' is not a local file. {elsewhere}")
    if not local:
        raise PluginError(f"The run '{run.run_id}' wrote no local files. {elsewhere}")
    return {name: local[name] for name in names or local}


def _recorded_node(data: RunData, name: str | None) -> NodeRecord:
    nodes, run = data.record.nodes, f"The run '{data.run.run_id}'"
    failed = (node.name for node in nodes.values() if node.state in ("failed", "interrupted"))
    if not (name := name or next(failed, None)):
        raise PluginError(f"{run} has no node that failed. Name one with --node.")
    if name not in nodes:
        raise PluginError(f"{run} has not reached a node '{name}'. {suggest(name, nodes)}")
    return nodes[name]


def _own_node(data: RunData, pipeline_name: str, name: str) -> Node:
    """The node as this folder has it."""
    pipeline = data.project.pipelines.get(pipeline_name, Pipeline([]))
    if not (node := next((each for each in pipeline.nodes if each.name == name), None)):
        raise PluginError(
            f"The project here has no node '{name}' in '{pipeline_name}'. Check out the run's code."
        )
    written = set(map(base_name, pipeline.all_outputs()))
    made = set(map(base_name, data.record.outputs))
    if unmade := [each for each in node.inputs if base_name(each) in written - made]:
        raise PluginError(
            f"The run did not write {some(unmade)}, which '{name}' reads. Replay an earlier node."
        )
    return node


def _data_of(invocation: Invocation, job: PipelineJob, context: str | None) -> RunData:
    status = job.status()
    record = whole_record(invocation, status)
    settings = invocation.compiler.config(start_of(status.run, record).pipeline).run_config
    progress = _with_a_bar if sys.stderr.isatty() else reporting(notice)
    return RunData(status.run, record, invocation.compiler.project, settings, progress, context)


@contextmanager
def _with_a_bar(title: str, size: int) -> Iterator[Advance]:
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(escape(title), total=size))
