"""Fetches a run's shipped code, and makes it this process's project in place of the image's.

The archive is unpacked in a new folder. Links there lead to what only the image's working folder
has: data/, mounted volumes, and credentials.
"""

import atexit
import importlib
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kedro_airflow_k8s.contract.names import DATA_FOLDER, escape_dollars
from kedro_airflow_k8s.contract.payload import Payload
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.archive import ENDING, Description, archive_hash, code_folder, unpack
from kedro_airflow_k8s.files.code import PROGRAMS, is_named_like_a_secret
from kedro_airflow_k8s.files.image import ImageFiles
from kedro_airflow_k8s.files.urls import read_file, use_credentials
from kedro_airflow_k8s.runtime.given_credentials import mounted_credentials
from kedro_airflow_k8s.runtime.requirements import in_words, unmet_requirements
from kedro_airflow_k8s.runtime.run_code import code_of_run
from kedro_airflow_k8s.runtime.store import store_errors

ARCHIVE_FILE = f".kedro-airflow-k8s{ENDING}"  # a copy in the new folder, for Spark to send
_UPLOAD = "Upload it again with `kedro airflow-k8s code upload` from the same files, or redeploy"


@dataclass(frozen=True)
class Shipped:
    """Where the code comes from and where it goes. Spark's executors are told the same."""

    url: str
    credentials: str | None
    folder: str
    volume: str | None

    def encode(self) -> str:
        return escape_dollars(json.dumps(asdict(self)))


in_use: Shipped | None = None


def use_shipped_code(payload: Payload) -> Payload:
    """Change to the run's code. Returns the payload with that code's hash and commit."""
    global in_use
    project = payload.project
    assert project.store
    code, origin = code_of_run(payload)
    url = f"{code_folder(project.store, payload.run.dag)}/{code.archive}{ENDING}"
    content = _fetch(url)
    in_use = Shipped(url, project.store_credentials, str(_new_folder()), payload.task.volume)
    described = _install(in_use, content, in_a_pod=not payload.task.remote)
    commit = f" of commit {code.commit}" if code.commit not in ("", "unknown") else ""
    print(f"Running the shipped code {code.archive}{commit}, {origin}.", flush=True)
    # A cluster outside Kubernetes is installed from the requirements themselves.
    if not payload.task.remote and (unmet := unmet_requirements(described.requirements)):
        raise PluginError(f"The image {in_words(unmet)}")
    return replace(payload, run=replace(payload.run, code=code.archive, commit=code.commit))


def use_drivers_code(encoded: str) -> None:
    """In an executor's pod, put the code where the driver has it: datasets' paths start there."""
    shipped = Shipped(**json.loads(encoded))
    for entry in mounted_credentials(filter(None, [shipped.credentials])).values():
        use_credentials(shipped.url, entry)
    content, copy = _fetch(shipped.url), Path(shipped.folder, ARCHIVE_FILE)
    if copy.is_file() and copy.read_bytes() == content:
        # The two pods share the folder for temporary files.
        _import_from(copy.parent, Path.cwd(), Description.read(copy.parent))
    else:
        copy.parent.mkdir(parents=True)
        _install(shipped, content, in_a_pod=True)


def _fetch(url: str) -> bytes:
    with store_errors(url):
        content = read_file(url)
    if content is None:
        raise PluginError(
            f"The run's code, {url}, does not exist: it was never uploaded there, or has been "
            f"deleted. {_UPLOAD}. The image's own code is never run in its place."
        )
    if not url.endswith(f"/{archive_hash(content)}{ENDING}"):
        raise PluginError(
            f"The run's code, {url}, is damaged: its {len(content)} bytes have the SHA-256 "
            f"{archive_hash(content)}. {_UPLOAD}."
        )
    return content


def _new_folder() -> Path:
    try:
        # One name in every pod keeps true a path that a task hands to the next.
        folder = Path(tempfile.gettempdir()).resolve() / "kedro-project"
        try:
            folder.mkdir(mode=0o700)
        except FileExistsError:
            folder = Path(tempfile.mkdtemp(prefix="kedro-project-", dir=folder.parent))
    except OSError as error:
        raise _no_room(error) from None
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _no_room(error: OSError) -> PluginError:
    return PluginError(
        f"The run's code cannot be unpacked: {error}. Give the pod a writable /tmp with enough "
        "room, such as an emptyDir volume."
    )


def _install(shipped: Shipped, content: bytes, in_a_pod: bool) -> Description:
    image, folder = Path.cwd(), Path(shipped.folder)
    try:
        unpack(content, folder)
        described = Description.read(folder)
        (folder / ARCHIVE_FILE).write_bytes(content)
        for name in _credentials_in(image, described):
            if not os.path.lexists(folder / name):
                _link(folder / name, image / name)
        if (image / DATA_FOLDER).is_dir():
            _link(folder / DATA_FOLDER, image / DATA_FOLDER)
        elif shipped.volume:
            _link(folder / DATA_FOLDER, Path(shipped.volume))
        else:
            (folder / DATA_FOLDER).mkdir(exist_ok=True)
        for empty in _empty_folders_in(image) if in_a_pod else ():
            if not os.path.lexists(folder / empty.name):
                (folder / empty.name).mkdir()
        for mount in _mounts_in(image) if in_a_pod else ():
            if folder not in (mount, *mount.parents) and mount not in folder.parents:
                _link(folder / mount.relative_to(image), mount)
    except PluginError as error:
        raise PluginError(f"The run's code, {shipped.url}, is refused: {error}.") from None
    except OSError as error:
        raise _no_room(error) from None
    _import_from(folder, image, described)
    return described


def _link(link: Path, target: Path) -> None:
    """Make the link, in place of what the archive has there. One above it already leads there."""
    if any(parent.is_symlink() for parent in (link, *link.parents)):
        return
    if link.is_dir():
        shutil.rmtree(link)
    link.unlink(missing_ok=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)


def _credentials_in(image: Path, described: Description) -> Iterator[str]:
    """The image's files of the kinds that no archive holds."""
    others = ImageFiles(image, "\n".join(described.credentials))
    folders = {described.conf, f"{described.source}/{described.package}"}
    inner = (path for folder in filter(None, folders) for path in (image / folder).rglob("*"))
    named = (path for rule in described.credentials if "*" not in rule for path in [image / rule])
    for path in sorted({*image.iterdir(), *inner, *named}):
        name = path.relative_to(image).as_posix()
        is_code = path.suffix in (*PROGRAMS, ".pyc") or (path.is_dir() and path.name[0] != ".")
        if (
            not is_code
            and path.exists()
            and (is_named_like_a_secret(name) or not others.allows(name))
        ):
            yield name


def _empty_folders_in(image: Path) -> Iterator[Path]:
    """Those that a Dockerfile makes at the top, for code to write to."""
    folders = (each for each in image.iterdir() if os.path.isdir(each) and os.access(each, os.R_OK))
    return (folder for folder in folders if not any(folder.iterdir()))


def _mounts_in(image: Path) -> list[Path]:
    import psutil

    mounts = {Path(each.mountpoint) for each in psutil.disk_partitions(all=True)}
    system = {"proc", "sys", "dev", "etc", "run", "var", "usr"} if image == Path("/") else set()
    return sorted(m for m in mounts if image in m.parents and m.parts[1] not in system)


def _import_from(folder: Path, image: Path, described: Description) -> None:
    """Point this process and its children at the folder, wherever they pointed at the image's."""

    def moved(entry: str) -> str:
        path = Path(os.path.normpath(image / entry))
        if not path.is_relative_to(image):
            return entry
        own = folder / path.relative_to(image)
        return str(own if own.exists() or own.with_suffix(".py").exists() else path)

    source = Path(os.path.normpath(folder / described.source))
    package = source.joinpath(*described.package.split("."))
    others = {file.parent for file in source.glob("*/*.py")} if source != folder else set()
    for marker in (each / "__init__.py" for each in {package, *others} if not each.is_symlink()):
        # Without one, Python would prefer an installed copy, or mix the two.
        if not marker.exists():
            marker.touch()
    sys.path[:] = dict.fromkeys([str(source), *map(moved, sys.path)])
    inherited = map(moved, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    editable = (entry for entry in sys.path if Path(entry).is_relative_to(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([*editable, *inherited]))
    for finder in sys.meta_path:
        # An editable install of setuptools would find a deleted module in the image's folder.
        places = getattr(sys.modules.get(finder.__module__), "MAPPING", {})
        for name, place in places.items():
            places[name] = str(package) if name == described.package else moved(place)
    if logging := os.environ.get("KEDRO_LOGGING_CONFIG"):
        os.environ["KEDRO_LOGGING_CONFIG"] = moved(logging)
    os.chdir(folder)
    os.environ["PWD"] = str(folder)
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(described.package)
    if not (spec and spec.origin and Path(spec.origin).is_relative_to(package)):
        raise PluginError(
            f"The image loads its own '{described.package}', from {spec and spec.origin}, before "
            "the shipped code can take its place. Remove the .pth file or sitecustomize module "
            "that does so, or leave the package out of the image."
        )
