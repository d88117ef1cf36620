"""Looks at the credentials files in the project's image: what they lack, and what they expose."""

import re
from contextlib import suppress
from pathlib import Path

import yaml

from kedro_airflow_k8s.project.configuration import flatten
from kedro_airflow_k8s.project.image import (
    files_under,
    has_recipe,
    image_of,
    relative_folder,
    without_credentials,
)
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.snapshot import Graph

_SECRET_KEY = re.compile(r"pass|pwd|secret|token|key$", re.IGNORECASE)
_URL_WITH_PASSWORD = re.compile(r"://[^/@]*:[^/@$]+@")
_COPIES_ALL = re.compile(r"""^\s*(COPY|ADD)\s+(--\S+\s+)*\[?\s*"?\./?["\s]""", re.I | re.M)


def credentials_not_in_image(project: Project, graph: Graph) -> frozenset[str]:
    """The datasets' credentials that no file in the image has, as far as that can be seen."""
    names = frozenset(name for each in graph.datasets.values() for name in each.credentials)
    if not (names and (conf := relative_folder(project, project.conf_source))):
        return frozenset()
    for env in (project.base_env, project.env):
        for file in _credentials_files(project, conf, f"{conf}/{env}"):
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
    files = _credentials_files(project, conf, conf)
    return [file for file in files if _spells_out_a_secret(project.path / file)]


def _credentials_files(project: Project, conf: str, folder: str) -> list[str]:
    """The credentials files that the image has below a folder of the configuration."""
    image, others = image_of(project, ()), without_credentials(project, conf)
    return [f for f in files_under(project, folder) if not others.allows(f) and image.holds(f)]


def _spells_out_a_secret(file: Path) -> bool:
    with suppress(Exception):
        return any(
            _URL_WITH_PASSWORD.search(str(value))
            or (_SECRET_KEY.search(key.rpartition(".")[2]) and "${" not in str(value))
            for key, value in flatten(yaml.safe_load(file.read_bytes()))
            if value and isinstance(value, str | int)
        )
    return False
