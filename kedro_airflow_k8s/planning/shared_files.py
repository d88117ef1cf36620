"""Catalog entries of different names that touch the same local files.

The pipeline shows no edge between them, but their tasks must still see one disk.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec
from kedro_airflow_k8s.names import base_name
from kedro_airflow_k8s.planning.plan import Finding, Plan


@dataclass(frozen=True)
class Use:
    task: str
    dataset: DatasetSpec
    writes: bool


def overlaps(plan: Plan) -> Iterator[tuple[Use, Use]]:
    """A write, and another task's use of the same path, or of one above or below it."""
    uses: dict[str, list[Use]] = defaultdict(list)
    for task in plan.tasks:
        for names, writes in ((task.outputs, True), (task.inputs, False)):
            for dataset in (plan.datasets[name] for name in names if plan.datasets[name].local):
                fixed_part = re.sub(r"/[^/]*[*?].*", "", dataset.path or "")
                uses[fixed_part].append(Use(task.id, dataset, writes))
    for path, own in uses.items():
        above = [use for folder in PurePosixPath(path).parents for use in uses.get(str(folder), ())]
        for first, second in ((own, own), (own, above), (above, own)):
            for write in (use for use in first if use.writes):
                name = base_name(write.dataset.name)
                for other in second:
                    if other.task != write.task and base_name(other.dataset.name) != name:
                        yield write, other


def check_order(plan: Plan, run: RunConfig) -> Iterator[Finding]:
    pairs = [
        (w, o) for w, o in overlaps(plan) if not o.writes or (w.dataset.part and w.task < o.task)
    ]
    bit = {task.id: 1 << i for i, task in enumerate(plan.tasks)} if pairs else {}
    earlier: dict[str, int] = defaultdict(int)
    for task in plan.tasks if pairs else ():
        for parent in task.upstream:
            earlier[task.id] |= earlier[parent] | bit[parent]
    reported = set()
    for write, other in pairs:
        ordered = earlier[write.task] & bit[other.task] or earlier[other.task] & bit[write.task]
        if not ordered and write.dataset.path not in reported:
            reported.add(write.dataset.path)
            yield Finding(
                f"{some([write.dataset.name, other.dataset.name])} both use {write.dataset.path}, "
                f"and the tasks {some([write.task, other.task])} may run at the same time. Give "
                "the later node an input from the earlier one, or both one `group.NAME` tag.",
                fatal=write.dataset.content == other.dataset.content,
            )
