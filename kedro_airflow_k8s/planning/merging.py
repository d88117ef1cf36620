"""The one mechanism that merges nodes into groups. It never closes a cycle."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

_GAP = 1 << 20

Edges = dict[int, set[int]]


class Detour(NamedTuple):
    """A path that leaves some groups and comes back, known by one other group on it."""

    through: int


class MergeGraph:
    """An acyclic graph of groups, each known by the number of one of its nodes.

    Every group has a level, and edges lead to higher levels. A path between two groups therefore
    stays between their levels, which keeps each search for a cycle short.
    """

    def __init__(self, parents: Sequence[Iterable[int]]) -> None:
        """Nodes are numbered so that each comes after its parents."""
        self.parents: Edges = {node: set(own) for node, own in enumerate(parents)}
        self.children: Edges = {node: set() for node in self.parents}
        for node, own in self.parents.items():
            for parent in own:
                self.children[parent].add(node)
        self.members = {node: [node] for node in self.parents}
        self._leader = list(self.parents)
        self._level = {node: node * _GAP for node in self.parents}

    def group_of(self, node: int) -> int:
        while self._leader[node] != node:
            self._leader[node] = self._leader[self._leader[node]]
            node = self._leader[node]
        return node

    def merge(self, groups: Collection[int]) -> int | Detour:
        """Merge the groups, unless a path leaves them and comes back. Returns the new group."""
        inside = set(groups)
        ordered = sorted(inside, key=lambda group: (self._level[group], group))
        low, high = self._level[ordered[0]], self._level[ordered[-1]]
        # Either direction settles the question, so the cheaper one is found by racing them.
        later, earlier = ordered[1:], ordered[:-1]
        up = self._search(later, inside, self.parents, low, high)
        down = self._search(earlier, inside, self.children, low, high)
        directions = (up, later, self.parents, low), (down, earlier, self.children, high)
        while True:
            for search, starts, edges, level in directions:
                found = next(search, False)
                if found is False:
                    self._make_room(starts, inside, edges, level)
                    return self._contract(ordered, level)
                if found is not True:
                    return found

    def between(self, groups: Collection[int]) -> set[int]:
        """The other groups that lie on paths from one of `groups` to another."""
        levels = [self._level[group] for group in groups]
        low, high = min(levels), max(levels)
        up = [group for group in groups if self._level[group] != low]
        down = [group for group in groups if self._level[group] != high]
        upwards = sum(len(self.parents[g]) for g in up) < sum(len(self.children[g]) for g in down)
        starts, edges = (up, self.parents) if upwards else (down, self.children)
        found = set(groups)
        # What was reached from one end lies between if it leads on to the other.
        reached = self._reach(starts, edges, low, high)
        for group in sorted(reached, key=self._level.__getitem__, reverse=not upwards):
            if not found.isdisjoint(edges[group]):
                found.add(group)
        return found.difference(groups)

    def detour(self, groups: Collection[int]) -> list[int]:
        """One path that leaves `groups` and comes back, with both its ends."""
        outside = self.between(groups)
        path = [min(group for group in groups if self.children[group] & outside)]
        path.append(min(self.children[path[0]] & outside))
        while not (ends := self.children[path[-1]].intersection(groups)):
            path.append(min(self.children[path[-1]] & outside))
        return [*path, min(ends)]

    def order(self) -> list[int]:
        """The groups, each after its parents, and otherwise by their first node."""
        return topological_order(self.parents, {g: min(own) for g, own in self.members.items()})

    def _search(
        self, starts: list[int], inside: set[int], edges: Edges, low: int, high: int
    ) -> Iterator[Detour | bool]:
        """Follow one edge for each item: a Detour if it comes back to `inside`, and else True."""
        seen: set[int] = set()
        stack = list(starts)
        while stack:
            group = stack.pop()
            for neighbour in edges[group]:
                if neighbour in inside:
                    yield group in inside or Detour(group)
                    continue
                if low < self._level[neighbour] < high and neighbour not in seen:
                    seen.add(neighbour)
                    stack.append(neighbour)
                yield True

    def _reach(self, starts: Collection[int], edges: Edges, low: int, high: int) -> set[int]:
        seen: set[int] = set()
        stack = list(starts)
        while stack:
            for neighbour in edges[stack.pop()]:
                if low < self._level[neighbour] < high and neighbour not in seen:
                    seen.add(neighbour)
                    stack.append(neighbour)
        return seen

    def _make_room(self, starts: list[int], inside: set[int], edges: Edges, level: int) -> None:
        """Push the neighbours of `starts` past `level`, and their neighbours past them."""
        step = -1 if edges is self.parents else 1
        limits = dict.fromkeys(starts, level)
        heap = [(step * self._level[group], group) for group in starts]
        heapq.heapify(heap)
        while heap:
            group = heapq.heappop(heap)[1]
            self._level[group] = limits[group]
            needed = limits[group] + step
            for neighbour in edges[group]:
                current = limits.get(neighbour, self._level[neighbour])
                if neighbour not in inside and step * current < step * needed:
                    if neighbour not in limits:
                        heapq.heappush(heap, (step * current, neighbour))
                    limits[neighbour] = needed

    def _contract(self, groups: list[int], level: int) -> int:
        keep = max(
            groups,
            key=lambda g: len(self.parents[g]) + len(self.children[g]) + len(self.members[g]),
        )
        for group in groups:
            if group == keep:
                continue
            for edges, reverse in ((self.parents, self.children), (self.children, self.parents)):
                for neighbour in edges.pop(group):
                    reverse[neighbour].discard(group)
                    if neighbour != keep:
                        reverse[neighbour].add(keep)
                        edges[keep].add(neighbour)
            self.members[keep] += self.members.pop(group)
            self._leader[group] = keep
            del self._level[group]
        self._level[keep] = level
        return keep


def topological_order(parents: Edges, rank: dict[int, int]) -> list[int]:
    """Each item after its parents. Of the items that are ready, the lowest rank goes first."""
    children: dict[int, list[int]] = {item: [] for item in parents}
    for item, own in parents.items():
        for parent in own:
            children[parent].append(item)
    waiting = {item: len(own) for item, own in parents.items()}
    ready = sorted((rank[item], item) for item, count in waiting.items() if not count)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[1])
        for child in children[order[-1]]:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, (rank[child], child))
    return order
