"""Finds the datasets that a DAG's runs share, and so must take turns with."""

import re
from collections import defaultdict
from collections.abc import Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.features import SharedDatasets
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import some, suggest
from kedro_airflow_k8s.kedro_api.dataset_paths import RUN_PARAMETER, UNKNOWN
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.kedro_api.path_patterns import may_meet
from kedro_airflow_k8s.planning.data import outlives_the_run
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task

_PLACEHOLDER = re.compile(rf"{UNKNOWN}[^>]*>")


def shared_between_runs(plan: Plan, settings: RunConfig) -> list[SharedDatasets]:
    """The datasets that runs overwrite, grouped by the run parameters that are in their paths."""
    writers: dict[str, list[tuple[str, DatasetSpec]]] = defaultdict(list)
    for task in plan.tasks:
        for dataset in _changed_by(task, plan):
            if _is_shared(dataset, task, settings):
                writers[_location(dataset, plan)].append((task.id, dataset))
    if not writers:
        return []
    readers = defaultdict(list)
    for task in plan.tasks:
        for name in task.inputs:
            readers[_location(plan.datasets[name], plan)].append(task.id)
    position = {task.id: i for i, task in enumerate(plan.tasks)}
    names: dict[tuple[tuple[str, str], ...], set[str]] = defaultdict(set)
    users: dict[tuple[tuple[str, str], ...], dict[str, set[str]]] = defaultdict(dict)
    for location, writes in writers.items():
        parameters = tuple(sorted(set(RUN_PARAMETER.findall(location))))
        others = _meeting(location, readers.keys() - writers.keys()) if parameters else []
        if others:
            parameters = ()  # Such as yesterday's file, or the folder of all days.
        if any(settings.macros.get(name) == "run_id" for name, _ in parameters):
            continue
        names[parameters].update(base_name(dataset.name) for _, dataset in writes)
        for user in (*(w for w, _ in writes), *(r for each in others for r in readers[each])):
            users[parameters].setdefault(user, set())
        for reader in readers.get(location, ()):
            earlier = (w for w, _ in writes if position[w] < position[reader])
            users[parameters].setdefault(reader, set()).update(earlier)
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


def _is_shared(dataset: DatasetSpec, task: Task, settings: RunConfig) -> bool:
    in_its_mlflow_run = "Mlflow" in dataset.type and not dataset.path
    is_exempt = in_its_mlflow_run or base_name(dataset.name) in settings.allow_overlap
    return not (dataset.versioned or is_exempt) and outlives_the_run(dataset, task, settings)


def _location(dataset: DatasetSpec, plan: Plan) -> str:
    """A text that is equal for entries of the same data, with placeholders for run parameters."""
    found = plan.snapshot.without_defaults(dataset)
    return "/".join(filter(None, found.content)) or f"dataset:{base_name(dataset.name)}"


def _meeting(location: str, others: set[str]) -> list[str]:
    wild = _PLACEHOLDER.sub("*", location)
    return [each for each in sorted(others) if may_meet(wild, _PLACEHOLDER.sub("*", each))]


def check_overlap(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    known = {*plan.snapshot.writing_pipelines, *map(base_name, plan.datasets)}
    for name in settings.allow_overlap:
        if name not in known:
            yield Finding(
                f"run_config.allow_overlap: no pipeline writes '{name}'. {suggest(name, known)}"
            )
    for shared in shared_between_runs(plan, settings) if settings.max_active_runs > 1 else ():
        if not shared.parameters:
            yield Finding(
                f"Despite `max_active_runs: {settings.max_active_runs}`, runs take turns, or they "
                f"would overwrite each other's {some(shared.datasets, limit=20)}. Version these "
                "datasets, put the date in their paths, or list them in `allow_overlap`."
            )
