"""What the new files must know about the project."""

import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from kedro_airflow_k8s.config.scheduling import MACROS
from kedro_airflow_k8s.planning.classify import spark_reason
from kedro_airflow_k8s.planning.ids import slug
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.project.requirements import pyproject


@dataclass(frozen=True)
class Survey:
    name: str
    """Legal as an image's name and as a DAG's id."""
    uses_spark: bool
    spark_paths: list[str]
    """Those of the Spark datasets."""
    spark_hooks: list[str]
    """Hooks that start Spark in every session."""
    installs: list[str]
    """Arguments of `pip install` that bring in the project's dependencies."""
    lists_dependencies: bool
    """pyproject.toml lists dependencies that can be installed without the project's files."""
    macro_params: list[str]
    """The run parameters that the configuration needs, and that are named like Airflow's macros."""
    other_params: list[str]
    """The others that it needs, which no schedule would supply."""

    @property
    def image(self) -> str:
        return f"{self.name}:1"


def survey(project: Project) -> Survey:
    """Gather the facts from every pipeline, since one image serves them all."""
    snapshots = [project.snapshot(name) for name, each in project.pipelines.items() if each.nodes]
    graphs = [snapshot.graph for snapshot in snapshots]
    hooks = sorted({name for s in snapshots for name, starts in s.hooks.items() if starts})
    required = project.required_parameters()
    return Survey(
        name=slug(project.metadata.package_name)[:60].strip("-") or "kedro",
        uses_spark=bool(hooks)
        or any(spark_reason(node, graph.datasets) for graph in graphs for node in graph.nodes),
        spark_paths=[d.path for g in graphs for d in g.datasets.values() if d.spark and d.path],
        spark_hooks=hooks,
        installs=_installs(project),
        lists_dependencies=_lists_dependencies(project),
        macro_params=[name for name in required if name in MACROS],
        other_params=[name for name in required if name not in MACROS],
    )


def _installs(project: Project) -> list[str]:
    """Kedro's starters list dependencies in both files, and people keep up either one."""
    found = ["-r requirements.txt"] if (project.path / "requirements.txt").is_file() else []
    text = (project.path / "pyproject.toml").read_text(encoding="utf-8")
    if re.search(r"^\[(project|tool\.poetry)\]", text, re.MULTILINE):
        found.append("--editable .")
    return found


def _lists_dependencies(project: Project) -> bool:
    table = pyproject(project).get("project", {})
    listed, own = table.get("dependencies", []), canonicalize_name(table.get("name", ""))
    names = (canonicalize_name(re.split(r"[^\w.-]", each.strip())[0]) for each in listed)
    return bool(listed) and own not in names and not any("@" in each for each in listed)
