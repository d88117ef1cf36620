"""Runs both sides, and repeats them to tell an effect of splitting from a nondeterministic node."""

from dataclasses import dataclass, field, replace

from kedro_airflow_k8s.contract.names import base_name, is_parameter
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.verify.comparison import Mismatch, NodeResult, compare, output_mismatches
from kedro_airflow_k8s.verify.journal import Journal, Value
from kedro_airflow_k8s.verify.sides import Outcome, Sides

_REPEATS = 2


@dataclass
class ComparedRuns:
    """What the runs so far have shown."""

    kedro_run: Journal
    plan: Outcome
    results: dict[str, NodeResult]
    varying: list[Mismatch] = field(default_factory=list)
    """Where `kedro run` differs from itself."""
    repeats: list[Outcome] = field(default_factory=list)
    compared_again: list[str] = field(default_factory=list)
    """Outputs that differed, and were compared again with the inputs of `kedro run`."""

    @property
    def mismatches(self) -> list[Mismatch]:
        return [each for result in self.results.values() for each in result.mismatches]

    @property
    def caused_by_splitting(self) -> list[Mismatch]:
        """The mismatches that splitting caused, in the order in which `kedro run` met them."""
        return [each for each in self.mismatches if self._is_caused_by_splitting(each)]

    @property
    def inherited(self) -> list[str]:
        return [name for result in self.results.values() for name in result.inherited]

    def varies(self, mismatch: Mismatch) -> bool:
        """Whether `kedro run` differs from itself here, and splitting adds nothing to that."""
        if mismatch.out_of_step:
            return False
        return any(map(mismatch.overlaps, self.varying)) and not self.remade_in_each_task(mismatch)

    def remade_in_each_task(self, mismatch: Mismatch) -> tuple[str, str] | None:
        """Name a value, and a second node, such that both nodes agree on it only in `kedro run`.

        An id that is drawn on import differs from run to run, but all nodes of a run agree on it.
        """
        if not any(map(mismatch.overlaps, self.varying)):
            return None
        value = mismatch.value
        expected, actual = (_by_node(each, value) for each in (self.kedro_run, self.plan.journal))
        for (name, node), first in expected.items():
            own, other = actual.get((name, value.node)), actual.get((name, node))
            if first == expected.get((name, value.node)) and own and other and own != other:
                return name, node
        return None

    def may_hide_a_mismatch(self) -> bool:
        """Whether a node's inputs differed harmlessly before splitting first caused a mismatch."""
        for result in self.results.values():
            if any(map(self._is_caused_by_splitting, result.mismatches)):
                return False
            if result.inherited:
                return True
        return False

    def _is_caused_by_splitting(self, mismatch: Mismatch) -> bool:
        return mismatch.matters and not mismatch.spark_row_order and not self.varies(mismatch)


def run_and_compare(sides: Sides, plan: Plan) -> ComparedRuns:
    first = sides.kedro_run("Running `kedro run` in a scratch copy.", first=True)
    _check_complete(first, plan)
    split = sides.plan("Running the plan, each task with the files and variables of its pod.")
    runs = ComparedRuns(first.journal, split, compare(first.journal, split.journal))
    inheriting = [node for node, result in runs.results.items() if result.inherited]
    _repeat_kedro_run(sides, runs)
    if runs.may_hide_a_mismatch():
        again = sides.plan(
            "Running the plan again, and giving each node the inputs that it had in `kedro run`.",
            inputs_from=first.journal,
        )
        for node, result in compare(first.journal, again.journal).items():
            before = runs.results.get(node, NodeResult()).inherited
            if before and set(before) <= again.journal.outputs.get(node, {}).keys():
                runs.results[node] = result
                runs.compared_again += [name for name in before if name not in result.inherited]
        _repeat_kedro_run(sides, runs)
        _find_nodes_out_of_step(sides, runs, plan, inheriting)
    return runs


def _find_nodes_out_of_step(sides: Sides, runs: ComparedRuns, plan: Plan, nodes: list[str]) -> None:
    """Find nodes whose inputs vary together in one process, and each on its own in the plan.

    The order of a set does that. The first run's inputs would hide it, so these repeats get none.
    """
    first = runs.kedro_run
    task_of = {node.name: task.id for task in plan.tasks for node in task.group.nodes}
    sources = _varying_sources(runs)
    steady = [
        replace(mismatch, out_of_step=sources[node])
        for node in nodes
        if len({task_of.get(source) for source in sources[node]}) > 1
        for mismatch in output_mismatches(first, runs.plan.journal, node)
        if not mismatch.difference.only_order
    ]
    for _ in range(_REPEATS):
        if not steady:
            return
        again = sides.kedro_run("Several nodes vary. Repeating `kedro run`, to see what follows.")
        if again.failed:
            return
        varying = [each for node in nodes for each in output_mismatches(first, again.journal, node)]
        # A value in which one part varies may have other parts that agree only by chance.
        steady = [each for each in steady if all(each.value != other.value for other in varying)]
    for node in dict.fromkeys(each.value.node for each in steady):
        runs.results[node] = NodeResult([each for each in steady if each.value.node == node])
    found = {each.value.dataset for each in steady}
    runs.compared_again = [name for name in runs.compared_again if name not in found]


def _by_node(journal: Journal, value: Value) -> dict[tuple[str, str], str]:
    """What each node has of the parameter that `value` is, or else of module-level constants."""
    if value.role == "output":
        constants = ((each.node, *each.what.split("=")) for each in journal.events("constant"))
        return {(name, node): content for node, name, content in constants}
    name = value.dataset
    readers = journal.inputs if is_parameter(name) else {}
    return {(name, node): inputs[name].form for node, inputs in readers.items() if name in inputs}


def _varying_sources(runs: ComparedRuns) -> dict[str, tuple[str, ...]]:
    """For each node, those that vary by themselves among it and all that lead to it."""
    journal, varying = runs.kedro_run, {each.value.node for each in runs.varying}
    by_node: dict[str, tuple[str, ...]] = {}
    by_dataset: dict[str, tuple[str, ...]] = {}
    for node in journal.nodes():
        inputs = map(base_name, journal.inputs.get(node, {}))
        before = [source for name in inputs for source in by_dataset.get(name, ())]
        by_node[node] = tuple(dict.fromkeys([*before, node] if node in varying else before))
        by_dataset |= {base_name(name): by_node[node] for name in journal.outputs.get(node, {})}
    return by_node


def _repeat_kedro_run(sides: Sides, runs: ComparedRuns) -> None:
    repeats = runs.repeats
    while runs.caused_by_splitting and len(repeats) < _REPEATS:
        # An input of the first run may be of no use in another, as a temporary file's name is not.
        inputs_from = None if repeats and repeats[-1].failed else runs.kedro_run
        heading = "Something differs. Repeating `kedro run`, to see whether it differs from itself."
        repeats.append(sides.kedro_run(heading, inputs_from=inputs_from))
        for result in compare(runs.kedro_run, repeats[-1].journal).values():
            runs.varying += result.mismatches


def _check_complete(outcome: Outcome, plan: Plan) -> None:
    if outcome.failed:
        raise PluginError(
            "`kedro run` failed in a scratch copy of the project, so the plan was not run. Its "
            "output is above. Fix that first. If it works in the project itself, look for what "
            "the copy lacks: .git, MLflow's local records, or files beside the project that are "
            "not in the catalog."
        )
    if not (ran := outcome.journal.nodes()) or set(outcome.journal.nodes("started")) - set(ran):
        missing = {node.name for node in plan.snapshot.graph.nodes} - set(ran)
        raise PluginError(
            f"`kedro run` ended without running {some(missing)} to the end, so there is nothing to "
            "compare the plan with. Look for a sys.exit() in a node or hook; -v shows its output."
        )
