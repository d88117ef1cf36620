"""The result of a check, which returns what it found, or raises PluginError or Skipped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kedro_airflow_k8s.errors import PluginError

Check = Callable[[], str]


class Skipped(Exception):
    """The check could not be made. The message says what it needs."""


@dataclass(frozen=True)
class Verdict:
    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str


def judge(name: str, check: Check) -> Verdict:
    try:
        return Verdict(name, "passed", check())
    except Skipped as reason:
        return Verdict(name, "skipped", str(reason))
    except PluginError as problem:
        return Verdict(name, "failed", str(problem))


def conclude(problems: list[str], unseen: list[str], otherwise: str) -> str:
    """End a check of many things: fail for any problem, skip if any was unseen, or else pass."""
    if problems:
        raise PluginError("\n".join(problems))
    if unseen:
        raise Skipped("\n".join(unseen))
    return otherwise
