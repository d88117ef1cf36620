"""Splits a module's source into what runs on import and the functions that may never be called."""

import ast
import importlib.util
from collections.abc import Collection
from dataclasses import dataclass, field

from kedro_airflow_k8s.savepoints.digests import digest

_LOOK_UP_ANY_NAME = {"__import__", "eval", "exec", "globals", "getmembers", "getmodule"}
_LOOK_UP_ANY_NAME |= {"import_module", "load_obj", "resolve_name", "run_module", "run_path"}
_LOOK_UP_ANY_NAME |= {"module_from_spec", "getsource", "__globals__", "f_globals"}


@dataclass
class Part:
    """A top-level function or class, a node's lambda, or the rest of a module."""

    module: str
    digest: str = ""
    """Empty if the part counts in its module's own digest."""
    names: set[tuple[str, ...]] = field(default_factory=set)
    """What it names: `helpers.scale` is ("helpers", "scale")."""
    texts: set[str] = field(default_factory=set)
    looks_up_any_name: bool = False


class Module(ast.NodeTransformer):
    """`parts` has the rest of the module under "", and a node's lambda under its line."""

    def __init__(self, name: str, package: str, tree: ast.Module, keep_docstrings: bool) -> None:
        self.name, self.tree = name, tree
        self.parts: dict[str | int, Part] = {"": Part(name)}
        self.imports: dict[str, str] = {}
        """The dotted name behind each imported one. Under "*" is any star import."""
        self.node_functions: set[tuple[str, ...]] = set()
        self._package, self._keep_docstrings = package, keep_docstrings
        self._strip_docstring(tree)
        defined = [getattr(each, "name", "") for each in tree.body]
        rest = []
        for statement, own in zip(tree.body, defined, strict=True):
            self._part = self.parts.setdefault(own, Part(name))
            self.visit(statement)
            if _only_defines(statement) and defined.count(own) == 1:
                self._part.digest = digest(ast.dump(statement))
            else:
                rest.append(statement)
        tree.body = rest

    def digest(self, unused: Collection[str]) -> str:
        """Of all but its functions. Importing one of the `unused` does not count either."""
        for each in self.tree.body:
            if isinstance(each, ast.ImportFrom):
                each.names = [alias for alias in each.names if alias.name not in unused]
        return digest(ast.dump(self.tree))

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> ast.AST:
        # A decorator or a base class may hand the docstring to a model, as a tool's description.
        if not (node.decorator_list or getattr(node, "bases", None)):
            self._strip_docstring(node)
        return self.generic_visit(node)

    visit_ClassDef = visit_FunctionDef

    def visit_Import(self, node: ast.Import) -> ast.AST:
        for alias in node.names:
            top = alias.name.partition(".")[0]
            self.imports[alias.asname or top] = alias.name if alias.asname else top
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST:
        origin = importlib.util.resolve_name("." * node.level + (node.module or ""), self._package)
        for alias in node.names:
            if (name := alias.asname or alias.name) in self.imports or alias.asname:
                # Which function such a name means is not followed, so the function always counts.
                self.parts[""].texts.add(f"{origin}.{alias.name}")
            self.imports[name] = f"{origin}.{alias.name}"
        return node

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        if not (chain := _chain(node)):
            chain = ("", getattr(node, "attr", ""))
            self.generic_visit(node)
        self._part.names.add(chain)
        # A model's `eval` and a frame's `eval` are harmless.
        words = {*chain[:1], *(word for word in chain if word != "eval")}
        if words & _LOOK_UP_ANY_NAME or chain[:2] == ("sys", "modules") or "vars" in chain[:1]:
            self._part.looks_up_any_name = True
        return node

    visit_Attribute = visit_Name

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str):
            self._part.texts.add(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST | None:
        match node:
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), *others]):
                self.visit(ast.Attribute(owner, name))
                self.generic_visit(ast.List(others))
                return node
            case ast.Call(ast.Name(name)) if self._is_node(name) and _only_wires(node):
                # All that it says is in the node's own fingerprint.
                return self._take_node(node)
        return self.generic_visit(node)

    def visit_List(self, node: ast.List) -> ast.AST:
        self.generic_visit(node)
        node.elts = [each for each in node.elts if not isinstance(each, ast.Pass)]
        return node

    def _is_node(self, name: str) -> bool:
        origin = self.imports.get(name, "")
        return origin.startswith("kedro.pipeline") and origin.lower().endswith(".node")

    def _take_node(self, call: ast.Call) -> ast.AST:
        function, *others = _arguments(call)
        while isinstance(function, ast.Call):
            function, *bound = _arguments(function)
            others += bound
        for name in (each for other in others for each in ast.walk(other)):
            # A function may be an argument of `partial`.
            self.visit(name) if isinstance(name, ast.Name | ast.Attribute) else None
        if isinstance(function, ast.Lambda):
            outer = self._part
            self._part = self.parts.setdefault(function.lineno, Part(self.name))
            self.visit(function)
            self._part.digest, self._part = digest([self._part.digest, ast.dump(call)]), outer
        else:
            self.node_functions.add(_chain(function))
        return ast.Pass()

    def _strip_docstring(self, node: ast.Module | ast.FunctionDef | ast.ClassDef) -> None:
        if not self._keep_docstrings and ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:]


def _chain(node: ast.expr) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (owner := _chain(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _arguments(call: ast.Call) -> list[ast.expr]:
    """The function comes first."""
    keywords = sorted(call.keywords, key=lambda keyword: keyword.arg != "func")
    return [*call.args, *(keyword.value for keyword in keywords)]


def _only_wires(call: ast.Call) -> bool:
    """Whether a call of `node` or `partial` names a function, and runs none."""
    if not (call.args or any(keyword.arg == "func" for keyword in call.keywords)):
        return False
    function, *others = _arguments(call)
    if isinstance(function, ast.Call):
        is_named = _chain(function.func)[-1:] == ("partial",) and _only_wires(function)
    else:
        is_named = bool(_chain(function)) or _only_defines(function)
    inner = (each for other in others for each in ast.walk(other))
    return is_named and not any(isinstance(each, ast.Call | ast.Lambda) for each in inner)


def _only_defines(node: ast.AST) -> bool:
    """Whether it defines a function, and runs none of the project's code to do so."""
    if not isinstance(node, ast.FunctionDef | ast.Lambda) or getattr(node, "decorator_list", None):
        return False
    head = [node.args, *filter(None, [getattr(node, "returns", None)])]
    return not any(isinstance(each, ast.Call) for part in head for each in ast.walk(part))
