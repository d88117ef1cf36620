"""The one exception that users are meant to read."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class PluginError(Exception):
    """A fault whose message gives the cause and the remedy, and needs no traceback."""


def raise_together(heading: str, faults: Sequence[str]) -> None:
    """Report every fault at once, so that one edit can mend them all."""
    if len(faults) == 1:
        raise PluginError(faults[0])
    if faults:
        raise PluginError("\n".join([f"{heading}:", *(f"  - {fault}" for fault in faults)]))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Known: {', '.join(choices)}." if choices else "None is defined."


def some(names: Iterable[str], limit: int = 5) -> str:
    """Names for a message: quoted, in order, and cut short when there are many."""
    quoted = [f"'{name}'" for name in sorted(set(names))]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
