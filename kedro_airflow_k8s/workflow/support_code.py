"""Collects the definitions from `contract/` and `operators/` that one DAG file uses."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from typing import NamedTuple

_ROOT = "kedro_airflow_k8s"


class _Import(NamedTuple):
    module: str
    name: str = ""
    """Empty for the module itself."""


class _Definition(NamedTuple):
    line: int
    source: str
    statement: ast.stmt


def _top_level(source: str) -> dict[str, _Import | _Definition]:
    names: dict[str, _Import | _Definition] = {}
    lines, start = source.splitlines(), 0
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import):
            names |= {each.name: _Import(each.name) for each in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            module = str(statement.module)
            names |= {a.asname or a.name: _Import(module, ast.unparse(a)) for a in statement.names}
        elif defined := defined_names(statement):
            # The comment right above a statement goes with it.
            text = "\n".join(lines[start : statement.end_lineno]).strip()
            text = re.sub(r"\A(#.*\n)+\n", "", text)
            names |= dict.fromkeys(defined, _Definition(start, text, statement))
        start = statement.end_lineno or 0
    return names


def defined_names(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return [each.id for each in ast.walk(target) if isinstance(each, ast.Name)]
    # A `try` that imports from one of two places.
    return [n.asname or n.name for n in ast.walk(statement) if isinstance(n, ast.alias)]


def support_code(names: Iterable[str]) -> dict[str, list[str]]:
    """The statements that define `names` and all that they use, by their place in the template."""
    sources = {
        f"{_ROOT}.{package}.{file.name[:-3]}": file.read_text(encoding="utf-8")
        for package in ("contract", "operators")
        for file in sorted(files(_ROOT).joinpath(package).iterdir(), key=str)
        if file.name.endswith(".py")
    }
    top_level = cache(lambda module: _top_level(sources[module]))
    used: dict[str, set[_Definition]] = defaultdict(set)
    # The Workflow's own text may hold durations.
    imports = {_Import("datetime", "timedelta")}

    def use(module: str, name: str) -> None:
        found = top_level(module).get(name)
        if isinstance(found, _Import):
            if found.module in sources:
                use(*found)
            else:
                imports.add(found)
        elif found and found not in used[module]:
            used[module].add(found)
            for other in {n.id for n in ast.walk(found.statement) if isinstance(n, ast.Name)}:
                use(module, other)

    for name in names:
        defines = re.compile(rf"\n(?:class |def |    from \S+ import ){name}\b")
        use(next(module for module, source in sources.items() if defines.search(source)), name)
    graph = {
        module: [i.module for i in top_level(module).values() if isinstance(i, _Import)]
        for module in sorted(used)
    }
    code: dict[str, list[str]] = {"contract": [], "operators": []}
    for module in filter(graph.__contains__, TopologicalSorter(graph).static_order()):
        code[module.split(".")[1]] += [each.source for each in sorted(used[module])]
    standard = {each for each in imports if each.module.split(".")[0] in sys.stdlib_module_names}
    return code | {
        "standard_imports": _lines(standard),
        "other_imports": _lines(imports - standard),
    }


def _lines(imports: set[_Import]) -> list[str]:
    names = defaultdict(list)
    for module, name in sorted(each for each in imports if each.name):
        names[module].append(name)
    plain = sorted(f"import {each.module}" for each in imports if not each.name)
    return plain + [f"from {module} import {', '.join(own)}" for module, own in names.items()]
