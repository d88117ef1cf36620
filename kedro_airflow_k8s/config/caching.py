"""Settings of savepoints."""

from kedro_airflow_k8s.config.values import Section, StoreUrl


class Caching(Section):
    enabled: bool = False
    """Run only what changed since an earlier run."""
    url: StoreUrl | None = None
    """Where savepoints live."""
