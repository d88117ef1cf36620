"""Watches what a process does besides its datasets: files, environment variables and state.

The guard is asked about each write. All else is evidence for the likely cause of a difference.
"""

import inspect
import os
import pickle
import random
import re
import reprlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import partial
from logging import Logger
from pathlib import PurePath
from types import FrameType, ModuleType
from urllib.parse import unquote, urlsplit
from uuid import UUID

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.runtime.random_state import generator_states
from kedro_airflow_k8s.verify.guard import Guard, calling_modules
from kedro_airflow_k8s.verify.journal import Event, EventKind, Instructions, Journal

GENERATOR = "random generator"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Python's audit events that change files. Each path's position, with that of its folder's handle.
_CHANGES: dict[str, dict[int, int | None]] = {
    "os.mkdir": {0: 2},
    "os.remove": {0: 1},
    "os.rmdir": {0: 1},
    "os.rename": {0: 2, 1: 3},
    "os.link": {1: 3},
    "os.symlink": {1: 2},
    "os.truncate": {0: None},
    "shutil.rmtree": {0: None},
}


class _Activity(threading.local):
    node = ""
    """The node whose function is running."""
    in_catalog = False
    """A dataset is being loaded or saved."""


class Tracer:
    def __init__(self, instructions: Instructions, journal: Journal, guard: Guard) -> None:
        self._copy = instructions.copy
        self._journal = journal
        self._guard = guard
        self._noted: set[Event] = set()
        self._states: dict[str, dict[str, object]] = {}
        self.activity = _Activity()

    def install(self) -> None:
        sys.addaudithook(self._audit)
        note_variable = self._note_variable

        class Environment(type(os.environ)):  # type: ignore[misc]
            def __getitem__(self, name: str) -> str:
                note_variable(name, sys._getframe(1))
                return str(super().__getitem__(name))

        os.environ.__class__ = Environment

    def enter(self, node: str, function: Callable[..., object]) -> None:
        self._states[node] = self._state()
        self.activity.node = node
        inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
        if inspect.isfunction(inner):
            self._note("uses", " ".join(inner.__code__.co_names))
            for name in inner.__code__.co_names:
                value = inner.__globals__.get(name)
                if isinstance(value, str | int | float | date | UUID | PurePath):
                    self._note("constant", f"{inner.__module__}.{name}={digest(str(value))}")

    def leave(self, node: str) -> None:
        before = self._states.pop(node)
        for name, state in self._state().items():
            # What an import brings is the same in every process.
            if before.get(name, None if name.startswith("os.environ") else state) != state:
                self._note("changed", name)
        self.activity.node = ""

    @contextmanager
    def in_catalog(self) -> Iterator[None]:
        before, self.activity.in_catalog = self.activity.in_catalog, True
        try:
            yield
        finally:
            self.activity.in_catalog = before

    def _audit(self, event: str, arguments: tuple[object, ...]) -> None:
        if event == "open":
            flags = arguments[2]
            self._touch(arguments[0], isinstance(flags, int) and bool(flags & _WRITING))
        elif event in ("os.listdir", "os.scandir") and self.activity.node:
            self._touch(arguments[0], writes=False)
        elif event in _CHANGES:
            for position, handle in _CHANGES[event].items():
                path = _real(arguments[position], follow=event == "os.truncate")
                in_other_folder = handle is not None and arguments[handle] not in (-1, None)
                if path and not (in_other_folder or (event == "os.mkdir" and os.path.isdir(path))):
                    self._guard.check_write(path)
        elif event in ("socket.getaddrinfo", "socket.connect"):
            self._guard.check_connection()
        elif event == "sqlite3.connect" and (path := _database_file(arguments[0])):
            self._guard.check_database(path)

    def _touch(self, file: object, writes: bool) -> None:
        if not (path := _real(file)):
            return
        (self._guard.check_write if writes else self._guard.check_read)(path)
        own = is_within(path, self._copy) and "__pycache__" not in path
        if own and not self.activity.in_catalog and not (writes and "logging" in calling_modules()):
            self._note("wrote" if writes else "read", os.path.relpath(path, self._copy))

    def _note_variable(self, name: str, caller: FrameType) -> None:
        """Record a variable that the project itself reads. Libraries read every variable."""
        while caller.f_back and caller.f_globals.get("__name__") in ("os", "collections.abc"):
            caller = caller.f_back
        file = caller.f_code.co_filename
        if is_within(file, self._copy) or "/omegaconf/resolvers/" in file:
            self._note("variable", name)

    def _note(self, kind: EventKind, what: str) -> None:
        if (event := Event(kind, self.activity.node, what)) not in self._noted:
            self._noted.add(event)
            self._journal.add(event)

    def _state(self) -> dict[str, object]:
        """A summary of each thing that one node can leave behind in its process for the next."""
        state: dict[str, object] = {f"os.environ[{k!r}]": v for k, v in os.environ.items()}
        state["the working folder"] = os.getcwd()
        state |= {f"{name}'s {GENERATOR}": each for name, each in generator_states().items()}
        for module_name, module in list(sys.modules.items()):
            # Anything else here, such as a lazy module, may run code when it is looked at.
            variables = vars(module) if type(module) is ModuleType else {}
            if is_within(str(variables.get("__file__")), self._copy):
                for name, value in list(variables.items()):
                    with suppress(Exception):
                        if not (name.startswith("__") or inspect.ismodule(value)):
                            state[f"{module_name}.{name}"] = _summary(value)
        return state


def _summary(value: object) -> object:
    """A summary that is cheap to make, and likely to change when the value does."""
    if isinstance(value, Logger):
        return None
    if isinstance(value, random.Random) or type(value).__module__.startswith("numpy.random"):
        return pickle.dumps(value)
    short = reprlib.Repr()
    short.maxdict = short.maxlist = short.maxset = 100
    short.maxlevel = 3
    size = len(value) if isinstance(value, list | dict | set) else None
    parts = [value, dict(getattr(value, "__dict__", {}))]
    return size, re.sub("0x[0-9a-f]+", "", short.repr(parts))


def _database_file(name: object) -> str | None:
    is_uri = isinstance(name, str) and name.startswith("file:")
    return _real(unquote(urlsplit(str(name)).path) if is_uri else name)


def _real(file: object, follow: bool = True) -> str | None:
    """The absolute path, with links followed. None for a file descriptor."""
    if not isinstance(file, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(file)
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.realpath(path) if follow else os.path.join(os.path.realpath(folder), name)
