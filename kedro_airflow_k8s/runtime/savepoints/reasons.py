"""Puts the difference between two sets of ingredients into words."""

from kedro_airflow_k8s.runtime.savepoints.digests import Ingredients
from kedro_airflow_k8s.runtime.savepoints.fingerprints import UPSTREAM, WHOLE_PARAMETER

_SHOWN = 3


def what_changed(before: Ingredients, now: Ingredients) -> str:
    changed = sorted(label for label in before.keys() & now.keys() if before[label] != now[label])
    coming_and_going = [
        *(f"{label} is new" for label in sorted(now.keys() - before.keys())),
        *(f"{label} is gone" for label in sorted(before.keys() - now.keys())),
    ]
    # A whole parameter changes with any of its parts, so it is named only when nothing else is.
    precise = [label for label in changed if not label.startswith(WHOLE_PARAMETER)]
    precise.sort(key=lambda label: label.startswith(UPSTREAM))
    phrases = [f"{label} changed" for label in precise] + coming_and_going
    phrases = phrases or [f"{label} changed" for label in changed]
    rest = f", and {len(phrases) - _SHOWN} more" if len(phrases) > _SHOWN else ""
    return ", ".join(phrases[:_SHOWN]) + rest
