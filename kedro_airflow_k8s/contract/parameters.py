"""How a run's Kedro parameters are made, in Airflow and in a run on this machine alike."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from kedro_airflow_k8s.contract.dates import DATE_NAMES


def date_macros(moment: datetime, dag_id: str, task_id: str) -> dict[str, object]:
    """The values of Airflow's date macros for a first run that is triggered at `moment`."""
    return {
        **dict.fromkeys(DATE_NAMES, moment),
        "ds": f"{moment:%Y-%m-%d}",
        "ds_nodash": f"{moment:%Y%m%d}",
        "ts": moment.isoformat(),
        "ts_nodash": f"{moment:%Y%m%dT%H%M%S}",
        "ts_nodash_with_tz": re.sub("[-:]", "", moment.isoformat()),
        "task_instance_key_str": f"{dag_id}__{task_id}__{moment:%Y%m%d}",
        **{f"prev_{date}_success": None for date in ("start_date", "end_date")},
        **{f"prev_data_interval_{end}_success": None for end in ("start", "end")},
    }


def parameter_at(params: object, dotted: str) -> object:
    """The value of `a.b`, or None."""
    for key in dotted.split("."):
        params = params.get(key) if isinstance(params, Mapping) else None
    return params


def merge_params(into: dict[str, Any], overrides: Mapping[str, Any], dotted: bool = True) -> None:
    """Lay `overrides` over `into`. At the top level, the key `a.b` means `b` inside `a`."""
    for key, value in overrides.items():
        head, dot, rest = key.partition(".") if dotted else (key, "", "")
        if dot or isinstance(value, dict):
            if not isinstance(into.get(head), dict):
                into[head] = {}
            merge_params(into[head], {rest: value} if dot else value, dotted=bool(dot))
        else:
            into[head] = value
