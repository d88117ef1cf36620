"""Checks the options of a run, here or on Airflow, against the plan."""

from collections.abc import Iterable, Sequence

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import PluginError, suggest
from kedro_airflow_k8s.planning.plan import Plan

NO_CACHE_URL = "`run_config.caching.url` is not set. Add it to airflow-k8s.yaml to use savepoints."


def check_run_options(
    plan: Plan,
    settings: RunConfig,
    cache: bool | None,
    to_outputs: Sequence[str],
    load_versions: Iterable[str],
) -> None:
    if cache and not settings.caching.url:
        raise PluginError(NO_CACHE_URL)
    written = plan.written
    for name in to_outputs:
        if base_name(name) not in written:
            raise PluginError(f"--to-outputs: no node writes '{name}'. {suggest(name, written)}")
    versioned = [name for name, dataset in plan.datasets.items() if dataset.versioned]
    for name in load_versions:
        if name not in versioned:
            raise PluginError(
                f"--load-versions: the pipeline has no versioned dataset '{name}'. "
                + suggest(name, versioned)
            )
