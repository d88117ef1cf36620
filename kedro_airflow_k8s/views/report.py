"""`runs report`: a run's record as a table, as JSON, as a page, and as Kedro-Viz's run file."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timezone

from kedro.pipeline.node import Node
from markupsafe import Markup
from rich.filesize import decimal

from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.files.templates import load_templates
from kedro_airflow_k8s.record.events import DatasetUse
from kedro_airflow_k8s.record.run import DONE, NodeRecord, RunRecord
from kedro_airflow_k8s.views.picture import printable

FORMAT = 1
COLUMNS = ("Node", "Task", "State", "Time", "CPU", "Peak memory", "Task's memory", "Wrote")
VIZ_FILE = ".viz/kedro_pipeline_events.json"


@dataclass(frozen=True)
class Report:
    run_id: str
    state: str
    record: RunRecord

    @property
    def nodes(self) -> list[NodeRecord]:
        """Cached nodes, then those that ran by their start, then the others."""
        nodes = self.record.nodes.values()
        return sorted(
            nodes, key=lambda n: n.started or (0 if n.state == "cached" else float("inf"))
        )

    @property
    def restarts(self) -> list[str]:
        tasks = self.record.tasks.values()
        return [f"{task.task_id}: {detail}" for task in tasks for detail in task.restarts]

    def rows(self) -> Iterator[tuple[str, ...]]:
        for node in self.nodes:
            times = (seconds(node.seconds), seconds(node.cpu_seconds))
            sizes = map(size, (node.peak_bytes, node.task_peak_bytes, _total(node.outputs)))
            yield printable(node.name), node.task, node.state, *times, *sizes

    def fields(self) -> dict[str, object]:
        start = self.record.start
        names = ("pipeline", "env", "params", "code", "commit")
        nodes = [{k: v for k, v in asdict(node).items() if k != "as_of"} for node in self.nodes]
        given = {name: getattr(start, name, None) for name in names}
        head = {"format": FORMAT, "run_id": self.run_id, "state": self.state}
        return head | given | {"restarts": self.restarts, "nodes": nodes}

    def page(self, picture: str) -> str:
        """`picture` is the plan's SVG, or empty."""
        timed = [(n, n.started, n.seconds or 0) for n in self.nodes if n.started is not None]
        first = min((start for _, start, _ in timed), default=0)
        span = max((start + took - first for _, start, took in timed), default=0) or 1
        bars = {
            n.name: (100 * (start - first) / span, 100 * took / span) for n, start, took in timed
        }
        environment = load_templates(autoescape=True)
        environment.filters |= {"seconds": seconds, "size": size, "printable": printable}
        template = environment.get_template("report.html.j2")
        return template.render(report=self, bars=bars, span=span, picture=Markup(picture))

    def viz_events(self, nodes: Mapping[str, Node]) -> Iterator[dict[str, object]]:
        """Kedro-Viz names a node by a hash of its text, so this needs the project's own nodes."""
        times = [n.started + took for n in self.nodes if n.started for took in (0, n.seconds or 0)]
        first, last = (_stamp(pick(times, default=0)) for pick in (min, max))
        yield {"event": "before_pipeline_run", "timestamp": first}
        for node in (node for node in self.nodes if node.name in nodes):
            own = {"node": node.name, "node_id": _viz_id(str(nodes[node.name]))}
            for verb, uses in (("loaded", node.inputs), ("saved", node.outputs)):
                for name, use in uses.items():
                    data = {
                        "dataset": name,
                        "node_id": _viz_id(base_name(name)),
                        "size": use.bytes or 0,
                    }
                    yield {"event": f"after_dataset_{verb}", "status": "Available", **data}
            if node.state in DONE:
                yield {
                    "event": "after_node_run",
                    "duration": node.seconds or 0,
                    "status": "success",
                    **own,
                }
            elif node.state in ("failed", "interrupted"):
                said = (line for line in node.error if not line.startswith(" "))
                error = {
                    "error": next(said, "It was interrupted."),
                    "traceback": "\n".join(node.error),
                }
                yield {"event": "on_node_error", "timestamp": last, **error, **own}
        if self.state == "failed":
            yield {"event": "on_pipeline_error", "timestamp": last, "error": "The run failed."}
        elif self.state == "success":
            yield {"event": "after_pipeline_run", "timestamp": last}


def seconds(amount: float | None) -> str:
    return "" if amount is None else f"{amount:.1f} s"


def size(amount: int | None) -> str:
    return "" if amount is None else decimal(amount)


def _total(uses: Mapping[str, DatasetUse]) -> int | None:
    known = [use.bytes for use in uses.values() if use.bytes is not None]
    return sum(known) if known else None


def _viz_id(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()[:8]


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, timezone.utc).isoformat()
