"""Finds how many of a task's finished nodes the next try can leave out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import inf

from kedro.pipeline.node import Node

from kedro_airflow_k8s.contract.names import base_name, is_parameter
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec


@dataclass(frozen=True)
class Progress:
    """How far a try has come, and which of its data will outlive it."""

    finished: Sequence[Node]
    """In the order in which they ended."""
    started: Sequence[Node]
    waiting: Sequence[Node]
    datasets: Mapping[str, DatasetSpec]
    stored: Collection[str]
    """The values that are in the store, and the local files that are there or on a volume."""
    as_left: Collection[str]
    """The values that were stored as their readers left them, and not as they were made."""
    can_change: Callable[[str], bool]
    """Whether a reader of the dataset may have changed it for later readers."""


def nodes_to_keep(progress: Progress) -> tuple[int, str]:
    """How many of the first finished nodes to keep, and the dataset that rules out more."""
    count = min(len(progress.finished), len(_all(progress)) - 1)
    cause = ""
    for first, last, name in sorted(_ties(progress), reverse=True):
        if first < count <= last:
            count, cause = int(first), cause or name
    return count, cause


def _ties(progress: Progress) -> Iterator[tuple[float, float, str]]:
    """The positions of pairs of nodes that must run in one process, with the reason's dataset."""
    end = len(progress.finished)
    position = {node.name: i for i, node in enumerate(progress.finished)}
    position |= {node.name: end for node in progress.started}
    writers: dict[str, float] = {}
    readers: dict[str, list[float]] = defaultdict(list)
    for node in _all(progress):
        writers |= dict.fromkeys(node.outputs, position.get(node.name, inf))
        for name in node.inputs:
            readers[base_name(name)].append(position.get(node.name, inf))
    yield from _ties_by_state(progress, position, writers)
    # Values that are not copied may hold the same object, which storing each would make two.
    uncopied = sorted((writers[n], n) for n in progress.as_left if progress.can_change(n))
    for (_, one), (later, other) in combinations(uncopied, 2):
        yield later, min(max(readers[base_name(each)]) for each in (one, other)), other
    for name, spec in progress.datasets.items():
        at, read = writers.get(name), readers[base_name(name)]
        if is_parameter(name) or (at is not None and at >= end):
            continue
        if at is not None and name not in progress.stored:
            if spec.local:
                yield at, inf, name
            elif spec.place == "memory" and read:
                yield at, max(read), name
        if spec.place == "memory" and read and (at is None or name in progress.stored):
            begun = [each for each in read if each <= end]
            if not (begun and progress.can_change(name)):
                continue
            if at is not None and name in progress.as_left:
                yield at, max(begun), name
            else:
                yield min(read), max(read), name


def _ties_by_state(
    progress: Progress, position: Mapping[str, int], written: Collection[str]
) -> Iterator[tuple[float, float, str]]:
    """All users of a dataset whose object has a state: a connection, a cache, what it confirms."""
    users: dict[str, list[float]] = defaultdict(list)
    confirmed = {name for node in _all(progress) for name in node.confirms}
    for node in _all(progress):
        for name in progress.datasets.keys() & {*node.inputs, *node.outputs, *node.confirms}:
            spec = progress.datasets[name]
            is_held = spec.place == "process" or spec.connection or spec.changed_by_readers
            if is_held or name in confirmed or (spec.cached and name in written):
                users[spec.connection or base_name(name)].append(position.get(node.name, inf))
    return ((min(own), max(own), name) for name, own in users.items())


def _all(progress: Progress) -> list[Node]:
    return [*progress.finished, *progress.started, *progress.waiting]
