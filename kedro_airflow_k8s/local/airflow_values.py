"""Stands in for what Airflow gives a run: its macros and its Variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from jinja2 import Environment, StrictUndefined

from kedro_airflow_k8s.compiler import dag_id
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.contract.parameters import date_macros, merge_params, parameter_at
from kedro_airflow_k8s.workflow.build import LOCAL_DAG
from kedro_airflow_k8s.workflow.parameters import parameter_sources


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
        if (value := os.environ.get(_variable_name(name))) is not None:
            merge_params(params, {name: value})
        elif parameter_at(overrides, name) is None:
            warnings.append(
                f"The parameter '{name}' comes from an Airflow Variable (variables_params), which "
                f"a run on this machine cannot read. Pass --params {name}=VALUE, or set "
                f"{_variable_name(name)}. Without it, the project's own value is used."
            )
    for name in wanted.env_vars:
        if (value := os.environ.get(name, os.environ.get(_variable_name(name)))) is not None:
            variables[name] = value
        else:
            warnings.append(
                f"The environment variable {name} comes from an Airflow Variable (env_vars), "
                f"which a run on this machine cannot read. Set {name} in this shell."
            )
    merge_params(params, overrides)
    return AirflowValues(params, variables, warnings)


def _render(macro: str, dag: str, moment: datetime) -> str:
    jinja = Environment(undefined=StrictUndefined)
    jinja.filters |= {"ds": "{:%Y-%m-%d}".format, "ds_nodash": "{:%Y%m%d}".format}
    context = {
        **date_macros(moment, dag, "local"),
        "run_id": f"manual__{moment.isoformat()}",
        "macros": {"ds_add": lambda day, days: str(date.fromisoformat(day) + timedelta(days))},
    }
    return jinja.from_string(macro).render(context)


def _variable_name(name: str) -> str:
    """Airflow itself reads a Variable from an environment variable of this name."""
    return f"AIRFLOW_VAR_{name.upper()}"
