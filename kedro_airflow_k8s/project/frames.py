"""Matches a node's inputs and outputs with the kind of frame that its annotations give them."""

import ast
import inspect
import typing
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kedro_airflow_k8s.kedro_api.nodes import wiring
from kedro_airflow_k8s.project.annotations import frame_libraries, underlying_functions

_Signature = tuple[inspect.Signature, Any]
"""With the function in whose module its names are looked up."""


class FrameReader:
    """Many nodes share one function, which is inspected once."""

    def __init__(self) -> None:
        self._signatures: dict[int, _Signature | None] = {}

    def of(self, node: Any) -> tuple[tuple[str, str], ...]:
        if id(node.func) not in self._signatures:
            self._signatures[id(node.func)] = _signature(node.func)
        if not (known := self._signatures[id(node.func)]):
            return ()
        signature, function = known
        found = []
        for dataset, annotation in (*_inputs(node, signature), *_outputs(node, signature)):
            libraries = frame_libraries(annotation, function)
            # A union of two kinds accepts either.
            if libraries in ({"pandas"}, {"pyspark"}):
                found.append((dataset, libraries.pop()))
        return tuple(dict.fromkeys(found))


def _signature(func: Any) -> _Signature | None:
    """None when no annotation mentions a frame."""
    annotated = [
        function
        for function in underlying_functions(func)
        if any(frame_libraries(each, function) for each in function.__annotations__.values())
    ]
    with suppress(TypeError, ValueError):
        return (inspect.signature(func), annotated[-1]) if annotated else None
    return None


def _inputs(node: Any, signature: inspect.Signature) -> Iterator[tuple[str, Any]]:
    given_inputs, _ = wiring(node)
    try:
        if isinstance(given_inputs, dict):
            bound = signature.bind_partial(**given_inputs)
        else:
            bound = signature.bind_partial(*node.inputs)
    except TypeError:
        # A decorator supplies or removes arguments, so positions say nothing.
        return
    for name, given in bound.arguments.items():
        names = [given] if isinstance(given, str) else given
        for dataset in names.values() if isinstance(names, dict) else names:
            yield dataset, signature.parameters[name].annotation


def _outputs(node: Any, signature: inspect.Signature) -> Iterator[tuple[str, Any]]:
    annotation = signature.return_annotation
    if isinstance(wiring(node)[1], str):
        yield node.outputs[0], annotation
        return
    kind, members = _members(annotation)
    if kind == "tuple" and len(members) == len(node.outputs) and members[-1] not in (..., "..."):
        yield from zip(node.outputs, members, strict=True)
    elif kind in ("dict", "list", "mapping", "sequence") or members[1:] in ([...], ["..."]):
        yield from ((name, annotation) for name in node.outputs)


def _members(annotation: Any) -> tuple[str, list[Any]]:
    """`tuple[A, B]` as "tuple" and its members, whether it is an object or text."""
    if not isinstance(annotation, str):
        origin = typing.get_origin(annotation)
        return getattr(origin, "__name__", "").lower(), list(typing.get_args(annotation))
    with suppress(SyntaxError, ValueError):
        match ast.parse(annotation.strip(), mode="eval").body:
            case ast.Subscript(value=outer, slice=inner):
                members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                kind = ast.unparse(outer).rpartition(".")[2].lower()
                return kind, [ast.unparse(member) for member in members]
    return "", []
