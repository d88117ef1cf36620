"""Parses a module into parts, and lists the names and strings that each part uses.

A function whose definition runs no code is hashed by itself, so that an edit to it need not repeat
every node. Calls of `node(...)` are cut out, since each node's own fingerprint covers its wiring.
"""

import ast
import importlib.util
import symtable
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
    """The digest of its syntax tree. Empty if the module's own digest covers it."""
    names: set[tuple[str, ...]] = field(default_factory=set)
    """The dotted names that it uses: `helpers.scale` is ("helpers", "scale")."""
    not_only_called: set[tuple[str, ...]] = field(default_factory=set)
    """The names that it uses other than by a call. A library may read their docstrings."""
    texts: set[str] = field(default_factory=set)
    looks_up_any_name: bool = False


class ParsedModule(ast.NodeTransformer):
    """A module's `parts`: definitions by name, nodes' lambdas by line, and the rest under ""."""

    def __init__(self, name: str, package: str, tree: ast.Module) -> None:
        self.name, self.tree = name, tree
        self.parts: dict[str | int, Part] = {"": Part(name)}
        self.imports: dict[str, str] = {}
        """The dotted name behind each imported one. Under "*" is any star import."""
        self.node_functions: set[tuple[str, ...]] = set()
        self._package = package
        self._callee: ast.AST | None = None
        _strip_docstring(tree)
        defined = [getattr(each, "name", "") for each in tree.body]
        rest = []
        for statement, own in zip(tree.body, defined, strict=True):
            self._part = self.parts.setdefault(own, Part(name))
            is_separate = _only_defines(statement) and defined.count(own) == 1
            source = ast.unparse(_strip_docstring(statement)) if is_separate else ""
            self.visit(statement)
            if is_separate:
                self._part.digest = digest(ast.dump(statement))
                outer = {"", *_outer_names(symtable.symtable(source, "", "exec"))}
                self._part.names = {chain for chain in self._part.names if chain[0] in outer}
            else:
                rest.append(statement)
        tree.body = rest

    def digest(self, unused: Collection[str]) -> str:
        """Hash the module without its separate functions, and without imports of `unused` names."""
        for each in self.tree.body:
            if isinstance(each, ast.ImportFrom):
                each.names = [alias for alias in each.names if alias.name not in unused]
        return digest(ast.dump(self.tree))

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
        if not (chain := _dotted_name(node)):
            chain = ("", getattr(node, "attr", ""))
            self.generic_visit(node)
        self._part.names.add(chain)
        self._part.not_only_called.update([] if node is self._callee else [chain])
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
        self._callee = node.func
        match node:
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name)), *others]):
                self.visit(ast.Attribute(owner, name))
                self.generic_visit(ast.List(others))
                return node
            case ast.Call(ast.Name(name)) if self._is_node(name) and _only_wires(node):
                return self._cut_out_node(node)
        return self.generic_visit(node)

    def visit_List(self, node: ast.List) -> ast.AST:
        self.generic_visit(node)
        node.elts = [each for each in node.elts if not isinstance(each, ast.Pass)]
        return node

    def _is_node(self, name: str) -> bool:
        origin = self.imports.get(name, "")
        return origin.startswith("kedro.pipeline") and origin.lower().endswith(".node")

    def _cut_out_node(self, call: ast.Call) -> ast.AST:
        """Record the function of a `node(...)` call, and return a placeholder for the call."""
        function, *others = _arguments(call)
        while isinstance(function, ast.Call):
            function, *bound = _arguments(function)
            others += bound
        for name in (each for other in others for each in ast.walk(other)):
            # A function may be an argument of `partial`.
            if isinstance(name, ast.Name | ast.Attribute):
                self.visit(name)
        if isinstance(function, ast.Lambda):
            outer = self._part
            self._part = self.parts.setdefault(function.lineno, Part(self.name))
            self.visit(function)
            self._part.digest, self._part = digest([self._part.digest, ast.dump(call)]), outer
        else:
            self.node_functions.add(_dotted_name(function))
        return ast.Pass()


def _strip_docstring(node: ast.AST) -> ast.AST:
    if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node) is not None:
        node.body = node.body[1:] or [ast.Pass()]
    return node


def _outer_names(scope: symtable.SymbolTable) -> set[str]:
    """The names that are not local variables, in a scope or in any inside it."""
    own = {sym.get_name() for sym in scope.get_symbols() if sym.is_global() or sym.is_imported()}
    return own.union(*map(_outer_names, scope.get_children()))


def _dotted_name(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (owner := _dotted_name(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def _arguments(call: ast.Call) -> list[ast.expr]:
    """The arguments of a call of `node` or `partial`, with the function first."""
    keywords = sorted(call.keywords, key=lambda keyword: keyword.arg != "func")
    return [*call.args, *(keyword.value for keyword in keywords)]


def _only_wires(call: ast.Call) -> bool:
    """Whether a call of `node` or `partial` names a function, and runs none."""
    if not (call.args or any(keyword.arg == "func" for keyword in call.keywords)):
        return False
    function, *others = _arguments(call)
    if isinstance(function, ast.Call):
        is_named = _dotted_name(function.func)[-1:] == ("partial",) and _only_wires(function)
    else:
        is_named = bool(_dotted_name(function)) or _only_defines(function)
    inner = (each for other in others for each in ast.walk(other))
    callees = {
        _dotted_name(getattr(e, "func", e)) for e in inner if isinstance(e, ast.Call | ast.Lambda)
    }
    return is_named and callees <= {("dict",)}


def _only_defines(node: ast.AST) -> bool:
    """Whether it defines a function, and runs none of the project's code to do so."""
    if not isinstance(node, ast.FunctionDef | ast.Lambda) or getattr(node, "decorator_list", None):
        return False
    head = [node.args, *filter(None, [getattr(node, "returns", None)])]
    return not any(isinstance(each, ast.Call) for part in head for each in ast.walk(part))
