"""`code list | upload | prune`, and what the deploying commands do about the project's code."""

import click
from rich.filesize import decimal

from kedro_airflow_k8s.cli.cache import use_own_credentials
from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.options import project_options, which_dag_option
from kedro_airflow_k8s.cli.output import json_option, notice, say, say_json, say_table, warn
from kedro_airflow_k8s.compiler import Compiled, dag_id
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.project.packing import ShippedCode
from kedro_airflow_k8s.remote.shipping import CodeStore, Shipment
from kedro_airflow_k8s.runtime.run_code import RunCode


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
    _say_what_is_kept_back(shipped)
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
    store = _store(
        invocation, invocation.compiler.config(invocation.pipeline, flags(None, dag_name))
    )
    expired = store.expired()
    unused = store.unused(expired, invocation.connection.api) if expired else set()
    if not dry_run:
        store.delete(unused)
    names = f": {some(each[:12] for each in unused)}" if unused else ""
    count = f"{len(unused)} archive{'' if len(unused) == 1 else 's'}"
    say(f"{'Would delete' if dry_run else 'Deleted'} {count}{names}.")


def current_shipment(invocation: Invocation, dag_name: str | None) -> Shipment:
    config = invocation.compiler.config(invocation.pipeline, flags(None, dag_name))
    if not config.run_config.code.ship:
        raise PluginError("`run_config.code.ship` is not set, so tasks run their image's code.")
    shipped = invocation.compiler.pack(invocation.pipeline)
    warn(shipped.warnings)
    return _shipment(invocation, shipped, _store(invocation, config))


def shipment_of(invocation: Invocation, dag: Compiled, dag_folder: str) -> Shipment | None:
    if dag.code is None:
        return None
    return _shipment(invocation, dag.code, _store(invocation, dag.config, dag_folder))


def prune_quietly(invocation: Invocation, shipment: Shipment | None) -> None:
    """Prune after a deployment, which a failure to do so does not spoil."""
    try:
        if shipment and (expired := shipment.store.expired() - {shipment.code.archive}):
            shipment.store.delete(shipment.store.unused(expired, invocation.connection.api))
    except PluginError as error:
        notice(f"Old archives of the code were not pruned. {error}")


def _say_what_is_kept_back(shipped: ShippedCode) -> None:
    if shipped.kept_back:
        notice(
            f"Not shipped, as possible secrets: {some(shipped.kept_back)}. Tasks get the image's "
            "copies, so an edit to them needs a new image. Rename a file that holds no secret."
        )


def _shipment(invocation: Invocation, shipped: ShippedCode, store: CodeStore) -> Shipment:
    _say_what_is_kept_back(shipped)
    return Shipment(
        store, RunCode(shipped.hash, invocation.compiler.project.commit), shipped.content
    )


def _store(
    invocation: Invocation, config: PluginConfig, dag_folder: str | None = None
) -> CodeStore:
    settings, folder = config.run_config, dag_folder or config.output
    if not (url := settings.storage.url):
        raise PluginError("`run_config.storage.url` is not set, so there is no shipped code.")
    use_own_credentials(invocation, url, settings.storage.credentials)
    place = f"{config.host} {folder} {invocation.compiler.project.env}"
    return CodeStore(url, dag_id(config), settings.code.keep_days, folder, place)
