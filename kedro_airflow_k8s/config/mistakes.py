"""Lets one validator report many mistakes, each at its own key and in the plugin's words."""

from collections.abc import Callable, Collection, Iterable
from itertools import chain, islice
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from kedro_airflow_k8s.config.budget import may_suggest, once, size_of, spend
from kedro_airflow_k8s.config.yaml_reader import KeyPath
from kedro_airflow_k8s.errors import suggest

T = TypeVar("T")
Mistake = tuple[KeyPath, str]
"""A key, below the one being validated, and what is wrong there."""

# Each section raises the mistakes of those inside it again, so only the first ones are kept.
_MAX_KEPT = 2000
_MAPPING = "expected keys and values here"
_SHORTEN = "Wrong values count several times: shorten long text and lists."
_WORDING = {
    "missing": "is required: add it",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "list_type": "expected a list, as in [a, b]",
    "string_type": "expected one value here",
}


def raise_mistakes(mistakes: Iterable[Mistake], earlier: Iterable[ErrorDetails] = ()) -> None:
    own = (
        {"type": "value_error", "loc": path, "input": None, "ctx": {"error": ValueError(text)}}
        for path, text in mistakes
    )
    details: list[Any] = list(islice(chain(earlier, own), _MAX_KEPT))
    if details:
        raise ValidationError.from_exception_data("settings", details)


def validate_with(handler: Callable[[object], T], value: object, mistakes: list[Mistake]) -> T:
    """Report `mistakes` together with those that `handler` finds in `value`."""
    try:
        result = handler(value)
    except ValidationError as error:
        earlier = error.errors(include_url=False)
        spend(sum(size_of(detail["msg"]) for detail in earlier[:_MAX_KEPT]), _SHORTEN)
        raise_mistakes(mistakes, earlier)
    if mistakes:
        raise_mistakes(mistakes)
    return result


def unknown_key(key: str, known: Collection[str]) -> Mistake:
    return (key,), f"unknown key. {hint(str(key), known)}"


def hint(word: str, known: Collection[str]) -> str:
    """What may have been meant. Among hundreds of mistakes, only the first get a suggestion."""
    return once(
        ("hint", word, *known),
        lambda: suggest(word, known) if may_suggest() else "Check its spelling.",
    )


def cause_of(detail: ErrorDetails) -> str:
    if detail["type"] == "value_error":
        text = detail["msg"].removeprefix("Value error, ")
    else:
        expected = detail["msg"].replace("Input should be", "expected").split(", unable")[0]
        text = _WORDING.get(detail["type"]) or f"{expected}, not {str(detail['input'])[:80]!r}"
    return text if text.endswith((".", "?")) else text + "."
