"""`code list | upload | prune`."""

import click
from rich.filesize import decimal

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.options import project_options, which_dag_option
from kedro_airflow_k8s.cli.output import json_option, say, say_json, say_table, warn
from kedro_airflow_k8s.cli.shipments import code_store, current_shipment, say_what_is_kept_back
from kedro_airflow_k8s.errors import some


@click.group()
def code() -> None:
    """List, upload and prune the code that `code.ship` sends to tasks."""


@code.command("list")
@json_option
@project_options
@click.pass_obj
def list_files(invocation: Invocation, as_json: bool) -> None:
    """List the files that would be shipped. Nothing is uploaded."""
    shipped = invocation.compiler.pack(invocation.pipeline)
    warn(shipped.warnings)
    say_what_is_kept_back(shipped)
    sizes = {name: len(content) for name, content in shipped.files.items()}
    if as_json:
        files = [{"path": name, "bytes": size} for name, size in sizes.items()]
        say_json({"archive": shipped.hash, "files": files})
        return
    say_table(("File", "Size"), ((click.format_filename(n), decimal(s)) for n, s in sizes.items()))
    say(f"{len(sizes)} files, {decimal(sum(sizes.values()))}. The archive is {shipped.hash}.")


@code.command("upload")
@which_dag_option
@project_options
@click.pass_obj
def upload_code(invocation: Invocation, dag_name: str | None) -> None:
    """Upload only the code, for a DAG that reaches Airflow by other means, such as git."""
    shipment = current_shipment(invocation, dag_name)
    say(shipment.upload())
    shipment.note_deployed()


@code.command()
@which_dag_option
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@click.pass_obj
def prune(invocation: Invocation, dag_name: str | None, dry_run: bool) -> None:
    """Delete the archives older than `code.keep_days` that no DAG and no resumable run names."""
    store = code_store(
        invocation, invocation.compiler.config(invocation.pipeline, flags(None, dag_name))
    )
    expired = store.expired()
    unused = store.unused(expired, invocation.connection.api) if expired else set()
    if not dry_run:
        store.delete(unused)
    names = f": {some(each[:12] for each in unused)}" if unused else ""
    count = f"{len(unused)} archive{'' if len(unused) == 1 else 's'}"
    say(f"{'Would delete' if dry_run else 'Deleted'} {count}{names}.")
