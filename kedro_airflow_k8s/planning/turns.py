"""Finds the datasets that a DAG's runs share, and so must take turns with."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, product

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.features import SharedDatasets
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import some, unknown_words
from kedro_airflow_k8s.kedro_api.dataset_paths import (
    PLACEHOLDER,
    RUN_PARAMETER,
    UNKNOWN,
    location_of,
)
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.path_patterns import fixed_part, may_meet
from kedro_airflow_k8s.planning.data import outlives_the_run
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task

_Writers = dict[str, list[tuple[str, DatasetSpec]]]  # by location: tasks, and their datasets
_Parameters = tuple[tuple[str, str], ...]


def shared_between_runs(plan: Plan, settings: RunConfig) -> list[SharedDatasets]:
    """The datasets that runs overwrite, grouped by the run parameters that are in their paths."""
    writers: _Writers = defaultdict(list)
    for task in plan.tasks:
        for dataset in _changed_by(task, plan):
            if _is_shared(dataset, task, plan, settings):
                location = location_of(plan.snapshot.without_defaults(dataset))
                writers[location].append((task.id, dataset))
    if not writers:
        return []
    readers = _readers(plan, writers)
    meeting = _meeting(readers.keys() | writers.keys())
    position = {task.id: i for i, task in enumerate(plan.tasks)}
    names: dict[_Parameters, set[str]] = defaultdict(set)
    users: dict[_Parameters, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for location, writes in writers.items():
        parameters, others = _parameters_in(location), meeting[location]
        if not all(_are_of_one_run(location, other) for other in others):
            parameters = ()  # Such as yesterday's file, or the folder of all days.
        if any(settings.macros.get(name) == "run_id" for name, _ in parameters):
            continue
        names[parameters].update(base_name(dataset.name) for _, dataset in writes)
        for writer, _ in writes:
            users[parameters].setdefault(writer, set())
        for reader in (task for each in (location, *others) for task in readers.get(each, ())):
            users[parameters][reader] |= {w for w, _ in writes if position[w] <= position[reader]}
    return [
        SharedDatasets(
            datasets=sorted(names[parameters]),
            users={user: sorted(before) for user, before in sorted(users[parameters].items())},
            parameters=dict(parameters),
        )
        for parameters in sorted(names)
    ]


def _changed_by(task: Task, plan: Plan) -> Iterator[DatasetSpec]:
    yield from map(plan.datasets.__getitem__, task.outputs)
    yield from (each for name in task.inputs if (each := plan.datasets[name]).changed_by_readers)
    for name in (name for node in task.group.nodes for name in node.confirms):
        if checkpoint := plan.datasets[name].checkpoint:
            yield checkpoint


def _is_shared(dataset: DatasetSpec, task: Task, plan: Plan, settings: RunConfig) -> bool:
    in_its_mlflow_run = "Mlflow" in dataset.type and not dataset.path
    is_exempt = in_its_mlflow_run or base_name(dataset.name) in settings.allow_overlap
    return not (dataset.versioned or is_exempt) and outlives_the_run(dataset, task, plan, settings)


def _readers(plan: Plan, writers: _Writers) -> dict[str, list[str]]:
    """The tasks that read each location."""
    tables = {at: plan.snapshot.without_defaults(each[0][1]) for at, each in writers.items()}
    tables = {at: dataset for at, dataset in tables.items() if dataset.table}
    readers = defaultdict(list)
    for task in plan.tasks:
        for name in task.inputs:
            for location in _read_by(plan.snapshot.without_defaults(plan.datasets[name]), tables):
                readers[location].append(task.id)
    return readers


def _read_by(dataset: DatasetSpec, tables: dict[str, DatasetSpec]) -> Iterator[str]:
    """The dataset's location, or for a query those of the tables that its text names."""
    if dataset.table or not dataset.part:
        yield location_of(dataset)
        return
    query = dataset.part.lower()
    for location, written in tables.items():
        name = str(written.table).lower()
        start = name.partition(UNKNOWN)[0].rpartition(".")[2]
        if written.path == dataset.path and start in query:
            yield location if name in query else PLACEHOLDER.sub("*", location)


def _parameters_in(location: str) -> _Parameters:
    return tuple(sorted(set(RUN_PARAMETER.findall(location))))


def _are_of_one_run(one: str, other: str) -> bool:
    """Whether two locations meet only for equal parameters, as a day's folder and its file do."""
    folder, inner = sorted((one, other), key=len)
    return inner.startswith(f"{folder}/") and _parameters_in(one) == _parameters_in(other)


def _meeting(locations: set[str]) -> dict[str, set[str]]:
    """For each location, the others that can hold some of the same data."""
    wild = {each: PLACEHOLDER.sub("*", each) for each in locations}
    by_folder, found = defaultdict(list), defaultdict(set)
    for each in locations:
        by_folder[fixed_part(wild[each])].append(each)
    for folder, own in by_folder.items():
        above = {"", *accumulate(folder.split("/"), "{}/{}".format)}
        for one, other in product(own, [each for at in above for each in by_folder.get(at, ())]):
            if one != other and may_meet(wild[one], wild[other]):
                found[one].add(other)
                found[other].add(one)
    return found


def check_overlap(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    known = {*plan.snapshot.writing_pipelines, *map(base_name, plan.datasets)}
    for name, remedy in unknown_words(settings.allow_overlap, known):
        yield Finding(f"run_config.allow_overlap: no pipeline writes '{name}'. {remedy}")
    for shared in shared_between_runs(plan, settings) if settings.max_active_runs > 1 else ():
        if not shared.parameters:
            yield Finding(
                f"Despite `max_active_runs: {settings.max_active_runs}`, runs take turns, or they "
                f"would overwrite each other's {some(shared.datasets, limit=20)}. Version these "
                "datasets, put the date in their paths, or list them in `allow_overlap`."
            )
