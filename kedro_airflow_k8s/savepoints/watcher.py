"""Records the files, folders, environment variables and pickled functions that a task really uses.

Each has a label, such as "file prompts/a.md". A savepoint lists the labels with their digests, and
is valid only while those are unchanged. What was used earlier in the process counts too, since the
project may have kept it in memory.
"""

import importlib.util
import json
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from kedro.framework import project as kedro
from kedro.framework.hooks import hook_impl
from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.files.image import ignore_rules, image_files
from kedro_airflow_k8s.files.inspection import stamp
from kedro_airflow_k8s.runtime.random_state import generator_states
from kedro_airflow_k8s.savepoints.code import ProjectCode
from kedro_airflow_k8s.savepoints.digests import Ingredients, digest
from kedro_airflow_k8s.savepoints.locations import identity
from kedro_airflow_k8s.savepoints.records import Unusable
from kedro_airflow_k8s.savepoints.sources import is_installed, is_system_path

_EVERY_FILE = "a file that a subprocess can read"
_WRAPPER_MODULES = ("os", "subprocess", "collections.abc", "_collections_abc")
_PROJECT = "the project"
_PATH_TYPES = (str, bytes, os.PathLike)
_ALSO_IGNORE = "\n.git\n.venv\nvenv\ndata\ndags\nmlruns\n*.log\n**/__pycache__\n**/*credentials*"
_ALSO_IGNORE += "\n.kedro-airflow-k8s"  # the record of the latest run-local
# The kind of label for each audit event. One that starts a subprocess has none.
_KINDS = {"open": "file", "os.rename": "file", "os.listdir": "folder", "os.scandir": "folder"}
_KINDS |= {"pickle.find_class": "function", "subprocess.Popen": "", "os.system": ""}
_KINDS |= {"os.stat": "file", "os.environ": "variable"}
# The files that these libraries open decide no result, or are in the fingerprint already.
_UNWATCHED = ("pyspark", "py4j", "logging", "linecache", "mlflow", "importlib")


def digest_now(label: str, code: ProjectCode, project: Path) -> str:
    """Hash what a label names. If it cannot be read, return a random digest that matches none."""
    kind, _, name = label.partition(" ")
    with suppress(Exception):
        if label == _EVERY_FILE:
            paths = image_files(project, ignore_rules(project) + _ALSO_IGNORE)
            return digest({path: identity(project / path) for path in paths if path[-1] != "/"})
        if kind == "variable":
            return digest(os.environ.get(name))
        if kind == "folder":
            return digest(sorted({f.name for f in (project / name).glob("*")} - {"__pycache__"}))
        if kind == "function":
            return code.function_digest(*name.split(":"))
        return identity(project / name)
    return os.urandom(16).hex()


class Watcher:
    """An audit hook and a Kedro hook in one. Create it before the project is imported."""

    def __init__(self, project: Path) -> None:
        self._project = project
        # Forked workers, such as the parallel runner's, append to it too.
        self._journal = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._parsed_bytes = 0
        self._uses: dict[tuple[str, str, str], None] = {}
        """The journal's entries that count, each once: label, path, and state when first used."""
        self._seen: set[tuple[str, str]] = set()
        self._written: set[str] = set()
        self._thread = threading.local()
        self._latest_node = ""
        self._generators: dict[str, dict[str, object]] = {}
        sys.addaudithook(self._audit)
        # Python has no audit events for looking for a file, or for reading a variable.
        _replace_stat(self._audited("os.stat", os.stat))
        kind: Any = type(os.environ)
        kind.__getitem__ = self._audited("os.environ", kind.__getitem__)

    def _audited(self, event: str, function: Callable[..., object]) -> Callable[..., Any]:
        def report(*arguments: object, **options: object) -> object:
            self._audit(event, arguments)
            return function(*arguments, **options)

        return report

    @hook_impl(trylast=True)
    def before_dataset_loaded(self, node: Node) -> None:
        self._thread.node = self._latest_node = node.name

    @hook_impl(trylast=True)
    def before_node_run(self, node: Node) -> None:
        self.before_dataset_loaded(node)
        self._generators[node.name] = generator_states()

    def has_drawn(self, node: Node) -> bool:
        """Whether the node, which has just ended, drew from a global random generator."""
        return self._generators.pop(node.name, None) != generator_states()

    def observed(self, code: ProjectCode, datasets: Mapping[str, Iterable[str]]) -> Ingredients:
        """Hash all that was used so far, less `code` and the paths of each node's `datasets`."""
        known = {each for file in code.files.values() for each in (file, file.parent)}
        journal, start = self._journal.fileno(), self._parsed_bytes
        new = os.pread(journal, os.fstat(journal).st_size - start, start)
        for label, node, path, before in map(json.loads, new.splitlines()):
            if not (path and (Path(path) in known or is_within(path, *datasets.get(node, ())))):
                self._uses[label, path, before] = None
        self._parsed_bytes = start + len(new)
        found = {}
        for label, path, before in self._uses:
            if (now := _state(path)) == "folder" and label.startswith("file "):
                continue
            if now and before not in (now, "written"):
                raise Unusable(f"{label} was changed after it was read")
            # A file that has come and gone was a temporary one.
            if (now or not before) and label not in found:
                found[label] = digest_now(label, code, self._project)
        return found

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _KINDS and not getattr(self._thread, "is_busy", False):
            self._thread.is_busy = True
            # The call itself will report what is wrong with its arguments.
            with suppress(Exception):
                self._watch(event, arguments)
            self._thread.is_busy = False

    def _watch(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Turn an audit event into a journal entry, if the project's code caused it."""
        if event == "pickle.find_class":
            if not is_installed(getattr(sys.modules.get(arguments[0]), "__file__", None) or ""):
                self._note(f"function {arguments[0]}:{arguments[1]}")
        elif _KINDS[event] in ("", "variable"):
            callers = [name for name in _callers() if name not in _WRAPPER_MODULES]
            if callers[:1] == [_PROJECT] and event != "os.environ":
                self._note(_EVERY_FILE)
            elif callers[:1] == [_PROJECT] and "importlib._bootstrap" in callers:
                self._note(f"variable {arguments[1]}")
        elif isinstance(file := arguments[1 if event == "os.rename" else 0] or ".", _PATH_TYPES):
            path = os.path.abspath(os.fsdecode(file))
            flags = arguments[2] if event == "open" else 0
            is_new = flags & os.O_CREAT and not os.path.exists(path)
            writes = bool(event == "os.rename" or is_new or flags & (os.O_TRUNC | os.O_APPEND))
            if event == "os.stat" and (self._project not in Path(path).parents or _state(path)):
                return
            if event != "open" or not os.path.isdir(path):
                self._note_path(_KINDS[event], path, writes)

    def _note_path(self, kind: str, path: str, writes: bool) -> None:
        if "/__pycache__/" in path:
            path = "" if writes else importlib.util.source_from_cache(path)
        if not path or is_system_path(path, self._project) or path in self._written:
            return
        callers = _callers()
        # A file that the runtime itself puts in place is one that the project may then read.
        if writes and callers:
            self._written.add(path)
        libraries = takewhile(lambda name: name != _PROJECT, callers)
        is_watched = _PROJECT in callers and not any(n.startswith(_UNWATCHED) for n in libraries)
        # What a hook or an import writes is a log or a report, and not part of a node's result.
        is_side_effect = writes and (not self._latest_node or "pluggy._manager" in callers)
        is_code = path.endswith(".py") and (writes or os.path.exists(path))
        if (is_watched or is_code) and not is_side_effect:
            name = f"{path}/".removeprefix(f"{self._project}/").removesuffix("/") or "."
            self._note(f"{kind} {name}", path, "written" if writes else _state(path))

    def _note(self, label: str, path: str = "", before: str = "") -> None:
        node = getattr(self._thread, "node", self._latest_node)
        if (label, node) not in self._seen:
            self._seen.add((label, node))
            self._journal.write(json.dumps([label, node, path, before]).encode() + b"\n")


def _replace_stat(wrapper: Callable[..., Any]) -> None:
    """Make the wrapper `os.stat`, also for pickle and for shutil, which asks what it supports."""
    wrapper.__module__, wrapper.__name__, wrapper.__qualname__ = "os", "stat", "stat"
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if os.stat in functions:
            functions.add(wrapper)
    os.stat = wrapper


def _callers() -> list[str]:
    """The calling modules, innermost first, up to the plugin. The project's are all `_PROJECT`."""
    names: list[str] = []
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        name, file = frame.f_globals.get("__name__", "?"), frame.f_code.co_filename
        if name.startswith("kedro_airflow_k8s.") and name != __name__:
            return names
        is_library = file.startswith("<") or is_installed(file)
        is_own = not is_library or name.split(".")[0] == kedro.PACKAGE_NAME
        names += [] if name == __name__ else [_PROJECT if is_own else name]
    # A thread that the runner did not start works for the project.
    return names if any(n.startswith("kedro.runner") for n in names) else [*names, _PROJECT]


def _state(path: str) -> str:
    """The stamp of a file, "folder" for a folder, and "" if nothing is there."""
    if os.path.isdir(path):
        return "folder"
    return str(stamp(Path(path))) if os.path.exists(path) else ""
