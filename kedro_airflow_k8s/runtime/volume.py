"""Makes the run's volume the project's data folder."""

import os
import shutil
from pathlib import Path

from kedro_airflow_k8s.contract.names import DATA_FOLDER
from kedro_airflow_k8s.contract.payload import TaskSpec
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.seeding import seed


def use_volume(task: TaskSpec, project: Path) -> None:
    if not task.volume:
        return
    if (folder := (project / DATA_FOLDER).resolve()) != Path(task.volume).resolve():
        raise PluginError(
            f"The run's volume is mounted at {task.volume}, but the project's data folder in this "
            f"image is {folder}. Set `volume.mount_path: {folder}` and compile again."
        )
    # Profiles may run as different users, who share the volume through its group.
    os.umask(0o002)
    if task.seeds:
        _seed_and_link(folder, Path(task.seeds))


def is_on_a_mount(path: Path) -> bool:
    path = path.resolve()
    return any(map(os.path.ismount, [path, *path.parents][:-1]))


def _seed_and_link(data: Path, volume: Path) -> None:
    """Seed the volume, and put a link to it in place of the image's data folder."""
    # Only the container's own copy may be deleted. Compiling does not see every mount.
    if is_on_a_mount(data) or any(os.path.ismount(folder) for folder, _, _ in os.walk(data)):
        raise _cannot_replace(data, "it is on another volume, or holds one")
    seed(data, volume)
    try:
        if data.exists():
            shutil.rmtree(data)
        data.symlink_to(volume)
    except OSError as error:
        why = f"the pod's user may not write the project's folder, or one in data/ ({error})"
        raise _cannot_replace(data, why) from None


def _cannot_replace(data: Path, why: str) -> PluginError:
    return PluginError(
        f"The task cannot replace {data} with a link to the run's volume: {why}. Set "
        "`volume.seed_in: init_container`, and compile again."
    )
