"""Checks a pod template's Jinja and YAML, as far as that can be done before a run."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, meta, nodes, pass_context

from kedro_airflow_k8s.config.budget import OverBudget, once, spend
from kedro_airflow_k8s.config.files import dotted
from kedro_airflow_k8s.config.kubernetes import UNKNOWN_VALUE, check_shape
from kedro_airflow_k8s.config.mistakes import hint, raise_mistakes
from kedro_airflow_k8s.config.scheduling import DROPPED_MACROS, MACROS, no_equivalent
from kedro_airflow_k8s.config.yaml_reader import read_yaml
from kedro_airflow_k8s.contract.names import MLFLOW_RUN_XCOM, PVC_XCOM, START_MLFLOW
from kedro_airflow_k8s.errors import PluginError

_OBJECTS = ("conn", "dag", "dag_run", "macros", "params", "task", "task_instance", "ti", "var")
_FILTERS = ("ds", "ds_nodash", "ts", "ts_nodash", "ts_nodash_with_tz")
_DEFINITIONS = {
    **{name: expression for name, expression in MACROS.items() if name != expression},
    PVC_XCOM: f"ti.xcom_pull(task_ids=ti.task_id, key='{PVC_XCOM}')",
    MLFLOW_RUN_XCOM: f"ti.xcom_pull(task_ids='{START_MLFLOW}', key='{MLFLOW_RUN_XCOM}') or ''",
}
# Without `task_ids`, Airflow 3 looks only at the task's own XComs.
_OWN_XCOM = re.compile(
    r"\b(?:ti|task_instance)\.xcom_pull\(\s*key\s*=\s*"
    rf"""(["'])({PVC_XCOM}|{MLFLOW_RUN_XCOM})\1\s*\)"""
)
_OPENING = re.compile(r"(?P<raw>\{%-? *raw *-?%\})|\{[{%#]")
_CLOSING = {"{{": "}}", "{%": "%}", "{#": "#}"}
_VALUES_IN_A_TEMPLATE, _VALUES_IN_A_TOKEN = 100, 5
_SHORTEN = "Shorten `kubernetes_pod_templates`, or use less Jinja in them."
_PYTHON_FIELD = re.compile(r"(?<![$%])\{ *([A-Za-z_][\w.]*(?:[(\[][^\n]{0,200}?[)\]][\w.]*)?) *\}")
_NO_F_STRING = "a template is Jinja, and no longer a Python f-string"


def checked_template(text: str) -> str:
    """The template, with definitions in front for names that Airflow itself may lack."""
    return once(("template", text), lambda: _checked(_OWN_XCOM.sub(r"\2", text)))


def _checked(text: str) -> str:
    spend(_VALUES_IN_A_TEMPLATE + 2 * text.count("{"), _SHORTEN)
    _refuse_f_strings(text)
    try:
        used = sorted(_names_used(text))
    except TemplateSyntaxError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        raise ValueError(
            f"not valid Jinja at `{line}` ({error.message}). Put text that is not meant as Jinja "
            "between {% raw %} and {% endraw %}"
        ) from None
    except RecursionError:
        raise ValueError("its Jinja is nested too deeply: flatten it") from None
    raise_mistakes(((), mistake) for mistake in (*_unknown_names(used), *_manifest_mistakes(text)))
    defined = (name for name in used if name in _DEFINITIONS)
    return "".join(f"{{% set {name} = {_DEFINITIONS[name]} %}}" for name in defined) + text


def outline(text: str) -> dict[str, Any] | None:
    """The template's YAML, with each first branch taken; None if only a run can tell."""
    try:
        sketch = "".join(_sketch(_jinja().parse(text).body, itertools.count()))
    except LookupError:
        return None
    if re.search(rf"(?m)^ *{UNKNOWN_VALUE}\d+ *$", sketch):
        return None
    return read_yaml(sketch.encode(), "template", "spec").data


@cache
def _jinja() -> Environment:
    # Jinja works out constants such as `"x" * 10**10` as it reads, unless a context is needed.
    needs_a_context = pass_context(lambda context, value: value)
    environment = Environment(extensions=["jinja2.ext.do"], finalize=needs_a_context)
    environment.filters.update(dict.fromkeys(_FILTERS, str))
    return environment


def _names_used(text: str) -> set[str]:
    # Parsing finds the same error, or an earlier one.
    with suppress(TemplateSyntaxError):
        for _, kind, _ in _jinja().lex(text):
            if kind != "whitespace":
                spend(_VALUES_IN_A_TOKEN, _SHORTEN)
    tree = _jinja().parse(text)
    # Jinja copies its table of names for each branch.
    names = {each.name for each in tree.find_all(nodes.Name)}
    spend(len(names) * sum(1 for _ in tree.find_all(nodes.If)) // 50, _SHORTEN)
    # This is `meta.find_undeclared_variables` without the optimizer, which works out constants.
    tracker = meta.TrackingCodeGenerator(_jinja())
    tracker.optimizer = None
    tracker.visit(tree)
    return tracker.undeclared_identifiers


def _without_jinja(text: str) -> str:
    """The text with dots in place of each expression, statement, comment and raw block."""
    last = {closing: text.rfind(closing) for closing in (*_CLOSING.values(), "endraw")}
    kept, start, position = [], 0, 0
    while opening := _OPENING.search(text, position):
        closing, inside = _CLOSING[opening[0][:2]], opening.start() + 2
        if opening["raw"] and last["endraw"] >= opening.end():
            closing = "endraw"
        position = opening.start() + 1
        if last[closing] >= inside:
            kept.append(text[start : opening.start()])
            start = position = text.index(closing, inside) + len(closing)
    return "...".join([*kept, text[start:]])


def _refuse_f_strings(text: str) -> None:
    if "{{{{" in text:
        raise ValueError(f"{_NO_F_STRING}: write {{{{ x }}}} for {{{{{{{{ x }}}}}}}}")
    if re.search(r"\{\{ *\}\}", text):
        raise ValueError(f"{_NO_F_STRING}: write {{}} for {{{{}}}}")
    # An expression inside a field must not hide the field.
    if field := _PYTHON_FIELD.search(_without_jinja(re.sub(r"(?m)(^|\s)#.*", "", text))):
        name = field[1].lower()
        known = name in _DEFINITIONS or name in MACROS
        remedy = f"write {{{{ {name} }}}}" if known else "write its value, or a {{ Jinja }} one"
        raise ValueError(
            f"{_NO_F_STRING}: for {field[0]}, {remedy}. To keep the braces as text, put them "
            "between {% raw %} and {% endraw %}"
        )


def _unknown_names(used: list[str]) -> Iterator[str]:
    known = {*_OBJECTS, *MACROS, *_DEFINITIONS}
    for name in used:
        if name in DROPPED_MACROS:
            yield no_equivalent(name)
        elif name not in known:
            yield f"'{name}' is not a name that Airflow 2 and 3 both have. {hint(name, known)}"


def _manifest_mistakes(text: str) -> Iterator[str]:
    try:
        pod = outline(text)
    except OverBudget:
        raise
    except PluginError as error:
        # Two branches may well set one key.
        if not ("{%" in text and "set twice" in str(error)):
            yield re.sub(r"^template:(\d+)", r"near its line \1", str(error)).removeprefix(
                "template: "
            )
        return
    # `type: Pod` for `kind: Pod` does no harm, as the operator sets the kind.
    given = {key: value for key, value in (pod or {}).items() if (key, value) != ("type", "Pod")}
    for path, cause in check_shape(given, "Pod")[1]:
        yield f"{dotted(path)}: {cause}"


def _sketch(body: list[nodes.Node], numbers: Iterator[int]) -> Iterator[str]:
    for node in body:
        if isinstance(node, nodes.Output):
            for part in node.nodes:
                unknown = f"{UNKNOWN_VALUE}{next(numbers)}"
                yield part.data if isinstance(part, nodes.TemplateData) else unknown
        elif isinstance(node, nodes.If | nodes.For):
            yield from _sketch(node.body, numbers)
        elif not isinstance(node, nodes.Assign):
            raise LookupError(node)
