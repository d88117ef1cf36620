"""Settings of the Spark back ends."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from kedro_airflow_k8s.config.values import Section

_ALIASES = {"none": "local"}


class Spark(Section):
    type: Annotated[
        Literal["local"], BeforeValidator(lambda name: _ALIASES.get(str(name), name))
    ] = "local"
    """Where Spark groups run."""

    @property
    def reach(self) -> Literal["pod", "pods", "remote"]:
        """Where a Spark task runs: in its pod, in several pods, or outside Kubernetes."""
        return "pod"
