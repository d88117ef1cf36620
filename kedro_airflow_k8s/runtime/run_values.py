"""Gives all tasks of a run one value for each use of a resolver that varies, such as `${now:}`.

The first task to resolve it records the value in the run's store. Of a value that may hold a
secret it records only a checksum, too short to guess the value from, which the others must match.
"""

import base64
import pickle
import re
from collections.abc import Mapping

import cloudpickle

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.kedro_api.resolvers import ResolverCall
from kedro_airflow_k8s.kedro_api.varying import is_for_logins, variation_of_call
from kedro_airflow_k8s.runtime.store import RunStore

_CHECKSUM_DIGITS = 4


class RunValues:
    def __init__(
        self, store: RunStore | None, choices: Mapping[str, str], compares: bool = True
    ) -> None:
        """`choices` is the setting `resolvers`. Without a store, every resolver is left alone."""
        self._store = store
        self._choices = choices
        self._compares = compares
        self._recorded: dict[str, dict[str, str]] = {}
        self._public: set[str] = set()

    def resolve(self, section: str, call: ResolverCall) -> object:
        value = call.run()
        if not self._store or section == "mlflow" or is_for_logins(section, call.key):
            return value
        choice = self._choices.get(call.name)
        variation = "steady" if choice == "per_task" else variation_of_call(call)
        given = digest([str(argument) for argument in call.arguments], _CHECKSUM_DIGITS)
        use = digest([section, call.key, call.name, call.written, given], 16)
        if choice == "per_run" or (variation == "varying" and self._is_public(value, call)):
            record = self._record(use, value=base64.b64encode(cloudpickle.dumps(value)).decode())
            if "value" in record:
                value = pickle.loads(base64.b64decode(record["value"]))
                self._public.add(str(value))
        elif variation != "steady" and self._compares:
            checksum = digest(str(value), _CHECKSUM_DIGITS)
            if self._record(use, checksum=checksum).get("checksum", checksum) != checksum:
                raise PluginError(
                    f"The resolver '{call.name}' gave {section}: {call.key} another value in this "
                    "task than in an earlier one. The value was not stored, as it may hold a "
                    f"secret. If it holds none, set `resolvers: {{{call.name}: per_run}}` under "
                    "run_config; if each task may have its own, `per_task`."
                )
        return value

    def _is_public(self, value: object, call: ResolverCall) -> bool:
        """Whether the value is safe to store: an interpolated argument may be a secret."""
        pairs = zip(map(str, call.arguments), call.written, strict=True)
        unknown = {text for text, spelt in pairs if "${" in spelt} - self._public
        is_a_time = re.fullmatch(r"[\d\W_TZ]+", str(value))
        quotes_one = any(len(text) > 3 and text in str(value) for text in unknown)
        return not unknown or bool(is_a_time and not quotes_one)

    def _record(self, use: str, **content: str) -> dict[str, str]:
        assert self._store
        if use not in self._recorded:
            self._recorded[use] = self._store.record_once(use, content)
        return self._recorded[use]
