"""`tune`."""

import os
from collections.abc import Mapping

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import project_options, which_dag_option
from kedro_airflow_k8s.cli.output import say, warn
from kedro_airflow_k8s.config.tuning import NodeFacts, Tuning, tuning_text
from kedro_airflow_k8s.contract.names import TUNING_FILE
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.local.last_run import read_last_run
from kedro_airflow_k8s.record.run import RunRecord
from kedro_airflow_k8s.remote.upload import write_file
from kedro_airflow_k8s.tuner.learning import facts_of, updated
from kedro_airflow_k8s.tuner.measuring import AirflowTimes
from kedro_airflow_k8s.tuner.plans import moved_nodes, node_keys, replanned, tuned
from kedro_airflow_k8s.views.tuning import memory_advice, moves_in_words, time_before_and_after


@click.command()
@click.argument("run_id", required=False)
@which_dag_option
@project_options
@click.pass_obj
def tune(invocation: Invocation, run_id: str | None, dag_name: str | None) -> None:
    """Group and size tasks from a run, in a file to commit. By default, from `run-local`."""
    compiler = invocation.compiler
    project, before = compiler.project, compiler.tuning
    if os.path.isfile(project.conf_source):
        raise PluginError(
            f"The configuration {project.relative_conf_source} is an archive, which `tune` cannot "
            "write to. Give --conf-source the folder that it is made from."
        )
    record, airflow = _record(invocation, dag_name, run_id)
    pipeline = record.start.pipeline if record.start else invocation.pipeline
    plan, config = compiler.preview(pipeline, on_cluster=False)
    facts = facts_of(record, airflow, plan.snapshot.graph)
    if not facts.nodes:
        raise PluginError(
            "The run shows nothing about the project's nodes: none of them ran in it, they have "
            "changed since, or an older release ran them. Use `run-local --no-cache`, then `tune`."
        )
    current = node_keys(node for each in project.pipelines.values() for node in each.nodes)
    after = updated(before, facts, current, project.env)
    new_plan = replanned(tuned(plan.snapshot, after), config)
    shown = f"{project.relative_conf_source}/{TUNING_FILE}"
    if after == before:
        say(f"{shown} is up to date.")
    else:
        moved = moved_nodes(plan, config, after)
        write_file(f"{project.conf_source}/{TUNING_FILE}", tuning_text(after).encode())
        say(f"Wrote {shown}. Commit it, and compile again.")
        for label, names in _changes(before, after).items():
            if names:
                say(f"  {label}: {some(names, limit=10)}")
        if moved:
            say(f"The plan now runs {moves_in_words(moved)}.")
    measured = {kind for kind, each in after.start_up.items() if each.on_cluster}
    on_cluster = {task.kind for task in new_plan.tasks} <= measured
    memory, warnings = memory_advice(new_plan, config.run_config)
    for line in (*time_before_and_after(plan, new_plan, config.run_config, on_cluster), *memory):
        say(line)
    if failed := [n for n, each in record.nodes.items() if each.state in ("failed", "interrupted")]:
        warnings.append(
            f"The run stopped in {some(failed)}, so it shows no time for that or for what follows. "
            "Tune again from a run that succeeds."
        )
    warn(warnings)


def _record(
    invocation: Invocation, dag_name: str | None, run_id: str | None
) -> tuple[RunRecord, AirflowTimes | None]:
    if not (run_id or dag_name):
        return read_last_run(invocation.compiler.project.path, invocation.pipeline), None
    # A local run should not wait for an HTTP library.
    from kedro_airflow_k8s.cli.which_run import job_of, whole_record

    status = job_of(invocation, dag_name, run_id).status()
    first_tries = {
        task.task_id: (task.started.timestamp(), task.ended.timestamp())
        for task in status.tasks
        if task.started and task.ended and (task.state, task.attempt) == ("success", 1)
    }
    ends = filter(None, [status.run.started, *(task.ended for task in status.tasks)])
    times = AirflowTimes(first_tries, sorted(moment.timestamp() for moment in ends))
    return whole_record(invocation, status), times


def _changes(before: Tuning, after: Tuning) -> Mapping[str, list[str]]:
    facts = [(k.name, before.nodes.get(k, NodeFacts()), new) for k, new in after.nodes.items()]
    return {
        "Measured": [name for name, old, new in facts if new.usage != old.usage],
        "Seen with Spark values": [
            n for n, old, new in facts if new.spark and new.spark != old.spark
        ],
        "No longer seen with Spark values": [
            n for n, old, new in facts if old.spark and not new.spark
        ],
        "Dropped, since the node is gone or has other datasets": [
            key.name for key in before.nodes if key not in after.nodes
        ],
    }
