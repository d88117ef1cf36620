"""How a run's parameters get in: the trigger form, macros and Airflow Variables."""

from typing import Any

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.scheduling import MACROS
from kedro_airflow_k8s.dag.blueprint import SDK, Blueprint, present
from kedro_airflow_k8s.dag.literals import Call
from kedro_airflow_k8s.kedro_api.datasets import UNKNOWN
from kedro_airflow_k8s.planning.plan import Plan

_JSON_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
# Its form sends an optional boolean as text, and a list as lines of text unless `items` is set.
_FOR_AIRFLOW_2: dict[str, dict[str, Any]] = {
    "boolean": {"type": ["boolean", "string", "null"], "pattern": "^(true|false)$"},
    "array": {"type": ["array", "null"], "items": {"description": "Any JSON value"}},
}


def add_parameters(blueprint: Blueprint, plan: Plan, run: RunConfig) -> None:
    blueprint.project |= present(
        {
            "macros": {name: "{{ " + MACROS[name] + " }}" for name in run.macro_params},
            "variable_params": run.variables_params,
            "variable_env": run.env_vars,
            "form_fields": run.exposed_params,
        }
    )
    for name, value in plan.snapshot.parameters.items():
        if UNKNOWN in repr(value):
            add_form_field(blueprint, name, None, "Leave empty for the image's value.")
            continue
        hint = f"Leave empty for the image's value, which was {value!r} at compile time."
        add_form_field(blueprint, name, _JSON_TYPES.get(type(value)), hint)
    hint = 'Kedro parameters to override in this run, as in {"model": {"lr": 0.1}}.'
    add_form_field(blueprint, "kedro_params", "object", hint)


def add_form_field(blueprint: Blueprint, name: str, json_type: str | None, hint: str) -> None:
    """An optional field. It has no default, so that only a user's choice overrides anything."""
    arguments: dict[str, Any] = {"default": None, "description": hint}
    if json_type:
        arguments |= _FOR_AIRFLOW_2.get(json_type, {"type": [json_type, "null"]})
    blueprint.params[name] = Call(blueprint.use(SDK, "Param"), arguments)
