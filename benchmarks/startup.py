"""What starting a process costs: before a task's first node, and in other Kedro commands."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.measuring import compared, in_turn, usage_of
from benchmarks.subjects import kedro_with
from kedro_airflow_k8s.compiler import Compiler
from kedro_airflow_k8s.contract.payload import Payload, RunSpec
from kedro_airflow_k8s.project import reader
from kedro_airflow_k8s.workflow.specs import project_spec, task_specs
from tests.support.project import Project

# Ends the process as its first node begins. It starts no JVM, which would cost both sides alike.
_STOP = """
    import os
    from kedro.framework.hooks import hook_impl

    class Stop:
        @hook_impl
        def before_dataset_loaded(self):
            os._exit(3)

    HOOKS = (Stop(),)
"""


def first_node(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.example(folder / "first-node")
    project.write("src/flights/settings.py", _STOP)
    project.configure(grouping="none", lean_imports=True)
    plan, config = Compiler(reader.Project(project.path)).preview("__default__", on_cluster=False)
    shared = project_spec(plan, config.run_config)
    run = RunSpec("dag", "run", store=str(folder / "store"), local=True)
    firsts = {}
    for spec in task_specs(plan, config.run_config).values():
        firsts.setdefault(spec.imports[0], replace(spec, reads={}))
    for pipeline, spec in firsts.items():
        python = partial(usage_of, sys.executable, "-m", cwd=project.path, status=3)
        ours, theirs = in_turn(
            partial(python, "kedro_airflow_k8s.runtime", Payload(shared, spec, run).encode()),
            partial(python, "kedro", "run", "--nodes", spec.nodes[0]),
            repeats,
        )
        title = f"CPU up to a node of `{pipeline}` with `lean_imports`, against `kedro run --nodes`"
        yield compared(title, [u.cpu for u in ours], [u.cpu for u in theirs])


def other_commands(folder: Path, repeats: int) -> Iterator[str]:
    project = Project.create(folder / "other-commands").path
    for command in (["registry", "list"], ["run"], ["--help"]):
        ours, theirs = in_turn(
            partial(usage_of, kedro_with(folder, "plugin"), *command, cwd=project),
            partial(usage_of, kedro_with(folder, "nothing"), *command, cwd=project),
            # The difference is small beside the noise.
            repeats * 5,
        )
        title = f"`kedro {' '.join(command)}`, CPU, against the plugin uninstalled"
        yield compared(title, [u.cpu for u in ours], [u.cpu for u in theirs])
