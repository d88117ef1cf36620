"""`doctor`."""

import click


@click.command()
def doctor() -> None:
    """Check Airflow, the cluster and the image against what the DAG needs."""
    raise click.ClickException("Not available yet.")
