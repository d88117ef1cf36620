"""Finds the project's requirements that this Python does not meet."""

import importlib.util
from collections.abc import Iterable, Iterator
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kedro_airflow_k8s.errors import PluginError


def unmet_requirements(requirements: Iterable[str]) -> list[str]:
    """Describe each one that is missing or has a wrong version: "pandas>=2.2 (it has 2.1.4)"."""
    found = (unmet for text in requirements for unmet in _unmet(Requirement(text), "", set()))
    return list(dict.fromkeys(found))


def in_words(unmet: list[str]) -> str:
    return (
        f"lacks the project's requirement{'s' if unmet[1:] else ''} {', '.join(unmet)}. Rebuild "
        "it, for example with --build. List a package that tasks do not need under "
        "`code.ignore_requirements`."
    )


def _unmet(wanted: Requirement, extra: str, seen: set[tuple[str, str]]) -> Iterator[str]:
    """`extra` is that of the package which has this requirement."""
    try:
        if wanted.marker and not wanted.marker.evaluate({"extra": extra}):
            return
    except ValueError as error:
        raise PluginError(f"Fix the marker of the requirement {wanted}: {error}") from None
    name, shown = canonicalize_name(wanted.name), str(wanted).partition(";")[0]
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        # Spark's own images have pyspark on the path, but not installed.
        if not (name == "pyspark" and importlib.util.find_spec(name)):
            yield shown
        return
    if not wanted.specifier.contains(version, prereleases=True):
        yield f"{shown} (it has {version})"
    for own in sorted(each for each in wanted.extras if (name, each) not in seen):
        seen.add((name, own))
        for each in _of_an_extra(name, own):
            yield from (f"{unmet} for {name}[{own}]" for unmet in _unmet(each, own, seen))


def _of_an_extra(name: str, extra: str) -> Iterator[Requirement]:
    """The package's requirements that only this extra brings."""
    for text in metadata.requires(name) or ():
        try:
            marker = (requirement := Requirement(text)).marker
        except InvalidRequirement:
            continue
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            yield requirement
