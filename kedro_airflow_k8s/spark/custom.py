"""`custom`: a class of the project's writes the operators, as Python source."""

import ast
import copy
import importlib
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from kedro_airflow_k8s.contract.features import Factory
from kedro_airflow_k8s.contract.names import CREATE_CLUSTER, DELETE_CLUSTER
from kedro_airflow_k8s.contract.providers import KUBERNETES_PROVIDER
from kedro_airflow_k8s.contract.workflow import DagTask, KedroTask
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.spark.outside import OutsideKubernetes
from kedro_airflow_k8s.task_group import link_groups
from kedro_airflow_k8s.template_helper import SparkOperatorFactoryBase
from kedro_airflow_k8s.workflow.part import Inputs, Part

_OPERATOR = "factory_operator"
# The providers under these names have a second part to theirs.
_FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "microsoft")


class CustomBackend(OutsideKubernetes):
    keys_read = None

    def submit(
        self, inputs: Inputs, launchers: Mapping[str, str], init: str, project: Project
    ) -> Part:
        path, plan = self.spark.required("operator_factory"), inputs.plan
        with _factory_errors(path, "cannot be made"):
            module, _, name = path.rpartition(".")
            factory: SparkOperatorFactoryBase = getattr(importlib.import_module(module), name)()
        with _factory_errors(path, "failed in imports_statement"):
            imports = textwrap.dedent(factory.imports_statement or "").strip()
            providers = {n: KUBERNETES_PROVIDER.get(n, "") for n in _imported_providers(imports)}

        def write(method: str, **arguments: object) -> dict[str, object]:
            with _factory_errors(path, f"failed in {method}"):
                common = {"project_name": plan.snapshot.package_name, "config": self.config}
                source = getattr(factory, method)(**common, **arguments)
                if not isinstance(source, str):
                    raise TypeError(
                        f"it returned {type(source).__name__}, not an operator's source"
                    )
                return {"source": ast.unparse(ast.parse(source.strip(), mode="eval"))}

        pipeline = plan.snapshot.pipeline
        linked = link_groups([task.group for task in plan.tasks], project.pipelines[pipeline].nodes)
        groups = {task.id: group for task, group in zip(plan.tasks, linked, strict=True)}
        made: dict[str, DagTask] = {}
        for task in (task for task in inputs.plan.tasks if task.id in launchers):
            file, group = launchers[task.id], groups[task.id]
            job = write(
                "submit_operator", node=group, pipeline=pipeline, main_python_file_path=file
            )
            made[task.id] = KedroTask(
                _OPERATOR, task.upstream, arguments=job | {"file": file}, spec=inputs.specs[task.id]
            )
        given = copy.deepcopy(self.spark.pass_through)
        create = write("create_cluster_operator", init_script_path=init, cluster_config=given)
        made[CREATE_CLUSTER] = DagTask(_OPERATOR, arguments=create)
        made[DELETE_CLUSTER] = DagTask(_OPERATOR, arguments=write("delete_cluster_operator"))
        return Part(made, providers=providers, features=(Factory(imports=imports),))


def _imported_providers(source: str) -> Iterator[str]:
    """The Airflow providers that the source imports, except inside a `try` or an `if`."""
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                parts = f"{getattr(statement, 'module', '')}.{alias.name}".strip(".").split(".")
                if parts[:2] == ["airflow", "providers"] and parts[2:]:
                    yield ".".join(parts[2 : 4 if parts[2] in _FAMILIES else 3])


@contextmanager
def _factory_errors(path: str, what: str) -> Iterator[None]:
    """Report any exception of the project's factory as a mistake in that setting."""
    try:
        yield
    except Exception as error:
        raise PluginError(
            f"run_config.spark.operator_factory: {path} {what}: {type(error).__name__}: {error}. "
            "It must be a SparkOperatorFactoryBase that takes no arguments, and whose methods "
            "each return the source of one operator."
        ) from None
