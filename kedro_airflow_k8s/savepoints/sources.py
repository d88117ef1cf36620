"""Finds the code that a project uses: the files of its packages, the versions of installed ones."""

import importlib.util
import os
import platform
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.savepoints.digests import Ingredients, digest

_LIBRARIES = (sysconfig.get_path("stdlib"), f"{Path(__file__).parents[1]}/")
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/run/", "/var/run/")
_IMPORT = re.compile(rb"(?m)^[ \t]*(?:import|from(?= +[\w.]+ +import)) +(\w+)")


def is_installed(path: str) -> bool:
    """Whether the file belongs to Python or to a package with a version."""
    return path.startswith(_LIBRARIES) or "/site-packages/" in path or "/dist-packages/" in path


def package_files(name: str) -> dict[str, Path]:
    """Every file of a top-level package or module, by its path from the package's name on."""
    files: dict[str, Path] = {}
    for place in _places(name):
        files |= {place.name: place} if place.is_file() else {}
        for folder, inner, names in os.walk(place, followlinks=True):
            inner[:] = [each for each in inner if each not in ("__pycache__", ".git")]
            found = (Path(folder, each) for each in names)
            files |= {f.relative_to(place.parent).as_posix(): f for f in found if f.is_file()}
    return files


def loose_files(sources: Iterable[bytes], package: str) -> dict[str, Path]:
    """The files of the packages that the sources import from an editable install or the path."""
    files: dict[str, Path] = {}
    waiting, seen = list(sources), {package, *sys.stdlib_module_names}
    while waiting:
        for name in {match.decode() for match in _IMPORT.findall(waiting.pop())} - seen:
            seen.add(name)
            # A folder that merely has the name, such as data/, would pass for a package.
            places = [p for p in _places(name) if not is_installed(f"{p}/")]
            if any(p.is_file() or next(p.glob("*.py"), None) for p in places):
                files |= (own := package_files(name))
                waiting += [file.read_bytes() for file in own.values() if file.suffix == ".py"]
    return files


def _places(name: str) -> Iterator[Path]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            origin = [spec.origin] if spec.has_location and spec.origin else []
            yield from map(Path, spec.submodule_search_locations or origin)


def is_system_path(path: str, project: Path) -> bool:
    """Whether the file is a library's, the system's, a cache in a hidden folder, or a login."""
    # A project at / has the system's folders inside it.
    is_outside = project == Path("/") or not is_within(path, str(project))
    is_systems = is_outside and (path.startswith(_SYSTEM) or "/." in path)
    return is_systems or is_installed(path) or bool(re.search(r"/conf/.*credentials", path))


def installed_versions(project_package: str) -> Ingredients:
    """The versions of Python, and of every installed package but the project's own."""
    versions = {"Python": f"{sys.implementation.name} {platform.python_version()}"}
    # Importing setuptools puts its vendored packages on the path, in some processes only.
    for folder in (Path(entry) for entry in sys.path if "_vendor" not in entry):
        # Elsewhere, an egg-info is what a build left behind in some checkout.
        eggs = folder.glob("*.egg-info") if is_installed(f"{folder}/") else ()
        # The folder's name holds both facts, and is far quicker to read than its metadata.
        for info in sorted([*folder.glob("*.dist-info"), *eggs]):
            name, _, version = info.stem.lower().partition("-")
            if name != project_package.lower():
                version = version or str(metadata.Distribution.at(info).version)
                versions.setdefault(f"package {name}", version + _contents(info))
    return versions


def _contents(info: Path) -> str:
    """A digest of a package installed from a folder or URL, which can change within a version."""
    if not (info / "direct_url.json").exists() or not (info / "RECORD").exists():
        return ""
    # Scripts, bytecode and an editable install's pointer differ from one machine to the next.
    lines = re.findall(
        r"(?m)^(?!\.\.|_+editable|\S*(?:dist-info/|\.pth,)).*sha256.*",
        (info / "RECORD").read_text("utf-8"),
    )
    return f"@{digest(sorted(lines))}"
