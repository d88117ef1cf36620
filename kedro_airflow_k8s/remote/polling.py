"""Asks Airflow again and again: less often as time passes, and through an outage."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from kedro_airflow_k8s.remote.transport import Unavailable

T = TypeVar("T")
Report = Callable[[str], None]
"""Takes a sentence that the user should see, but that is no fault."""

LONGEST_OUTAGE = 600.0
_FIRST_PAUSE = 0.5


def poll(
    ask: Callable[[], T], timeout: float | None, report: Report, longest_pause: float = 5.0
) -> Iterator[T]:
    """Yield answers until the time is up. An outage raises only when it lasts until then."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    pause = _FIRST_PAUSE
    down_since = None
    while True:
        try:
            answer = ask()
        except Unavailable as outage:
            if down_since is None:
                down_since = time.monotonic()
                report("Airflow is not answering. Still trying.")
            if time.monotonic() >= min(deadline, down_since + LONGEST_OUTAGE):
                raise outage from None
        else:
            if down_since is not None:
                down_since = None
                report("Airflow is answering again.")
            yield answer
        left = deadline - time.monotonic()
        if left <= 0 and down_since is None:
            return
        time.sleep(max(0, min(pause, left)))
        pause = min(pause * 1.3, longest_pause)
