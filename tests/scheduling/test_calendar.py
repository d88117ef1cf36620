"""The dates of a range of days."""

from datetime import date, datetime, timezone
from types import SimpleNamespace

import pytest

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.remote.calendar import dates_between, dates_of_day, refuse_outside_the_dag
from kedro_airflow_k8s.remote.records import Dag

NOW = datetime(2024, 6, 1, 12, tzinfo=timezone.utc)


def airflow(major):
    return SimpleNamespace(http=SimpleNamespace(major=major, now=lambda: NOW))


@pytest.mark.parametrize(
    ("major", "schedule", "zone", "wanted"),
    [
        (3, "0 0 * * *", "UTC", ["30 00 to 30 00", "31 00 to 31 00"]),
        (2, "@daily", "UTC", ["30 00 to 31 00", "31 00 to 01 00"]),
        (2, "@daily", "Europe/Warsaw", ["30 23 to 31 22", "31 22 to 01 22"]),
        (3, "@weekly", "UTC", ["31 00 to 31 00"]),
        (2, "Dataset", "UTC", ["30 00 to 30 00", "31 00 to 31 00"]),
        (3, None, "Asia/Tokyo", ["30 00 to 30 00", "31 00 to 31 00"]),
    ],
)
def test_a_day_is_the_ds_of_its_runs(major, schedule, zone, wanted):
    dag = Dag("shop", schedule=schedule, doc=f"Time zone: `{zone}`")

    found = dates_between(airflow(major), dag, date(2024, 3, 30), date(2024, 3, 31))

    shown = "{logical_date:%d %H} to {data_interval_end:%d %H}"
    assert [shown.format_map(each) for each in found] == wanted


@pytest.mark.parametrize(
    ("day", "message"),
    [
        ("2023-12-31", "`start_date`"),
        ("2024-05-02", "`end_date`"),
        ("2024-06-02", "not begun"),
        ("0001-01-01", "a later day"),
    ],
)
def test_a_day_on_which_airflow_would_run_nothing_is_refused(day, message):
    limits = {"start_date": "2024-01-01T00:00Z", "end_date": "2024-05-01T23:59Z"}

    dag = Dag.read({"dag_id": "shop", **limits})

    with pytest.raises(PluginError, match=message):
        dates = dates_of_day(airflow(3), dag, date.fromisoformat(day))
        refuse_outside_the_dag(dag, dates["logical_date"])


def test_a_dag_of_release_one_in_another_zone_must_be_deployed_again():
    dag = Dag.read({"dag_id": "shop", "start_date": "2023-12-31T23:00Z"})

    with pytest.raises(PluginError, match="Deploy it again"):
        dates_of_day(airflow(3), dag, date(2024, 3, 1))
