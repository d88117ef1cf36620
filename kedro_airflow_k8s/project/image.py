"""Decides which of the project's files its image holds, and writes that as a .dockerignore."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kedro.framework.project import settings

from kedro_airflow_k8s.contract.names import DATA_FOLDER, DEFAULT_PIPELINE, base_name, is_parameter
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.image import KEY_FILES, ImageFiles, as_pattern, ignore_file
from kedro_airflow_k8s.files.templates import load_templates
from kedro_airflow_k8s.kedro_api.dataset_paths import PLACEHOLDER
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.project.configuration import inert_catalog, other_configuration
from kedro_airflow_k8s.project.git import git_ignores
from kedro_airflow_k8s.project.reader import Project

PRIVATE_ENV = "local"

_OPEN_PART = re.compile(rf"({PLACEHOLDER.pattern}|\{{[^}}/]*\}}|\[[^]/]*\]|\?|(?<!\*)\*(?!\*))+")


def image_of(project: Project, inputs: Iterable[DatasetSpec] | None = None) -> ImageFiles:
    """The image's files. Without a Dockerfile or .dockerignore, those that `init` would choose.

    A caller that asks about only some `inputs` may name them, to spare the search for all.
    """
    if file := ignore_file(project.path):
        rules = file.read_text("utf-8", "replace")
        if "\0" in rules:
            raise PluginError(
                f"{file.name} is not UTF-8 text, so Docker cannot read its rules. It may be "
                "UTF-16, which PowerShell writes. Save it as UTF-8."
            )
    elif has_recipe(project):
        rules = ""
    else:
        rules = dockerignore(project, local_inputs(project) if inputs is None else inputs)
    return ImageFiles(project.path, rules)


def has_recipe(project: Project) -> bool:
    """Whether the project's own files show how its image is built."""
    return bool(ignore_file(project.path)) or (project.path / "Dockerfile").is_file()


def dockerignore(project: Project, inputs: Iterable[DatasetSpec]) -> str:
    """Rules that keep the inputs, and leave out results, private settings and credentials."""
    files, wider = set[str](), set[str]()
    for file in inputs:
        for path in filter(is_in_project, _paths_read(str(file.path), project.path)):
            pattern = pattern_of(path, project.path)
            is_wide = file.partitioned or "*" in pattern or os.path.isdir(project.path / path)
            # Only a file that a dataset names overrules the rules for keys.
            (wider if is_wide and not os.path.isfile(project.path / path) else files).add(pattern)
    sources = {project.conf_source, str(project.path / settings.CONF_SOURCE)}
    folders = sorted(filter(None, (relative_folder(project, each) for each in sources)))
    template = load_templates().get_template("init_dockerignore.j2")
    return template.render(
        files=sorted(files),
        folders=sorted(wider),
        ways=_ways_to(files | wider),
        keys=KEY_FILES,
        private=[as_pattern(env) for conf in folders for env in _private_envs(project, conf)],
        credentials=[rule for conf in folders for rule in credentials_patterns(conf)],
    )


def _ways_to(patterns: Iterable[str]) -> list[str]:
    """Rules that keep the folders on the way to these files, and nothing else in them.

    Podman and Docker's older builder do not look for `!data/*/x` in a folder that is left out.
    """
    folders = set[str]()
    for parts in (each.split("/") for each in patterns if each.startswith(f"{DATA_FOLDER}/")):
        above = ("/".join(parts[:end]) for end in range(2, len(parts)))
        folders.update(folder for folder in above if "*" in folder)
    in_order = sorted(folders, key=lambda folder: (folder.count("/"), folder))
    # `**` stands for any depth, so all that is below it stays.
    return [rule for f in in_order for rule in ([f"!{f}"] if "**" in f else [f"!{f}", f"{f}/*"])]


def _paths_read(path: str, project: Path) -> Iterator[str]:
    """The path, the other parts of a shapefile, and the target of a link."""
    yield path
    if path.endswith(".shp"):
        yield path.removesuffix("shp") + "*"
    if exists(project / path) and (target := (project / path).resolve()).is_relative_to(project):
        yield target.relative_to(project).as_posix()


def local_inputs(project: Project, wanted: str = DEFAULT_PIPELINE) -> list[DatasetSpec]:
    """The local files that any pipeline reads, in any environment and with any run parameters.

    What the default pipeline writes is a result and not an input, except to the pipeline `wanted`.
    """
    results = written_by(project, DEFAULT_PIPELINE)
    names = {
        name
        for key, pipeline in project.pipelines.items()
        for name in pipeline.inputs()
        if not is_parameter(name) and (key == wanted or base_name(name) not in results)
    }
    datasets = project.describe(names)
    conf = Path(project.conf_source)
    for env in [each.name for each in conf.iterdir() if each.is_dir()] if conf.is_dir() else ():
        # Compiling for an environment reports its errors.
        with suppress(Exception), other_configuration(project.conf_source, env) as loader:
            datasets += map(inert_catalog(loader, project.path), names)
    return [file for dataset in datasets for file in dataset.files_to_load]


def written_by(project: Project, pipeline: str) -> set[str]:
    found = project.pipelines.get(pipeline)
    return set(map(base_name, found.all_outputs())) if found else set()


def is_in_project(path: str) -> bool:
    return path != "." and not f"{path}/".startswith(("/", "../", "~"))


def pattern_of(path: str, project: Path) -> str:
    """A pattern for every file that a dataset's path may mean, by its globs and parameters."""
    if exists(project / path):
        return as_pattern(path)
    parts = _OPEN_PART.sub("*", path).split("/")
    return "/".join(part if part == "**" else as_pattern(part) for part in parts)


def exists(path: Path) -> bool:
    """Whether there is a file or folder. A path that cannot be looked up has none."""
    with suppress(OSError, ValueError):
        return path.exists()
    return False


def relative_folder(project: Project, folder: str) -> str | None:
    """The folder as a path from the project's, or None if it is not a folder in the project."""
    path = Path(folder).resolve()
    is_inside = path.is_dir() and path.is_relative_to(project.path)
    return path.relative_to(project.path).as_posix() if is_inside else None


def credentials_patterns(conf: str) -> list[str]:
    """Patterns for the credentials in a configuration folder, whatever the project calls them."""
    own = settings.CONFIG_LOADER_ARGS.get("config_patterns", {}).get("credentials", [])
    folder = as_pattern(conf)
    return [f"{folder}/**/*credentials*", *(f"{folder}/*/{pattern}" for pattern in own)]


def without_credentials(project: Project, *confs: str) -> ImageFiles:
    """Rules that leave out only the credentials in these configuration folders."""
    rules = (rule for conf in confs for rule in credentials_patterns(conf))
    return ImageFiles(project.path, "\n".join(rules))


def files_under(project: Project, folder: str) -> Iterator[str]:
    """The readable files below a folder of the project, except hidden ones."""
    for parent, _, names in os.walk(project.path / folder, followlinks=True):
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.is_file() and os.access(path, os.R_OK):
                yield path.relative_to(project.path).as_posix()


def _private_envs(project: Project, conf: str) -> Iterator[str]:
    """The folders of one person's settings: conf/local, and a default one that git ignores."""
    for env in sorted({PRIVATE_ENV, project.default_env} - {project.base_env}):
        if env == PRIVATE_ENV or git_ignores(project.path, f"{conf}/{env}/parameters.yml"):
            yield f"{conf}/{env}"
