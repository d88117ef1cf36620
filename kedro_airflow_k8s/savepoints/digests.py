"""A fingerprint, and its ingredients: the digests of all that decides a node's result."""

from dataclasses import dataclass, field
from functools import cached_property

from kedro_airflow_k8s.contract import hashes

Ingredients = dict[str, str]
"""The digest of each thing that decides a result, by a label for the user: "parameter lr"."""
UPSTREAM = "upstream node "
WHOLE_PARAMETER = "the layout of "


class Uncacheable(Exception):
    """A node cannot be fingerprinted reliably. The message completes "because ..."."""


@dataclass(frozen=True)
class Fingerprint:
    """A node's ingredients, or else the `refusal` that says why the node is never cached."""

    ingredients: Ingredients = field(default_factory=dict)
    refusal: str = ""

    @cached_property
    def value(self) -> str | None:
        return digest(self.ingredients) if self.ingredients else None

    def plus(self, more: Ingredients) -> "Fingerprint":
        return Fingerprint(self.ingredients | more) if self.ingredients else self


def digest(value: object) -> str:
    """The SHA-256 of a value that JSON can hold."""
    return hashes.digest(value, 64)


def what_changed(before: Ingredients, now: Ingredients) -> str:
    """The difference between two sets of ingredients, in words."""
    changed = sorted(label for label in before.keys() & now.keys() if before[label] != now[label])
    # A whole parameter changes with any of its parts, so it is named only when nothing else is.
    precise = [label for label in changed if not label.startswith(WHOLE_PARAMETER)]
    precise.sort(key=lambda label: label.startswith(UPSTREAM))
    phrases = [f"{label} changed" for label in precise]
    phrases += [f"{label} is new" for label in sorted(now.keys() - before.keys())]
    phrases += [f"{label} is gone" for label in sorted(before.keys() - now.keys())]
    phrases = phrases or [f"{label} changed" for label in changed]
    return ", ".join(phrases[:3]) + (f", and {len(phrases) - 3} more" if phrases[3:] else "")
