"""Copies modules of `dag.embedded`, and those that they import, into one file."""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable
from importlib.resources import files

_PACKAGE = "kedro_airflow_k8s.dag.embedded"

Import = tuple[str, str]
"""A module, and what to import from it; an empty string imports the module itself."""


def embed(modules: Iterable[str], imports: Iterable[Import]) -> tuple[list[list[str]], list[str]]:
    """Blocks of import statements, and each module's code after the code that it depends on."""
    needed = set(imports)
    bodies: dict[str, str] = {}

    def visit(module: str) -> None:
        if module in bodies:
            return
        source = files(_PACKAGE).joinpath(f"{module}.py").read_text(encoding="utf-8")
        end = 0
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import):
                needed.update((ast.unparse(alias), "") for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom) and statement.module:
                if statement.module.startswith(_PACKAGE):
                    visit(statement.module.rpartition(".")[2])
                else:
                    needed.update((statement.module, ast.unparse(a)) for a in statement.names)
            elif not isinstance(statement, ast.Expr):
                break
            end = statement.end_lineno or 0
        bodies[module] = "\n".join(source.splitlines()[end:]).strip()

    for module in sorted(modules):
        visit(module)
    return _import_blocks(needed), list(bodies.values())


def _import_blocks(imports: set[Import]) -> list[list[str]]:
    names = defaultdict(list)
    for module, name in sorted(imports):
        names[bool(name), module].append(name)
    standard: list[str] = []
    others: list[str] = []
    for (has_names, module), own in sorted(names.items()):
        block = standard if module.partition(".")[0] in sys.stdlib_module_names else others
        block.append(f"from {module} import {', '.join(own)}" if has_names else f"import {module}")
    return [standard, others]
