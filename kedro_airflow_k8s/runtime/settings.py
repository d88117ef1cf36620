"""Lays a run's parameters and its MLflow run over the project's Kedro settings."""

from typing import Any

from kedro.config import MissingConfigException, OmegaConfigLoader

from kedro_airflow_k8s.runtime.tracking import SharedRun

# OmegaConf takes `${` for an interpolation and `???` for a missing value. While it has the text,
# these stand in for them: code points that Unicode sets aside for a program's internal use.
_DISGUISES = {"${": "\ufdd0", "???": "\ufdd1"}
_UNDISGUISES = {disguise: text for text, disguise in _DISGUISES.items()}


def adapt(loader: Any, tracked: SharedRun | None) -> Any:
    """Changes `loader` in place, as the project may have chosen its class and arguments."""
    overrides = loader.runtime_params if isinstance(loader, OmegaConfigLoader) else {}
    if not (overrides or tracked):
        return loader
    original = type(loader)
    disguised = _replaced(overrides, _DISGUISES)

    class Loader(original):  # type: ignore[misc,valid-type]
        def __getitem__(self, key: str) -> Any:
            try:
                section = super().__getitem__(key)
            except MissingConfigException:
                if key != "mlflow" or not tracked:
                    raise
                section = {}
            if key == "mlflow" and tracked:
                section = tracked.laid_over(section)
            if key == "parameters" and overrides and key not in self.data:
                section = section | _lost_siblings(self, original, section)
            return _replaced(section, _UNDISGUISES) if disguised != overrides else section

    if overrides:
        loader.runtime_params = disguised
    loader.__class__ = Loader
    return loader


def _lost_siblings(loader: Any, original: type, parameters: dict[str, Any]) -> dict[str, Any]:
    """Kedro adds overrides to the environment's parameters too, which then replace `base`'s.

    So `model.lr` would be all that is left of `model`, if the environment has any parameters.
    """
    bare = [
        key
        for key, value in loader.runtime_params.items()
        if isinstance(value, dict) and parameters.get(key) == value
    ]
    env = loader.env or loader.default_run_env
    if not bare or env == loader.base_env:
        return {}

    def alone(name: str) -> Any:
        twin: Any = object.__new__(original)
        vars(twin).update(vars(loader), env=name, base_env=name)
        return twin

    base = alone(loader.base_env)["parameters"]
    overlay = alone(env)
    overlay.runtime_params = {}
    overlay._get_runtime_value = loader._get_runtime_value
    own = overlay["parameters"]
    return {key: base[key] for key in bare if key in base and key not in own}


def _replaced(value: Any, replacements: dict[str, str]) -> Any:
    if type(value) is dict:
        return {_replaced(k, replacements): _replaced(v, replacements) for k, v in value.items()}
    if type(value) is list:
        return [_replaced(item, replacements) for item in value]
    if type(value) is str:
        for old, new in replacements.items():
            value = value.replace(old, new)
    return value
