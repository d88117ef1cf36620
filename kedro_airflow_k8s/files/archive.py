"""The archive of a project's code: a .tar.gz of plain files, named by its SHA-256.

Equal files give equal bytes. Shipped code also has a description, in the file DESCRIPTION.
"""

import gzip
import hashlib
import io
import json
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from kedro_airflow_k8s.errors import PluginError

FORMAT = 1
DESCRIPTION = ".kedro-airflow-k8s.json"
ENDING = ".tar.gz"
_EXECUTABLE = (b"#!", b"\x7fELF")


@dataclass(frozen=True)
class Description:
    """What a task must know of shipped code before it imports any. Paths are the project's."""

    package: str
    source: str
    conf: str | None
    """Kedro's configuration folder."""
    credentials: list[str]
    """Patterns, as in .dockerignore, of files that stay out and that the image may have."""
    requirements: list[str]

    def encode(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode()

    @classmethod
    def read(cls, project: Path) -> "Description":
        try:
            fields = json.loads((project / DESCRIPTION).read_bytes())
        except FileNotFoundError:
            raise PluginError(f"it has no {DESCRIPTION}") from None
        if (version := fields.pop("format")) > FORMAT:
            raise PluginError(f"it has format {version}, too new for the image's plugin")
        return cls(**fields)


def code_folder(store: str, dag_folder: str) -> str:
    return f"{store.rstrip('/')}/{dag_folder}/code"


def archive_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def pack(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = 0o755 if content.startswith(_EXECUTABLE) else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def unpack(content: bytes, folder: Path) -> None:
    """Write the files into an empty folder. Anything but plain files inside it is refused."""
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:gz") as archive:
            entries = archive.getmembers()
            # Python 3.10 has tarfile's own filters only in its later releases.
            for entry in entries:
                if not entry.isfile() or {"", ".."}.intersection(entry.name.split("/")):
                    raise PluginError(f"its entry {entry.name!r} is not a plain file inside it")
            for entry in entries:
                target, source = folder / entry.name, archive.extractfile(entry)
                assert source
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(source.read())
                target.chmod(0o755 if entry.mode & 0o100 else 0o644)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise PluginError(f"it is not a readable {ENDING} file ({error})") from None
