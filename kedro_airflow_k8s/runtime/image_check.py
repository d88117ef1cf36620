"""Compares the image's code and configuration with the digest that the DAG carries."""

import importlib.util
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kedro_airflow_k8s.contract.hashes import NAME_HASH_LENGTH, digest, not_among
from kedro_airflow_k8s.contract.names import COMMIT_VARIABLE, OTHER_CODE
from kedro_airflow_k8s.contract.payload import CodeSpec
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.files.code import content_labels, files_at, is_named_like_a_secret
from kedro_airflow_k8s.files.image import ImageFiles, ignore_rules

# In a Spark task that runs its image's code, what `source_digests` gave.
source_in_use: dict[str, str] = {}


def check_image(code: CodeSpec, commit: str, project: Path) -> bool:
    """Whether the image has the DAG's code. If not, warn or raise as `image_check` says."""
    if not (message := other_code(code, commit, project)):
        return True
    if code.must_match:
        raise PluginError(message)
    print(f"Warning: {message} To fail such a task, set `image_check: fail`.", flush=True)
    return False


def other_code(code: CodeSpec, commit: str, project: Path) -> str | None:
    """A message that says where the image's code differs from the DAG's. None if nowhere."""
    if not (paths := list(_differences(code, project))):
        return None
    return (
        f"{OTHER_CODE}: they differ in {some(paths)}. The DAG was compiled at commit "
        f"{commit or 'unknown'}, and the image built at commit {_commit_of(project)}. Rebuild the "
        "image, for example with --build, or set `code.ship` so that an edit needs no image."
    )


def source_digests(roots: Iterable[str], project: Path) -> dict[str, str]:
    """A digest of the Python files of each of these packages or modules that the image has."""
    digests = {}
    for root in roots:
        own = project / root
        if place := own if own.exists() else _installed(own.name.removesuffix(".py")):
            files = (f for f in files_at(place) if f.suffix == ".py" and os.access(f, os.R_OK))
            digests[root] = digest(sorted(content_labels(place, files)))
    return digests


def _differences(code: CodeSpec, project: Path) -> Iterator[str]:
    others = ImageFiles(project, "\n".join(code.credentials))
    for root, hashes in (code.source | code.configuration).items():
        place, is_whole = project / root, True
        if root in code.source and not place.exists():
            stem = root.removesuffix(".py")
            if (project / stem).is_dir() or (project / f"{stem}.py").exists():
                yield root  # a module has become a package, or the reverse
                continue
            # A wheel need not hold every file. Without one, reading a file fails by itself.
            if not (installed := _installed(place.name.removesuffix(".py"))):
                continue
            place, is_whole = installed, False
        names = {}
        for file in files_at(place):
            name = Path(root, file.relative_to(place)).as_posix()
            if others.allows(name) and not is_named_like_a_secret(name):
                names[file] = name
        own = [file for file in names if not _is_on_an_inner_mount(file, project)]
        is_whole &= len(own) == len(names) and not _is_on_an_inner_mount(place, project)
        labels = content_labels(place, filter(lambda file: os.access(file, os.R_OK), own))
        changed = [names[labels[label]] for label in not_among(labels, hashes)]
        if changed and len(labels) - len(changed) == len(hashes) // NAME_HASH_LENGTH:
            # A further file that .dockerignore leaves out was made by the build.
            copied = ImageFiles(project, ignore_rules(project))
            changed = [name for name in changed if copied.allows(name) or not copied.allows(root)]
        lacks_files = is_whole and len(labels) < len(hashes) // NAME_HASH_LENGTH
        yield from changed or [root] * lacks_files


def _installed(name: str) -> Path | None:
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    places = spec and spec.submodule_search_locations
    return Path(next(iter(places))) if places else None


def _is_on_an_inner_mount(path: Path, project: Path) -> bool:
    """Whether a volume that is mounted inside the project holds it, in place of the image.

    A mount at or above the project does not count: all of the code would then go unchecked.
    """
    inside = (each for each in (path, *path.parents) if project in each.parents)
    return any(map(os.path.ismount, inside))


def _commit_of(project: Path) -> str:
    if given := os.environ.get(COMMIT_VARIABLE):
        return given
    with suppress(OSError, subprocess.CalledProcessError):
        git = ["git", "-c", "safe.directory=*", f"--git-dir={project}/.git", "rev-parse", "HEAD"]
        return subprocess.check_output(git, stderr=subprocess.DEVNULL, text=True)[:7]
    return f"unknown (it has no {COMMIT_VARIABLE})"
