"""`compile`."""

import shlex

import click

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.options import (
    BUILD_HELP,
    dag_name_option,
    image_option,
    project_options,
    strict_option,
)
from kedro_airflow_k8s.cli.output import notice, say
from kedro_airflow_k8s.contract.header import same_but_for_commit
from kedro_airflow_k8s.contract.names import DEFAULT_PIPELINE
from kedro_airflow_k8s.errors import raise_together
from kedro_airflow_k8s.remote.ownership import refuse_to_replace_other_code
from kedro_airflow_k8s.remote.upload import dag_file_url, read_file, upload_dag, without_login


@click.command("compile")
@click.option("-o", "--output", help="The folder to write to. [default: dags/ in the project]")
@dag_name_option
@image_option
@click.option("--build/--no-build", default=False, help=f"{BUILD_HELP} [default: --no-build]")
@click.option("--all", "every", is_flag=True, help="Write a DAG for each registered pipeline.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if the DAG file is stale.")
@click.option("--force", is_flag=True, help="Replace a file that is not a compiled DAG.")
@strict_option
@project_options
@click.pass_obj
def compile_dag(
    invocation: Invocation,
    output: str | None,
    dag_name: str | None,
    image: str | None,
    build: bool,
    every: bool,
    check: bool,
    force: bool,
    strict: bool,
) -> None:
    """Write the pipeline as an Airflow DAG file."""
    if check and build:
        raise click.UsageError("--check builds nothing. Set `build_image: true` in the settings.")
    dags = invocation.compile_many(flags(image, dag_name), strict, build, every)
    folder = (output or str(invocation.compiler.project.path / "dags")).rstrip("/")
    for dag in () if check or force else dags:
        url = dag_file_url(folder, dag.text.header.dag_id)
        refuse_to_replace_other_code(read_file(url), url)
    stale = []
    for dag in dags:
        url = dag_file_url(folder, dag.text.header.dag_id)
        if not check:
            beside = {f"{folder}/{k.rpartition('/')[2]}": v for k, v in dag.artifacts.items()}
            upload_dag(folder, dag.text, beside)
            say(f"Wrote {without_login(url)}")
            if dag.code:
                pipeline = dag.text.header.pipeline
                named = [] if pipeline == DEFAULT_PIPELINE else ["-p", pipeline]
                named += ["-e", invocation.env] if invocation.env else []
                own_id = dag.text.header.dag_id
                command = shlex.join([*named, "code", "upload", "-d", own_id])
                notice(f"It needs its code in the store: kedro airflow-k8s {command}")
        elif same_but_for_commit((read_file(url) or b"").decode(errors="replace"), dag.text.source):
            say(f"{without_login(url)} is up to date")
        else:
            stale.append(f"{without_login(url)} is stale or missing. Run `compile`, and commit it.")
    if not (check or build or image) and any(dag.config.run_config.build_image for dag in dags):
        notice("The image was not built. To build and push it, add --build.")
    raise_together("DAG files are out of date", stale)
