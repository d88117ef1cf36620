"""Every format of `plan` by name, and those that need no layout: JSON, text and Mermaid."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.names import DEFAULT_PROFILE
from kedro_airflow_k8s.planning.plan import Plan
from kedro_airflow_k8s.views.pages import plan_html, plan_svg
from kedro_airflow_k8s.views.picture import Picture, picture_of, printable, route, summary
from kedro_airflow_k8s.views.tuning import tuned_data, tuned_heading, tuned_lines

FORMAT = 1

# Between two letters, these signs start no markup, and names stay readable in the source.
_SPECIAL = re.compile(r"(?P<inner>(?<=[^\W_])(_+|[.-])(?=[^\W_]))|[^\w ,()]|_")
_STYLES = {
    "task": "fill:#f3f5f8,stroke:#8793a3,color:#1c2430",
    "spark": "fill:#fff1e3,stroke:#d9701a,color:#1c2430",
    "gpu": "fill:#e7f6ea,stroke:#2b8a45,color:#1c2430",
}


def plan_data(plan: Plan) -> dict[str, object]:
    """`plan --format json`. Keys may be added in later releases, and none will be removed."""
    return {
        "format": FORMAT,
        "pipeline": plan.snapshot.pipeline,
        "tasks": [
            {
                "id": task.id,
                "kind": task.kind,
                "nodes": [node.name for node in task.group.nodes],
                "upstream": list(task.upstream),
                "profile": task.group.placement.profile,
                "template": task.group.placement.template,
                "spark_reasons": dict(task.group.spark_reasons),
            }
            for task in plan.tasks
        ],
        "crossings": [
            {
                "dataset": crossing.read.name,
                "from": crossing.producer,
                "to": crossing.consumer,
                "via": route(crossing),
                "versioned": crossing.written.versioned,
            }
            for crossing in plan.crossings
        ],
        "not_spark_reasons": dict(plan.inference.declined),
        "volume": bool(plan.volume.mounts),
        "warnings": list(plan.warnings),
        **tuned_data(plan),
    }


def plan_text(plan: Plan) -> str:
    reads = defaultdict(list)
    for crossing in plan.crossings:
        how = route(crossing) + (", this run's version" if crossing.written.versioned else "")
        reads[crossing.consumer].append(f"{crossing.read.name} from {crossing.producer} ({how})")
    lines, tuned = [summary(plan), *tuned_heading(plan)], tuned_lines(plan)
    for task in plan.tasks:
        asked = [name for name in task.group.placement if name != DEFAULT_PROFILE]
        lines += ["", f"{task.id} [{', '.join([task.kind, *asked])}]"]
        if task.upstream:
            lines.append(f"  after  {', '.join(task.upstream)}")
        for node in task.group.nodes:
            note = ""
            if reason := task.group.spark_reasons.get(node.name):
                note = f" (Spark: {reason})"
            elif reason := plan.inference.declined.get(node.name):
                note = f" (not Spark: {reason})"
            lines.append(f"  node   {node.name}{note}")
        lines += [f"  reads  {read}" for read in reads[task.id]]
        lines += tuned.get(task.id, ())
    if plan.warnings:
        lines += ["", *(f"Warning: {warning}" for warning in plan.warnings)]
    return "\n".join(lines)


def plan_mermaid(picture: Picture) -> str:
    # Users' names appear only inside labels, so a node called `end` is not a keyword.
    names = [node.name for box in picture.boxes for node in box.task.group.nodes]
    ids = {name: f"n{i}" for i, name in enumerate(names)}
    lines = ["flowchart TB"]
    for i, box in enumerate(picture.boxes):
        marks = f" ({', '.join(box.marks)})" if box.marks else ""
        lines.append(f"  subgraph t{i}[{_label(box.task.id + marks)}]")
        lines += [
            f"    {ids[n.name]}({_label(picture.caption(n.name))})" for n in box.task.group.nodes
        ]
        lines += [f"    {ids[writer]} --> {ids[reader]}" for writer, reader in box.edges]
        style = "spark" if box.spark else "gpu" if box.gpu else "task"
        lines += ["  end", f"  class t{i} {style}"]
    for flow in picture.flows:
        arrow = "-.->" if flow.handoff else "-->"
        label = _label(f"{flow.dataset} ({flow.route})")
        lines += [f"  {ids[flow.writer]} {arrow}|{label}| {ids[each]}" for each in flow.readers]
    return "\n".join([*lines, *(f"  classDef {name} {css}" for name, css in _STYLES.items())])


def _label(text: str) -> str:
    """A quoted label, with character codes for all that Mermaid would read as markup."""
    coded = _SPECIAL.sub(lambda found: found["inner"] or f"#{ord(found[0])};", printable(text))
    return f'"{coded}"'


FORMATS: Mapping[str, Callable[[Plan, RunConfig], str]] = {
    "text": lambda plan, settings: plan_text(plan),
    "json": lambda plan, settings: json.dumps(plan_data(plan), indent=2),
    "mermaid": lambda plan, settings: plan_mermaid(picture_of(plan, settings)),
    "svg": plan_svg,
    "html": plan_html,
}
