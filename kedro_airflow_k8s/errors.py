"""`PluginError`, the exception that users are meant to read, and the parts of its messages."""

import os
import traceback
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches

DEBUG_VARIABLE = "KEDRO_AIRFLOW_K8S_DEBUG"
_LONGEST_TYPO, _MOST_COMPARISONS = 200, 2000


class PluginError(Exception):
    """An error whose message gives the cause and the remedy, and needs no traceback."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that led to it, and so on, also past a `from None`."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def traceback_if_asked(error: BaseException) -> str:
    """With --debug, the traceback of the error and of all that led to it. Otherwise nothing."""
    if os.environ.get(DEBUG_VARIABLE, "0") in ("", "0"):
        return ""
    for each in causes(error):
        each.__suppress_context__ = False
    return "".join(traceback.format_exception(error))


def raise_together(heading: str, problems: Sequence[str]) -> None:
    """Report every problem at once, so that one edit can fix them all."""
    if len(problems) == 1:
        raise PluginError(problems[0])
    if problems:
        raise PluginError("\n".join([f"{heading}:", *(f"  - {problem}" for problem in problems)]))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    choices = sorted(known)
    if len(word) <= _LONGEST_TYPO and (nearest := get_close_matches(word, choices, n=1)):
        return f"Did you mean '{nearest[0]}'?"
    return f"Known: {', '.join(choices)}." if choices else "None is defined."


def unknown_words(words: Iterable[str], known: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each word that is not known, with a remedy. Of very many, only the first get a suggestion."""
    for count, word in enumerate(word for word in words if word not in known):
        is_early = count * len(known) <= _MOST_COMPARISONS
        yield word, suggest(word, known) if is_early else "Check its spelling."


def some(names: Iterable[str], limit: int = 5) -> str:
    """Names for a message: quoted, in order, and cut short when there are many."""
    quoted = [f"'{name}'" for name in sorted(set(names))]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
