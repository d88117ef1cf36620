"""Stands in for what Airflow gives a run: its macros and its Variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from kedro_airflow_k8s.compiler import dag_id
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.contract.parameters import date_macros, merge_params, parameter_at
from kedro_airflow_k8s.workflow.build import LOCAL_DAG
from kedro_airflow_k8s.workflow.parameters import parameter_sources
from kedro_airflow_k8s.workflow.stand_ins import render_as_airflow, variable_name


@dataclass(frozen=True)
class AirflowValues:
    params: dict[str, object]
    """Macros, then Variables, then `--params`, each laid over the one before."""
    variables: dict[str, str]
    """The environment variables that `env_vars` names."""
    warnings: list[str]


def airflow_values(
    config: PluginConfig, overrides: Mapping[str, object], moment: datetime
) -> AirflowValues:
    """The values of a run that is triggered at `moment`."""
    settings, wanted = config.run_config, parameter_sources(config.run_config)
    dag = dag_id(config) if settings.run_name or settings.experiment_name else LOCAL_DAG
    params: dict[str, object] = {}
    merge_params(params, {k: _render(v, dag, moment) for k, v in wanted.macro_params.items()})
    variables, warnings = {}, []
    for name in wanted.variables_params:
        if (value := os.environ.get(variable_name(name))) is not None:
            merge_params(params, {name: value})
        elif parameter_at(overrides, name) is None:
            warnings.append(
                f"The parameter '{name}' comes from an Airflow Variable (variables_params), which "
                f"a run on this machine cannot read. Pass --params {name}=VALUE, or set "
                f"{variable_name(name)}. Without it, the project's own value is used."
            )
    for name in wanted.env_vars:
        if (value := os.environ.get(name, os.environ.get(variable_name(name)))) is not None:
            variables[name] = value
        else:
            warnings.append(
                f"The environment variable {name} comes from an Airflow Variable (env_vars), "
                f"which a run on this machine cannot read. Set {name} in this shell."
            )
    for name, macro in settings.macros.items():
        if (
            macro in overrides
            and macro not in settings.macros
            and parameter_at(overrides, name) is None
        ):
            warnings.append(
                f"--params {macro} sets a parameter, not the macro, so '{name}' is not changed. "
                f"Pass --date, or --params {name}=VALUE."
            )
    merge_params(params, overrides)
    return AirflowValues(params, variables, warnings)


def _render(macro: str, dag: str, moment: datetime) -> str:
    context = {**date_macros(moment, dag, "local"), "run_id": f"manual__{moment.isoformat()}"}
    return render_as_airflow(macro, context)
