"""Compares the configuration that compiling reads with the configuration in the image."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import yaml
from kedro.config import AbstractConfigLoader
from kedro.framework.project import settings

from kedro_airflow_k8s.contract.names import is_parameter
from kedro_airflow_k8s.files.image import ImageFiles
from kedro_airflow_k8s.project.configuration import (
    catalog_entries,
    flatten,
    other_configuration,
    read_section,
)
from kedro_airflow_k8s.project.image import (
    PRIVATE_ENV,
    credentials_patterns,
    has_recipe,
    image_of,
    relative_folder,
)
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.registry import select_nodes
from kedro_airflow_k8s.project.snapshot import Graph, MissingConfiguration, Snapshot

# Credentials and MLflow's settings reach tasks in other ways. Globals count where they are used.
_NOT_COMPARED = {"credentials", "mlflow", "globals", "airflow", "logging"}
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key$", re.IGNORECASE)
_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:[^/@$]+@")
_COPIES_ALL = re.compile(r"""^\s*(COPY|ADD)\s+(--\S+\s+)*\[?\s*"?\./?["\s]""", re.I | re.M)

Values = dict[str, dict[str, object] | None]
"""What the pipeline uses of each section. None is a section that cannot be read."""


def missing_configuration(
    project: Project, snapshot: Snapshot, packed: bool, shipped: Collection[str] | None
) -> MissingConfiguration | None:
    """What tasks will lack of it, if that makes a difference.

    `packed` tasks get an archive. If code is shipped, all tasks get the files `shipped`.
    """
    if not (conf := relative_folder(project, project.conf_source)):
        return None
    image, envs = image_of(project, ()), sorted({project.base_env, project.env})
    files = [path for env in envs for path in _configuration_files(project, conf, env)]
    private = (project.path / conf / PRIVATE_ENV).relative_to(project.path)
    holds = image.holds if shipped is None else set(shipped).__contains__
    lacking = [f for f in files if not holds(f) or (packed and private in Path(f).parents)]
    # A task does without the default environment's folder, but Kedro needs any other.
    for env in envs if shipped is None else ():
        folder = (Path(conf) / env).as_posix()
        is_needed = env != project.default_env and (project.path / folder).is_dir()
        if is_needed and not any(map(image.holds, [folder, *_files_under(project, folder)])):
            return MissingConfiguration((folder,), ())
    if not (lacking := [f for f in lacking if not Path(f).name.startswith("airflow-k8s")]):
        return None
    with tempfile.TemporaryDirectory() as whole, tempfile.TemporaryDirectory() as partial:
        _copy(project, conf, files, Path(whole))
        _copy(project, conf, [file for file in files if file not in lacking], Path(partial))
        here, there = (_values(project, snapshot, source) for source in (whole, partial))
    differences, blamed = [], set()
    for section, values in here.items():
        named = {file for file in lacking if section in file.removeprefix(conf)}
        if found := list(_differences(section, values, there.get(section), bool(named))):
            differences += found
            blamed |= named | {file for file in lacking if "globals" in file} or set(lacking)
    return MissingConfiguration(tuple(sorted(blamed)), tuple(differences)) if differences else None


def credentials_not_in_image(project: Project, graph: Graph) -> frozenset[str]:
    """The datasets' credentials that no file in the image has, as far as that can be seen."""
    names = frozenset(name for each in graph.datasets.values() for name in each.credentials)
    if not (names and (conf := relative_folder(project, project.conf_source))):
        return frozenset()
    image, others = image_of(project, ()), _without_credentials(project, conf)
    for env in (project.base_env, project.env):
        for file in _files_under(project, f"{conf}/{env}"):
            if not others.allows(file) and image.holds(file):
                with suppress(yaml.YAMLError, AttributeError):
                    entries = yaml.safe_load((project.path / file).read_bytes())
                    names -= {name for name, entry in entries.items() if entry is not None}
    return names


def secrets_in_image(project: Project) -> list[str]:
    """The credentials files that `COPY . .` would copy, and that spell out a secret."""
    recipe, conf = project.path / "Dockerfile", relative_folder(project, project.conf_source)
    if not (conf and has_recipe(project)):
        return []
    if recipe.is_file() and not _COPIES_ALL.search(recipe.read_text("utf-8", "replace")):
        return []
    image, others = image_of(project), _without_credentials(project, conf)
    files = [f for f in _files_under(project, conf) if not others.allows(f) and image.holds(f)]
    return [file for file in files if _spells_out_a_secret(project.path / file)]


def _spells_out_a_secret(file: Path) -> bool:
    with suppress(Exception):
        return any(
            _URL_WITH_PASSWORD.search(str(value))
            or (_SECRET_KEY.search(key.rpartition(".")[2]) and "${" not in str(value))
            for key, value in flatten(yaml.safe_load(file.read_bytes()))
            if value and isinstance(value, str | int)
        )
    return False


def _without_credentials(project: Project, conf: str) -> ImageFiles:
    return ImageFiles(project.path, "\n".join(credentials_patterns(conf)))


def _configuration_files(project: Project, conf: str, env: str) -> list[str]:
    others = _without_credentials(project, conf)
    return list(filter(others.allows, _files_under(project, f"{conf}/{env}")))


def _files_under(project: Project, folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(project.path / folder, followlinks=True):
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.is_file() and os.access(path, os.R_OK):
                yield path.relative_to(project.path).as_posix()


def _copy(project: Project, conf: str, files: list[str], target: Path) -> None:
    for env in (project.base_env, project.env):
        (target / env).mkdir(parents=True, exist_ok=True)
    for file in files:
        (copy := target / Path(file).relative_to(conf)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(project.path / file, copy)


def _values(project: Project, snapshot: Snapshot, source: str) -> Values:
    values: Values = dict.fromkeys(("catalog", "parameters"))
    with suppress(Exception), other_configuration(source, project.env) as loader:
        sections = values.keys() | getattr(loader, "config_patterns", {}).keys()
        for section in sorted(sections - _NOT_COMPARED):
            values[section] = None
            with suppress(Exception):
                values[section] = _used(section, loader, project, snapshot)
    return values


def _used(
    section: str, loader: AbstractConfigLoader, project: Project, snapshot: Snapshot
) -> dict[str, object]:
    if section == "catalog":
        entry_of = catalog_entries(loader)
        return {name: entry_of(name) for name in snapshot.graph.datasets}
    values = read_section(loader, section)
    nodes = select_nodes(project.pipelines, snapshot.pipeline, snapshot.tags)
    names = {name for node in nodes for name in node.inputs if is_parameter(name)}
    # A hook may read any parameter.
    if section != "parameters" or "parameters" in names or settings.HOOKS:
        return values
    return {key: value for key, value in flatten(values) if f"params:{key}" in names}


def _differences(
    section: str,
    here: Mapping[str, object] | None,
    there: Mapping[str, object] | None,
    lacks_a_file: bool,
) -> Iterator[str]:
    if here is None or there is None:
        yield from [section] if here is not None or lacks_a_file else []
        return
    prefix = {"catalog": "", "parameters": "params:"}.get(section, f"{section}:")
    for key in here.keys() | there.keys():
        one, other = here.get(key, ...), there.get(key, ...)
        # NaN differs from itself.
        if one != other and repr(one) != repr(other):
            yield f"{prefix}{key}"
