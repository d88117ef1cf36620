"""The archive that a cluster outside Kubernetes installs: code, requirements and the runtime."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.archive import archive_hash, pack
from kedro_airflow_k8s.files.code import files_at
from kedro_airflow_k8s.project.code import CodeFiles
from kedro_airflow_k8s.project.git import ignored_by_git
from kedro_airflow_k8s.project.image import PRIVATE_ENV
from kedro_airflow_k8s.project.lock import Lock
from kedro_airflow_k8s.project.packing import packable_files, reading_code
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.snapshot import Graph

PLUGIN_FOLDER = ".plugin"
LOCK_FOLDER = ".lock"

_PACKAGES = ("contract", "files", "kedro_api", "runtime", "savepoints")
_NOT_SOURCE = ("build", "dist", f"conf/{PRIVATE_ENV}")
_READ_BY_A_BUILD = ("README", "LICENSE", "pyproject.toml")
_BUILT = (".whl", ".gz", ".zip")
_WHEELS = f"{LOCK_FOLDER}/wheels"
_FOR_ANOTHER_SYSTEM = re.compile(r"-(macosx|win)[^-]*\.whl$")


@dataclass(frozen=True)
class Installation:
    content: bytes
    """A .tar.gz file."""
    requirements: Mapping[str, str]
    """The SHA-256 of each file of the lock and of its local packages, by path."""
    sources: Mapping[str, str]
    """The SHA-256 of each of the project's own files, by path."""


def pack_installation(project: Project, graph: Graph, lock: Lock, with_code: bool) -> Installation:
    """Pack the archive. Shipped code is left out, since each job fetches that of its run."""
    with reading_code():
        code = CodeFiles(project, graph)
        sources = packable_files(code, code.essential) if with_code else {}
        requirements = _requirements(code, lock)
        consent = {file.name: file.read_bytes() for file in files_at(project.path / ".telemetry")}
    plugin = Path(__file__).parent.parent
    inner = (path for name in _PACKAGES for path in (plugin / name).rglob("*.py"))
    runtime = {
        f"{PLUGIN_FOLDER}/{path.relative_to(plugin.parent).as_posix()}": path.read_bytes()
        for path in (plugin / "__init__.py", plugin / "errors.py", *inner)
    }
    packed = pack(sources | consent | requirements | runtime)
    return Installation(packed, _checksums(requirements), _checksums(sources))


def _checksums(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {name: archive_hash(contents[name]) for name in sorted(contents)}


def _requirements(code: CodeFiles, lock: Lock) -> dict[str, bytes]:
    """The files that the init script gives to pip, and the local packages that they name."""
    files: dict[str, bytes] = {}
    project = code.project.path

    # Neighbours stay neighbours, since one package may name another by its path.
    outer = [path.parent for path in lock.paths if path.is_dir() and project not in path.parents]

    def packed(path: Path) -> str:
        if path.is_file():
            place = f"{_WHEELS}/{path.name}"
        elif project in path.parents:
            place = f"{LOCK_FOLDER}/packages/{_relative(path, project)}"
        else:
            place = f"{LOCK_FOLDER}/neighbours/{_relative(path, Path(os.path.commonpath(outer)))}"
        start = _relative(path, project)
        names = [start] if path.is_file() else _files_of_package(path, code)
        own = packable_files(code, names)
        files.update({place + name.removeprefix(start): content for name, content in own.items()})
        return f"./{place}"

    for path in lock.paths:
        _refuse_unless_packable(path, project)
    local = [packed(path) + rest for path, rest in lock.paths.items()]
    offered = (file for folder in lock.wheel_folders for file in folder.iterdir())
    wheels = [packed(file) for file in offered if file.suffix in _BUILT and file.is_file()]
    options = [*lock.options, *([f"-f ./{_WHEELS}"] if wheels else [])]
    lists = {
        "requirements": [*options, *lock.requirements, *sorted(local)],
        "constraints": lock.constraints,
        "hashed": [*options, *lock.hashed] if lock.hashed else [],
    }
    return files | {f"{LOCK_FOLDER}/{name}.txt": _text(lines) for name, lines in lists.items()}


def _files_of_package(folder: Path, code: CodeFiles) -> list[str]:
    """The files that neither git nor .dockerignore leaves out, by path from the project."""
    start = _relative(folder, code.project.path)
    rules, left_out = code.image.letting_in([start, f"{start}/"]), _ignored_in(folder)
    return [
        f"{start}/{name}"
        for name in (_relative(file, folder) for file in files_at(folder))
        if not is_within(name, *_NOT_SOURCE, *left_out)
        and (rules.allows(f"{start}/{name}") or name.startswith(_READ_BY_A_BUILD))
    ]


def _ignored_in(folder: Path) -> list[str]:
    if any((each / ".git").exists() for each in (folder, *folder.parents)):
        return ignored_by_git(folder)
    # Git reads a .gitignore only for a repository.
    with TemporaryDirectory() as empty, suppress(OSError):
        subprocess.run(["git", "init", "--bare", empty], capture_output=True, check=False)
        return ignored_by_git(folder, f"--git-dir={empty}", "--work-tree=.")
    return []


def _refuse_unless_packable(path: Path, project: Path) -> None:
    if not path.exists():
        cause = "it does not exist"
    elif project.is_relative_to(path):
        cause = "it holds the project itself"
    elif _FOR_ANOTHER_SYSTEM.search(path.name):
        cause = "it is not built for Linux"
    else:
        return
    raise PluginError(
        f"The project needs the package at {path}, which cannot be sent to the Spark cluster: "
        f"{cause}. Install it from an index, a folder of its own or a wheel, and require that."
    )


def _relative(path: Path, project: Path) -> str:
    return Path(os.path.relpath(path, project)).as_posix()


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
