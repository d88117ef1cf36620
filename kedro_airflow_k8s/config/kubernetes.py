"""Checks pieces of Kubernetes manifests. The client would drop a misspelt key in silence."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

from kedro_airflow_k8s.config.mistakes import Mistake, cause_of, raise_mistakes, unknown_key
from kedro_airflow_k8s.config.values import DnsLabel, LabelKey, LabelValue, Quantity
from kedro_airflow_k8s.config.yaml_reader import KeyPath, typed

UNKNOWN_VALUE = "jinja0value"
"""Stands for what a template gives only in a run. Whatever holds it is taken as correct."""

# A pod needs these fields, and the plugin gives them.
_SUPPLIED = (("spec", "containers"), ("spec", "containers", 0, "name"))
_NEWER = "A field that is newer than this plugin goes in a profile's `unchecked_pod_fields`."
_SCALARS: dict[str, type] = {"text": str, "integer": int, "boolean": bool}
_STRICTER: dict[tuple[str, str], object] = {
    ("ObjectMeta", "labels"): dict[LabelKey, LabelValue],
    ("ObjectMeta", "annotations"): dict[LabelKey, str],
    ("PodSpec", "nodeSelector"): dict[LabelKey, LabelValue],
    ("ResourceRequirements", "requests"): dict[LabelKey, Quantity],
    ("ResourceRequirements", "limits"): dict[LabelKey, Quantity],
    ("VolumeResourceRequirements", "requests"): dict[LabelKey, Quantity],
    ("EmptyDirVolumeSource", "sizeLimit"): Quantity,
    ("Volume", "name"): DnsLabel,
}


def shaped_as(kind: str, allow_unknown: bool = False) -> BeforeValidator:
    """A validator for a setting that holds a Kubernetes `kind`, such as `Affinity`."""

    def validate(value: object) -> object:
        checked, mistakes = check_shape(value, kind, allow_unknown)
        raise_mistakes(mistakes)
        return checked

    return BeforeValidator(validate)


def check_shape(
    value: object, kind: str, allow_unknown: bool = False
) -> tuple[object, list[Mistake]]:
    """`value` with each scalar in its field's type, and what is wrong with it."""
    checker = _Checker(allow_unknown)
    return checker.check(value, kind, ()), checker.mistakes


@cache
def _shapes() -> dict[str, dict[str, str]]:
    """Each object's fields and their kinds; `!` marks a required one. See tools/."""
    return dict(json.loads((files("kedro_airflow_k8s.config") / "kubernetes.json").read_text()))


@cache
def _adapter(annotation: Any) -> TypeAdapter[object]:
    return TypeAdapter(annotation, config={"coerce_numbers_to_str": True})


class _Checker:
    def __init__(self, allow_unknown: bool) -> None:
        self.mistakes: list[Mistake] = []
        self._allow_unknown = allow_unknown

    def check(self, value: object, kind: str, path: KeyPath) -> object:
        if isinstance(value, str) and UNKNOWN_VALUE in value:
            return value
        if kind == "any":
            return typed(value)
        if kind in _SCALARS:
            return self._as(value, _SCALARS[kind], path)
        if kind == "mapping":
            return self._as(value, dict[str, str], path)
        if kind.startswith("["):
            items = self._as(value, list[object], path) or []
            return [self.check(item, kind[1:-1], (*path, i)) for i, item in enumerate(items)]
        given = self._as(value, dict[str, object], path)
        return None if given is None else self._object(given, kind, path)

    def _object(self, given: dict[str, object], kind: str, path: KeyPath) -> dict[str, object]:
        fields, checked = _shapes()[kind], {}
        for key, value in given.items():
            if key not in fields:
                if self._allow_unknown:
                    checked[key] = typed(value)
                elif UNKNOWN_VALUE not in key:
                    self.mistakes.append(((*path, key), f"{unknown_key(key, fields)[1]} {_NEWER}"))
            elif value is not None:
                checked[key] = self.check(value, fields[key].rstrip("!"), (*path, key))
                if (kind, key) in _STRICTER and checked[key] is not None:
                    self._as(checked[key], _STRICTER[kind, key], (*path, key))
        for key, field in fields.items():
            if field.endswith("!") and key not in checked and (*path, key) not in _SUPPLIED:
                self.mistakes.append(((*path, key), "is required: add it"))
        return checked

    def _as(self, value: object, annotation: object, path: KeyPath) -> Any:
        # `0644` is octal to Kubernetes' YAML too.
        given = typed(value) if annotation in (int, bool) else value
        try:
            return _adapter(annotation).validate_python(given)
        except ValidationError as error:
            self.mistakes += [
                ((*path, *detail["loc"]), cause_of(detail))
                for detail in error.errors()
                if not (isinstance(detail["input"], str) and UNKNOWN_VALUE in detail["input"])
            ]
            return None
