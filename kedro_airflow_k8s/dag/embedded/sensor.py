"""The sensor for another DAG, which moved between Airflow's versions."""

from airflow import __version__ as airflow_version

if airflow_version.startswith("2."):
    from airflow.sensors.external_task import ExternalTaskSensor
else:
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor  # noqa: F401
