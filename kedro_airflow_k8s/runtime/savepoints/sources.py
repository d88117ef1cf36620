"""The project's source files, read without importing them."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from kedro_airflow_k8s.runtime.savepoints.digests import digest

DYNAMIC_BUILTINS = frozenset({"__import__", "eval", "exec", "globals"})
DYNAMIC_IMPORTS = frozenset(
    {"import_module", "load_obj", "resolve_name", "run_module", "run_path", "module_from_spec"}
)
"""Code that uses one of these names may reach any module at all."""

_NOT_RUN = {".md", ".py", ".pyc", ".pyi", ".rst"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


@dataclass(frozen=True)
class Source:
    """One module of the project."""

    name: str
    file: Path | None
    """None for a namespace package."""
    folders: tuple[str, ...]
    """Where its submodules are, if it is a package."""

    @cached_property
    def tree(self) -> ast.Module:
        if self.file is None:
            return ast.parse("")
        content = self.file.read_bytes()
        try:
            return ast.parse(content)
        except (SyntaxError, ValueError):
            # A compiled extension, or a broken file that nothing imports.
            return ast.parse(f"content({hashlib.sha256(content).hexdigest()!r})")

    @cached_property
    def digest(self) -> str:
        return digest(ast.dump(self.tree))

    @cached_property
    def effects(self) -> list[ast.stmt]:
        """What importing it does besides defining names: setting a seed or an option, say."""
        return [statement for statement in self.tree.body if _has_effect(statement)]

    @cached_property
    def is_dynamic(self) -> bool:
        return any(_is_dynamic(node) for node in ast.walk(self.tree))

    @cached_property
    def imports(self) -> list[tuple[str, list[str]]]:
        """Each module that it imports anywhere, with the names taken from it."""
        found: list[tuple[str, list[str]]] = []
        package = self.name if self.folders else self.name.rpartition(".")[0]
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                found += [(alias.name, []) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = absolute_name(node.module or "", node.level, package)
                found.append((module, [alias.name for alias in node.names]))
        return found

    def classes_named(self, name: str) -> list[ast.ClassDef]:
        return [n for n in ast.walk(self.tree) if isinstance(n, ast.ClassDef) and n.name == name]


class Sources:
    """Tells project code from libraries, and finds it.

    Project code is the project's package, and any other module that was not installed with a
    version: a sibling package, a folder on PYTHONPATH, an editable install.
    """

    def __init__(self, package: str) -> None:
        self.package = package
        self.find = cache(self._find)

    def imported(self, module: str, names: Iterable[str] = ()) -> list[Source]:
        """The project's modules that an import statement hands over."""
        submodules = [self.find(f"{module}.{name}") for name in names]
        if not submodules or not all(submodules):
            submodules.append(self.find(module))
        return [source for source in submodules if source]

    def imported_by(self, source: Source) -> list[Source]:
        return [found for entry in source.imports for found in self.imported(*entry)]

    def named_by(self, text: str) -> Source | None:
        """The module that a dotted path such as `project.models.Forest` points into."""
        parts = text.replace(":", ".").split(".")
        if len(parts) < 2 or not all(part.isidentifier() for part in parts):
            return None
        root = self.find(self.package)
        beside = root and any((Path(f).parent / parts[0]).is_dir() for f in root.folders)
        if not beside:
            return None
        candidates = (self.find(".".join(parts[:end])) for end in range(len(parts), 0, -1))
        return next(filter(None, candidates), None)

    def beneath(self, source: Source) -> Iterator[Source]:
        """A module, and all of its submodules."""
        yield source
        for folder in source.folders:
            for entry in sorted(Path(folder).iterdir()):
                name = entry.name.partition(".")[0]
                if name.isidentifier() and name not in ("__init__", "__pycache__"):
                    child = self.find(f"{source.name}.{name}")
                    yield from self.beneath(child) if child else ()

    def resources(self) -> Iterator[tuple[str, Path]]:
        """The package's files that are not Python: queries and templates that code may open."""
        root = self.find(self.package)
        for folder in map(Path, root.folders if root else ()):
            for file in sorted(folder.rglob("*")):
                relative = file.relative_to(folder.parent)
                hidden = any(part.startswith((".", "__pycache__")) for part in relative.parts)
                if file.is_file() and file.suffix not in _NOT_RUN and not hidden:
                    yield relative.as_posix(), file

    def _find(self, name: str) -> Source | None:
        parent, _, last = name.rpartition(".")
        if not last.isidentifier() or name == "kedro_airflow_k8s":
            return None
        if parent:
            package = self.find(parent)
            spec = _submodule_spec(last, package) if package else None
        else:
            spec = _top_level_spec(name)
        if spec is None:
            return None
        file = Path(spec.origin) if spec.has_location and spec.origin else None
        folders = tuple(spec.submodule_search_locations or ())
        places = [Path(folder) for folder in folders] or ([file] if file else [])
        if parent or name == self.package or any(map(_is_loose, places)):
            return Source(name, file, folders)
        return None


def absolute_name(module: str, level: int, package: str) -> str:
    try:
        return importlib.util.resolve_name("." * level + module, package)
    except ImportError:
        return ""


def _submodule_spec(name: str, package: Source) -> ModuleSpec | None:
    # Asking by the short name keeps the finder from importing the parent.
    return PathFinder.find_spec(name, list(package.folders)) if package.folders else None


def _top_level_spec(name: str) -> ModuleSpec | None:
    if name in sys.stdlib_module_names or name == "__main__":
        return None
    try:
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None


def _is_loose(place: Path) -> bool:
    installed = (
        {"site-packages", "dist-packages"} & set(place.parts)
        or place.is_relative_to(sysconfig.get_path("stdlib"))
        or any(place.parent.glob("*.dist-info"))
    )
    return place.exists() and not installed


def _has_effect(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return not isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.Assign):
        return any(isinstance(t, ast.Attribute | ast.Subscript) for t in statement.targets)
    if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
        return False
    # Such a decorator hands code to a library, which calls it back: a pandas accessor, say.
    if any("register" in ast.unparse(d) for d in getattr(statement, "decorator_list", ())):
        return True
    return not isinstance(statement, (ast.AnnAssign, *_DEFINITIONS))


def _is_dynamic(node: ast.AST) -> bool:
    if isinstance(node, ast.Name):
        return node.id in DYNAMIC_BUILTINS or node.id in DYNAMIC_IMPORTS
    if isinstance(node, ast.Attribute):
        return node.attr in DYNAMIC_IMPORTS or ast.unparse(node) == "sys.modules"
    return isinstance(node, ast.alias) and node.name in DYNAMIC_IMPORTS
