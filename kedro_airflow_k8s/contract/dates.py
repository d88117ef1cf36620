"""The dates of a run, as asset events and a run's conf carry them."""

from collections.abc import Mapping
from datetime import datetime

DATES_FORMAT = 1
DATE_NAMES = ("logical_date", "data_interval_start", "data_interval_end")
Dates = Mapping[str, datetime]  # by each of DATE_NAMES


def encode_dates(dates: Dates) -> dict[str, object]:
    return {"format": DATES_FORMAT, **{name: dates[name].isoformat() for name in DATE_NAMES}}
