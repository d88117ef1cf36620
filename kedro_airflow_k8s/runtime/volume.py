"""Makes the run's volume the project's data folder."""

import os
from pathlib import Path

from kedro_airflow_k8s.contract.names import DATA_FOLDER
from kedro_airflow_k8s.contract.payload import TaskSpec
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.runtime.seeding import seed_and_link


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
        seed_and_link(Path(task.volume), Path(task.seeds))
