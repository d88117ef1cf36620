"""Tells an operator that a project's factory wrote about its run, just before it executes."""

import re
from collections.abc import Callable
from typing import Any

from airflow.providers.common.compat.sdk import AirflowFailException

from kedro_airflow_k8s.dag.embedded.run import KedroProject, run_conf
from kedro_airflow_k8s.dag.embedded.spark_order import spark_order

TASK_ARGUMENT = "KEDRO_TASK_ARGUMENT"
# Where the operators of Spark's services take a job's file, and where its arguments.
ARGUMENTS_OF = {
    "application": "application_args",
    "entryPoint": "entryPointArguments",
    "file": "args",
    "mainApplicationFile": "arguments",
    "main_python_file_uri": "args",
    "python_file": "parameters",
}


def when_there_is_work(
    operator: Any, project: KedroProject, task_id: str, prepare: Callable[[Any], None] | None = None
) -> Any:
    """`task_id` is the plan's name for the task. The factory may have chosen another."""

    def execute(context: Any, **kwargs: Any) -> Any:
        if not project.has_work(task_id, context):
            return None
        if prepare:
            prepare(context)
        # Airflow executes a copy of the operator, whose templates it has rendered.
        return type(operator).execute(context["task"], context=context, **kwargs)

    operator.execute = execute
    return operator


def with_kedro_task(operator: Any, project: KedroProject, spec: dict[str, Any], file: str) -> Any:
    def prepare(context: Any) -> None:
        task = context["task"]
        order, secret = spark_order(project, task, spec, context)
        if not pass_order(task, file, order):
            remedy = f"Have the factory give the job the argument {TASK_ARGUMENT}."
            if secret or project.params(task, context) or run_conf(context).get("kedro_store"):
                raise AirflowFailException(f"The job would miss the run's parameters. {remedy}")
            task.log.warning("The job cannot be told which run it belongs to. %s", remedy)

    return when_there_is_work(operator, project, spec["id"], prepare)


def pass_order(operator: Any, file: str, order: str) -> bool:
    """Put `order` where the factory asked for it, or else after the job's file."""

    def at_the_mark(value: Any) -> Any:
        return value.replace(TASK_ARGUMENT, order) if isinstance(value, str) else value

    def after_the_file(value: Any) -> Any:
        if isinstance(value, dict):
            keys = [key for key in ARGUMENTS_OF if isinstance(value.get(key), str)]
            return value | {ARGUMENTS_OF[key]: [order] for key in keys if value[key] == file}
        if isinstance(value, list) and len(value) > 1 and value[-1] == file:
            return [*value, order]
        if isinstance(value, str):
            command = rf"((spark-submit|python3?)\s(.|\\\n)*{re.escape(file)}['\"]?)(?=\s*$)"
            return re.sub(command, rf"\1 {order}", value, flags=re.MULTILINE)
        return value

    plain = (str, list, dict, type(None))
    fields = {k: v for k, v in vars(operator).items() if k[0] != "_" and isinstance(v, plain)}
    for edit in (at_the_mark, after_the_file):
        changed = {k: v for k, v in edited(fields, edit).items() if v != fields.get(k)}
        if changed:
            vars(operator).update(changed)
            return True
    return False


def edited(value: Any, edit: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        value = {key: edited(item, edit) for key, item in value.items()}
    elif type(value) is list:
        value = [edited(item, edit) for item in value]
    return edit(value)
