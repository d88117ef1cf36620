"""Writes the references of commands and settings. Run it as `python -m docs.references`."""

import inspect
import json
import re
import typing
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaValue

from kedro_airflow_k8s.cli import airflow_k8s
from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.config.schema import descriptions

FOLDER = Path(__file__).parent / "reference"
MARK = "<!-- `python -m docs.references` writes the rest of this page from the code. -->"
PROGRAM = "kedro airflow-k8s"


def pages() -> dict[Path, str]:
    """What each reference should hold. Its introduction, above the mark, is kept."""
    generated = {
        FOLDER / "cli.md": commands(airflow_k8s, None, PROGRAM),
        FOLDER / "config.md": settings(PluginConfig, "", {}),
    }
    return {
        path: "\n".join([path.read_text("utf-8").partition(MARK)[0] + MARK, *lines, ""])
        for path, lines in generated.items()
    }


def commands(command: click.Command, parent: click.Context | None, name: str) -> Iterator[str]:
    context = click.Context(command, parent, info_name=name)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    title = context.command_path.removeprefix(f"{PROGRAM} ")
    description = inspect.cleandoc(command.help or "").replace("\b\n", "")
    yield f"\n## {title}\n\n```text\n{usage}\n```\n\n{description}"
    options = [
        record
        for each in command.params
        if isinstance(each, click.Option) and (record := each.get_help_record(context))
    ]
    if options:
        yield "\n| Option | Meaning |\n|---|---|"
    for option, meaning in options:
        yield f"| {code_cell(option)} | {cell(meaning)} |"
    if isinstance(command, click.Group):
        for child_name in command.list_commands(context):
            if child := command.get_command(context, child_name):
                yield from commands(child, context, child_name)


def settings(model: type[BaseModel], path: str, seen: dict[type, str]) -> Iterator[str]:
    """A table for each section. One that is used in several places is described at the first."""
    properties = model.model_json_schema()["properties"]
    meanings = dict(descriptions(model))
    yield f"\n## {path or 'Top level'}"
    if model.__doc__:
        yield f"\n{inspect.cleandoc(model.__doc__)}"
    yield "\n| Key | Type | Default | Meaning |\n|---|---|---|---|"
    below = []
    for name, field in model.model_fields.items():
        key = field.alias or name
        meaning = cell(meanings.get(name, ""))
        for section, suffix in sections_in(field.annotation, ""):
            if section not in seen:
                seen[section] = f"{path}.{key}{suffix}".lstrip(".")
                below.append(section)
            anchor = re.sub(r"\W", "", seen[section].lower())
            meaning += f" See [`{seen[section]}`](#{anchor})."
        default = "required" if field.is_required() else ""
        if properties[key].get("default") is not None:
            default = f"`{json.dumps(properties[key]['default'])}`"
        yield f"| `{key}` | {kind(properties[key])} | {default} | {meaning.strip()} |"
    for section in below:
        yield from settings(section, seen[section], seen)


def sections_in(annotation: object, suffix: str) -> Iterator[tuple[type[BaseModel], str]]:
    """The sections that a key's type holds, each with what it adds to the key's path."""
    origin = typing.get_origin(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, suffix
    suffix += "[]" if origin is list else ".NAME" if origin is dict else ""
    for member in typing.get_args(annotation):
        yield from sections_in(member, suffix)


def kind(schema: JsonSchemaValue) -> str:
    if "anyOf" in schema:
        forms = (kind(form) for form in schema["anyOf"] if form.get("type") != "null")
        return " or ".join(dict.fromkeys(forms))
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{value}`" for value in values)
    types = schema.get("type", "object")
    if types == "array":
        return f"list of {kind(schema.get('items', {}))}"
    if "boolean" in types and "string" in types:
        return "text"
    words = {"object": "mapping", "string": "text", "array": "list"}
    names: list[str] = [types] if isinstance(types, str) else types
    return " or ".join(words.get(name, name) for name in names)


def cell(text: str) -> str:
    """Outside code spans, nothing may be taken for markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [
        re.sub(r"[|*]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", part).replace("<", "&lt;")
        for part in parts[::2]
    ]
    parts[1::2] = [code_cell(part) for part in parts[1::2]]
    return "".join(parts)


def code_cell(text: str) -> str:
    """GitHub and MkDocs disagree on how to escape a bar inside backticks."""
    return f"<code>{text.replace('|', '&#124;')}</code>" if "|" in text else f"`{text}`"


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content, "utf-8")
