"""Gives each group a legal, unique Airflow task id."""

import re
from collections import defaultdict
from collections.abc import Sequence

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.names import CREATE_CLUSTER, DELETE_CLUSTER, FINAL, KEDRO_GROUP
from kedro_airflow_k8s.planning.grouping import Group

# Airflow allows 250, but also makes a folder named `task_id=<id>`, which may have 255 bytes.
_MAX_LENGTH = 240
# The DAG's other ids hold an underscore, and a slug never does.
_RESERVED = {"", KEDRO_GROUP, FINAL, CREATE_CLUSTER, DELETE_CLUSTER}
_PLAIN = re.compile(r"[A-Za-z0-9_.-]*")


def task_ids(groups: Sequence[Group]) -> list[str]:
    wanted = [("kedro-" if group.kind == "pyspark" else "") + slug(group.name) for group in groups]
    wanted_by = defaultdict(list)
    for i, task_id in enumerate(wanted):
        wanted_by[task_id].append(i)
    ids = list(wanted)
    taken = set(wanted)
    for task_id, candidates in wanted_by.items():
        owner = None
        if task_id not in _RESERVED and len(task_id) <= _MAX_LENGTH:
            owner = _owner(task_id, candidates, groups)
        for i in (i for i in candidates if i != owner):
            stem = task_id[: _MAX_LENGTH - 9].rstrip("-") or "node"
            while ids[i] in taken:
                ids[i] = f"{stem}-{digest([ids[i], groups[i].nodes[0].name])}"
            taken.add(ids[i])
    return ids


def _owner(task_id: str, candidates: list[int], groups: Sequence[Group]) -> int | None:
    """Of the groups that want one id, the one that clearly owns it, if any."""
    spark = [i for i in candidates if groups[i].kind == "pyspark"]
    exact = [i for i in candidates if groups[i].name == task_id]
    return next((each[0] for each in (candidates, spark, exact) if len(each) == 1), None)


def slug(name: str) -> str:
    if _PLAIN.fullmatch(name):
        # The common case, without the cost of importing and running transliteration.
        return re.sub(r"[_.-]+", "-", name).strip("-").lower()
    from slugify import slugify

    return slugify(name)
