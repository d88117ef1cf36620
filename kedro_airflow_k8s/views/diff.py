"""`plan --diff`: what deploying the project would change, in words."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta

from kedro_airflow_k8s.contract.names import EMPTY_OPERATOR, FINISH_RUN, GENERATOR_TAG
from kedro_airflow_k8s.contract.payload import CodeSpec, ProjectSpec, Record
from kedro_airflow_k8s.contract.workflow import DagTask, KedroTask, Pod, Workflow
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.views.deployed import Deployed
from kedro_airflow_k8s.workflow.empty_tasks import without_empty_tasks

Change = tuple[str, object, object]
"""A place, and its old and new values."""

_UNSET = object()
# These follow from a task's nodes and from its neighbours' names.
_DERIVED = ("spec", "inlets", "outlets", "seeds_volume")
# These follow from the lists of tasks and nodes, whose changes are listed separately.
_BOOKKEEPING = re.compile(
    r"project\.(tasks|tidy|node_hashes|wiring_hashes|secret_params)|.*\.spec\.(sweeps|last)"
    r"|task .*\.arguments\.trigger_rule"
)
# What is not read from a DAG file of release 1.0.
_NOT_IN_FORMAT_1 = re.compile(
    r"task .*(?<!\.pod)|DAG\.(doc|.*\.(doc_md|on_failure_callback))|project\.resolvers.*"
    r"|providers.*|parameters\.form.*|mlflow|caching|slack|cluster|factory|podtemplates"
    r"|assets|assetschedule"
    r"|volume\.(connection.*|holds_results)|pods\..*\.(template|executor|arguments\.template_spec)"
)
_LONGEST_VALUE = 200


def describe_changes(deployed: Deployed, new: Workflow, support: str) -> list[str]:
    """Lines of text, under headings. Empty when the two DAGs differ only in their commit."""
    old, other = deployed.workflow, []
    if old.format == 1:
        other = [
            "Release 1.0 compiled the deployed DAG, so the code that it carries differs. Its pod "
            "templates, assets, sensors and Spark back end, and its settings for MLflow, "
            "savepoints and alerts, were not compared."
        ]
    elif deployed.support != support or _version_tags(old) != _version_tags(new):
        other = [
            "The code that the DAG carries differs: a feature was switched, the plugin's "
            "version changed, or the file was edited."
        ]
    if old.format > 1:
        other += _code(old.project, new.project)
    # `finish_run` comes and goes with the grouping and the volume, whose own changes are listed.
    added, removed = (
        [_task(one, task) for task in one.tasks if task not in two.tasks and task != FINISH_RUN]
        for one, two in ((new, old), (old, new))
    )
    sections = {
        "Tasks added": added,
        "Tasks removed": removed,
        **_moved_nodes(old, new),
        "Order changed": list(_order(old, new)),
        "Settings changed": _settings(old, new),
        "Other changes": other,
    }
    return [
        line
        for heading, items in sections.items()
        if items
        for line in ("", f"{heading}:", *(f"  {item}" for item in items))
    ]


def unchanged_images(old: Workflow, new: Workflow) -> list[str]:
    """A warning, if the code has changed and the name of an image that should hold it has not."""
    kept = {pod.image for pod in old.pods.values()} & {pod.image for pod in new.pods.values()}
    changed = changed_code(old.project.code, new.project.code)
    if not (kept and changed and old.project.env == new.project.env):
        return []
    return [
        f"The code in {some(changed)} has changed since the deployed DAG was compiled (at commit "
        f"{old.dag.commit}; now {new.dag.commit}), but the image is still {some(kept)}. Unless "
        "that was rebuilt, it has the old code. Use --build, or set `code.ship`."
    ]


def _version_tags(workflow: Workflow) -> list[str]:
    return [tag for tag in workflow.dag.tags if tag.startswith(f"{GENERATOR_TAG}:")]


def changed_code(old: CodeSpec | None, new: CodeSpec | None) -> list[str]:
    """The files and folders in which two digests differ."""
    was, now = old or CodeSpec(), new or CodeSpec()
    before, after = (each.source | each.configuration for each in (was, now))
    return [p for p in before | after if before.get(p) != after.get(p)] if before and after else []


def _code(old: ProjectSpec, new: ProjectSpec) -> Iterator[str]:
    was, now = old.code or CodeSpec(), new.code or CodeSpec()
    if was.archive != now.archive:
        shown = [each.archive[:12] or "the image's" for each in (was, now)]
        yield f"The code: {_from_to(*shown)}"
    elif was.must_match != now.must_match:
        yield f"image_check is now {'fail' if now.must_match else 'warn'}."
    if changed := changed_code(was, now):
        yield f"The code in {some(changed)} has changed, so the image must have been rebuilt."


def _nodes(task: DagTask) -> list[str]:
    return task.spec.nodes if isinstance(task, KedroTask) else []


def _task(workflow: Workflow, task: str) -> str:
    nodes = _nodes(workflow.tasks[task])
    return f"{task}, which runs {some(nodes)}" if nodes else task


def _moved_nodes(old: Workflow, new: Workflow) -> dict[str, list[str]]:
    before, after = (
        {n: i for i, t in each.tasks.items() for n in _nodes(t)} for each in (old, new)
    )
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


def _order(old: Workflow, new: Workflow) -> Iterator[str]:
    """No task waits for one that is now empty, so those are left out on both sides."""
    was, now = (without_empty_tasks(_emptied_like(new, each)) for each in (old, new))
    for task in (task for task in now if task in was):
        before, after = (set(each[task].upstream) for each in (was, now))
        if gained := after - before:
            yield f"{task} now waits for {some(gained)}"
        if lost := (before - after) & new.tasks.keys():
            yield f"{task} no longer waits for {some(lost)}"


def _emptied_like(new: Workflow, workflow: Workflow) -> dict[str, DagTask]:
    """The tasks of `workflow`, with `finish_run` and those that are empty in `new` made empty."""
    empty = {FINISH_RUN, *(i for i, task in new.tasks.items() if task.operator == EMPTY_OPERATOR)}
    tasks = workflow.tasks.items()
    return {i: replace(task, operator=EMPTY_OPERATOR) if i in empty else task for i, task in tasks}


def _settings(old: Workflow, new: Workflow) -> list[str]:
    changes = list(_compare("", _without_tasks(old), _without_tasks(new)))
    lines = []
    for task in (task for task in new.tasks if task in old.tasks):
        same_nodes = _nodes(old.tasks[task]) == _nodes(new.tasks[task])
        told = ("upstream", "fused", *(() if same_nodes else _DERIVED))
        before, after = (
            {k: v for k, v in each.tasks[task].given().items() if k not in told}
            for each in (old, new)
        )
        for change in _compare(f"task {task}", before, after):
            place, was, now = change
            if place.endswith(".spec.digest"):
                if was and now:
                    lines.append(f"task {task}: a node has another function, wiring or tags")
            # A dataset's new producer is told as a regrouping already.
            elif not place.endswith(".producer"):
                changes.append(change)
    # One setting often reaches many places.
    places = defaultdict(list)
    for place, was, now in changes:
        unread = old.format == 1 and _NOT_IN_FORMAT_1.fullmatch(place)
        if not (unread or _BOOKKEEPING.fullmatch(place)):
            places[_shown(was), _shown(now)].append(place)
    return [
        f"{', '.join(where[:3])}{f' and {len(where) - 3} more' if where[3:] else ''}: "
        f"{_from_to(*values)}"
        for values, where in places.items()
    ] + lines


def _without_tasks(workflow: Workflow) -> dict[str, object]:
    """All but the tasks, by the names that the differences are shown under."""
    dag = workflow.dag.without_commit()
    features = defaultdict(list)
    for feature in workflow.features:
        features[type(feature).__name__.lower()].append(feature)
    return {
        "DAG": replace(dag, tags=[tag for tag in dag.tags if tag not in _version_tags(workflow)]),
        "pods": {key: _pod(pod) for key, pod in workflow.pods.items()},
        "project": replace(workflow.project, code=None),
        "parameters": workflow.parameters,
        "pools": workflow.pools,
        "providers": workflow.providers,
        **features,
    }


def _pod(pod: Pod) -> dict[str, object]:
    in_manifest = ("image", "image_pull_policy", "resources", "labels", "env", "manifest")
    return {k: v for k, v in pod.given().items() if k not in in_manifest} | pod.whole_manifest()


def _compare(place: str, old: object, new: object) -> Iterator[Change]:
    if isinstance(old, Record) and isinstance(new, Record):
        old, new = vars(old), vars(new)
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            inner = f"{place}.{key}" if place else key
            yield from _compare(inner, old.get(key, _UNSET), new.get(key, _UNSET))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for i, (one, other) in enumerate(zip(old, new, strict=True)):
            yield from _compare(f"{place}[{i}]" if len(old) > 1 else place, one, other)
    elif _shown(old) != _shown(new):
        yield place.replace(".spec.containers.", ".container."), old, new


def _shown(value: object) -> str:
    if isinstance(value, Record | Mapping):
        items = (value.given() if isinstance(value, Record) else value).items()
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in items) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_shown, value)) + "]"
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.0f}s"
    return "unset" if value in (None, _UNSET) else json.dumps(value, ensure_ascii=False)


def _from_to(old: str, new: str) -> str:
    """Show both values. Long ones are shown from just before their first difference."""
    same = next((i for i, letter in enumerate(old) if letter != new[i : i + 1]), len(old))
    start = max(0, same - 40) if max(len(old), len(new)) > _LONGEST_VALUE else 0
    old, new = (
        "..." * bool(start)
        + text[start:][:_LONGEST_VALUE]
        + "..." * bool(text[start + _LONGEST_VALUE :])
        for text in (old, new)
    )
    return f"was {old}, now {new}"
