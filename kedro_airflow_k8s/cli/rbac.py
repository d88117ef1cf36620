"""`rbac`."""

import re

import click
import yaml

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.output import say, warn


@click.command()
@click.option(
    "--airflow-account",
    default="airflow:airflow-worker",
    show_default=True,
    metavar="NAMESPACE:NAME",
    help="The service account that Airflow reaches Kubernetes with.",
)
@click.pass_obj
def rbac(invocation: Invocation, airflow_account: str) -> None:
    """Print the least RBAC that Airflow and Spark's driver need."""
    from kedro_airflow_k8s.planning.ids import slug
    from kedro_airflow_k8s.rbac import driver_account, driver_rules, manifests

    if not (
        account := re.fullmatch(r"([a-z0-9][-a-z0-9]*):([a-z0-9][-.a-z0-9]*)", airflow_account)
    ):
        raise click.BadParameter(
            "write NAMESPACE:NAME, as in airflow:airflow-worker", param_hint="--airflow-account"
        )
    run = invocation.config.run_config
    # Projects that share a namespace need different rules, and must not overwrite each other's.
    name = "-".join(filter(None, ["kedro", slug(run.run_name or run.experiment_name or "")[:200]]))
    say(yaml.safe_dump_all(manifests(run, name, (account[1], account[2])), sort_keys=False).strip())
    if driver_rules(run) and driver_account(run) == "default":
        warn(
            [
                "This lets every pod with the `default` service account start pods. Give the "
                "driver its own with `spark.cluster_config.service_account_name`."
            ]
        )
