"""Ships the project's code, and prunes old archives, for the commands that deploy or retry."""

from kedro_airflow_k8s.cli.invocation import Invocation, flags
from kedro_airflow_k8s.cli.output import notice, warn
from kedro_airflow_k8s.cli.own_credentials import use_own_credentials
from kedro_airflow_k8s.compiler import Compiled, dag_id
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.project.packing import ShippedCode
from kedro_airflow_k8s.remote.shipping import CodeStore, Shipment
from kedro_airflow_k8s.runtime.run_code import RunCode


def require_shipping(config: PluginConfig) -> None:
    if not config.run_config.code.ship:
        raise PluginError(
            "`run_config.code.ship` is not set, so tasks run their image's code. To run other "
            "code, first deploy it with `upload-pipeline`."
        )


def current_shipment(invocation: Invocation, dag_name: str | None) -> Shipment:
    config = invocation.compiler.config(invocation.pipeline, flags(None, dag_name))
    require_shipping(config)
    shipped = invocation.compiler.pack(invocation.pipeline)
    warn(shipped.warnings)
    return _shipment(invocation, shipped, code_store(invocation, config))


def shipment_of(invocation: Invocation, dag: Compiled, dag_folder: str) -> Shipment | None:
    if dag.code is None:
        return None
    return _shipment(invocation, dag.code, code_store(invocation, dag.config, dag_folder))


def prune_quietly(invocation: Invocation, shipment: Shipment | None) -> None:
    """Prune after a deployment, which a failure to do so does not spoil."""
    try:
        if shipment and (expired := shipment.store.expired() - {shipment.code.archive}):
            shipment.store.delete(shipment.store.unused(expired, invocation.connection.api))
    except PluginError as error:
        notice(f"Old archives of the code were not pruned. {error}")


def say_what_is_kept_back(shipped: ShippedCode) -> None:
    if shipped.kept_back:
        notice(
            f"Not shipped, as possible secrets: {some(shipped.kept_back)}. Tasks get the image's "
            "copies, so an edit to them needs a new image. Rename a file that holds no secret."
        )


def _shipment(invocation: Invocation, shipped: ShippedCode, store: CodeStore) -> Shipment:
    say_what_is_kept_back(shipped)
    return Shipment(
        store, RunCode(shipped.hash, invocation.compiler.project.commit), shipped.content
    )


def code_store(
    invocation: Invocation, config: PluginConfig, dag_folder: str | None = None
) -> CodeStore:
    settings, folder = config.run_config, dag_folder or config.output
    if not (url := settings.storage.url):
        raise PluginError("`run_config.storage.url` is not set, so there is no shipped code.")
    use_own_credentials(invocation, url, settings.storage.credentials)
    place = f"{config.host} {folder} {invocation.compiler.project.env}"
    return CodeStore(url, dag_id(config), settings.code.keep_days, folder, place)
