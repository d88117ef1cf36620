"""Catalog entries of different names that touch the same local files.

The pipeline shows no edge between them, but their tasks must still see one disk.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.kedro_api.path_patterns import fixed_part
from kedro_airflow_k8s.planning.bindings import Use
from kedro_airflow_k8s.planning.plan import Finding, Plan


def overlaps(plan: Plan) -> Iterator[tuple[Use, Use]]:
    """A write, and another task's use of the same path, or of one above or below it."""
    uses: dict[str, list[Use]] = defaultdict(list)
    for task in plan.tasks:
        for names, is_output in ((task.outputs, True), (task.inputs, False)):
            for dataset in (plan.datasets[name] for name in names if plan.datasets[name].local):
                writes = is_output or dataset.changed_by_readers
                uses[fixed_part(dataset.path or "")].append(Use(task.id, dataset, writes))
    for path, own in uses.items():
        above = [use for folder in _folders_above(path) for use in uses.get(folder, ())]
        for first, second in ((own, own), (own, above), (above, own)):
            for write in (use for use in first if use.writes):
                # Under one name, the pipeline shows an edge, unless it is a reader that writes.
                name = None if write.dataset.changed_by_readers else base_name(write.dataset.name)
                for other in second:
                    if other.user != write.user and base_name(other.dataset.name) != name:
                        yield write, other


@cache
def _folders_above(path: str) -> tuple[str, ...]:
    return tuple(map(str, PurePosixPath(path).parents))


def _order_matters(write: Use, other: Use, settings: RunConfig) -> bool:
    one, two = write.dataset, other.dataset
    # With no volume, each task has its own copy of a database, and the writers take turns.
    has_copies = settings.volume.disabled and settings.storage.url and one.place == "data"
    other_table = one.table and two.table and one.table != two.table
    take_turns = one.locked_file is not None or (has_copies and other_table)
    if take_turns and (other.writes or other_table):
        return False
    return not other.writes or bool(one.part and write.user < other.user)


def check_order(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    pairs = [pair for pair in overlaps(plan) if _order_matters(*pair, settings)]
    bit = {task.id: 1 << i for i, task in enumerate(plan.tasks)} if pairs else {}
    earlier: dict[str, int] = defaultdict(int)
    for task in plan.tasks if pairs else ():
        # Only the pipeline's own edges say which comes first; taking turns with a file does not.
        for parent in (plan.tasks[position].id for position in task.group.parents):
            earlier[task.id] |= earlier[parent] | bit[parent]
    reported = set()
    for write, other in pairs:
        ordered = earlier[write.user] & bit[other.user] or earlier[other.user] & bit[write.user]
        if not ordered and write.dataset.path not in reported:
            reported.add(write.dataset.path)
            yield Finding(
                f"{some([write.dataset.name, other.dataset.name])} both use {write.dataset.path}, "
                f"and the tasks {some([write.user, other.user])} may run at the same time. Give "
                "the later node an input from the earlier one, or both one `group.NAME` tag.",
                fatal=write.dataset.content == other.dataset.content,
            )
