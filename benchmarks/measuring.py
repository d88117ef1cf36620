"""Takes samples in turn, and writes them as a table's row."""

import gc
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

from tests.support.processes import run

Sample = TypeVar("Sample")


# A child's peak memory starts at its parent's size, so a small process does the starting.
_LAUNCHER = """
import os, subprocess, sys

_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=sys.stderr).pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, flush=True)
os._exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Usage:
    cpu: float
    mebibytes: float


def usage_of(*command: str | Path, cwd: Path, status: int = 0) -> Usage:
    result = run(sys.executable, "-S", "-c", _LAUNCHER, *command, cwd=cwd, check=False)
    assert result.returncode == status, result
    return Usage(*map(float, result.stdout.split()))


def cpu_of(work: Callable[[], object], times: int = 1) -> float:
    with _collecting_like_a_command():
        started = time.process_time()
        for _ in range(times):
            work()
        return (time.process_time() - started) / times


def peak_of(work: Callable[[], object]) -> float:
    with _collecting_like_a_command():
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak / 2**20


@contextmanager
def _collecting_like_a_command() -> Iterator[None]:
    """Look for garbage as seldom as the plugin's commands do."""
    usual = gc.get_threshold()
    gc.collect()
    gc.set_threshold(1_000_000)
    yield
    gc.set_threshold(*usual)


def in_turn(
    ours: Callable[[], Sample], theirs: Callable[[], Sample], repeats: int, warm_up: bool = True
) -> tuple[list[Sample], list[Sample]]:
    """Alternating lets a change in the machine's load reach both sides alike."""
    pairs = [(ours(), theirs()) for _ in range(repeats + warm_up)][warm_up:]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def spread(samples: Sequence[float], unit: str) -> str:
    return f"{median(samples):.3g} {unit} ({min(samples):.3g} to {max(samples):.3g})"


def compared(title: str, ours: Sequence[float], theirs: Sequence[float], unit: str = "s") -> str:
    ratio = median(ours) / median(theirs)
    return row(title, spread(ours, unit), spread(theirs, unit), f"{ratio:.2f}")


def faster_by(title: str, ours: Sequence[float], theirs: Sequence[float]) -> str:
    ratio = median(theirs) / median(ours)
    return row(title, spread(ours, "s"), spread(theirs, "s"), f"{ratio:.2f} times faster")


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
