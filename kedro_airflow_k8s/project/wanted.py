"""What the project asks pip for, in one form, whether it uses pip, uv or Poetry."""

import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.project.installed import Package, applies, path_of
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.requirements import (
    INCLUDE,
    PLUGIN,
    Line,
    lines_of_pyproject,
    lines_of_requirements_file,
    pyproject,
)

_EDITABLE = re.compile(r"^(-e|--editable)[ =]*")
_PLACE = re.compile(r"""["']?(?P<place>.+?)(?P<extras>\[[^\]]*\])?["']?(?P<marker>\s*;.*)?""")
_EGG = re.compile(r"[#&]egg=([\w.-]+)(\[[^\]]*\])?")
# An absolute path is one on the cluster's machines.
_FIND_LINKS = re.compile(r"""(?<!\S)(?:-f|--find-links)[ =]*("[\w.].*?"|'[\w.].*?'|[\w.]\S*)""")


@dataclass
class Wanted:
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    hashed: dict[str, str] = field(default_factory=dict)
    """The name in each line that has hashes, by the line."""
    options: list[str] = field(default_factory=list)
    """pip's own, such as --index-url."""
    urls: list[str] = field(default_factory=list)
    """Lines with a URL that has no name, and that no installed package came from."""
    paths: dict[Path, str] = field(default_factory=dict)
    """Likewise the folders and wheels, each with its extras and marker."""
    wheel_folders: list[Path] = field(default_factory=list)
    """Those of --find-links that are on this machine."""
    only_by_name: set[str] = field(default_factory=set)
    """The packages whose version or source only Poetry or uv knows, until they are installed."""


def read_wanted(project: Project, installed: dict[str, Package]) -> Wanted:
    reader = _Reader(project, installed)
    wanted = reader.wanted
    for line in lines_of_requirements_file(project):
        reader.add(line)
    listed = {canonicalize_name(e.name) for e in wanted.requirements if e.specifier or e.url}
    count = len(wanted.requirements)
    of_poetry = dict(reader.lines_of_poetry())
    for line in (*reader.own_lines(), *of_poetry):
        reader.add(line)
    # People keep up only one of the two files.
    for each in wanted.requirements[count:]:
        if canonicalize_name(each.name) in listed:
            each.specifier, each.url = SpecifierSet(), None
    named = (*of_poetry.values(), *reader.tools.get("uv", {}).get("sources", {}))
    wanted.only_by_name.update({*map(canonicalize_name, named)} - listed)
    return wanted


class _Reader:
    def __init__(self, project: Project, installed: dict[str, Package]) -> None:
        self.project, self.installed, self.wanted = project, installed, Wanted()
        described = pyproject(project)
        self.tools, self.table = described.get("tool", {}), described.get("project", {})
        origins = ((path_of(each.origin), name) for name, each in installed.items())
        self.local = {path.resolve(): name for path, name in origins if path}
        names = (self.table.get("name"), self.tools.get("poetry", {}).get("name"))
        self.name = canonicalize_name(next(filter(None, names), self.local.get(project.path, "")))
        self.extras = set[str]()

    def own_lines(self, extra: str | None = None) -> list[Line]:
        """What pyproject.toml lists. If a build computes it, what the installed project does."""
        lines = lines_of_pyproject(self.project, extra)
        key = "optional-dependencies" if extra else "dependencies"
        is_computed = key in self.table.get("dynamic", [key] if not self.table else [])
        package = self.installed.get(self.name)
        if lines or not (is_computed and package) or "poetry" in self.tools:
            return lines
        needs = package.requirements([extra or ""])
        for each in needs:
            each.marker = None
        return [Line(str(each)) for each in needs]

    def lines_of_poetry(self) -> Iterator[tuple[Line, str]]:
        """Each with its name, and no version: only the installed package tells that."""
        for name, entries in self.tools.get("poetry", {}).get("dependencies", {}).items():
            for entry in entries if isinstance(entries, list) else [entries]:
                given = entry if isinstance(entry, dict) else {}
                is_installed = canonicalize_name(name) in self.installed
                is_needed = not given.get("optional") and _is_this_python(given.get("python", "*"))
                is_for_linux = given.get("platform", "linux") == "linux"
                if name != "python" and is_for_linux and (is_installed or is_needed):
                    marker = f"; {given['markers']}" if "markers" in given else ""
                    yield Line(f"{name}[{','.join(given.get('extras', []))}]{marker}"), name

    def add(self, line: Line) -> None:
        if requirement := line.requirement:
            self._add_requirement(requirement, line)
        elif (include := INCLUDE.fullmatch(line.text)) and "://" not in include[2]:
            raise PluginError(
                f"The project's requirements include {include[2]}, which does not exist. Correct "
                f"or remove the line `{line.text}`."
            )
        elif line.text.startswith("-") and not _EDITABLE.match(line.text):
            self._add_options(line)
        elif match := _PLACE.fullmatch(_EDITABLE.sub("", line.without_options)):
            add = self._add_url if re.match(r"(?!file:)[\w+]+://", match[0]) else self._add_path
            add(match["place"], match["extras"] or "", match["marker"] or "")

    def _add_requirement(self, requirement: Requirement, line: Line) -> None:
        try:
            is_for_linux = applies(requirement)
        except ValueError as error:
            raise PluginError(f"Fix the marker of the requirement {line.text}: {error}") from None
        name = canonicalize_name(requirement.name)
        if name == self.name:
            self._add_own_extras(requirement.extras if is_for_linux else set())
            return
        wanted = self.wanted
        (wanted.constraints if line.is_constraint else wanted.requirements).append(requirement)
        if "--hash" in line.text and not requirement.url:
            wanted.hashed[" ".join(line.text.split())] = name

    def _add_own_extras(self, extras: set[str]) -> None:
        new = sorted({*map(canonicalize_name, extras)} - self.extras)
        self.extras.update(new)
        for line in (line for extra in new for line in self.own_lines(extra)):
            self.add(line)

    def _add_options(self, line: Line) -> None:
        # Only some of the cluster's requirements have hashes.
        text = line.text.replace("--require-hashes", "")
        for match in _FIND_LINKS.finditer(text):
            # pip looks beside the file first.
            places = (top / match[1].strip("\"'") for top in (line.folder, self.project.path))
            if folder := next(filter(Path.is_dir, places), None):
                self.wanted.wheel_folders.append(folder.resolve())
                text = text.replace(match[0], "", 1)
        if (text := text.strip()) and text not in self.wanted.options:
            self.wanted.options.append(text)

    def _add_url(self, url: str, extras: str, marker: str) -> None:
        """Add it under the name that it gives, or of the package that was installed from it."""
        same = (n for n, e in self.installed.items() if _source(e.origin or "") == _source(url))
        egg = _EGG.search(url)
        if name := egg[1] if egg else next(same, None):
            self.add(Line(f"{name}{(egg and egg[2]) or extras} @ {url} {marker}"))
        elif PLUGIN not in canonicalize_name(url):
            self.wanted.urls.append(url + extras + marker)

    def _add_path(self, place: str, extras: str, marker: str) -> None:
        """Add it under the name of the package that was installed from it, if any."""
        project = self.project.path
        path, *above = (
            (t / (path_of(place) or place)).resolve() for t in (project, *project.parents)
        )
        if not (path.is_file() or any((path / n).exists() for n in ("pyproject.toml", "setup.py"))):
            # `uv export` writes paths from the root of the workspace.
            path = next((p for p in (path, *above) if p == project or p in self.local), path)
        if path == project:
            self._add_own_extras(set(re.findall(r"[\w.-]+", extras)))
        elif path in self.local:
            self.add(Line(f"{self.local[path]}{extras}{marker}"))
        elif not (path.exists() or re.search(r"^\.|[/\\]|\.(whl|gz|zip)$", place)):
            raise PluginError(
                f"The project's requirement `{place}{extras}{marker}` is not one that pip reads. "
                "Write a name and its versions, as in `pandas==2.1`, or a path or a URL."
            )
        elif PLUGIN not in canonicalize_name(path.name):
            self.wanted.paths[path] = extras + marker


def _source(url: str) -> object:
    """What tells one package's URL from another's, whatever the login and the revision."""
    parts = urlsplit(url)
    inner = parse_qs(parts.fragment).get("subdirectory")
    return parts.netloc.rpartition("@")[2], parts.path.rsplit("@", 1)[0], inner


def _is_this_python(versions: str) -> bool:
    """Whether Poetry's way to write versions allows the running Python."""
    text = re.sub(r"(?<=[\d*])\s+(?=[<>=!])", ",", versions).replace(" ", "").replace("^", ">=")
    text = re.sub(r"(?<![^|,])~?(\d+(?:\.\d+)?)[\d.*]*", r"==\1.*", text)
    try:
        return any(platform.python_version() in SpecifierSet(e) for e in re.split(r"\|+", text))
    except InvalidSpecifier:
        return True
