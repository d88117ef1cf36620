"""Tells a task about its run: the payload, with the Kedro parameters, and the environment."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from jinja2 import Environment

from kedro_airflow_k8s.contract.dates import Dates
from kedro_airflow_k8s.contract.hashes import digest, store_folder
from kedro_airflow_k8s.contract.names import (
    CONF_CODE,
    CONF_PARAMS,
    CONF_PREFIX,
    CONF_STORE,
    CONF_TO_OUTPUTS,
    DELETE_CLUSTER,
    JOB_COMMIT,
    JOB_ENVIRONMENT,
    JOB_PAYLOAD,
)
from kedro_airflow_k8s.contract.parameters import merge_params
from kedro_airflow_k8s.contract.payload import Payload, RunSpec
from kedro_airflow_k8s.contract.pods import Manifest
from kedro_airflow_k8s.contract.workflow import AnyFeature, KedroTask, Workflow
from kedro_airflow_k8s.operators.compat import (
    AirflowFailException,
    BaseOperator,
    Context,
    mask_secret,
)
from kedro_airflow_k8s.operators.completion import basis_of, note_finished, require_finished
from kedro_airflow_k8s.operators.dag_version import require_uploaded_version
from kedro_airflow_k8s.operators.dates import dates_in_conf, with_dates
from kedro_airflow_k8s.operators.this_run import job_conf, load_versions, run_conf, variable

AnyExtension = TypeVar("AnyExtension")


class Extension(Generic[AnyFeature]):
    """Applies one of the Workflow's features to the DAG and its tasks."""

    project: "KedroProject"

    def __init__(self, settings: AnyFeature) -> None:
        self.settings = settings

    def edit_dag(self, arguments: dict[str, Any]) -> None:
        """Change the arguments of the DAG."""

    def has_work(self, task_id: str, context: Context) -> bool:
        return True

    def needs_check(self, context: Context) -> bool:
        """Whether the check of savepoints decides what this run's tasks do."""
        return False

    def dates(self, context: Context) -> Dates | None:
        """The dates that the run is for, if they are not Airflow's."""
        return None

    def edit_run(self, run: RunSpec, task_id: str, context: Context) -> RunSpec:
        return run

    def finished(self, task_id: str, context: Context) -> None:
        """The task has succeeded, perhaps with no work."""

    def finish_run(self, context: Context) -> None:
        """All of the run's nodes have succeeded. This may be called twice."""

    def environment(self, context: Context) -> dict[str, str]:
        return {}

    def edit_pod(self, pod: Manifest, operator: BaseOperator, context: Context) -> Manifest:
        return pod

    def before_pod(self, operator: BaseOperator, context: Context) -> None:
        """Create what the task's pod needs."""

    def after_pod(self, owner: Manifest, operator: BaseOperator, context: Context) -> None:
        """Create what belongs to `owner`: the task's pod, or its SparkApplication."""

    def has_credentials(self, task_id: str) -> bool:
        return False

    def credentials(self, task_id: str) -> dict[str, dict[str, object]]:
        return {}


class KedroProject:
    """Builds each task's payload and environment at run time, to keep them out of the database."""

    def __init__(
        self, workflow: Workflow, extensions: Sequence[Extension[Any]], content_hash: str
    ) -> None:
        self.content_hash = content_hash
        self.workflow = workflow
        self.extensions = extensions
        self.bases: dict[str, str] = {}
        for extension in extensions:
            extension.project = self

    def __deepcopy__(self, memo: object) -> "KedroProject":
        return self  # Airflow copies operators, which can all go on sharing this

    def extension(self, kind: type[AnyExtension]) -> AnyExtension:
        return next(each for each in self.extensions if isinstance(each, kind))

    def has_work(self, task_id: str, context: Context) -> bool:
        if task_id != DELETE_CLUSTER:
            require_uploaded_version(self.content_hash, context)
        if isinstance(self.workflow.tasks.get(task_id), KedroTask):
            is_checked = self.is_checked(context)
            self.bases[task_id] = basis_of(self.workflow, task_id, is_checked, context)
        return all(extension.has_work(task_id, context) for extension in self.extensions)

    def is_checked(self, context: Context) -> bool:
        return any(each.needs_check(context) for each in self.extensions)

    def finished(self, task_id: str, context: Context) -> None:
        """Call it when a task has succeeded, also with no work."""
        if isinstance(self.workflow.tasks.get(task_id), KedroTask):
            note_finished(self.workflow, task_id, context)
        for extension in self.extensions:
            extension.finished(task_id, context)

    def finish_run(self, context: Context) -> None:
        """Fail unless every node has run, and then tidy up."""
        tasks = self.workflow.tasks.items()
        fused = (task_id for task_id, t in tasks if isinstance(t, KedroTask) and t.fused)
        require_finished(self.workflow, fused, context)
        for extension in self.extensions:
            extension.finish_run(context)

    def prepare_pod(self, operator: BaseOperator, context: Context) -> bool:
        """Create what the operator's pod needs. Returns false instead if the task has no work."""
        has_work = self.has_work(operator.task_id, context)
        for extension in self.extensions if has_work else ():
            extension.before_pod(operator, context)
        return has_work

    def pod_created(self, owner: Manifest, operator: BaseOperator, context: Context) -> None:
        for extension in self.extensions:
            extension.after_pod(owner, operator, context)

    def has_secrets(self, task_id: str, context: Context) -> bool:
        variables = self.workflow.parameters.variables_params or self.environment(context)
        return bool(variables) or self.has_credentials(task_id)

    def has_credentials(self, task_id: str) -> bool:
        return any(extension.has_credentials(task_id) for extension in self.extensions)

    def job_argument(self, task_id: str, context: Context) -> str:
        """The payload and environment of a Spark job, as one word that no shell alters."""
        own = self.payload(task_id, context)
        given = {k: v for each in self.extensions for k, v in each.credentials(task_id).items()}
        payload = json.loads(replace(own, run=replace(own.run, credentials=given)).encode())
        text = json.dumps({JOB_PAYLOAD: payload, JOB_ENVIRONMENT: self.environment(context)})
        argument = base64.urlsafe_b64encode(zlib.compress(text.encode())).decode()
        if given:
            mask_secret(argument)
        return argument

    def payload(self, task_id: str, context: Context) -> Payload:
        dag_id, conf = context["dag"].dag_id, run_conf(context)
        run = RunSpec(
            dag=store_folder(dag_id),
            key=store_folder(context["run_id"], dag_id),
            params=self.params(context),
            store=conf.get(CONF_STORE) or None,
            to_outputs=conf.get(CONF_TO_OUTPUTS) or [],
            load_versions=load_versions(conf),
            basis=self.bases.get(task_id, ""),
        )
        run = self.with_code(run, context)
        for extension in self.extensions:
            run = extension.edit_run(run, task_id, context)
        return Payload(self.workflow.project, self.workflow.spec_of(task_id), run)

    def with_code(self, run: RunSpec, context: Context) -> RunSpec:
        """Add the commit, and what decides which shipped code the run uses."""
        conf, code = run_conf(context), self.workflow.project.code
        ships, chosen = bool(code and code.archive), conf.get(CONF_CODE)
        if chosen is None:
            start = digest(str(getattr(context.get("dag_run"), "start_date", "")), 12)
            return replace(run, commit=self.workflow.dag.commit, start=start if ships else "")
        if not ships:
            raise AirflowFailException(
                f"The run's conf has {CONF_CODE}, but this DAG runs its image's code. Set "
                "`code.ship` and deploy it again, or start a run without that key."
            )
        if not (isinstance(chosen, str) and re.fullmatch("[0-9a-f]{64}", chosen)):
            raise AirflowFailException(
                f"In the run's conf, {CONF_CODE} must be the SHA-256 of an archive that was "
                "uploaded for this DAG: 64 hexadecimal digits."
            )
        return replace(run, code=chosen, commit=str(job_conf(context).get(JOB_COMMIT, "")))

    def dates(self, context: Context) -> Dates | None:
        """The dates that the run's conf or an asset event has given it, if any."""
        from_events = (dates for each in self.extensions if (dates := each.dates(context)))
        return dates_in_conf(context) or next(from_events, None)

    def macros(self, context: Context, dates: Dates | None) -> dict[str, str]:
        dated, texts = with_dates(context, dates), self.workflow.parameters.macro_params
        return {k: str(context["task"].render_template(text, dated)) for k, text in texts.items()}

    def render(self, text: str, context: Context, jinja: Environment | None = None) -> str:
        """Render with Airflow's Jinja, and the run's dates."""
        dated = with_dates(context, self.dates(context))
        return str(context["task"].render_template(text, dated, jinja))

    def params(self, context: Context) -> dict[str, Any]:
        """The run's Kedro parameters: macros, then Variables, then its conf. Later ones win."""
        conf, wanted = run_conf(context), self.workflow.parameters
        if not isinstance(conf.get(CONF_PARAMS) or {}, dict):
            raise AirflowFailException(f"In the run's conf, {CONF_PARAMS} must be a JSON object.")
        exposed = wanted.exposed_params
        params: dict[str, Any] = {}
        for overrides in (
            self.macros(context, self.dates(context)) if wanted.macro_params else {},
            {name: variable(name) for name in wanted.variables_params},
            {
                key: value
                for key, value in conf.items()
                # A field left empty in the trigger form keeps the image's value.
                if (value is not None if key in exposed else not key.startswith(CONF_PREFIX))
            },
            conf.get(CONF_PARAMS) or {},
        ):
            merge_params(params, overrides)
        return params

    def environment(self, context: Context) -> dict[str, str]:
        values = {name: variable(name) for name in self.workflow.parameters.env_vars}
        for extension in self.extensions:
            values |= extension.environment(context)
        return values
