"""How a run's parameters get in: the trigger form, macros and Airflow Variables."""

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.scheduling import MACROS
from kedro_airflow_k8s.contract.names import CONF_PARAMS
from kedro_airflow_k8s.contract.workflow import Arguments, Parameters
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN
from kedro_airflow_k8s.workflow.part import Inputs, Part

# The arguments of Airflow's Param for each type. Airflow 2's form sends an optional boolean as
# text, and a list as lines of text unless `items` is set.
_SCHEMAS: dict[type, Arguments] = {
    bool: {"type": ["boolean", "string", "null"], "pattern": "^(true|false)$"},
    int: {"type": ["number", "null"]},
    float: {"type": ["number", "null"]},
    str: {"type": ["string", "null"]},
    list: {"type": ["array", "null"], "items": {"description": "Any JSON value"}},
    dict: {"type": ["object", "null"]},
}


def parameter_sources(settings: RunConfig) -> Parameters:
    return Parameters(
        macro_params={
            name: "{{ " + MACROS[macro] + " }}" for name, macro in settings.macros.items()
        },
        variables_params=tuple(settings.variables_params),
        env_vars=tuple(settings.env_vars),
        exposed_params=tuple(settings.exposed_params),
    )


def parameter_form(inputs: Inputs) -> Part:
    values, ships = inputs.plan.snapshot.parameters, inputs.settings.code.ship
    form = {name: _exposed(value, ships) for name, value in values.items()}
    hint = 'Kedro parameters to override in this run, as in {"model": {"lr": 0.1}}.'
    return Part(form=form | {CONF_PARAMS: form_field(dict, hint)})


def form_field(kind: type, hint: str) -> Arguments:
    """An optional field. It has no default, so that only a user's choice overrides anything."""
    return {"description": hint, **_SCHEMAS.get(kind, {})}


def _exposed(value: object, ships: bool) -> Arguments:
    hint = f"Leave empty for the {'project' if ships else 'image'}'s value"
    if UNKNOWN in repr(value):
        return form_field(object, f"{hint}.")
    # With shipped code, a new value must not change the DAG file.
    known = "" if ships else f", which was {value!r} at compile time"
    return form_field(type(value), f"{hint}{known}.")
