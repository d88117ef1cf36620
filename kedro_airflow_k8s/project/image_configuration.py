"""Compares the configuration that compiling reads with the configuration in the image."""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kedro.config import AbstractConfigLoader
from kedro.framework.project import settings

from kedro_airflow_k8s.contract.names import is_parameter
from kedro_airflow_k8s.project.configuration import (
    catalog_entries,
    flatten,
    other_configuration,
    read_section,
)
from kedro_airflow_k8s.project.image import (
    PRIVATE_ENV,
    files_under,
    image_of,
    relative_folder,
    without_credentials,
)
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.registry import select_nodes
from kedro_airflow_k8s.project.snapshot import MissingConfiguration, Snapshot

# Credentials and MLflow's settings reach tasks in other ways. Globals count where they are used.
_NOT_COMPARED = {"credentials", "mlflow", "globals", "airflow", "logging"}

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
        if is_needed and not any(map(image.holds, [folder, *files_under(project, folder)])):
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


def _configuration_files(project: Project, conf: str, env: str) -> list[str]:
    others = without_credentials(project, conf)
    return list(filter(others.allows, files_under(project, f"{conf}/{env}")))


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
