"""The project code that a value can reach, part by part, so that a miss can name the part."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from kedro_airflow_k8s.runtime.savepoints.digests import Ingredients, Unknowable, digest
from kedro_airflow_k8s.runtime.savepoints.encoding import Encoder, Link, home_of
from kedro_airflow_k8s.runtime.savepoints.sources import Source, Sources


@dataclass(frozen=True)
class _Part:
    ingredients: Ingredients
    links: set[Link]


class Code:
    """Follows functions name by name, and falls back on whole modules where it cannot."""

    def __init__(self, package: str, project: Path) -> None:
        self.sources = Sources(package)
        self._project = project
        self._part = cache(self._read_part)

    def ingredients(self, label: str, value: Any) -> Ingredients:
        """A value's digest under the label, and the digests of all the code that it reaches."""
        encoder = Encoder(self.sources, self._project)
        encoded = encoder.encode(value)
        if encoder.opaque:
            raise Unknowable(
                f"{label} holds a value of type {min(encoder.opaque)}, which cannot be hashed"
            )
        return {label: digest(encoded), **self._reached(encoder.links)}

    def of_module(self, name: str) -> Ingredients:
        return self._reached([Link("module", name)])

    def _reached(self, links: Iterable[Link]) -> Ingredients:
        ingredients: Ingredients = {}
        seen = set(links)
        waiting = list(seen)
        while waiting:
            part = self._part(waiting.pop())
            ingredients.update(part.ingredients)
            waiting += part.links - seen
            seen |= part.links
        return ingredients

    def _read_part(self, link: Link) -> _Part:
        source = self.sources.find(link.module)
        if source is None:
            return _Part({}, set())
        if link.kind == "name":
            return self._name(link)
        if link.kind == "import":
            return self._import(source)
        if link.kind == "tree":
            return _Part({}, {Link("module", s.name) for s in self.sources.beneath(source)})
        links = {Link("module", s.name) for s in self.sources.imported_by(source)}
        if source.is_dynamic:
            links.add(Link("tree", self.sources.package))
        parent = Link("import", source.name.rpartition(".")[0])
        return _Part({f"module {source.name}": source.digest}, links | {parent})

    def _name(self, link: Link) -> _Part:
        value = vars(sys.modules[link.module])[link.name]
        encoder = Encoder(self.sources, self._project)
        defined_here = isinstance(value, type | FunctionType) and home_of(value) == link
        encoded = encoder.contents(value) if defined_here else encoder.encode(value)
        if encoder.opaque:
            # A client or a session: the source that builds it has to speak for it.
            encoder.links.add(Link("module", link.module))
        return _Part({f"code {link.module}.{link.name}": digest(encoded)}, encoder.links)

    def _import(self, source: Source) -> _Part:
        imported = [s.name for s in self.sources.imported_by(source)]
        links = {Link("import", name) for name in (*imported, source.name.rpartition(".")[0])}
        if not source.effects:
            return _Part({}, links)
        encoder = Encoder(self.sources, self._project)
        encoded = encoder.statements(source.effects, source.name)
        label = f"top-level code of {source.name}"
        return _Part({label: digest(encoded)}, links | encoder.links)
