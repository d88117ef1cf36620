"""MkDocs hooks: the navigation, and the references that are generated from the code."""

import inspect
import json
import re
import typing
from collections import defaultdict
from collections.abc import Iterator

import click
from pydantic import BaseModel

from kedro_airflow_k8s.cli import airflow_k8s
from kedro_airflow_k8s.config import PluginConfig

MARK = "<!-- generated -->"
# Other pages follow these in order of name, and then each folder as a section.
FIRST = ["index.md", "quick-start.md", "concepts.md", "migration.md", "troubleshooting.md"]


def on_files(files, config):
    folders = defaultdict(list)
    for page in sorted(file.src_uri for file in files.documentation_pages()):
        folders[page.rpartition("/")[0]].append(page)
    top = sorted(folders.pop(""), key=lambda page: [*FIRST, page].index(page))
    config.nav = [*top, *({name.capitalize(): pages} for name, pages in folders.items())]


def on_page_markdown(markdown, page, **_):
    """What follows the mark is for those who read the page's source."""
    generate = {"reference/cli.md": commands, "reference/config.md": settings}.get(
        page.file.src_uri
    )
    return markdown.partition(MARK)[0] + "\n".join(generate()) if generate else markdown


def commands(command=airflow_k8s, parent=None, name="kedro airflow-k8s") -> Iterator[str]:
    context = click.Context(command, parent, info_name=name)
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    title = context.command_path.removeprefix("kedro airflow-k8s ")
    description = inspect.cleandoc(command.help or "").replace("\b\n", "")
    yield f"\n## {title}\n\n```text\n{usage}\n```\n\n{description}\n"
    options = [
        each for each in command.params if isinstance(each, click.Option) and not each.hidden
    ]
    if options:
        yield "| Option | Meaning |\n|---|---|"
    for option, meaning in (each.get_help_record(context) for each in options):
        yield f"| `{option}` | {cell(meaning)} |"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), context, child)


def settings(model=PluginConfig, path="", seen=None) -> Iterator[str]:
    """A table for each section. One that is used in several places is described at the first."""
    seen = {} if seen is None else seen
    schema = model.model_json_schema()
    yield f"\n## {path or 'Top level'}\n\n{inspect.cleandoc(model.__doc__ or '')}\n"
    yield "| Key | Type | Default | Meaning |\n|---|---|---|---|"
    below = []
    for name, field in model.model_fields.items():
        key = field.alias or name
        setting = schema["properties"][key]
        meaning = cell(field.description or "")
        for section, suffix in sections_in(field.annotation):
            if section not in seen:
                seen[section] = f"{path}.{key}{suffix}".lstrip(".")
                below.append(section)
            anchor = "".join(c for c in seen[section].lower() if c.isalnum() or c == "_")
            meaning += f" See [`{seen[section]}`](#{anchor})."
        default = "required" if field.is_required() else ""
        if setting.get("default") is not None:
            default = f"`{json.dumps(setting['default'])}`"
        yield f"| `{key}` | {kind(setting)} | {default} | {meaning} |"
    for section in below:
        yield from settings(section, seen[section], seen)


def sections_in(annotation, suffix=""):
    origin = typing.get_origin(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, suffix
    for member in typing.get_args(annotation):
        yield from sections_in(member, suffix + {list: "[]", dict: ".NAME"}.get(origin, ""))


def kind(schema) -> str:
    if "anyOf" in schema:
        return " or ".join(kind(form) for form in schema["anyOf"] if form.get("type") != "null")
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return ", ".join(f"`{value}`" for value in values)
    types = schema.get("type", "object")
    if types == "array":
        return f"list of {kind(schema.get('items', {}))}"
    if "boolean" in types and "string" in types:
        return "text"
    words = {"object": "mapping", "string": "text", "array": "list"}
    return " or ".join(words.get(t, t) for t in ([types] if isinstance(types, str) else types))


def cell(text: str) -> str:
    """Outside code spans, nothing may be taken for markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub("[<|_*]", lambda sign: f"&#{ord(sign[0])};", part) for part in parts[::2]]
    return "`".join(parts)
