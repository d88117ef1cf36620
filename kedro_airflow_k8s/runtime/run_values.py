"""Gives all tasks of a run one value for each use of a resolver that varies, such as `${now:}`.

The first task to resolve it records the value in the run's store. Of a value that may hold a
secret it records only a checksum, too short to guess the value from, which the others must match.
"""

import base64
import pickle
from collections.abc import Mapping

import cloudpickle

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.resolvers import ResolverCall, custom_resolvers, is_built_in
from kedro_airflow_k8s.kedro_api.varying import Variation, is_for_logins, variation_of
from kedro_airflow_k8s.names import digest
from kedro_airflow_k8s.runtime.store import RunStore

_CHECKSUM_DIGITS = 4


class RunValues:
    def __init__(self, store: RunStore | None, choices: Mapping[str, str]) -> None:
        """`choices` is the setting `resolvers`. Without a store, every resolver is left alone."""
        self._store = store
        self._choices = choices
        self._variations: dict[str, Variation] = {}
        self._recorded: dict[str, dict[str, str]] = {}
        # What resolvers have read from outside. Another may be given it as an argument.
        self._private: set[str] = set()

    def resolve(self, section: str, call: ResolverCall) -> object:
        value = call.run()
        if not self._store or section == "mlflow" or is_for_logins(section, call.key):
            return value
        choice = self._choices.get(call.name)
        variation = "steady" if choice == "per_task" else self._variation(call.name)
        given = [str(argument) for argument in call.arguments]
        is_public = variation == "varying" and not self._holds_private(given, call.written)
        use = digest([section, call.key, call.name, call.written, _checksum(given)], 16)
        if choice == "per_run" or is_public:
            record = self._record(use, value=base64.b64encode(cloudpickle.dumps(value)).decode())
            if "value" in record:
                return pickle.loads(base64.b64decode(record["value"]))
        elif variation != "steady":
            checksum = _checksum(str(value))
            if self._record(use, checksum=checksum).get("checksum", checksum) != checksum:
                raise PluginError(
                    f"The resolver '{call.name}' gave {section}: {call.key} another value in this "
                    "task than in an earlier one. The value was not stored, as it may hold a "
                    f"secret. If it holds none, set `resolvers: {{{call.name}: per_run}}` under "
                    "run_config; if each task may have its own, `per_task`."
                )
        if call.name not in ("globals", "oc.select"):
            self._private.add(str(value))
        return value

    def _variation(self, name: str) -> Variation:
        if name not in self._variations:
            steady = is_built_in(name)
            self._variations[name] = "steady" if steady else variation_of(custom_resolvers()[name])
        return self._variations[name]

    def _holds_private(self, arguments: list[str], written: tuple[str, ...]) -> bool:
        computed = [text for text, spelt in zip(arguments, written, strict=True) if "${" in spelt]
        return any(value and value in text for text in computed for value in self._private)

    def _record(self, use: str, **content: str) -> dict[str, str]:
        assert self._store
        if use not in self._recorded:
            self._recorded[use] = self._store.record_once(use, content)
        return self._recorded[use]


def _checksum(value: object) -> str:
    return digest(value, _CHECKSUM_DIGITS)
