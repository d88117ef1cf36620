"""Fuses the tasks of `auto` further, where measured start-ups outweigh the parallelism gained.

It works in rounds. A round lays the tasks out in time, and fuses pairs whose joint task would
hold up no other task, nor its own end, by more than a tolerance. When few pairs are left, the
tolerance grows. Of all the layouts on the way, the one with the least expected time is kept.
A round takes linear time and most rounds remove a share of the tasks, so the whole does too.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from math import inf

from kedro_airflow_k8s.planning.costs import CROWDING, Costs, Load, Schedule
from kedro_airflow_k8s.planning.partition import Partition, Refusal

Pair = tuple[int, int]
Tasks = tuple[int, ...]
"""In ascending order. Sets are four times as large, which slows down large pipelines."""

# In start-ups. Branches that take longer than the last are never put in a row.
_TOLERANCES = (CROWDING, 2 / 3, 4 / 3, 2)
# A kind of round is repeated while it removes one task in this many.
_WORTH_REPEATING = 32


class _Layout:
    """Tasks, each after its parents, and each with the partition's groups that it holds."""

    def __init__(self, groups: list[list[int]], loads: list[Load], parents: list[Tasks]) -> None:
        self.groups, self.loads, self.parents = groups, loads, parents
        self.children: list[list[int]] = [[] for _ in groups]
        for task, own in enumerate(parents):
            for parent in own:
                self.children[parent].append(task)
        self.schedule = Schedule.of(loads, parents)

    @classmethod
    def of(cls, partition: Partition, costs: Costs) -> "_Layout":
        order = partition.graph.order()
        position = {group: i for i, group in enumerate(order)}
        parents = [tuple(sorted(position[p] for p in partition.graph.parents[g])) for g in order]
        return cls([[g] for g in order], [_load(partition, g, costs) for g in order], parents)


class _Latest:
    """For each task, its neighbours' two latest times. At most one of those is its partner's."""

    def __init__(self, edges: Sequence[Iterable[int]], times: list[float], none: float) -> None:
        self._first, self._second = [none] * len(edges), [none] * len(edges)
        self._whose = [-1] * len(edges)
        for task, neighbours in enumerate(edges):
            for neighbour in neighbours:
                if times[neighbour] > self._second[task]:
                    self.add(task, neighbour, times[neighbour])

    def add(self, task: int, neighbour: int, time: float) -> None:
        if time > self._first[task]:
            self._second[task] = self._first[task]
            self._first[task], self._whose[task] = time, neighbour
        elif time > self._second[task]:
            self._second[task] = time

    def of_pair(self, a: int, b: int) -> float:
        """The latest time among the neighbours of both, themselves left out."""
        one = (self._second if self._whose[a] == b else self._first)[a]
        other = (self._second if self._whose[b] == a else self._first)[b]
        return one if one > other else other


def fuse(auto: Partition, single: Callable[[], Partition], costs: Costs) -> Partition:
    """The tasks of `auto` fused further, or those of `single` if they are allowed and faster."""
    start = _Layout.of(auto, costs)
    best = min(_layouts(start, costs), key=lambda each: (each.schedule.seconds, len(each.groups)))
    chosen = single() if _single_may_beat(best, auto) else auto
    if (
        chosen is not auto
        and _Layout.of(chosen, costs).schedule.seconds < best.schedule.seconds
        and (loads := _joined_if_allowed(chosen, auto, start, costs))
    ):
        chosen.merges = [
            (group, merge._replace(rule="tuned") if merge.rule == "single" else merge)
            for group, merge in chosen.merges
        ]
    else:
        chosen = auto
        for groups in (groups for groups in best.groups if len(groups) > 1):
            auto.merge(groups, "tuned", [n for group in groups for n in auto.graph.members[group]])
        leaders = (auto.graph.group_of(groups[0]) for groups in best.groups)
        loads = dict(zip(leaders, best.loads, strict=True))
    chosen.held_beside = {group: load.held_beside for group, load in loads.items()}
    _record_refusals(chosen, loads, costs)
    return chosen


def _layouts(layout: _Layout, costs: Costs) -> Iterator[_Layout]:
    yield layout
    for tolerance in _TOLERANCES:
        has_shrunk = True
        while has_shrunk:
            # Fusing unrelated tasks ties their branches together, so it comes last.
            for pairs in (_related, _simultaneous):
                count = len(layout.groups)
                layout = _round(layout, pairs(layout), tolerance * costs.start_up, costs)
                yield layout
                if has_shrunk := (count - len(layout.groups)) * _WORTH_REPEATING >= max(count, 1):
                    break


def _related(layout: _Layout) -> Iterator[Pair]:
    """Parents with their children, and tasks that have the same parents and children."""
    twins = defaultdict(list)
    for task, parents in enumerate(layout.parents):
        yield from ((parent, task) for parent in parents)
        twins[parents, tuple(layout.children[task])].append(task)
    for tasks in (tasks for tasks in twins.values() if len(tasks) > 1):
        yield from _in_a_row(layout, sorted(tasks, key=layout.schedule.ends.__getitem__))


def _simultaneous(layout: _Layout) -> Iterator[Pair]:
    """Tasks that start, or end, at about the same time."""
    times = list(zip(layout.schedule.starts, layout.schedule.ends, strict=True))
    yield from _in_a_row(layout, sorted(range(len(times)), key=times.__getitem__))
    yield from _in_a_row(layout, sorted(range(len(times)), key=lambda task: times[task][::-1]))


def _in_a_row(layout: _Layout, tasks: Iterable[int]) -> Iterator[Pair]:
    """Each task with the next of its placement, and with the next of its kind too."""
    rows: dict[Hashable, list[int]] = defaultdict(list)
    for task in tasks:
        if not (load := layout.loads[task]).keeps_apart:
            rows[load.placement, None].append(task)
            rows[load.placement, load.spark].append(task)
    return (pair for row in rows.values() for pair in pairwise(row))


def _round(layout: _Layout, pairs: Iterable[Pair], tolerance: float, costs: Costs) -> _Layout:
    """Fuse pairs, the least delay first, and each task at most once."""
    loads, starts, ends = layout.loads, list(layout.schedule.starts), layout.schedule.ends
    parents_end = _Latest(layout.parents, ends, 0)
    # Negated, so that the latest is the earliest.
    children_start = _Latest(layout.children, [-start for start in starts], -inf)

    def timing(pair: Pair) -> tuple[float, float, float]:
        """The delay that the pair's joint task would cause, its start and its end."""
        a, b = pair
        start, due = parents_end.of_pair(a, b), -children_start.of_pair(a, b)
        # While every task starts before its children, there can be no cycle.
        if start >= due:
            return inf, start, inf
        one, other = loads[a], loads[b]
        end = start + max(one.start_up, other.start_up) + one.seconds + other.seconds
        return end - min(due, max(ends[a], ends[b])), start, end

    partners: dict[int, int] = {}
    delays = ((timing(pair)[0], *pair) for pair in dict.fromkeys(pairs))
    for _, a, b in sorted(each for each in delays if each[0] <= tolerance):
        if a in partners or b in partners or costs.obstacle(loads[a], loads[b]):
            continue
        delay, start, end = timing((a, b))
        if delay <= tolerance:
            partners |= {a: b, b: a}
            starts[a] = starts[b] = start
            for child in (*layout.children[a], *layout.children[b]):
                parents_end.add(child, a, end)
            for parent in (*layout.parents[a], *layout.parents[b]):
                children_start.add(parent, a, -start)
    return _fused(layout, partners, starts) if partners else layout


def _fused(layout: _Layout, partners: dict[int, int], starts: list[float]) -> _Layout:
    kept = [task for task in range(len(starts)) if task <= partners.get(task, task)]
    kept.sort(key=starts.__getitem__)
    position = {each: i for i, task in enumerate(kept) for each in (task, partners.get(task, task))}
    groups, loads, parents = [], [], []
    for i, task in enumerate(kept):
        own, load, before = layout.groups[task], layout.loads[task], layout.parents[task]
        if (other := partners.get(task)) is not None:
            own, load = own + layout.groups[other], load.joined(layout.loads[other])
            before = before + layout.parents[other]
        groups.append(own)
        loads.append(load)
        parents.append(tuple(sorted({position[parent] for parent in before} - {i})))
    return _Layout(groups, loads, parents)


def _load(partition: Partition, group: int, costs: Costs) -> Load:
    nodes = [partition.nodes[i] for i in partition.graph.members[group]]
    traits = partition.traits[group]
    load = costs.load(nodes, traits.placement, partition.spark_reasons)
    return load._replace(keeps_apart="named") if traits.name else load


def _single_may_beat(best: _Layout, auto: Partition) -> bool:
    """Where `single` would make one task, its time is known without making it."""
    if len(loads := best.loads) < 2:
        return False
    if (
        len({load.placement for load in loads}) > 1
        or any(load.keeps_apart == "named" for load in loads)
        or (auto.spark_reasons and not auto.spark_in_pod)
    ):
        return True
    start_up = max(load.start_up for load in loads)
    return start_up + sum(load.seconds for load in loads) < best.schedule.seconds


def _joined_if_allowed(
    single: Partition, auto: Partition, start: _Layout, costs: Costs
) -> dict[int, Load]:
    """The loads of the tasks of `single`. Empty if it joins tasks that have an obstacle."""
    loads = {}
    apart = {g: load.keeps_apart for (g,), load in zip(start.groups, start.loads, strict=True)}
    for group, members in single.graph.members.items():
        # `single` may divide a Spark task of `auto`, and take a part of it.
        parts = defaultdict(list)
        for node in sorted(members):
            parts[auto.graph.group_of(node)].append(auto.nodes[node])
        place = single.traits[group].placement
        whole, *others = [
            costs.load(nodes, place, auto.spark_reasons)._replace(keeps_apart=apart[origin])
            for origin, nodes in parts.items()
        ]
        for other in others:
            if costs.obstacle(whole, other):
                return {}
            whole = whole.joined(other)
        loads[group] = _load(single, group, costs)._replace(held_beside=whole.held_beside)
    return loads


def _record_refusals(partition: Partition, loads: dict[int, Load], costs: Costs) -> None:
    partition.refusals = []
    for group, parents in partition.graph.parents.items():
        for parent in parents:
            refusal = partition.obstacle(parent, group) or Refusal(
                costs.obstacle(loads[parent], loads[group]) or "slower"
            )
            partition.refusals.append((parent, group, refusal))
