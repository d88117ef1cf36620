"""Settings of the queues for scarce hardware."""

import re

from pydantic import PositiveInt, model_validator

from kedro_airflow_k8s.config.values import DnsName, Section

KUEUE_LABEL = "kueue.x-k8s.io/queue-name"


def queue_name(name: str) -> str:
    """The name of the Airflow pool, which is the same for every spelling of a queue's name."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


class Queue(Section):
    slots: PositiveInt | None = None
    """How many GPUs the queue hands out at once, as an Airflow pool."""
    kueue: DnsName | None = None
    """A Kueue LocalQueue in the pods' namespace, which admits the pods in place of a pool."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "Queue":
        if (self.slots is None) == (self.kueue is None):
            raise ValueError("give a queue either `slots` or `kueue`")
        if len(self.kueue or "") > 63:
            raise ValueError("`kueue` becomes a label: use up to 63 characters")
        return self
