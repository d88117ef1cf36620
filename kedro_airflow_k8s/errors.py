"""The one exception that users are meant to read."""

from collections.abc import Sequence


class PluginError(Exception):
    """A fault whose message gives the cause and the remedy, and needs no traceback."""


def raise_together(heading: str, faults: Sequence[str]) -> None:
    """Report every fault at once, so that one edit can mend them all."""
    if len(faults) == 1:
        raise PluginError(faults[0])
    if faults:
        raise PluginError("\n".join([f"{heading}:", *(f"  - {fault}" for fault in faults)]))
