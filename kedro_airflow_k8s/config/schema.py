"""The JSON Schema of airflow-k8s.yaml, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from kedro_airflow_k8s.config.model import PluginConfig


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    schema = PluginConfig.model_json_schema(schema_generator=_Generator)
    for section in (schema, *schema["$defs"].values()):
        # An environment's file sets only the keys that differ from those of `base`.
        section.pop("required", None)
        for name, setting in section.get("properties", {}).items():
            section["properties"][name] = _or_empty(setting)
    schema |= {"title": "airflow-k8s.yaml", "patternProperties": {"^_": {}}}
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=2) + "\n"


def _or_empty(setting: dict[str, Any]) -> dict[str, Any]:
    """Any key may be left empty, and any single value may come from a `${placeholder}`."""
    notes: dict[str, Any] = {
        key: setting.pop(key) for key in ("description", "default") if key in setting
    }
    forms = [form for form in setting.pop("anyOf", [setting]) if form != {"type": "null"}]
    if any("enum" in form or form.get("type") in ("integer", "boolean") for form in forms):
        forms.append({"type": "string", "pattern": r"\$\{"})
    return {**notes, "anyOf": [*forms, {"type": "null"}]}
