"""Settings of the queues for scarce hardware."""

from pydantic import PositiveInt

from kedro_airflow_k8s.config.values import Section


class Queue(Section):
    slots: PositiveInt
    """How many GPUs the queue hands out at once."""
