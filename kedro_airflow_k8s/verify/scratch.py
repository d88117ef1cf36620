"""Copies the project: all of it for `kedro run`, and for each task what its pod would have.

Runs and tasks take turns in one folder, so a path is the same in all of them, as it is in pods.
"""

import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import yaml

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import DATA_FOLDER, base_name
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.code import is_virtual_environment
from kedro_airflow_k8s.planning.plan import Plan, Task
from kedro_airflow_k8s.project.code import CodeFiles
from kedro_airflow_k8s.project.image import image_of
from kedro_airflow_k8s.project.packing import ship
from kedro_airflow_k8s.project.reader import Project

# MLflow's local records hold absolute paths, which lead back to the real project.
_NEVER_COPIED = {".git", "__pycache__", "node_modules", "mlruns", "mlflow.db"}


class Scratch:
    """The scratch folder. Files are named relative to the project, and folders end in `/`."""

    def __init__(self, root: Path, project: Project, plan: Plan, settings: RunConfig) -> None:
        self.root = root
        self._project = project
        self._plan = plan
        self._settings = settings
        # Under the project's whole path, so that a path that starts with .. stays in the scratch.
        self.copy = root / "disk" / project.path.relative_to("/")
        self.home = root / "disk" / "~"
        self.temporary = root / "tmp"

    @contextmanager
    def whole_project(self) -> Iterator[None]:
        with self._disk():
            with self._copying():
                self._copy(self._all_files, self.copy, keep_links=True)
                self._make_folders()
                self._link_inputs_beside_the_project()
            yield

    @contextmanager
    def pod(self, task: Task) -> Iterator[None]:
        with self._disk():
            with self._copying():
                mounts = dict(self._mounts(task))
                hidden = tuple(f"{folder}/" for folder in mounts)
                own = [path for path in self._image if not f"{path}/".startswith(hidden)]
                self._copy(own, self.copy, keep_links=True)
                for folder, volume in sorted(mounts.items()):
                    (link := self.copy / folder).parent.mkdir(parents=True, exist_ok=True)
                    _remove(link)
                    link.symlink_to(volume)
                self._make_folders()
            yield

    def clear_volumes(self) -> None:
        _remove(self.root / "volumes")

    def files_that_pods_lack(self, task: Task) -> list[str]:
        """The project's files that the task's pod would not have, except empty ones."""
        present = set(self._image)
        if task.id in self._plan.volume.mounts:
            present = {path for path in present if not path.startswith(f"{DATA_FOLDER}/")}
            present.update(self._on_the_run_volume)
        files = (path for path in self._all_files if path not in present and path[-1] != "/")
        return [path for path in files if _has_content(self._project.path / path)]

    def credentials_in(self, path: str) -> list[str] | None:
        """The names of a credentials file's entries. None for any other file."""
        if not self._code.is_credentials_file(path):
            return None
        with suppress(yaml.YAMLError, OSError, TypeError):
            # This loader converts no value, and so fails on none.
            entries = yaml.load((self._project.path / path).read_bytes(), yaml.BaseLoader)
            return [name for name in entries if not str(name).startswith("_")]
        return []

    @cached_property
    def _code(self) -> CodeFiles:
        return CodeFiles(self._project, self._plan.snapshot.graph)

    @cached_property
    def _all_files(self) -> list[str]:
        return list(self._walk("", (self._project.path,)))

    def _walk(self, folder: str, above: tuple[Path, ...]) -> Iterator[str]:
        """List what to copy. Links out of the project are followed, so no write can pass them."""
        for path in sorted((self._project.path / folder).iterdir()):
            name, real = folder + path.name, Path(os.path.realpath(path))
            if path.name in _NEVER_COPIED or not os.access(path, os.R_OK):
                continue
            if path.is_file() or self._is_inner_link(path):
                yield name
            elif path.is_dir() and not (
                any(each.is_relative_to(real) for each in above)
                or real == self.root
                or is_virtual_environment(path)
            ):
                yield f"{name}/"
                yield from self._walk(f"{name}/", (*above, real))

    @cached_property
    def _image(self) -> list[str]:
        """The files that a pod starts with: the image's, or shipped code and the image's data.

        Docker copies links as they are, so some lead nowhere.
        """
        project = self._project
        listed = set(image_of(project).listed())

        def is_there(name: str) -> bool:
            path = project.path / name
            relative = self._is_inner_link(path) and not path.readlink().is_absolute()
            return name in listed and (relative or not path.is_symlink())

        if not self._settings.code.ship:
            return list(filter(is_there, self._all_files))
        own = {*ship(self._code, ()).files, *filter(is_there, self._code.only_in_the_image)}
        own |= {f"{folder.as_posix()}/" for name in own for folder in Path(name).parents}
        own |= {name for name in listed if name.startswith(f"{DATA_FOLDER}/") and is_there(name)}
        return [name for name in self._all_files if name in own]

    @cached_property
    def _on_the_run_volume(self) -> list[str]:
        volume = self._settings.volume
        # An existing PVC holds what earlier runs left, and so does the project's own data folder.
        seeded = [] if volume.skip_init else self._image
        files = self._all_files if volume.existing_claim else seeded
        return [path for path in files if path.startswith(f"{DATA_FOLDER}/")]

    def _mounts(self, task: Task) -> Iterator[tuple[str, Path]]:
        """The project's folders at which the task mounts a volume, and what stands in for each."""
        if task.id in self._plan.volume.mounts:
            yield DATA_FOLDER, self._volume("", DATA_FOLDER, self._on_the_run_volume)
        profile = self._settings.profiles[task.group.placement.profile]
        lasting = {each.get("name") for each in profile.volumes if "emptyDir" not in each}
        for mount in profile.volume_mounts:
            in_image = posixpath.dirname(self._settings.volume.mount_path)
            folder = posixpath.relpath(str(mount.get("mountPath")), in_image)
            is_folder = not (self._project.path / folder).is_file()
            if mount.get("name") in lasting and is_folder and not folder.startswith("."):
                files = [path for path in self._all_files if path.startswith(f"{folder}/")]
                yield folder, self._volume(str(mount.get("name")), folder, files)

    def _volume(self, name: str, folder: str, files: Iterable[str]) -> Path:
        volume = self.root / "volumes" / digest([name, folder])
        if not volume.exists():
            (volume / folder).mkdir(parents=True)
            self._copy(files, volume, keep_links=False)
        return volume / folder

    def _copy(self, names: Iterable[str], target: Path, keep_links: bool) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for name in names:
            source, copy = self._project.path / name, target / name
            if name.endswith("/"):
                copy.mkdir(parents=True, exist_ok=True)
            elif self._is_inner_link(source) and (keep_links or source.is_dir()):
                copy.symlink_to(self.copy / source.resolve().relative_to(self._project.path))
            else:
                shutil.copy2(source, copy)

    def _is_inner_link(self, path: Path) -> bool:
        return path.is_symlink() and Path(os.path.realpath(path)).is_relative_to(self._project.path)

    def _make_folders(self) -> None:
        """Make the folders that Kedro needs, as the Dockerfile that `init` writes does."""
        conf = self.copy / self._project.relative_conf_source
        wanted = [self.copy / DATA_FOLDER]
        if conf.is_relative_to(self.copy) and conf.is_dir():
            wanted.append(conf / self._project.default_env)
        for folder in wanted:
            if not folder.is_symlink():
                folder.mkdir(exist_ok=True)

    def _link_inputs_beside_the_project(self) -> None:
        written = self._plan.written
        for name, dataset in self._plan.datasets.items():
            path = dataset.path or ""
            link = Path(os.path.normpath(self.copy / path))
            beside = path.startswith("../") and link.parent.resolve().is_relative_to(self.root)
            if beside and base_name(name) not in written and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._project.path / path)

    @contextmanager
    def _disk(self) -> Iterator[None]:
        for folder in (self.home, self.temporary):
            folder.mkdir(parents=True)
        try:
            yield
        finally:
            _remove(self.root / "disk")
            _remove(self.temporary)

    @contextmanager
    def _copying(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PluginError(
                f"The project cannot be copied to {self.root}: {error}. If space is short, set "
                "TMPDIR to a folder with room for the project and its data."
            ) from None


def _remove(folder: Path) -> None:
    # A node may have left a folder that cannot be written.
    for parent, _, _ in os.walk(folder):
        os.chmod(parent, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _has_content(file: Path) -> bool:
    if not file.is_file():
        return False
    if file.suffix not in (".yml", ".yaml"):
        return file.stat().st_size > 0
    # `kedro new` writes a credentials.yml that has only comments.
    with file.open("rb") as lines:
        return any(line.strip()[:1] not in (b"", b"#") for line in lines)
