"""Shows how a local run goes: a live table on a terminal, plain lines elsewhere."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text


class Progress:
    """A failed task's output is shown, unless `is_explained` says that the caller will say why."""

    def __init__(
        self,
        tasks: Sequence[str],
        stream: TextIO,
        verbose: bool,
        is_explained: Callable[[], bool] = lambda: False,
    ) -> None:
        self._is_explained = is_explained
        self.events: list[str] = []
        """The lines of the run's record, which are not shown."""
        self._verbose = verbose
        self._states = dict.fromkeys(tasks, "waiting")
        self._started: dict[str, float] = {}
        self._last_lines: dict[str, str] = {}
        self._console = Console(file=stream, soft_wrap=True, markup=False, highlight=False)
        # FORCE_COLOR makes rich take a pipe for a terminal.
        self._interactive = stream.isatty() and not self._console.is_dumb_terminal
        self._live = Live(console=self._console, get_renderable=self._table, transient=True)

    def __enter__(self) -> "Progress":
        if self._interactive:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()
        self._console.print(f"Tasks: {self._summary()}")

    def start(self, task: str) -> None:
        self._started[task] = time.monotonic()
        self._states[task] = "running"
        if not self._interactive:
            self._console.print(f"{task}: started")

    def line(self, task: str, line: str) -> None:
        """One line of a task's output. Unless verbose, only those about its nodes are shown."""
        if self._verbose or line.startswith(("Savepoint", "No savepoint")):
            self._console.print(f"{task}: {line}")
        elif line.startswith("Node "):
            self._last_lines[task] = line
            if not self._interactive:
                self._console.print(f"{task}: {line}")

    def end(self, task: str, state: str, output: str = "") -> None:
        self._states[task] = state
        took = f" in {self._seconds(task)}" if task in self._started else ""
        self._console.print(f"{task}: {state}{took}")
        if output and not (self._verbose or self._is_explained()):
            self._console.print(output.rstrip())

    def _table(self) -> Table:
        table = Table(box=None, show_header=False, caption=self._summary(), caption_justify="left")
        for task in (task for task, state in self._states.items() if state == "running"):
            doing = Text(self._last_lines.get(task, "starting"), no_wrap=True)
            table.add_row(Text(task, style="bold"), self._seconds(task), doing)
        return table

    def _seconds(self, task: str) -> str:
        return f"{time.monotonic() - self._started[task]:.1f} s"

    def _summary(self) -> str:
        counts = Counter(self._states.values())
        return ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))
