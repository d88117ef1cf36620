"""`plan --diff`: what deploying the project would change, in words."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.views.outline import Outline, Source

Change = tuple[str, Any, Any]
"""A place, and its old and new values."""

_UNSET = Source("unset")
_CONSTANTS = {"PODS": "pods", "KEDRO": "project", "VOLUME": "volume"}
# These follow from a task's nodes and from its neighbours' names.
_DERIVED = ("spec", "inlets", "outlets", "doc_md", "seeds_volume", "volume")
# These follow from the lists of tasks and nodes, whose changes are told in words.
_BOOKKEEPING = tuple(f".spec.{key}" for key in ("tasks", "tidy", "node_hashes", "sweeps", "last"))
_LONGEST_VALUE = 200


def describe_changes(old: Outline, new: Outline) -> list[str]:
    """Lines of text, under headings. None when the two DAGs differ only in their commit."""
    sections = {
        "Tasks added": [_task(new, task) for task in new.tasks if task not in old.tasks],
        "Tasks removed": [_task(old, task) for task in old.tasks if task not in new.tasks],
        **_nodes(old, new),
        "Order changed": list(_order(old, new)),
        "Settings changed": _settings(old, new),
    }
    if old.support != new.support:
        sections["Other changes"] = [
            "The code that the DAG carries differs: a feature was switched, the plugin's "
            "version changed, or the file was edited."
        ]
    return [
        line
        for heading, items in sections.items()
        if items
        for line in ("", f"{heading}:", *(f"  {item}" for item in items))
    ]


def _task(outline: Outline, task: str) -> str:
    nodes = outline.nodes(task)
    return f"{task}, which runs {some(nodes)}" if nodes else task


def _nodes(old: Outline, new: Outline) -> dict[str, list[str]]:
    before, after = ({n: task for task in o.tasks for n in o.nodes(task)} for o in (old, new))
    moves = defaultdict(list)
    for node, task in after.items():
        if before.get(node, task) != task:
            moves[before[node], task].append(node)
    return {
        "Nodes regrouped": [
            f"{some(nodes, len(nodes))}: from {source} to {target}"
            for (source, target), nodes in moves.items()
        ],
        "Nodes added": [f"'{n}', to {task}" for n, task in after.items() if n not in before],
        "Nodes removed": [f"'{n}', from {task}" for n, task in before.items() if n not in after],
    }


def _order(old: Outline, new: Outline) -> Iterator[str]:
    for task in (task for task in new.tasks if task in old.tasks):
        before, after = (set(each.upstream.get(task, ())) for each in (old, new))
        if gained := after - before:
            yield f"{task} now waits for {some(gained)}"
        if lost := (before - after) & new.tasks.keys():
            yield f"{task} no longer waits for {some(lost)}"


def _settings(old: Outline, new: Outline) -> list[str]:
    changes = list(_compare("", _shared(old), _shared(new)))
    lines = []
    for task in (task for task in new.tasks if task in old.tasks):
        before, after = (dict(each.tasks[task]) for each in (old, new))
        if old.nodes(task) != new.nodes(task):
            before, after = (
                {k: each[k] for k in each if k not in _DERIVED} for each in (before, after)
            )
        for change in _compare(f"task {task}", before, after):
            place, was, now = change
            if place.endswith(".spec.digest"):
                if _UNSET not in (was, now):
                    lines.append(f"task {task}: a node has another function, wiring or tags")
            elif not (".spec.reads." in place and str(was) in old.tasks and str(now) in new.tasks):
                # A dataset's new producer is told as a regrouping already.
                changes.append(change)
    # One setting often reaches many places.
    places = defaultdict(list)
    for place, before, after in changes:
        if not place.endswith(_BOOKKEEPING):
            places[_shown(before), _shown(after)].append(place)
    return [
        f"{', '.join(where[:3])}{f' and {len(where) - 3} more' if where[3:] else ''}: "
        f"{_from_to(*values)}"
        for values, where in places.items()
    ] + lines


def _shared(outline: Outline) -> dict[str, Any]:
    settings = {_CONSTANTS.get(name, name): value for name, value in outline.settings.items()}
    dag = settings.get("DAG", {})
    if isinstance(dag.get("tags"), list):
        tags = [tag for tag in dag["tags"] if not str(tag).startswith("commit_sha:")]
        settings["DAG"] = dag | {"tags": tags}
    return settings


def _compare(place: str, old: Any, new: Any) -> Iterator[Change]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{place}.{key}" if place else key
            yield from _compare(inner, old.get(key, _UNSET), new.get(key, _UNSET))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for i, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from _compare(f"{place}[{i}]" if len(old) > 1 else place, one, other)
    elif _shown(old) != _shown(new):
        yield place.replace(".manifest.spec.containers.", ".container."), old, new


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_shown, value)) + "]"
    return (
        value if isinstance(value, Source) else json.dumps(value, ensure_ascii=False, default=repr)
    )


def _from_to(old: str, new: str) -> str:
    """Long values are shown from just before the place where they part."""
    same = next((i for i, letter in enumerate(old) if letter != new[i : i + 1]), len(old))
    start = max(0, same - 40) if max(len(old), len(new)) > _LONGEST_VALUE else 0
    old, new = (
        "..." * bool(start)
        + text[start:][:_LONGEST_VALUE]
        + "..." * bool(text[start + _LONGEST_VALUE :])
        for text in (old, new)
    )
    return f"was {old}, now {new}"
