"""A run's dates, and Airflow's macros for them."""

import copy

import pendulum

from kedro_airflow_k8s.contract.dates import DATE_NAMES, Dates
from kedro_airflow_k8s.contract.names import CONF_DATES
from kedro_airflow_k8s.contract.parameters import date_macros
from kedro_airflow_k8s.operators.compat import AirflowFailException, Context
from kedro_airflow_k8s.operators.this_run import raw_conf


def read_dates(given: object) -> Dates | None:
    """The dates that `encode_dates` wrote, or None. The interval may be left out."""
    try:
        if isinstance(given, dict):
            texts = {name: given.get(name) or given["logical_date"] for name in DATE_NAMES}
            return {name: pendulum.parse(text).in_tz("UTC") for name, text in texts.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return None


def dates_in_conf(context: Context) -> Dates | None:
    conf = raw_conf(context)
    dates = read_dates(conf.get(CONF_DATES))
    if conf.get(CONF_DATES) and not dates:
        raise AirflowFailException(
            f'In the run\'s conf, {CONF_DATES} must be like {{"logical_date": "2024-03-01"}}.'
        )
    return dates


def airflows_dates(context: Context) -> Dates:
    """The dates that Airflow gave the run, or else the time of its trigger."""
    moment = context.get("logical_date") or context["dag_run"].run_after
    return {name: context.get(name) or moment for name in DATE_NAMES}


def with_dates(context: Context, dates: Dates | None) -> Context:
    """The context with the macros of these dates. With none, it gets only those that it lacks."""
    if dates is None and context.get("logical_date") is not None:
        return context
    chosen, task = dates or airflows_dates(context), context["task"]
    macros = date_macros(chosen["logical_date"], task.dag_id, task.task_id) | dict(chosen)
    changed = copy.copy(context)
    changed.update({k: v for k, v in macros.items() if v is not None or k not in context})
    return changed
