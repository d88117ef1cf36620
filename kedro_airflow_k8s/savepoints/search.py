"""Finds the nodes to run, by going back from the wanted outputs as far as valid savepoints."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

from kedro_airflow_k8s.files.urls import is_local
from kedro_airflow_k8s.runtime.origins import Origins
from kedro_airflow_k8s.savepoints.context import SavepointContext
from kedro_airflow_k8s.savepoints.digests import Fingerprint, what_changed
from kedro_airflow_k8s.savepoints.records import Savepoint, Unusable
from kedro_airflow_k8s.savepoints.store import may_have
from kedro_airflow_k8s.savepoints.watcher import digest_now


@dataclass
class Work:
    misses: dict[str, str] = field(default_factory=dict)
    """The nodes to run, each with the reason."""
    hits: dict[str, Savepoint] = field(default_factory=dict)
    needed: set[tuple[str, str]] = field(default_factory=set)
    """The outputs of hits that are wanted or will be read, as node and dataset."""
    read: dict[tuple[str, str], str] = field(default_factory=dict)
    """The outputs that the nodes to run will read, each with the last such node."""


class History:
    """The earlier executions of a project's nodes."""

    def __init__(self, context: SavepointContext, fingerprints: Mapping[str, Fingerprint]) -> None:
        self._savepoints, self._project = context.savepoints, context.package
        code = context.fingerprinter.code
        self._digest_now = cache(lambda label: digest_now(label, code, context.project))
        self.fingerprints = fingerprints
        self._read = cache(self._read_savepoint)
        names = [name for name, fingerprint in fingerprints.items() if fingerprint.value]
        # On a disk, threads would only contend for the interpreter.
        with ThreadPoolExecutor(1 if is_local(self._savepoints.filesystem) else 8) as pool:
            ids = pool.map(lambda name: self._savepoints.ids(self._project, name), names)
            self._ids = dict(zip(names, ids, strict=True))
            list(pool.map(lambda name: next(self.matches(name), None), names))

    def matches(self, node: str) -> Iterator[Savepoint | Unusable]:
        """The savepoints that have the node's present fingerprint, newest first."""
        fingerprint = self.fingerprints[node].value or ""
        for savepoint_id in self._ids[node]:
            if may_have(savepoint_id, fingerprint):
                found = self._read(node, savepoint_id)
                if isinstance(found, Unusable):
                    yield found
                elif found.fingerprint == fingerprint:
                    now = {label: self._digest_now(label) for label in found.observed}
                    stale = now != found.observed
                    yield Unusable(what_changed(found.observed, now)) if stale else found

    def change_since_latest(self, node: str) -> str:
        for found in (self._read(node, savepoint_id) for savepoint_id in self._ids[node]):
            if isinstance(found, Savepoint):
                return what_changed(found.ingredients, self.fingerprints[node].ingredients)
        return "it has no savepoint yet"

    def _read_savepoint(self, node: str, savepoint_id: str) -> Savepoint | Unusable:
        try:
            return self._savepoints.read(self._project, node, savepoint_id)
        except Unusable as error:
            return error


def find_work(
    origins: Mapping[str, Origins],
    wanted: set[tuple[str, str]],
    history: History,
    obtain: Callable[[Savepoint, str], None],
) -> Work:
    """Divide the nodes in `origins`, which are in topological order, into hits and misses.

    `obtain` raises Unusable unless an output is as its savepoint left it, or can be restored. It
    is asked only about outputs that are wanted, or read by a node that has to run. Each refusal
    turns one hit into a miss, and the search starts again.
    """
    rejected: dict[str, str] = {}
    while True:
        work = Work()
        for node in origins:
            try:
                work.hits[node] = _choose(node, origins[node], work, history, rejected)
            except Unusable as reason:
                work.misses[node] = str(reason)
                work.read |= dict.fromkeys(origins[node].values(), node)
        work.needed = {need for need in wanted | work.read.keys() if need[0] in work.hits}
        if not (rejection := _first_rejection(work, obtain)):
            return work
        rejected |= rejection


def _first_rejection(work: Work, obtain: Callable[[Savepoint, str], None]) -> dict[str, str]:
    """The first hit that must run after all, by id and with the reason."""
    # Upstream first: what follows a rejected savepoint runs anyway, and need not be fetched.
    for node, hit in work.hits.items():
        try:
            if hit.draws and work.misses:
                raise Unusable("it shares a seeded random generator with the nodes that run")
            for name in (name for name in hit.outputs if (node, name) in work.needed):
                if (node, name) in work.read and not hit.outputs[name].stands_alone:
                    raise Unusable(f"output {name} is needed, and is lazy, cached or names files")
                obtain(hit, name)
        except Unusable as error:
            return {hit.id: str(error)}
    return {}


def _choose(
    node: str, origins: Origins, work: Work, history: History, rejected: Mapping[str, str]
) -> Savepoint:
    """Choose a savepoint for the node, or raise Unusable with the reason why none will do.

    A node need not give the same result twice. So a savepoint counts only together with the very
    upstream savepoints that it was computed from: otherwise a model could be kept while the random
    split that it was trained on is drawn anew.
    """
    if refusal := history.fingerprints[node].refusal:
        raise Unusable(refusal)
    upstream = {producer for producer, _ in origins.values()}
    running = sorted(upstream & work.misses.keys())
    reasons = []
    for found in history.matches(node):
        if running:
            raise Unusable(f"upstream node {running[0]} runs again")
        for producer, name in work.read.keys() & origins.values():
            if work.hits[producer].outputs[name].shared:
                reader = work.read[producer, name]
                raise Unusable(f"node {reader} runs first, and may change {name} in place")
        if isinstance(found, Unusable):
            reasons.append(str(found))
        elif found.id in rejected:
            reasons.append(rejected[found.id])
        elif moved := sorted(n for n in upstream if found.basis.get(n) != work.hits[n].id):
            reasons.append(f"upstream node {moved[0]} has run again since its savepoint")
        else:
            return found
    raise Unusable(reasons[0] if reasons else history.change_since_latest(node))
