"""Settings for reaching Airflow's REST API."""

from kedro_airflow_k8s.config.values import Section


class Access(Section):
    """How commands log in to Airflow."""
