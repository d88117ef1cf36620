"""`--build`: builds and pushes the project's image, under a tag that is made from its content."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import COMMIT_VARIABLE
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.code import files_at
from kedro_airflow_k8s.files.inspection import file_checksum
from kedro_airflow_k8s.project.code import CodeFiles, is_a_dag
from kedro_airflow_k8s.project.image import is_in_project
from kedro_airflow_k8s.project.packing import reading_code
from kedro_airflow_k8s.project.reader import Project

BUILDER_VARIABLE = "KEDRO_AIRFLOW_K8S_BUILDER"
_BUILDERS = ("docker", "podman", "buildah")
_COMMAND = re.compile(r"# Build with: \w+ build (.*?) ?-t IMAGE \.\s*$")
_COPY = re.compile(r"(?im)^\s*(?:COPY|ADD)\s+(?!.*--from=)(.*)$")
_RUN = re.compile(r"(?im)^\s*(?:RUN|ENTRYPOINT)\s+(.*)$")
_WORD = re.compile(r"[\w./*-]+")
_LOCAL_PACKAGE = re.compile(
    r"""(?m)(?:^|-e +|file:|path *= *["'])(\./[\w./-]+|\w[\w.-]*/[\w./-]*)"""
)
_DEPENDENCY_FILES = {"*requirements*", "*constraints*", "*.lock", "environment.y*ml"}
_DEPENDENCY_FILES |= {"pyproject.toml", "setup.cfg", "setup.py"}
_PLUGIN_PARTS = ("setup.cfg", "kedro_airflow_k8s", "templates")


@dataclass(frozen=True)
class ProjectImage:
    """The image of the project as it is now, which may not exist yet."""

    name: str
    project: Project
    options: list[str]
    pushes: bool

    @classmethod
    def of(cls, code: CodeFiles, settings: RunConfig) -> "ProjectImage":
        folder, pushes = code.project.path, settings.image_pull_policy != "Never"
        given = settings.required("image", "--image")
        repository = re.sub(r"(:[\w.-]+)?(@.*)?$", "", given, count=1)
        asker = "`build_image`" if settings.build_image else "--build"
        if pushes and not names_a_registry(repository):
            raise PluginError(
                f"{asker} pushes the image, and '{repository}' names no registry. Set `image` to "
                "a name such as ghcr.io/team/project, or `image_pull_policy: Never` for a cluster "
                "that shares this machine's images."
            )
        if not (folder / "Dockerfile").is_file():
            raise PluginError(f"{asker} needs a Dockerfile. Add one with `init --with-dockerfile`.")
        with reading_code():
            recipe = (folder / "Dockerfile").read_text("utf-8-sig", "replace")
            options = _options(recipe)
            files = _what_counts(code, recipe, settings.code.ship)
            files |= _other_contexts(options, folder)
            content = {name: file_checksum(file) for name, file in files.items()}
        return cls(f"{repository}:{digest(content, 16)}", code.project, options, pushes)

    def build(self, report: Callable[[str], None]) -> None:
        """Build and push the image, as far as that has not been done."""
        builder, image, folder = _builder(self.pushes), self.name, self.project.path
        if _exists(builder, image, self.pushes, folder):
            report(f"The image {image} is up to date.")
            return
        if not (self.pushes and _exists(builder, image, False, folder)):
            report(f"Building {image} with {builder}.")
            commit = ["--build-arg", f"{COMMIT_VARIABLE}={self.project.commit}"]
            # Unlike the others, buildah keeps no layers unless it is asked to.
            layers = ["--layers"] if builder == "buildah" else []
            command = [builder, "build", *layers, *self.options, *commit, "-t", image, "."]
            remedy = "Fix the Dockerfile or the requirements"
            if builder == "docker" and not _has_buildkit():
                remedy += ". If the build needs BuildKit, as that of `init` does, install buildx"
            _run(command, folder, remedy)
        if self.pushes:
            remedy = f"Check `image`, and log in with `{builder} login`"
            _run([builder, "push", image], folder, remedy)
            report(f"Pushed {image}.")


def names_a_registry(image: str) -> bool:
    """Whether the image can be pushed. A name such as team/project is one on Docker Hub."""
    return "/" in image


def _builder(pushes: bool) -> str:
    chosen = os.environ.get(BUILDER_VARIABLE)
    if chosen and chosen not in _BUILDERS:
        raise PluginError(f"{BUILDER_VARIABLE} must be docker, podman or buildah.")
    found = list(filter(shutil.which, [chosen] if chosen else _BUILDERS))
    # An image that is not pushed must stay where a cluster on Docker finds it.
    if pushes and found[1:] and found[0] == "docker" and not _has_buildkit():
        return found[1]
    if found:
        return found[0]
    wanted = chosen or "docker, podman or buildah"
    raise PluginError(f"A build needs {wanted} on the PATH. Install it, or pass --no-build.")


def _has_buildkit() -> bool:
    asked = subprocess.run(["docker", "buildx", "version"], capture_output=True, check=False)
    return asked.returncode == 0


def _options(recipe: str) -> list[str]:
    """The build options in the Dockerfile's `# Build with:` line, except the commit."""
    command = next(filter(None, map(_COMMAND.match, recipe.splitlines())), None)
    text = re.sub(rf'--build-arg {COMMIT_VARIABLE}=(".*?"|\S*)', "", command[1] if command else "")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise PluginError(f"Dockerfile: fix the line `# Build with:` ({error}).") from None


def _what_counts(code: CodeFiles, recipe: str, ships: bool) -> dict[str, Path]:
    """The files that the image depends on. Shipped code counts only where the build uses it."""
    folder, shipped, lines = code.project.path, code.shipped, recipe.replace("\\\n", " ")
    needs = [n for n in shipped if any(fnmatch(Path(n).name, each) for each in _DEPENDENCY_FILES)]
    named = [word.strip('[],"') for line in _COPY.findall(lines) for word in line.split()[:-1]]
    # Of a folder that is copied whole, the build uses only what a command or a requirement names.
    named += _WORD.findall(" ".join(_RUN.findall(lines)))
    for name in needs:
        named += _LOCAL_PACKAGE.findall((folder / name).read_text("utf-8", "replace"))
    patterns = set(filter(is_in_project, map(os.path.normpath, named)))
    patterns -= {code.project.source_folder, code.conf, ".git"}
    # A command's `*` may stand in any folder, and `**` would reach all.
    patterns = {each for each in patterns if each.strip("*") and "**" not in each}
    paths = {path.relative_to(folder).as_posix() for each in patterns for path in folder.glob(each)}
    used = {
        name for path in paths for name in code.in_the_image(path) if not is_a_dag(folder / name)
    }
    if ships:
        used -= set(code.essential) - paths
        shipped = [*needs, *(name for name in shipped if "requirements/" in name)]
    names = {*shipped, *used, *code.only_in_the_image}
    return {name: folder / name for name in {*names, "Dockerfile"}}


def _other_contexts(options: list[str], folder: Path) -> dict[str, Path]:
    """The plugin's own files, if the build takes them from this machine."""

    def files(context: Path) -> Iterator[Path]:
        yield from (file for part in _PLUGIN_PARTS for file in files_at(context / part))
        yield from context.glob("kedro[-_]airflow[-_]k8s-*.*")

    contexts = (folder / each.partition("=")[2] for each in options if each.startswith("plugin="))
    return {f"plugin:{f.relative_to(c)}": f for c in contexts for f in files(c) if f.is_file()}


def _exists(builder: str, image: str, in_the_registry: bool, folder: Path) -> bool:
    if not in_the_registry:
        question = ["inspect", "--type", "image"]
    else:
        # The others can inspect only a list of images. A pull skips the layers that are here.
        question = ["manifest", "inspect"] if builder == "docker" else ["pull", "--quiet"]
    command = [builder, *question, image]
    asked = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    return asked.returncode == 0


def _run(command: list[str], folder: Path, remedy: str) -> None:
    if status := subprocess.run(command, cwd=folder, stdout=sys.stderr, check=False).returncode:
        raise PluginError(
            f"`{shlex.join(command)}` failed ({status}), so nothing was deployed. {remedy}."
        )
