"""Notices when nodes change variables of the project's modules, which a retry cannot restore."""

import logging
import pickle
import sys
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType

_MOST_BYTES = 4 << 20


@dataclass(frozen=True)
class State:
    modules: set[str]
    variables: dict[str, tuple[object, int]]
    """Each one's value, and a checksum of what that holds."""


def module_state(package: str) -> State:
    modules = {k: m for k, m in list(sys.modules.items()) if _is_of(package, k)}
    values = {
        f"{module_name}.{name}": value
        for module_name, module in modules.items()
        if module_name != f"{package}.settings"
        for name, value in list(vars(module).items())
        if not name.startswith("__") and not _is_left_out(value, package)
    }
    distinct = {id(value): value for value in values.values()}
    sums = {key: _checksum(value, package) for key, value in distinct.items()}
    return State(set(modules), {name: (value, sums[id(value)]) for name, value in values.items()})


def changed_variable(before: State, package: str) -> str | None:
    for name, (value, checksum) in module_state(package).variables.items():
        if name in before.variables:
            if before.variables[name][0] is not value or before.variables[name][1] != checksum:
                return name
        # Of a module that a node imported, it is unknown what the variables began as.
        elif name.rpartition(".")[0] in before.modules or not callable(value):
            return name
    return None


@dataclass
class _Sink:
    """A file that keeps only a checksum, and takes no more than a value's first megabytes."""

    checksum: int = 0
    size: int = 0

    def write(self, data: bytes | pickle.PickleBuffer) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.checksum = zlib.crc32(view[:_MOST_BYTES], self.checksum)
        self.size += len(view)
        if self.size > _MOST_BYTES:
            raise EOFError


class _Contents(pickle.Pickler):
    """Also looks into the project's functions and classes, and gets past what pickle refuses."""

    def __init__(self, sink: _Sink, package: str) -> None:
        super().__init__(sink, pickle.HIGHEST_PROTOCOL)
        self._package = package

    def reducer_override(self, value: object) -> tuple[type, tuple[()], object]:
        if value is object:
            return NotImplemented  # type: ignore[no-any-return]
        if _is_left_out(value, self._package):
            held: object = None
        elif isinstance(value, FunctionType):
            held = value.__defaults__, [cell.cell_contents for cell in value.__closure__ or ()]
        elif isinstance(value, partial):
            held = value.func, value.args, value.keywords
        elif _is_of(self._package, _class_of(value).__module__) and hasattr(value, "__dict__"):
            fields = {k: v for k, v in vars(value).items() if not str(k).startswith("__")}
            held = fields, _pickled(value)
        else:
            held = _pickled(value)
        return object, (), [id(value), held]


def _checksum(value: object, package: str) -> int:
    with suppress(Exception):
        _Contents(sink := _Sink(), package).dump(value)
    return sink.checksum


def _pickled(value: object) -> int | None:
    """The checksum of a library's object. None if it cannot be pickled, like a connection."""
    try:
        pickle.dump(value, sink := _Sink(), pickle.HIGHEST_PROTOCOL)
    except EOFError:
        pass
    except Exception:
        return None
    return sink.checksum


def _is_left_out(value: object, package: str) -> bool:
    """Hooks start anew in every task. Kedro's objects and loggers change without a node's doing."""
    if isinstance(value, FunctionType | type) and not _is_of(package, value.__module__):
        return True
    kind = _class_of(value)
    return (
        issubclass(kind, ModuleType | logging.Logger)
        or _is_of("kedro", kind.__module__)
        or any(type(m) is FunctionType and "kedro_impl" in vars(m) for m in vars(kind).values())
    )


def _class_of(value: object) -> type:
    return value if isinstance(value, type) else type(value)


def _is_of(package: str, module: object) -> bool:
    return str(module).partition(".")[0] == package
