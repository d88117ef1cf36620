"""Stands in for Airflow's Variables and Jinja, in `doctor` and in a run on this machine."""

from collections.abc import Mapping
from datetime import date, timedelta

from jinja2 import Environment, StrictUndefined

from kedro_airflow_k8s.contract.templates import Finalize

_DATE_FILTERS = {"ds": "%Y-%m-%d", "ds_nodash": "%Y%m%d", "ts_nodash": "%Y%m%dT%H%M%S"}


def variable_name(name: str) -> str:
    """The environment variable that stands in for an Airflow Variable, as in Airflow itself."""
    return f"AIRFLOW_VAR_{name.upper()}"


def render_as_airflow(
    template: str, context: Mapping[str, object], finalize: Finalize | None = None
) -> str:
    """Render with Airflow's date filters and `macros.ds_add`. An unknown name is an error."""
    jinja = Environment(undefined=StrictUndefined, finalize=finalize, extensions=["jinja2.ext.do"])
    jinja.filters |= {name: f"{{:{form}}}".format for name, form in _DATE_FILTERS.items()}
    macros = {"ds_add": lambda day, days: str(date.fromisoformat(day) + timedelta(days))}
    return jinja.from_string(template).render(context, macros=macros)
