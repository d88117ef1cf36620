"""Copies the image's data folder to the run's volume.

A task does that itself, or has an init container that runs this module with `SOURCE VOLUME`. On a
PersistentVolumeClaim that runs share, a newer image replaces the files that an older one brought,
but never a file that a run has written.
"""

import fcntl
import filecmp
import json
import os
import shutil
import sys
from pathlib import Path

from kedro_airflow_k8s.errors import PluginError

FORMAT = 1
VOLUME_FOLDER = ".kedro-airflow-k8s"


def seed(source: Path, volume: Path) -> None:
    try:
        _copy(source, volume)
    except OSError as error:
        raise PluginError(
            f"The image's data folder cannot be copied to the run's volume: {error}. "
            "Check `volume.size` and `volume.owner`."
        ) from None


def _copy(source: Path, volume: Path) -> None:
    folder = volume / VOLUME_FOLDER
    folder.mkdir(exist_ok=True)
    record_file, draft = folder / "seeded.json", folder / "draft"
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        files = json.loads(record_file.read_text())["files"] if record_file.exists() else {}
        for parent, _, names in os.walk(source, followlinks=True):
            (volume / Path(parent).relative_to(source)).mkdir(exist_ok=True)
            for file in filter(Path.is_file, (Path(parent, name) for name in names)):
                name = file.relative_to(source).as_posix()
                if _should_copy(file, volume / name, files.get(name)):
                    shutil.copyfile(file, draft)
                    draft.replace(volume / name)
                    files[name] = _stamp(volume / name)
        draft.write_text(json.dumps({"format": FORMAT, "files": files}))
        draft.replace(record_file)


def _should_copy(file: Path, target: Path, seeded_as: list[int] | None) -> bool:
    if not target.exists():
        # A file that was seeded and is gone was deleted by a run.
        return seeded_as is None
    return _stamp(target) == seeded_as and not filecmp.cmp(file, target, shallow=False)


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


if __name__ == "__main__":
    os.umask(0o002)
    try:
        seed(Path(sys.argv[1]), Path(sys.argv[2]))
    except PluginError as error:
        sys.exit(f"Error: {error}")
