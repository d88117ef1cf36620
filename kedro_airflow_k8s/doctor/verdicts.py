"""A check returns what it found, raises PluginError for a fault, or raises Skipped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kedro_airflow_k8s.errors import PluginError

Check = Callable[[], str]


class Skipped(Exception):
    """The check could not look. The message says what would let it."""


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
    except PluginError as fault:
        return Verdict(name, "failed", str(fault))


def conclude(faults: list[str], unseen: list[str], otherwise: str) -> str:
    """A check of many things passes only when it has seen them all."""
    if faults:
        raise PluginError("\n".join(faults))
    if unseen:
        raise Skipped("\n".join(unseen))
    return otherwise
