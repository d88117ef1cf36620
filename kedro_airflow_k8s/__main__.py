"""`python -m kedro_airflow_k8s`: the same commands, with only their results on standard output."""

from kedro_airflow_k8s.cli import airflow_k8s
from kedro_airflow_k8s.cli.output import reserve_standard_output
from kedro_airflow_k8s.kedro_api.logging_notice import hide_logging_notice

if __name__ == "__main__":
    reserve_standard_output()
    hide_logging_notice()
    airflow_k8s(prog_name="python -m kedro_airflow_k8s")
