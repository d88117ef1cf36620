"""Notices when nodes change the variables of the project's modules, which no resume brings back."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from types import FunctionType, ModuleType

_ITEMS, _DEPTH = 200, 3

State = dict[str, list[object]]


def module_state(package: str) -> State:
    """For each variable, the objects that it holds. Holding them keeps their ids apart."""
    modules = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == package]
    return {
        f"{module.__name__}.{name}": list(_held(value, package, _DEPTH))
        for module in modules
        for name, value in list(vars(module).items())
        if not name.startswith("__") and not isinstance(value, ModuleType | FunctionType)
        # Hooks keep state of their own, and start anew in every task.
        if module.__name__ != f"{package}.settings" and not _is_hook(value)
    }


def changed_variable(before: State, package: str) -> str | None:
    known = {name.rpartition(".")[0] for name in before}
    for name, now in module_state(package).items():
        if name not in before:
            if name.rpartition(".")[0] in known:
                return name
        elif list(map(id, now)) != list(map(id, before[name])):
            return name
    return None


def _held(value: object, package: str, depth: int) -> Iterator[object]:
    yield value
    kind = value if isinstance(value, type) else type(value)
    if str(kind.__module__).partition(".")[0] == package:
        fields = getattr(value, "__dict__", {}).items()
        value = [item for name, item in fields if not str(name).startswith("__")]
    items = value.values() if isinstance(value, dict) else value
    if depth and isinstance(value, dict | list | set | deque):
        yield sys.intern(str(len(value)))
        for item in list(islice(items, _ITEMS)):  # type: ignore[call-overload]
            yield from _held(item, package, depth - 1)


def _is_hook(value: object) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return any(type(m) is FunctionType and "kedro_impl" in vars(m) for m in vars(kind).values())
