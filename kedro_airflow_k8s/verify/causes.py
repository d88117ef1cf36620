"""Names the likely causes of a node's difference or failure, from what it did in `kedro run`."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.plan import Task
from kedro_airflow_k8s.verify.comparison import NOT_SAVED, Mismatch
from kedro_airflow_k8s.verify.journal import EventKind, Journal
from kedro_airflow_k8s.verify.tracing import GENERATOR

_ONE_TASK = "give the nodes one `group.NAME` tag"


@dataclass(frozen=True)
class Evidence:
    """What is known about one node, or about a task that failed before its first."""

    node: str
    task: Task
    kedro_run: Journal
    plan: Journal
    missing_files: Sequence[str]
    """The project's files that the task's pod lacks."""
    credentials_in: Callable[[str], list[str] | None]
    """The names in a credentials file, or None for another file."""
    given_credentials: Collection[str]
    """The names that cannot be the cause, as the settings give them a source."""
    shell: Mapping[str, str]
    pod: Mapping[str, str]
    """The environment variables of `kedro run`, and of the task."""

    def causes(self, mismatch: Mismatch | None) -> list[str]:
        """The possible causes of the mismatch, or else of a failure, with the likeliest first."""
        at_start = [*self._files(""), *self._variables("")]
        if mismatch and mismatch.difference == NOT_SAVED:
            found = at_start
        elif mismatch and mismatch.value.role == "input":
            found = list(self._of_input(mismatch, at_start))
        else:
            found = [*self._of_node(mismatch), *at_start]
        return list(dict.fromkeys(found)) or [
            "None was seen. Look for what the node takes from outside its inputs: state in a "
            "library or a hook, a file that it looks for, or a variable that a library reads."
        ]

    def _of_node(self, mismatch: Mismatch | None) -> Iterator[str]:
        if not self.node:
            return
        if mismatch is None:
            for value in self.kedro_run.inputs.get(self.node, {}).values():
                if value.path and not self._is_written(value.path):
                    yield from self._lacking(f"'{value.dataset}' is read from", [value.path])
        elif mismatch.value.accumulates and mismatch.value.path:
            yield from self._lacking("`kedro run` added to", [mismatch.value.path])
        state = list(self._process_state())
        yield from self._files(self.node)
        yield from (cause for cause, used in state if used)
        yield from self._variables(self.node)
        yield from (cause for cause, used in state if not used)

    def _of_input(self, mismatch: Mismatch, at_start: list[str]) -> Iterator[str]:
        value, journal = mismatch.value, self.kedro_run
        name, in_plan = value.dataset, self.plan.inputs[self.node][value.dataset]
        readers = [node for node in self._earlier if name in journal.inputs.get(node, {})]
        writers = [node for node in self._earlier if name in journal.outputs.get(node, {})]
        before = [journal.outputs[n][name] for n in writers]
        before += [journal.inputs[n][name] for n in readers]
        if before and not value.persisted and not journal.differences(before[0], in_plan):
            yield (
                f"A value changed in place. In `kedro run`, {some(readers) or 'an earlier node'} "
                f"changed '{name}' before '{self.node}' read it. Return the changed value as an "
                f"output, or {_ONE_TASK}."
            )
        elif writers and not value.persisted:
            yield (
                f"The hand-off. '{name}' is not the same after it was pickled for another task. "
                f"Give it a catalog entry, or {_ONE_TASK}."
            )
        if value.path and not writers:
            yield from self._written_outside([value.path])
            yield from self._lacking(f"'{name}' is read from", [value.path])
        yield from at_start

    def _files(self, node: str) -> Iterator[str]:
        read = self._did("read", node)
        yield from self._written_outside(read) if node else ()
        who = f"'{node}' reads" if node else "`kedro run` reads"
        yield from self._lacking(who, [path for path in read if not self._is_written(path)])

    def _written_outside(self, paths: Sequence[str]) -> Iterator[str]:
        for writer in self._in_other_tasks:
            if files := [file for file in self._did("wrote", writer) if is_within(file, *paths)]:
                yield (
                    f"A file written outside the catalog. '{writer}' writes {some(files)} on its "
                    f"pod's disk, and '{self.node}' reads it. Make it a dataset, or {_ONE_TASK}."
                )

    def _lacking(self, who: str, paths: Sequence[str]) -> Iterator[str]:
        if outside := [path for path in paths if path.startswith(("/", "../"))]:
            yield (
                f"A file that pods lack. {who} {some(outside)}, a path of this machine. Use a "
                "path inside the project and relative to it, or shared storage."
            )
        lacking = [file for file in self.missing_files if is_within(file, *paths)]
        private = {f: names for f in lacking if (names := self.credentials_in(f)) is not None}
        unmet = {name for names in private.values() for name in names}
        if unmet := unmet.difference(self.given_credentials):
            yield (
                f"Credentials that this task's pod lacks, if it uses one of {some(unmet)}. Under "
                "`credentials`, name a connection or a Secret for that one. If a hook reads it, "
                "also set `all_tasks: true`."
            )
        if files := [file for file in lacking if file not in private]:
            yield (
                f"A file that pods lack. {who} {some(files, 3)}, which the image leaves out. "
                "Change .dockerignore, or move what is needed to conf/base or to shared storage."
            )

    def _variables(self, node: str) -> Iterator[str]:
        names = [n for n in self._did("variable", node) if self.shell.get(n) != self.pod.get(n)]
        who = f"'{node}'" if node else "The project"
        if lacking := [name for name in names if name not in self.pod]:
            yield (
                f"A variable that pods lack. {who} reads {some(lacking)}. Add it to the profile's "
                "`env`, to `env_vars` or to `secrets`. If pods get it in another way, pass "
                f"--keep-env {lacking[0]}."
            )
        if other := [name for name in names if name in self.pod]:
            yield (
                f"A variable with another value in pods. {who} reads {some(other)}. If the "
                "profile's `env` sets it, set it in this shell too."
            )

    def _process_state(self) -> Iterator[tuple[str, bool]]:
        """What earlier nodes left in the process, and whether this node was seen to use it."""
        own = self._did("changed", self.node)
        names = " ".join(self._did("uses", self.node)).split()
        variables = [f"os.environ[{name!r}]" for name in self._did("variable", self.node)]
        changers: dict[str, list[str]] = {}
        for node in self._in_other_tasks:
            for state in self._did("changed", node):
                changers.setdefault(state, []).append(node)
        for state, nodes in changers.items():
            if not state.endswith(GENERATOR):
                yield (
                    f"Process state. {some(nodes)} changed {state}, and each task has a process "
                    f"of its own. Pass the value as a dataset, or {_ONE_TASK}.",
                    state in (*own, *variables) or state.rpartition(".")[2] in names,
                )
            elif state in own:
                yield (
                    f"A seeded generator. '{self.node}' draws from {state}, which {some(nodes)} "
                    "seeded or drew from, and each task has a process of its own. Seed a "
                    f"generator in each node that draws, or {_ONE_TASK}.",
                    True,
                )

    def _is_written(self, path: str) -> bool:
        outputs = (self.kedro_run.outputs.get(node, {}).values() for node in self._earlier)
        files = (file for node in self._earlier for file in self._did("wrote", node))
        return path in files or any(value.path == path for each in outputs for value in each)

    def _did(self, kind: EventKind, node: str) -> list[str]:
        return [event.what for event in self.kedro_run.events(kind, node)]

    @cached_property
    def _earlier(self) -> list[str]:
        nodes = self.kedro_run.nodes()
        return nodes[: nodes.index(self.node)] if self.node in nodes else []

    @cached_property
    def _in_other_tasks(self) -> list[str]:
        own = {node.name for node in self.task.group.nodes}
        return [node for node in self._earlier if node not in own]
