"""Writes a live Python value as plain data that is equal in every process and checkout.

Pickle cannot serve: it names a function without its code, keeps file paths and line numbers, and
writes sets in the order of the process's hash seed. Its reduce protocol is used, though, for
objects of which nothing more is known.
"""

import ast
import copyreg
import hashlib
import logging
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any, Literal, NamedTuple

from kedro_airflow_k8s.runtime.savepoints import references
from kedro_airflow_k8s.runtime.savepoints.digests import digest
from kedro_airflow_k8s.runtime.savepoints.sources import (
    DYNAMIC_BUILTINS,
    DYNAMIC_IMPORTS,
    Sources,
    absolute_name,
)

_DECIDES_NOTHING = (
    logging.Logger,
    logging.LoggerAdapter,
    type(threading.Lock()),
    type(threading.RLock()),
    weakref.WeakKeyDictionary,
    weakref.WeakValueDictionary,
    weakref.WeakSet,
)
_CODE_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags", "co_exceptiontable"),
)
_FIELD_TABLES = ("__annotations__", "__dataclass_fields__", "__pydantic_fields__")


class Link(NamedTuple):
    """A part of the project's code that is hashed by itself."""

    kind: Literal["name", "module", "tree", "import"]
    """One global name; a whole module; a package with its submodules; what an import does."""
    module: str
    name: str = ""


class Encoder:
    """Encodes values, and collects links to the project code that they reach."""

    def __init__(self, sources: Sources, project: Path) -> None:
        self._sources = sources
        self._project = project.as_posix()
        self._open: dict[int, int] = {}
        self.links: set[Link] = set()
        self.opaque: set[str] = set()
        """The types of values whose state could not be read."""

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex):
            return repr(value)
        if type(value) is str:
            return self._text(value)
        if type(value) in (bytes, bytearray):
            return [type(value).__name__, hashlib.sha256(value).hexdigest()]
        if isinstance(value, type | FunctionType) and (home := home_of(value)):
            if self._sources.find(home.module):
                self.links.add(home)
            return list(home)
        return self.contents(value)

    def contents(self, value: Any) -> Any:
        """Encode what a value holds, even if it is a function or class with a name of its own."""
        if id(value) in self._open:
            return ["cycle", self._open[id(value)]]
        self._open[id(value)] = len(self._open)
        try:
            return self._container(value) or self._callable(value) or self._instance(value)
        except Exception:
            self.opaque.add(type(value).__name__)
            return ["opaque"]
        finally:
            del self._open[id(value)]

    def statements(self, statements: list[Any], module: str, in_functions: bool = True) -> Any:
        namespace = vars(sys.modules[module]) if module in sys.modules else {}
        chains = references.names_read(statements, in_functions)
        return [[ast.dump(s) for s in statements], self._globals(chains, namespace)]

    def _text(self, text: str) -> Any:
        if source := self._sources.named_by(text):
            self.links.add(Link("module", source.name))
        if text == self._project or f"{self._project}/" in text:
            return ["in project", f"{text}/".split(f"{self._project}/")]
        return ["str", text]

    def _container(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, tuple):
            return [kind.__name__, *map(self.encode, value)]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(digest(self.encode(item)) for item in value)]
        if kind in (dict, MappingProxyType):
            return ["dict", *([self.encode(k), self.encode(v)] for k, v in value.items())]
        if isinstance(value, PurePath):
            return ["path", self._text(value.as_posix())]
        if isinstance(value, ModuleType):
            # Handed around whole, so any part of it may be used.
            if self._sources.find(value.__name__):
                self.links.add(Link("tree", value.__name__))
            return ["module", value.__name__]
        return ["ignored"] if isinstance(value, _DECIDES_NOTHING) else None

    def _callable(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, CodeType):
            return ["code", *(self.encode(getattr(value, f, None)) for f in _CODE_FIELDS)]
        if isinstance(value, MethodType):
            return ["method", self.encode(value.__func__), self.encode(value.__self__)]
        if isinstance(value, BuiltinFunctionType):
            return ["builtin", value.__qualname__, self.encode(value.__self__)]
        if isinstance(value, staticmethod | classmethod):
            return [type(value).__name__, self.encode(value.__func__)]
        if isinstance(value, property):
            return ["property", self.encode((value.fget, value.fset, value.fdel))]
        if isinstance(value, cached_property):
            return ["cached_property", self.encode(value.func)]
        return None

    def _function(self, function: FunctionType) -> Any:
        code, namespace = function.__code__, function.__globals__
        cells = [_cell_contents(cell) for cell in function.__closure__ or ()]
        held = self.encode([cells, function.__defaults__, function.__kwdefaults__, vars(function)])
        module = _module_of(namespace)
        if module and module != "__main__" and not self._sources.find(module):
            return ["library function", module, code.co_name, code.co_firstlineno, held]
        if module and module != "__main__":
            self.links.add(Link("import", module))
        for name, level, names in references.local_imports(code):
            imported = absolute_name(name, level, namespace.get("__package__") or "")
            self.links |= {Link("module", s.name) for s in self._sources.imported(imported, names)}
        chains = set(references.global_chains(code))
        names_used = references.all_names(code)
        if (
            DYNAMIC_BUILTINS & {chain[0] for chain in chains}
            or (DYNAMIC_IMPORTS | {"__subclasses__"}) & names_used
            or {"sys", "modules"} <= names_used
        ):
            self.links.add(Link("tree", self._sources.package))
        reached = self._globals(chains, namespace)
        return ["function", self.encode(code), held, reached, self._annotations(function)]

    def _annotations(self, function: FunctionType) -> Any:
        """A validating decorator makes annotations decide the result, postponed ones too."""
        annotations = function.__annotations__
        postponed = [text for text in annotations.values() if isinstance(text, str)]
        chains = references.names_read(_expressions(postponed))
        return [self.encode(annotations), self._globals(chains, function.__globals__)]

    def _globals(self, chains: Iterable[references.Chain], namespace: Mapping[str, Any]) -> Any:
        reached = []
        for chain in sorted(set(chains)):
            if chain[0] not in namespace or chain[0] in ("__name__", "__package__", "__builtins__"):
                continue
            holder, name = namespace, chain[0]
            for attribute in chain[1:]:
                value = holder[name]
                is_ours = isinstance(value, ModuleType) and self._sources.find(value.__name__)
                if not is_ours or attribute not in vars(value):
                    break
                holder, name = vars(value), attribute
            module = _module_of(holder)
            if module and self._sources.find(module):
                self.links.add(Link("name", module, name))
                reached.append([chain, module, name])
            else:
                reached.append([chain, self.encode(holder[name])])
        return reached

    def _class(self, cls: type) -> Any:
        source = self._sources.find(cls.__module__)
        if source is None and cls.__module__ not in ("__main__", "abc", "types"):
            return ["library class", cls.__module__, cls.__qualname__]
        members = {name: value for name, value in vars(cls).items() if _is_own(name, value)}
        encoded = ["class", cls.__qualname__, self.encode([type(cls), cls.__bases__, members])]
        if source:
            self.links.add(Link("import", source.name))
            written = source.classes_named(cls.__name__)
            encoded.append(self.statements(written, source.name, in_functions=False))
        return encoded

    def _instance(self, value: Any) -> Any:
        cls = type(value)
        if cls.__module__.startswith("py4j") or cls.__name__ in ("SparkSession", "SparkContext"):
            raise TypeError("its state is in another process")
        if name := self._library_global(value):
            return ["library object", cls.__module__, name]
        reducer = copyreg.dispatch_table.get(cls)
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            # Pickle would store the name alone, as it does for what lru_cache returns.
            return ["named", reduced, self.encode([cls, getattr(value, "__dict__", None)])]
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if isinstance(value, set | frozenset):
            parts[1] = set(value)
        return ["object", self.encode(parts)]

    def _library_global(self, value: Any) -> str | None:
        """The name of a library's own object, such as the generator behind `random.shuffle`."""
        module = type(value).__module__
        if module in ("builtins", "__main__") or self._sources.find(module):
            return None
        names = vars(sys.modules[module]) if module in sys.modules else {}
        return next((name for name, held in names.items() if held is value), None)


def home_of(value: Any) -> Link | None:
    """The global name under which a function or class was defined, if it is still there."""
    module, name = str(value.__module__), value.__qualname__
    names = getattr(sys.modules.get(module), "__dict__", {})
    return Link("name", module, name) if module != "__main__" and names.get(name) is value else None


def _module_of(namespace: Mapping[str, Any]) -> str | None:
    name = namespace.get("__name__", "")
    return name if getattr(sys.modules.get(name), "__dict__", None) is namespace else None


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _expressions(texts: list[str]) -> Iterator[ast.AST]:
    for text in texts:
        try:
            yield ast.parse(text, mode="eval")
        except SyntaxError:
            continue


def _is_own(name: str, value: Any) -> bool:
    """Python and metaclasses add members that hold addresses and line numbers."""
    if name.startswith("__annotate"):
        return False
    if name.startswith(("__", "_abc_")):
        is_method = isinstance(value, FunctionType | classmethod | staticmethod)
        return is_method or name in _FIELD_TABLES
    return type(value).__name__ != "_tuplegetter"
