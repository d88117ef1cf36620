"""Makes the operators that a project's own Spark factory wrote, and tells them about their run."""

import linecache
import re
from collections.abc import Callable
from functools import cached_property
from types import CodeType
from typing import Any

from kedro_airflow_k8s.contract.features import Factory
from kedro_airflow_k8s.contract.names import CONF_STORE, TASK_ARGUMENT
from kedro_airflow_k8s.operators.compat import DAG, AirflowFailException, BaseOperator, Context
from kedro_airflow_k8s.operators.project import Extension, KedroProject
from kedro_airflow_k8s.operators.this_run import run_conf

# Where the operators of Spark's services take a job's file, and where its arguments.
ARGUMENTS_OF = {
    "application": "application_args",
    "entryPoint": "entryPointArguments",
    "file": "args",
    "mainApplicationFile": "arguments",
    "main_python_file_uri": "args",
    "python_file": "parameters",
}


class FactoryScope(Extension[Factory]):
    """Runs the factory's source in a namespace of its own, so that no name can clash with ours."""

    @cached_property
    def names(self) -> dict[str, object]:
        names = dict(globals())
        exec(compiled(self.settings.imports, "imports", "exec"), names)
        return names


def compiled(source: str, name: str, mode: str) -> CodeType:
    """Compile the source so that tracebacks and `inspect` find it, as virtualenv operators need."""
    file = f"<{__name__} factory {name}>"
    linecache.cache[file] = (len(source), None, f"{source}\n".splitlines(keepends=True), file)
    return compile(source, file, mode)


def factory_operator(
    task_id: str, dag: DAG, project: KedroProject, source: str, file: str = "", **_: object
) -> BaseOperator:
    """Make the operator that `source` describes. It may have another id than `task_id`."""
    names = project.extension(FactoryScope).names
    names["dag"] = dag
    operator = eval(compiled(source, task_id, "eval"), names)
    if not isinstance(operator, BaseOperator):
        return operator
    kind = type(operator)

    # Airflow has no hook by which a task can succeed without executing, so this takes a subclass.
    class Subclass(kind):  # type: ignore[misc, valid-type]
        def execute(self, context: Context, **kwargs: object) -> object:
            if not project.has_work(task_id, context):
                return None
            if file:
                tell_job(self, project, task_id, file, context)
            return super().execute(context=context, **kwargs)

        def post_execute(self, context: Context, result: object = None) -> None:
            super().post_execute(context, result)
            project.finished(task_id, context)

    Subclass.__name__, Subclass.__module__ = kind.__name__, kind.__module__
    operator.__class__ = Subclass
    return operator


def tell_job(
    operator: BaseOperator, project: KedroProject, task_id: str, file: str, context: Context
) -> None:
    """Pass the job its argument. If it takes none, fail when it would miss values of the run."""
    if not pass_argument(operator, file, project.job_argument(task_id, context)):
        remedy = f"Have the factory give the job the argument {TASK_ARGUMENT}."
        store = run_conf(context).get(CONF_STORE)
        if store or project.has_secrets(task_id, context) or project.params(context):
            raise AirflowFailException(f"The job would miss the run's parameters. {remedy}")
        operator.log.warning("The job cannot be told which run it belongs to. %s", remedy)


def pass_argument(operator: BaseOperator, file: str, argument: str) -> bool:
    """Put `argument` where the factory asked for it, or else after the job's file."""

    def at_the_mark(value: object) -> object:
        return value.replace(TASK_ARGUMENT, argument) if isinstance(value, str) else value

    def after_the_file(value: object) -> object:
        if isinstance(value, dict):
            keys = [key for key in ARGUMENTS_OF if isinstance(value.get(key), str)]
            return value | {ARGUMENTS_OF[key]: [argument] for key in keys if value[key] == file}
        if isinstance(value, list) and len(value) > 1 and value[-1] == file:
            return [*value, argument]
        if isinstance(value, str):
            command = rf"((spark-submit|python3?)\s(.|\\\n)*{re.escape(file)}['\"]?)(?=\s*$)"
            return re.sub(command, rf"\1 {argument}", value, flags=re.MULTILINE)
        return value

    plain = (str, list, dict, type(None))
    fields = {k: v for k, v in vars(operator).items() if k[0] != "_" and isinstance(v, plain)}
    for edit in (at_the_mark, after_the_file):
        changed = {k: v for k, v in edited(fields, edit).items() if v != fields.get(k)}
        if changed:
            vars(operator).update(changed)
            return True
    return False


def edited(value: Any, edit: Callable[[object], object]) -> Any:
    if type(value) is dict:
        value = {key: edited(item, edit) for key, item in value.items()}
    elif type(value) is list:
        value = [edited(item, edit) for item in value]
    return edit(value)
