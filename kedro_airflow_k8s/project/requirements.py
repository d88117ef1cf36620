"""Reads the packages that the project asks for, from requirements.txt and pyproject.toml."""

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kedro_airflow_k8s.project.reader import Project

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_INCLUDE = re.compile(r"""(?:-r|--requirement)[ =]*["']?(.+?)["']?""")


def requirements_file(project: Project) -> Path | None:
    folders = (project.path, project.path / project.source_folder)
    return next(filter(Path.is_file, (folder / "requirements.txt" for folder in folders)), None)


def dependencies(project: Project) -> list[str]:
    """Those in pyproject.toml."""
    described = tomllib.loads((project.path / "pyproject.toml").read_text("utf-8"))
    return list(described.get("project", {}).get("dependencies", []))


def lines_of(requirements: str) -> list[str]:
    return requirements.replace("\\\n", " ").splitlines()


def declared_requirements(project: Project, ignored: Collection[str]) -> list[str]:
    """The requirements of both files that have a name. Folders and pip's options have none."""
    main, found = requirements_file(project), set[str]()
    left_out = {canonicalize_name(name) for name in (*ignored, "kedro-airflow-k8s")}
    for line in (*(_with_includes(main, set()) if main else ()), *dependencies(project)):
        with suppress(InvalidRequirement):
            requirement = Requirement(line)
            # A URL may hold a token, and an installed package does not tell which one it had.
            requirement.url = None
            is_a_file = requirement.name.endswith((".whl", ".gz", ".zip"))
            if not is_a_file and canonicalize_name(requirement.name) not in left_out:
                found.add(str(requirement))
    return sorted(found)


def _with_includes(file: Path, seen: set[Path]) -> Iterator[str]:
    seen.add(file.resolve())
    content = file.read_bytes()
    # As pip does. PowerShell writes UTF-16.
    text = content.decode(
        "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace"
    )
    for line in lines_of(text.replace("\r\n", "\n")):
        line = re.split(r"(?:^|\s)#|\s--?[a-zA-Z]", line.strip())[0].strip()
        if not (match := _INCLUDE.fullmatch(line)):
            yield line
        elif (other := file.parent / match[1]).is_file() and other.resolve() not in seen:
            yield from _with_includes(other, seen)
