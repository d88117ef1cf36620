"""What a piece of code refers to outside itself."""

import ast
import dis
from collections.abc import Iterable, Iterator
from types import CodeType

Chain = tuple[str, ...]
"""A global name and the attributes read from it: `helpers.scale` is ("helpers", "scale")."""


def global_chains(code: CodeType) -> Iterator[Chain]:
    for steps in _bodies(code):
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                end = index + 1
                while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    end += 1
                yield tuple(part.argval for part in steps[index:end])


def local_imports(code: CodeType) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Each import inside a function, as its module, relative level and imported names."""
    for steps in _bodies(code):
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                yield step.argval, steps[index - 2].argval, steps[index - 1].argval or ()


def all_names(code: CodeType) -> set[str]:
    """Every global, attribute and imported name."""
    return {name for nested in _nested(code) for name in nested.co_names}


def names_read(statements: Iterable[ast.AST], in_functions: bool = True) -> Iterator[Chain]:
    """Source cannot tell a function's local names from globals, so it may yield too many."""
    for node in statements:
        if isinstance(node, ast.Name | ast.Attribute):
            chain = tuple(ast.unparse(node).split("."))
            if all(part.isidentifier() for part in chain):
                yield chain
                continue
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not in_functions:
            yield from names_read([*node.decorator_list, node.args])
        else:
            yield from names_read(ast.iter_child_nodes(node), in_functions)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _bodies(code: CodeType) -> Iterator[list[dis.Instruction]]:
    for nested in _nested(code):
        yield [step for step in dis.get_instructions(nested) if step.opname != "EXTENDED_ARG"]
