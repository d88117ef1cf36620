"""Settings of savepoints."""

from pydantic import model_validator

from kedro_airflow_k8s.config.values import Section, StoreUrl


class Caching(Section):
    """Savepoints, by which a run repeats only what changed since an earlier one."""

    enabled: bool = False
    """Use savepoints in every run that does not say otherwise."""
    url: StoreUrl | None = None
    """An fsspec folder that every task can reach. Whoever can write it can run code in the pods."""

    @model_validator(mode="after")
    def _has_a_place(self) -> "Caching":
        if self.enabled and not self.url:
            raise ValueError("savepoints need a place: set `url`, as in s3://bucket/savepoints")
        return self
