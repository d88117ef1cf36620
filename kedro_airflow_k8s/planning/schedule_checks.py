"""Checks that a run that the schedule starts can be right."""

from collections.abc import Callable, Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.plan import Finding


def check_schedule(settings: RunConfig, required: Callable[[], list[str]]) -> Iterator[Finding]:
    """`required` gives the run parameters without which the configuration cannot be read."""
    if settings.schedule_on_assets and settings.external_dependencies:
        yield Finding(
            "run_config.external_dependencies: a sensor waits for the other DAG's run at this "
            "run's logical date, and a run that assets trigger has none that could match. Schedule "
            "on an asset of that DAG too, or use `cron_expression`.",
            fatal=True,
        )
    if not (settings.cron_expression or settings.schedule_on_assets):
        return
    supplied = [f"{name}." for name in (*settings.macros, *settings.variables_params)]
    if missing := [
        name for name in required() if not any(each.startswith(f"{name}.") for each in supplied)
    ]:
        yield Finding(
            f"The configuration needs the run parameter {some(missing)}, which a scheduled run "
            f"would not get. Supply it with `macro_params: {{{missing[0]}: ds}}` or "
            f"`variables_params`, give it a default, as in ${{runtime_params:{missing[0]},VALUE}}, "
            "or set `cron_expression: null`.",
            # Settings that name no schedule get `@daily`, and may be for runs by hand alone.
            fatal=bool(settings.schedule_on_assets)
            or "cron_expression" in settings.model_fields_set,
        )
