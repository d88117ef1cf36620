"""Compares a DAG, or the project's code, with the DAG file that is deployed."""

from contextlib import suppress

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.output import notice, warn
from kedro_airflow_k8s.compiler import Compiled
from kedro_airflow_k8s.contract.hashes import plan_part
from kedro_airflow_k8s.contract.header import read_header
from kedro_airflow_k8s.contract.workflow import KedroTask, Workflow
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.project.packing import reading_code
from kedro_airflow_k8s.remote import upload

DEPLOY_A_FIX = "To resume with a fix, first deploy it with `upload-pipeline`."


def warn_of_the_deployed_dag(dag: Compiled, dag_folder: str) -> Workflow | None:
    """Warn if it is another environment's, or if the code has changed and the image's name not.

    Returns the deployed DAG, unless it cannot be read or only shipped code has changed.
    """
    if not (old := _deployed(dag, dag_folder, unless_same_plan=bool(dag.code))):
        return None
    if (env := old.project.env) != dag.workflow.project.env:
        replaced = f"This replaces the DAG '{old.dag.dag_id}' of the environment '{env}'."
        warn([f"{replaced} To keep both, set `run_name: NAME-{{env}}-{{pipeline}}`."])
    if not dag.code:
        from kedro_airflow_k8s.views.diff import unchanged_images

        warn(unchanged_images(old, dag.workflow))
    return old


def say_if_the_schedule_changes(old: Workflow, new: Workflow) -> None:
    if (before := _schedule(old)) != (now := _schedule(new)):
        notice(f"The schedule of '{old.dag.dag_id}' changes from {before} to {now}.")


def warn_of_edits_that_are_not_deployed(invocation: Invocation, dag_id: str) -> None:
    """Warn if the deployed DAG's image was compiled from other code than this folder has."""
    from kedro_airflow_k8s.views.deployed import read_deployed
    from kedro_airflow_k8s.views.diff import changed_code

    with suppress(PluginError), reading_code():
        url = upload.dag_file_url(invocation.config.required("output"), dag_id)
        source = upload.read_file(url) or b""
        old = read_deployed(source.decode(errors="replace")).workflow.project
        here = invocation.compiler.code_files(old.pipeline).digest(must_match=False)
        # Which other files count depends on the --tags that the DAG was compiled with.
        known = {**old.code.source, **old.code.configuration} if old.code else {}
        edited = [path for path in changed_code(old.code, here) if path in known]
        if edited and old.env == invocation.compiler.project.env:
            differs = f"Your code in {some(edited)} differs from the deployed DAG's"
            warn([f"{differs}, which this retry runs. {DEPLOY_A_FIX}"])


def refuse_other_nodes_under_a_run(invocation: Invocation, dag: Compiled, dag_folder: str) -> None:
    """Refuse to change the tasks of unfinished runs, whose shipped code would not fit them."""
    if not (dag.code and (old := _deployed(dag, dag_folder, unless_same_plan=True))):
        return
    name, api = dag.workflow.dag.dag_id, invocation.connection.api
    if _shape(old) == _shape(dag.workflow) or not api.dag_if_allowed(name)[0]:
        return
    if unfinished := [run.run_id for run in api.runs(name, ("queued", "running"))]:
        raise PluginError(
            f"This version has other nodes or tasks than the DAG '{name}', whose unfinished runs "
            f"({some(unfinished)}) would get them. Wait for those, end them with `kedro "
            f"airflow-k8s runs cancel`, or run beside them with --dag-name {name}-2."
        )


def _schedule(workflow: Workflow) -> str:
    if not (schedule := workflow.dag.schedule):
        return "none"
    return f"'{schedule}'" if isinstance(schedule, str) else f"the assets {some(schedule)}"


def _shape(workflow: Workflow) -> object:
    tasks = {k: set(t.spec.nodes) for k, t in workflow.tasks.items() if isinstance(t, KedroTask)}
    return tasks, workflow.project.wiring_hashes


def _deployed(dag: Compiled, dag_folder: str, unless_same_plan: bool = False) -> Workflow | None:
    """What the DAG file that this one replaces holds, if that can be read."""
    header = dag.text.header
    with suppress(PluginError):
        content = upload.read_file(upload.dag_file_url(dag_folder, header.dag_id)) or b""
        source = content.decode(errors="replace")
        if not (unless_same_plan and plan_part(read_header(source).hash) == plan_part(header.hash)):
            from kedro_airflow_k8s.views.deployed import read_deployed

            return read_deployed(source).workflow
    return None
