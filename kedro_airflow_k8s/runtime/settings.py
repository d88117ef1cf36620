"""Lays a run's parameters, resolver values and MLflow run over the project's configuration."""

from functools import partial
from typing import Any

from kedro.config import AbstractConfigLoader, MissingConfigException, OmegaConfigLoader

from kedro_airflow_k8s.kedro_api.parameters import lost_siblings
from kedro_airflow_k8s.kedro_api.resolvers import intercepting
from kedro_airflow_k8s.runtime.run_values import RunValues
from kedro_airflow_k8s.runtime.tracking import SharedRun

# OmegaConf takes `${` for an interpolation and `???` for a missing value. While it has the text,
# these stand in for them: code points that Unicode sets aside for a program's internal use.
_DISGUISES = {"${": "\ufdd0", "???": "\ufdd1"}
_UNDISGUISES = {disguise: text for text, disguise in _DISGUISES.items()}


def loader_class(
    original: type[AbstractConfigLoader], values: RunValues, tracked: SharedRun | None
) -> type[AbstractConfigLoader]:
    """A subclass of the project's config loader, for the tasks of one run."""

    class Loader(original):  # type: ignore[misc,valid-type]
        runtime_params: dict[str, Any]
        overrides = False
        disguises = False

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            if isinstance(self, OmegaConfigLoader) and (given := self.runtime_params):
                self.runtime_params = _replaced(given, _DISGUISES)
                self.overrides, self.disguises = True, self.runtime_params != given

        def __getitem__(self, key: str) -> Any:
            with intercepting(partial(values.resolve, key)):
                try:
                    section = super().__getitem__(key)
                except MissingConfigException:
                    if key != "mlflow" or not tracked:
                        raise
                    section = {}
                if key == "parameters" and self.overrides and key not in self.data:
                    section = section | lost_siblings(self, original, section)
            if key == "mlflow" and tracked:
                section = tracked.laid_over(section)
            return _replaced(section, _UNDISGUISES) if self.disguises else section

    return Loader


def _replaced(value: Any, replacements: dict[str, str]) -> Any:
    if type(value) is dict:
        return {_replaced(k, replacements): _replaced(v, replacements) for k, v in value.items()}
    if type(value) is list:
        return [_replaced(item, replacements) for item in value]
    if type(value) is str:
        for old, new in replacements.items():
            value = value.replace(old, new)
    return value
