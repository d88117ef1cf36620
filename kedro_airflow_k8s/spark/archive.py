"""The archive that a cluster outside Kubernetes installs: code, requirements and the runtime."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kedro_airflow_k8s.files.archive import archive_hash, pack
from kedro_airflow_k8s.project.code import CodeFiles
from kedro_airflow_k8s.project.packing import packable_files, reading_code
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.requirements import dependencies, lines_of, requirements_file
from kedro_airflow_k8s.project.snapshot import Graph

PLUGIN_FOLDER = ".plugin"

_PACKAGES = ("contract", "files", "kedro_api", "runtime", "savepoints")
# The cluster has its own Spark, and is sent the plugin and the project themselves.
_SUPPLIED = re.compile(
    r"(pyspark|kedro[-_.]airflow[-_.]k8s)(?![\w.-])|(-e\s+)?\.(\[.*\])?/?\s*$", re.IGNORECASE
)


@dataclass(frozen=True)
class Installation:
    content: bytes
    """A .tar.gz file."""
    requirements_file: str
    """The path inside it of the requirements to install."""
    requirements: Mapping[str, str]
    """The SHA-256 of that file and of its neighbours, by path."""
    sources: Mapping[str, str]
    """The SHA-256 of each of the project's other files, by path."""


def pack_installation(project: Project, graph: Graph, with_code: bool) -> Installation:
    """Shipped code is left out, since each job fetches its run's."""
    with reading_code():
        code = CodeFiles(project, graph)
        contents = packable_files(code, code.essential) if with_code else {}
        listed, requirements = _requirements(project)
    plugin = Path(__file__).parent.parent
    inner = (path for name in _PACKAGES for path in (plugin / name).rglob("*.py"))
    runtime = {
        f"{PLUGIN_FOLDER}/{path.relative_to(plugin.parent).as_posix()}": path.read_bytes()
        for path in (plugin / "__init__.py", plugin / "errors.py", *inner)
    }
    sources = {name: content for name, content in contents.items() if name not in requirements}
    packed = pack(sources | requirements | runtime)
    return Installation(packed, listed, _checksums(requirements), _checksums(sources))


def _checksums(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {name: archive_hash(contents[name]) for name in sorted(contents)}


def _requirements(project: Project) -> tuple[str, dict[str, bytes]]:
    """The main file's path, and it and its neighbours without what the cluster is given anyway."""
    if not (main := requirements_file(project)):
        return "requirements.txt", {"requirements.txt": _needed("\n".join(dependencies(project)))}
    return main.relative_to(project.path).as_posix(), {
        path.relative_to(project.path).as_posix(): _needed(path.read_text("utf-8-sig"))
        for path in main.parent.glob("*.txt")
        if "requirements" in path.name or "constraints" in path.name
    }


def _needed(requirements: str) -> bytes:
    lines = (line for line in lines_of(requirements) if not _SUPPLIED.match(line.strip()))
    return "".join(f"{line}\n" for line in lines).encode()
