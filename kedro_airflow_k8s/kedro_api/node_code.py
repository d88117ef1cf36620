"""A cheap digest of a node's code, to say which nodes have been edited since they ran.

It covers the node's function, and the functions and constants of its package that it names, at any
depth. It is made of bytecode, so it compares only within one version of Python.
"""

import hashlib
import inspect
from collections.abc import Iterator
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType

from kedro.pipeline.node import Node

_CONSTANTS = (str, bytes, int, float, bool, type(None))


def code_digest(node: Node) -> str:
    function: object = node.func
    while isinstance(function, partial):
        function = function.func
    function = getattr(function, "__func__", function)
    return _digest(function) if isinstance(function, FunctionType) else ""


@cache
def _digest(start: FunctionType) -> str:
    package = str(start.__module__).partition(".")[0]
    parts: list[object] = []
    reached = [start]
    for function in reached:
        codes = list(_with_inner(function.__code__))
        parts += [(code.co_code, code.co_names, _constants(code, function)) for code in codes]
        names = [name for code in codes for name in code.co_names]
        found = [function.__globals__.get(name) for name in names]
        modules = [m for m in found if type(m) is ModuleType and _is_in(m.__name__, package)]
        found += [vars(module).get(name) for module in modules for name in names]
        found += [*(function.__defaults__ or ()), vars(function).get("__wrapped__")]
        for value in found:
            if type(value) in _CONSTANTS:
                parts.append(value)
            elif type(value) is FunctionType and _is_in(str(value.__module__), package):
                reached += [] if value in reached else [value]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in filter(inspect.iscode, code.co_consts):
        yield from _with_inner(each)


def _constants(code: CodeType, function: FunctionType) -> list[object]:
    kept = (c for c in code.co_consts if type(c) is not CodeType and c is not function.__doc__)
    return [sorted(map(ascii, each)) if type(each) is frozenset else each for each in kept]


def _is_in(module: str, package: str) -> bool:
    return module.partition(".")[0] == package
