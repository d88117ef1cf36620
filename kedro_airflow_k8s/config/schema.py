"""The JSON Schema of airflow-k8s.yaml, for editors."""

import ast
import inspect
import json
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from kedro_airflow_k8s.config.model import PluginConfig
from kedro_airflow_k8s.config.values import Section, duration_text


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, dft: object) -> object:
        return duration_text(dft) if isinstance(dft, timedelta) else super().encode_default(dft)

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        for name, text in descriptions(schema["cls"]):
            section["properties"][name]["description"] = text
        return section


def descriptions(section: type) -> Iterator[tuple[str, str]]:
    """Each key that has a docstring, with that. Inherited keys come first.

    Pydantic's `use_attribute_docstrings` would read them at the start of every command.
    """
    for cls in (each for each in reversed(section.__mro__) if issubclass(each, Section)):
        (definition,) = ast.parse(inspect.getsource(cls)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    yield name, inspect.cleandoc(text)


def schema_text() -> str:
    schema = PluginConfig.model_json_schema(schema_generator=_Generator)
    for section in (schema, *schema["$defs"].values()):
        # An environment's file sets only the keys that differ from those of `base`.
        section.pop("required", None)
        for name, setting in section.get("properties", {}).items():
            section["properties"][name] = _or_empty(setting)
    schema |= {"title": "airflow-k8s.yaml", "patternProperties": {"^_": {}}}
    return json.dumps({"$schema": _Generator.schema_dialect, **schema}, indent=2) + "\n"


def _or_empty(setting: JsonSchemaValue) -> JsonSchemaValue:
    """Widen a setting's schema to allow an empty value, and a `${placeholder}` for a scalar."""
    notes: JsonSchemaValue = {k: setting.pop(k) for k in ("description", "default") if k in setting}
    forms = [form for form in setting.pop("anyOf", [setting]) if form != {"type": "null"}]
    if any("enum" in form or form.get("type") in ("integer", "boolean") for form in forms):
        forms.append({"type": "string", "pattern": r"\$\{"})
    return {**notes, "anyOf": [*forms, {"type": "null"}]}
