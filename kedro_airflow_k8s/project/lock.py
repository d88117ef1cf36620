"""Locks the project's requirements to the versions that are installed, for a Spark cluster.

pip resolves them on the cluster, with those versions as constraints. So it installs only what the
project needs there, on Linux and with the cluster's Python.
"""

import copy
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.kedro_api.dataset_types import dataset_class
from kedro_airflow_k8s.project.installed import (
    Package,
    applies,
    installed_packages,
    path_of,
    with_dependencies,
)
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.requirements import PLUGIN
from kedro_airflow_k8s.project.wanted import read_wanted

PYSPARK = "pyspark"
# What pyspark's extras bring, for when it is not installed here to say so.
_OF_PYSPARKS_EXTRAS = ("numpy", "pandas", "pyarrow")
_LOGIN = re.compile(r"https?://(?P<login>[^/\s]*)@(?P<host>[^/\s]*)")
_OLDER_SPARKS = ("3.4.99", "3.3.99", "3.2.99", "3.1.99", "3.0.99")


@dataclass(frozen=True)
class Lock:
    """Its lists are lines for pip. None of them asks for pyspark, the plugin or the project."""

    options: list[str]
    requirements: list[str]
    constraints: list[str]
    hashed: list[str]
    """The project's own lines with hashes, which pip can only install on their own."""
    paths: Mapping[Path, str]
    """The folders and wheels on this machine to install, each with its extras and marker."""
    wheel_folders: list[Path]
    """The folders on this machine that pip is to look for packages in."""
    spark: str | None
    """The project's version of Spark, if anything tells."""
    spark_requirement: str
    """The versions of pyspark that the project and its packages allow."""
    warnings: tuple[str, ...]


def lock(
    project: Project, more: Iterable[str], ignored: Collection[str], classes: Iterable[str] = ()
) -> Lock:
    """`more` are requirements that the cluster installs too, and `classes` its datasets' types."""
    installed = installed_packages()
    wanted = read_wanted(project, installed)
    left_out = {*map(canonicalize_name, (PLUGIN, *ignored))}
    any_spark = PYSPARK in left_out
    left_out.discard(PYSPARK)
    asked = [each for each in wanted.requirements if _name(each) not in left_out]
    roots = list(filter(applies, asked))
    packages = {n: each for n, each in installed.items() if n != PLUGIN}
    needs = list(with_dependencies([*roots, *map(Requirement, more)], packages))
    reached = {_name(each) for each in needs} - {PYSPARK}
    of_spark = [each for each in needs if _name(each) == PYSPARK]
    limits = [each for each in wanted.constraints if applies(each)]

    unmet = [each for each in (*needs, *limits) if _is_unmet(each, reached, packages)]
    # Versions that contradict one requirement may leave pip no solution at all.
    locked = (reached & {"kedro"}) - set(map(_name, unmet)) if unmet else reached
    # A URL stays if it has a login, or if a package names it: pip refuses two for one name.
    own_url = {_name(n) for n in needs if n.url and (n not in roots or _LOGIN.search(n.url))}
    origins = {
        name: package.origin
        for name in reached & packages.keys()
        if (package := packages[name]).origin and (name not in own_url or path_of(package.origin))
    }
    paths = {path: "" for origin in origins.values() if (path := path_of(origin))} | wanted.paths
    lines = {f"{name} @ {origin}" for name, origin in origins.items() if not path_of(origin)}
    for each in (*asked, *_for_extras(of_spark, packages.get(PYSPARK))):
        each = copy.copy(each)
        if _name(each) in origins:
            each.url = None
        if applies(each) and (path := path_of(each.url)):
            paths[(project.path / path).resolve()] = f"[{','.join(sorted(each.extras))}]"
        elif _name(each) != PYSPARK:
            lines.add(str(each))
    pins = [_pin(each) for name, each in packages.items() if name in locked and not each.origin]
    missing = {_name(each) for each in roots} - packages.keys() - {PYSPARK}
    if unknown := missing & wanted.only_by_name:
        raise PluginError(
            f"The project's requirements {some(unknown)} are not installed here, so the Spark "
            "cluster cannot be told which to install. Compile in the project's environment, as "
            "with `poetry run` or `uv run`, or list them under `code.ignore_requirements`."
        )
    allowed = SpecifierSet(",".join(str(each.specifier) for each in of_spark))
    requirements = sorted({*lines, *wanted.urls})
    constraints = sorted({*pins, *(str(each) for each in limits if _name(each) != PYSPARK)})
    logins = _logins([*wanted.options, *requirements, *constraints])
    # What is not installed here may bring any package.
    is_complete = not (missing or wanted.paths or wanted.urls)
    unlisted = _unlisted(project, classes if is_complete else (), reached | left_out)
    return Lock(
        options=wanted.options,
        requirements=requirements,
        constraints=constraints,
        hashed=sorted(line for line, name in wanted.hashed.items() if name in reached),
        paths=dict(sorted(paths.items())),
        wheel_folders=wanted.wheel_folders,
        spark=_spark_version(allowed, packages.get(PYSPARK), any_spark),
        spark_requirement=str(allowed),
        warnings=(*_warnings(missing, unmet, packages), *logins, *unlisted),
    )


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _is_unmet(requirement: Requirement, reached: set[str], packages: dict[str, Package]) -> bool:
    package = packages.get(name := _name(requirement))
    if not package or name not in reached:
        return False
    return not requirement.specifier.contains(package.version, prereleases=True)


def _for_extras(of_spark: list[Requirement], pyspark: Package | None) -> Iterator[Requirement]:
    """What pyspark's extras bring. The cluster's own Spark has the rest of its requirements."""
    extras = {extra for each in of_spark for extra in each.extras}
    names: Iterable[str] = _OF_PYSPARKS_EXTRAS if extras else ()
    if pyspark:
        names = set(map(_name, pyspark.requirements(extras)))
        names -= set(map(_name, pyspark.requirements([""])))
    return map(Requirement, names)


def _pin(package: Package) -> str:
    """It holds only on the Pythons that this version is for. On others, pip chooses."""
    # Only a special index has a build such as 2.1+cpu, which also matches 2.1.
    pin = f"{package.name}=={package.version.partition('+')[0]}"
    with suppress(InvalidSpecifier):
        pythons = SpecifierSet(
            (package.distribution.metadata.get_all("Requires-Python") or [""])[0]
        )
        if tests := sorted(f'python_full_version {e.operator} "{e.version}"' for e in pythons):
            return f"{pin}; {' and '.join(tests)}"
    return pin


def _spark_version(allowed: SpecifierSet, pyspark: Package | None, any_spark: bool) -> str | None:
    """The installed one. If the project does not allow that, the likeliest one that it does."""
    named = sorted(each.version.removesuffix(".*") for each in allowed)
    own = [pyspark.version] if pyspark else []
    versions = [*own, *(["3.5.99", *named, "4.0.99", *_OLDER_SPARKS] if named else [])]
    found = next((each for each in versions if allowed.contains(each, prereleases=True)), None)
    if versions and not (found or any_spark):
        raise PluginError(
            f"The project and its installed packages together need pyspark{allowed}, which no "
            "supported version meets. Fix the requirements, and install them again."
        )
    return found or next(iter(own), None)


def _unlisted(project: Project, classes: Iterable[str], listed: set[str]) -> Iterator[str]:
    """A warning about the dataset classes whose packages the cluster will not get."""
    lacking, source = dict[str, str](), project.path / project.source_folder
    for name in sorted({each for each in classes if "." in each}):
        module = name.partition(".")[0]
        if not dataset_class(name).own:
            packages = [module if module == "kedro_mlflow" else "kedro_datasets"]
        elif (source / module).exists() or (source / f"{module}.py").exists():
            continue
        else:
            packages = metadata.packages_distributions().get(module, [])
        if packages and listed.isdisjoint(map(canonicalize_name, packages)):
            lacking[name] = canonicalize_name(packages[0])
    if lacking:
        yield (
            f"Spark tasks use {some(lacking)}, but the project's requirements lack "
            f"{some(lacking.values())}, so the Spark cluster will too. Add that to "
            "requirements.txt, or to `code.ignore_requirements` if an init script installs it."
        )


def _logins(lines: list[str]) -> Iterator[str]:
    found = _LOGIN.finditer("\n".join(lines))
    if hosts := [each["host"] for each in found if "${" not in each["login"]]:
        yield (
            f"The project's requirements hold a login for {some(hosts)}, which anybody who can "
            "read `spark.artifacts_path` will see. Write ${NAME} for the secret in the URL, and "
            "have the script of `spark.user_init_path` fetch it and export that variable."
        )


def _warnings(
    missing: set[str], unmet: list[Requirement], packages: dict[str, Package]
) -> Iterator[str]:
    wrong = [f"{_name(e)}{e.specifier} (it has {packages[_name(e)].version})" for e in unmet]
    if missing or wrong:
        yield (
            f"This environment lacks the project's requirements {some([*missing, *wrong])}, so "
            "each Spark cluster chooses versions anew, which may differ from the image's. "
            "Install them, or list those that tasks do not need under `code.ignore_requirements`."
        )
