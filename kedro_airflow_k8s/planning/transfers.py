"""Finds the files under data/ that travel through the run's store, when there is no volume.

A task starts from its image's files, and lays over them what earlier tasks changed at its paths.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.kedro_api.dataset_paths import PLACEHOLDER
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.path_patterns import is_pattern, may_meet
from kedro_airflow_k8s.planning.data import in_kubernetes, mounted_elsewhere
from kedro_airflow_k8s.planning.plan import Plan, Task, Transfer


def can_travel(file: DatasetSpec, task: Task, settings: RunConfig) -> bool:
    """Whether the task can send the file to the run's store, or fetch it from there."""
    no_volume = settings.volume.disabled and settings.storage.url
    return bool(no_volume) and file.place == "data" and in_kubernetes(task, settings)


class Writes:
    """What the tasks so far write under data/, by path."""

    def __init__(self, plan: Plan, settings: RunConfig) -> None:
        self._plan, self._settings = plan, settings
        self._at: dict[str, list[tuple[Task, DatasetSpec]]] = defaultdict(list)
        self._below: dict[str, set[str]] = defaultdict(set)
        self._patterns: set[str] = set()
        self._with_run_values: dict[str, set[str]] = defaultdict(set)  # by `_for_any_run`
        self._without_run_values: set[str] = set()

    def of(self, task: Task) -> list[DatasetSpec]:
        """The datasets that the task writes, and that can travel."""
        datasets = self._plan.datasets
        changed = [name for name in task.inputs if datasets[name].changed_by_readers]
        written = (datasets[name] for name in (*task.outputs, *changed))
        return [each for each in written if can_travel(each, task, self._settings)]

    def add(self, task: Task) -> None:
        for dataset in self.of(task):
            path = dataset.path or ""
            self._at[path].append((task, dataset))
            for folder in PurePosixPath(path).parents:
                self._below[str(folder)].add(path)
            if is_pattern(path):
                self._patterns.add(path)
            wild = self._for_any_run(dataset)
            (self._without_run_values if wild == path else self._with_run_values[wild]).add(path)

    def sharing_files(self, file: DatasetSpec, task: Task) -> Iterator[tuple[Task, DatasetSpec]]:
        """The writes at the file's path, above it or below it."""
        path = file.path or ""
        paths = {path, *map(str, PurePosixPath(path).parents), *self._below.get(path, ())}
        others = self._at if is_pattern(path) else self._patterns
        return self._writes(paths | {each for each in others if may_meet(path, each)}, task)

    def perhaps_read_by(self, file: DatasetSpec, task: Task) -> Iterator[tuple[Task, DatasetSpec]]:
        """The writes that reach the path if a library adds an ending, or with some parameters."""
        path, wild = file.path or "", self._for_any_run(file)
        paths = {path.rpartition(".")[0]}
        for other, meant in self._with_run_values.items():
            paths.update(meant if may_meet(wild, other) else ())
        if wild != path:
            paths.update(each for each in self._without_run_values if may_meet(wild, each))
        return self._writes(paths, task)

    def _for_any_run(self, file: DatasetSpec) -> str:
        """The path with a wildcard for each value that a run may supply, default or not."""
        return PLACEHOLDER.sub("*", self._plan.snapshot.without_defaults(file).path or "")

    def _writes(self, paths: set[str], user: Task) -> Iterator[tuple[Task, DatasetSpec]]:
        """The writes at these paths, but for those to a volume that the user mounts too."""
        for path in sorted(paths):
            for writer, dataset in self._at.get(path, ()):
                mounts = {
                    mounted_elsewhere(dataset, t, self._plan, self._settings)
                    for t in (writer, user)
                }
                if None in mounts or len(mounts) > 1:
                    yield writer, dataset


def plan_transfers(plan: Plan, settings: RunConfig) -> Plan:
    """Add the transfers. Tasks that write the same files must have been put in order."""
    if not settings.volume.disabled:
        return plan
    position = {task.id: i for i, task in enumerate(plan.tasks)}
    writes, earlier, transfers = Writes(plan, settings), dict.fromkeys(position, 0), set()
    for task in plan.tasks:
        for parent in task.upstream:
            earlier[task.id] |= earlier[parent] | 1 << position[parent]
        inputs = task.inputs
        for name in (*inputs, *task.outputs):
            for file in plan.datasets[name].files_opened:
                if can_travel(file, task, settings):
                    found = [*writes.sharing_files(file, task)]
                    found += writes.perhaps_read_by(file, task) if name in inputs else ()
                    transfers |= {
                        Transfer(writer.id, written.name, task.id, name)
                        for writer, written in found
                        if earlier[task.id] >> position[writer.id] & 1
                    }
        writes.add(task)
    carried = {(each.producer, each.consumer, each.used) for each in transfers}
    crossings = (
        replace(each, carried=(each.producer, each.consumer, each.read.name) in carried)
        for each in plan.crossings
    )
    in_order = sorted(transfers, key=lambda each: (position[each.producer], each))
    return replace(plan, crossings=tuple(crossings), transfers=tuple(in_order))
