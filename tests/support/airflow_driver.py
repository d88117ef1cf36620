"""Runs in Airflow's environment: `ACTION ANSWER_FILE`, with a JSON request on standard input."""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import airflow
import pendulum

AIRFLOW_3 = airflow.__version__.startswith("3")
AIRFLOW_3_0 = airflow.__version__.startswith("3.0.")
if AIRFLOW_3_0:
    from airflow.models.dagbag import DagBag
    from airflow.sdk.definitions import dag as dag_module
    from airflow.serialization.serialized_objects import SerializedDAG as Serialization

    CREATE_RUN = "airflow.models.dag._get_or_create_dagrun"
elif AIRFLOW_3:
    from airflow.dag_processing.dagbag import DagBag
    from airflow.sdk.definitions import dag as dag_module
    from airflow.serialization.serialized_objects import DagSerialization as Serialization

    CREATE_RUN = "airflow.models.dagrun.get_or_create_dagrun"
else:
    from airflow.models import dag as dag_module
    from airflow.models.dagbag import DagBag
    from airflow.serialization.serialized_objects import SerializedDAG as Serialization

    CREATE_RUN = "airflow.models.dag._get_or_create_dagrun"


def load(files, conf, run_id):
    answer = {"errors": {}, "warnings": {}, "dags": {}}
    for file in files:
        bag = DagBag(file, safe_mode=True, collect_dags=False)
        dags = bag.process_file(file)
        for error in bag.import_errors.values():
            answer["errors"][Path(file).name] = error
        # Airflow's own modules warn too, on the first import; only the DAG's lines count.
        if own := [w for ws in bag.captured_warnings.values() for w in ws if w.startswith(file)]:
            answer["warnings"][Path(file).name] = own
        for dag in dags:
            answer["dags"][dag.dag_id] = describe_dag(dag, conf, run_id)
    return answer


def describe_dag(dag, conf, run_id):
    return {
        "dag_id": dag.dag_id,
        "tags": sorted(dag.tags),
        "params": dag.params.dump(),
        # What the scheduler stores: the schedule, time zone, doc_md and all other settings.
        "serialized": Serialization.to_dict(dag)["dag"],
        "edges": sorted([t.task_id, down] for t in dag.tasks for down in t.downstream_task_ids),
        "tasks": {t.task_id: describe_task(t, context_of(t, conf, run_id)) for t in dag.tasks},
    }


def describe_task(task, context):
    """`rendered` is the Rendered tab. `pod` is a pod's or SparkApplication's manifest, or None."""
    task.render_template_fields(context)
    plain = (str, int, float, bool, list, tuple, dict, type(None))
    fields = {k: v for k, v in vars(task).items() if k[0] != "_" and isinstance(v, plain)}
    shown = {name: getattr(task, name) for name in task.template_fields}
    # The template fields of a task that starts a run are Airflow's, and differ by its release.
    has_our_fields = hasattr(task, "project") and not hasattr(task, "trigger_dag_id")
    return {
        "rendered": json.loads(json.dumps(shown, default=lambda each: each.to_dict()))
        if has_our_fields
        else None,
        "assets": [[each.uri for each in side] for side in (task.inlets, task.outlets)],
        "group": task.task_group.group_id,
        "class": type(task).__name__,
        "upstream": sorted(task.upstream_task_ids),
        "downstream": sorted(task.downstream_task_ids),
        "trigger_rule": getattr(task.trigger_rule, "value", task.trigger_rule),
        "attributes": fields,
        "pod": pod_of(task, context) if hasattr(task, "build_pod_request_obj") else None,
    }


def pod_of(task, context):
    from kubernetes.client import ApiClient

    if hasattr(task, "application"):
        return task.application(context)
    # Otherwise the provider would load a kubeconfig, only to label the pod.
    task.hook = SimpleNamespace(is_in_cluster=False)
    return ApiClient().sanitize_for_serialization(task.build_pod_request_obj(context))


class Variables:
    def __init__(self, parse):
        self._parse = parse

    def __getattr__(self, name):
        if (value := self.get(name)) is None:
            raise AttributeError(name)
        return value

    def get(self, name, default=None):
        text = os.environ.get(f"AIRFLOW_VAR_{name.upper()}")
        return default if text is None else self._parse(text)


def context_of(task, conf, run_id):
    """A stand-in for a task's context, which Airflow builds only in a real run."""
    if AIRFLOW_3:
        from airflow.sdk.execution_time import macros
    else:
        from airflow import macros

    when = pendulum.datetime(2024, 1, 2, 3, 4, 5)
    ids = {"dag_id": task.dag_id, "run_id": run_id}
    dates = dict.fromkeys(["logical_date", "data_interval_start", "data_interval_end"], when)
    xcoms = {"xcom_pull": lambda *a, **k: "xcom", "xcom_push": lambda **k: None}
    instance = SimpleNamespace(**ids, **xcoms, task_id=task.task_id, try_number=1, map_index=-1)
    return dates | {
        "dag": task.dag,
        "dag_run": SimpleNamespace(**ids, **dates, conf=conf, start_date=when, run_after=when),
        "ds": "2024-01-02",
        "ds_nodash": "20240102",
        "macros": macros,
        "params": task.dag.params.dump() | conf,
        "run_id": run_id,
        "task": task,
        "task_instance": instance,
        "ti": instance,
        "ts": when.isoformat(),
        "ts_nodash": "20240102T030405",
        "var": {"value": Variables(str), "json": Variables(json.loads)},
    }


def test(file, skip, conf=None, logical_date=None, resume=None, clear=None):
    bag = DagBag(file, collect_dags=False)
    dags = bag.process_file(file)
    assert len(dags) == 1, bag.import_errors
    (dag,) = dags
    if AIRFLOW_3_0:
        from airflow.dag_processing.bundles.manager import DagBundlesManager

        DagBundlesManager().sync_bundles_to_db()
        dag.relative_fileloc = Path(file).name
        bag.sync_to_db("dags-folder", None)
    elif not AIRFLOW_3:
        dag.sync_to_db()
    mock.patch.object(dag_module, "_run_task", marking_its_log(dag_module._run_task)).start()
    if resume:
        # `DAG.test` always makes a new run. Hand it the old one, cleared as the UI would.
        mock.patch(
            CREATE_RUN, lambda dag, session, **_: cleared(dag, resume, clear, session)
        ).start()
    when = pendulum.parse(logical_date) if logical_date else None
    date = {"logical_date": when or (pendulum.now("UTC") if resume else None)}
    run = dag.test(
        run_conf=conf, mark_success_pattern=skip, **date if AIRFLOW_3 else {"execution_date": when}
    )
    instances = run.get_task_instances()
    return {
        "dag_id": dag.dag_id,
        "run_id": run.run_id,
        "state": run.state,
        "states": {ti.task_id: ti.state for ti in instances},
        "tries": {ti.task_id: ti.try_number for ti in instances},
    }


def marking_its_log(run_task):
    def marked(*, ti, **options):
        os.write(1, f"\n<task {ti.task_id}>\n".encode())
        try:
            return run_task(ti=ti, **options)
        finally:
            os.write(1, b"\n</task>\n")

    return marked


def cleared(dag, run_id, task_ids, session):
    from airflow.models.dagrun import DagRun

    (run,) = DagRun.find(dag_id=dag.dag_id, run_id=run_id, session=session)
    dates = {} if AIRFLOW_3 else dict.fromkeys(["start_date", "end_date"], run.execution_date)
    which = dates or {"run_id": run_id}
    dag.clear(task_ids=task_ids, only_failed=not task_ids, session=session, **which)
    run.state = "running"
    run.dag = dag
    session.commit()
    return run


if __name__ == "__main__":
    answer = {"load": load, "test": test}[sys.argv[1]](**json.load(sys.stdin))
    Path(sys.argv[2]).write_text(json.dumps(answer, default=str, skipkeys=True))
