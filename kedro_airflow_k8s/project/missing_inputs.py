"""Finds the local files that a pipeline reads and that the project's image will not have."""

import fnmatch
import os
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from kedro_airflow_k8s.contract.names import DATA_FOLDER, DEFAULT_PIPELINE, base_name
from kedro_airflow_k8s.files.image import KEY_FILES, ImageFiles
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.project.image import (
    exists,
    has_recipe,
    image_of,
    is_in_project,
    pattern_of,
    written_by,
)
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.snapshot import Absence, Graph, MissingInput

_NOT_DATA = (".", "README", "__pycache__")


def missing_inputs(
    project: Project, graph: Graph, shipped: Collection[str] | None
) -> Iterator[MissingInput]:
    """`shipped` are the files that tasks get with their code, if that is shipped."""
    if not (files := list(_inputs(graph, project.path))):
        return
    results = written_by(project, DEFAULT_PIPELINE)
    image = image_of(project, [file for file in files if base_name(file.name) not in results])
    # A checkout without any data, as in CI, does not show what the image is built from.
    shows_data = has_recipe(project) and any(_files_in(project.path / DATA_FOLDER))
    for file in (file for file in files if file.path not in (shipped or ())):
        writer = project.writing_pipelines.get(base_name(file.name))
        pattern = pattern_of(str(file.path), project.path)
        absence = _absence(file, pattern, image, project.path)
        if absence and (absence != "not found" or writer or shows_data):
            yield MissingInput(file, pattern, absence, writer)


def _inputs(graph: Graph, project: Path) -> Iterator[DatasetSpec]:
    """The local files that the nodes read, and that none of them writes under any name."""
    outputs = (graph.datasets[name] for node in graph.nodes for name in node.outputs)
    written = {dataset.path for dataset in outputs if dataset.local and dataset.path}
    folders = {folder for path in written for folder in PurePosixPath(path).parents}
    for name in sorted({name for node in graph.nodes for name in node.inputs}):
        dataset = graph.datasets[name]
        if base_name(name) not in graph.writers and not dataset.changed_by_readers:
            for file in dataset.files_to_load:
                path, pattern = PurePosixPath(str(file.path)), pattern_of(str(file.path), project)
                overlaps = path in folders or written.intersection(map(str, (path, *path.parents)))
                if not (overlaps or ("*" in pattern and fnmatch.filter(written, pattern))):
                    yield file


def _absence(file: DatasetSpec, pattern: str, image: ImageFiles, project: Path) -> Absence | None:
    path = str(file.path)
    is_here = exists(project / path)
    if not is_in_project(path):
        # A path that this machine lacks is meant for the image.
        return "outside" if is_here and path != "." else None
    found = [project / path] if is_here else list(project.glob(pattern)) if "*" in pattern else []
    if not found:
        if file.path_is_guessed:
            return None
        return "not found" if image.allows(pattern) else "left out"
    if file.versioned:
        found = [max(each.glob("[0-9]*"), default=each) for each in found]
    for each in (inner for outer in found for inner in _files_in(outer)):
        name = each.relative_to(project).as_posix()
        is_a_stray_key = name != path and any(map(each.match, KEY_FILES))
        if not (is_a_stray_key or image.holds(name)):
            is_linked_out = image.allows(name) or not each.resolve().is_relative_to(project)
            return "behind a link" if is_linked_out and each.resolve() != each else "left out"
    return None


def _files_in(path: Path) -> Iterator[Path]:
    """The file itself, or the files of a folder without its notes and hidden files."""
    if path.is_file():
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith(_NOT_DATA)]
        yield from (Path(parent, name) for name in names if not name.startswith(_NOT_DATA))
