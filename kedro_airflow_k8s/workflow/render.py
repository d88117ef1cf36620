"""Writes a Workflow as a DAG file: the Workflow itself, then the code that builds the DAG."""

from dataclasses import dataclass, replace

from kedro_airflow_k8s.contract.hashes import digest
from kedro_airflow_k8s.contract.header import FIRST_LINE, Header
from kedro_airflow_k8s.contract.workflow import Workflow
from kedro_airflow_k8s.files.templates import load_templates
from kedro_airflow_k8s.workflow.literals import literal
from kedro_airflow_k8s.workflow.support_code import support_code


@dataclass(frozen=True)
class DagText:
    header: Header
    source: str
    support: str
    """The end of `source`: all that follows the Workflow."""


def render(workflow: Workflow) -> DagText:
    templates, records, project = load_templates(), {Workflow.__name__}, workflow.project
    fields = {k: literal(value, 8, len(k) + 1, records) for k, value in workflow.given().items()}
    classes = {task.operator for task in workflow.tasks.values()}
    classes |= {feature.extension for feature in workflow.features}
    code = support_code([*records, *classes, "require_versions", "build_dag"])
    support = templates.get_template("support.py.j2").render(**code, classes=sorted(classes))
    without_code = {"dag": workflow.dag.without_commit(), "project": replace(project, code=None)}
    plan = fields | {key: literal(value) for key, value in without_code.items()}
    own_code = project.code and (project.code.archive[:12] or digest(project.code.given(), 12))
    parts = (digest([plan, support], 16), own_code or "", digest(workflow.dag.commit, 4))
    header = Header(
        dag_id=workflow.dag.dag_id,
        pipeline=project.pipeline,
        hash=".".join(parts),
        scheduled=bool(workflow.dag.schedule),
        pools=dict(workflow.pools),
    )
    own = templates.get_template("dag.py.j2").render(
        first_line=FIRST_LINE, header=header, fields=fields
    )
    return DagText(header, own + support, support)
