"""The values that Airflow would give a run, for `run-local` and `verify`."""

from dataclasses import replace
from datetime import date, datetime, time, timezone

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.config import ConfigError, PluginConfig
from kedro_airflow_k8s.config.files import MissingSettings
from kedro_airflow_k8s.local.airflow_values import AirflowValues, airflow_values


def values_for_this_run(
    invocation: Invocation, params: dict[str, object], day: date | None
) -> AirflowValues:
    """What Airflow would give a run of that day, or of now. The plan is then made for that run."""
    try:
        # The settings name the macros, so a copy reads them before the parameters are known.
        config = replace(invocation).config
    except (ConfigError, MissingSettings):
        # A local run needs no settings file, and planning reports the mistakes in one.
        config = PluginConfig()
    moment = datetime.combine(day, time(), timezone.utc) if day else datetime.now(timezone.utc)
    values = airflow_values(config, params, moment)
    invocation.params = values.params
    return values
