"""The operator that does nothing, which moved between Airflow's versions."""

from airflow import __version__ as airflow_version

if airflow_version.startswith("2."):
    from airflow.operators.empty import EmptyOperator
else:
    from airflow.providers.standard.operators.empty import EmptyOperator  # noqa: F401
