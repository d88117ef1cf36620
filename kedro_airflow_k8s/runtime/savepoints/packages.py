"""The versions of Python and of the installed packages."""

import json
import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from kedro_airflow_k8s.runtime.savepoints.digests import Ingredients


def installed_versions(project_package: str) -> Ingredients:
    """Every distribution but the project's own, whose code is looked at instead."""
    versions: Ingredients = {}
    for name, version in _distributions():
        if _normal(name) != _normal(project_package):
            versions.setdefault(f"package {_normal(name)}", version)
    return {"Python": f"{sys.implementation.name} {platform.python_version()}", **versions}


def _distributions() -> Iterator[tuple[str, str]]:
    # Importing setuptools puts its vendored packages on the path, in some processes only.
    for folder in (Path(entry) for entry in sys.path if "_vendor" not in entry):
        # A wheel's folder name holds both facts, and is far quicker to read than its metadata.
        for info in sorted(folder.glob("*.dist-info")):
            name, _, version = info.stem.partition("-")
            yield name, version + _commit(info)
        # Elsewhere, an egg-info is what a build left behind in some checkout.
        if folder.name in ("site-packages", "dist-packages"):
            for info in sorted(folder.glob("*.egg-info")):
                yield info.stem.partition("-")[0], str(metadata.Distribution.at(info).version)


def _commit(info: Path) -> str:
    """A package installed from a repository can change and keep its version."""
    try:
        return "@" + str(
            json.loads((info / "direct_url.json").read_text())["vcs_info"]["commit_id"]
        )
    except (OSError, ValueError, KeyError):
        return ""


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
