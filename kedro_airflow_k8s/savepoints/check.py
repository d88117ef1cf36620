"""The first task of a run with savepoints. It opens a Kedro session, and decides what runs."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline

from kedro_airflow_k8s.contract.names import base_name
from kedro_airflow_k8s.contract.payload import CheckSpec
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.files.inspection import file_checksum
from kedro_airflow_k8s.kedro_api.datasets import DatasetSpec, describe_in_catalog
from kedro_airflow_k8s.kedro_api.sessions import run_session
from kedro_airflow_k8s.runtime.events import TaskEvents
from kedro_airflow_k8s.runtime.origins import Origins, leading_to
from kedro_airflow_k8s.runtime.session import open_session
from kedro_airflow_k8s.runtime.task_context import TaskContext, store_url
from kedro_airflow_k8s.runtime.task_datasets import recorded
from kedro_airflow_k8s.runtime.task_files import TaskFiles
from kedro_airflow_k8s.savepoints.configuration import without_secrets
from kedro_airflow_k8s.savepoints.context import SavepointContext
from kedro_airflow_k8s.savepoints.digests import Fingerprint, Ingredients, digest
from kedro_airflow_k8s.savepoints.fingerprints import with_upstream_nodes
from kedro_airflow_k8s.savepoints.restoring import Restorer
from kedro_airflow_k8s.savepoints.run_records import NodeToRun
from kedro_airflow_k8s.savepoints.search import History, Work, find_work


def run_check(task: TaskContext, check: CheckSpec, events: TaskEvents) -> list[str]:
    """Decide what runs, or with `surveys` only fingerprint. Returns the tasks that have no work."""
    context = SavepointContext(task)
    if check.surveys:
        _survey_this_image(context, check)
        return []
    busy: list[str] = []
    _in_a_session(context, lambda: busy.extend(_decide(context, check, events)))
    try:
        Path(check.verdict).write_text(check.verdict_for(busy))
    except OSError as error:
        raise PluginError(f"The check cannot say which tasks have work: {error}.") from None
    return [name for name in check.checks if name not in busy]


def _survey_this_image(context: SavepointContext, check: CheckSpec) -> None:
    """Fingerprint this image's nodes. If that fails they run, and report their own errors."""
    image, tasks = check.surveys, check.checks.values()
    nodes = {node for task in tasks if task.image == image for node in task.nodes}

    def survey() -> None:
        found = context.fingerprinter.survey(context.registry.whole, nodes)
        context.records.write_survey(image, found)

    try:
        _in_a_session(context, survey)
    except Exception as error:
        reason = f"it cannot be fingerprinted in its image {image} ({type(error).__name__})"
        context.records.write_survey(image, dict.fromkeys(nodes, Fingerprint(refusal=reason)))


class _Stop(Exception):
    """Ends the session before the project's `before_pipeline_run` hooks take it for a real run."""


def _in_a_session(own: SavepointContext, action: Callable[[], None]) -> None:
    """Call `action` once the project's hooks have set up the catalog and the pipeline."""

    class Hooks:
        @hook_impl
        def after_context_created(self, context: KedroContext) -> None:
            own.config_loader = context.config_loader

        @hook_impl(tryfirst=True)
        def before_pipeline_run(self, catalog: DataCatalog) -> None:
            own.catalog = catalog
            action()
            raise _Stop

    with ExitStack() as stack, suppress(_Stop):
        # A hook may ask for a JVM, which the check does not need.
        for builder in ("sql.SparkSession.Builder", "SparkContext"):
            # The image may lack pyspark, or have only Spark Connect's client.
            with suppress(ImportError, AttributeError):
                stack.enter_context(mock.patch(f"pyspark.{builder}.getOrCreate"))
        session = open_session(own.task, [Hooks()])
        stack.enter_context(session)
        try:
            tags, versions = own.payload.project.tags, own.payload.run.load_versions
            run_session(session, own.registry.names, [], tags, load_versions=versions)
        except ValueError:
            own.registry.refuse_missing_nodes([])
            raise


def _decide(context: SavepointContext, check: CheckSpec, events: TaskEvents) -> list[str]:
    """Write each task's nodes to run into the run's store. Returns the tasks that have any."""
    run, tasks = context.payload.run, check.checks
    planned = [node for task in tasks.values() for node in task.nodes]
    context.registry.refuse_missing_nodes(planned)
    context.registry.refuse_unplanned_nodes()
    pipeline = context.registry.whole.only_nodes(*planned)
    origins = leading_to(pipeline, run.to_outputs)
    context.records.forget_decisions()
    if run.code:
        context.records.write_code(run.code)
    files, versions = TaskFiles(context.task), dict[str, str]()
    if run.cache:
        if pinned := {*map(base_name, run.load_versions)} & {
            *map(base_name, pipeline.all_outputs())
        }:
            raise PluginError(
                f"The run both writes {some(pinned)} and loads an earlier version, so savepoints "
                "would take one for the other. Run it with --no-cache."
            )
        fingerprints = with_upstream_nodes(origins, _survey(context, check, pipeline, origins))
        work, versions = _find_and_restore(context, origins, fingerprints, files)
        for node in origins:
            miss = work.misses.get(node)
            print(f"Savepoint hit: {node}" if miss is None else f"Savepoint miss: {node}: {miss}")
        _record_hits(context, check, work, versions, events)
    else:
        fingerprints = dict.fromkeys(origins, Fingerprint())
        work = Work(misses=dict.fromkeys(origins, "savepoints are off"))
    events.emit("not_needed", nodes=[node for node in planned if node not in origins])
    busy = []
    for task_id, task in tasks.items():
        to_run = {
            node: NodeToRun(
                origins[node],
                [name for name, (producer, _) in origins[node].items() if producer in work.hits],
                fingerprints[node].value,
                fingerprints[node].ingredients,
                elsewhere=bool(task.image) or task.remote,
            )
            for node in task.nodes
            if node in work.misses
        }
        if to_run:
            context.records.write_nodes_to_run(task_id, to_run)
            busy.append(task_id)
    files.deliver(versions, idle=None if run.local else tasks.keys() - busy)
    nodes = f"{len(work.misses)} of {len(origins)} nodes"
    print(f"{nodes} to run, in {len(busy)} of {len(tasks)} tasks")
    return busy


def _record_hits(
    context: SavepointContext,
    check: CheckSpec,
    work: Work,
    versions: Mapping[str, str],
    events: TaskEvents,
) -> None:
    owners = {node: name for name, task in check.checks.items() for node in task.nodes}
    for node in (node for node in context.registry.whole.nodes if node.name in work.hits):
        specs = (describe_in_catalog(context.catalog, n, context.project) for n in node.outputs)
        outputs = {
            each.name: recorded(each, versions.get(base_name(each.name)), context.project)
            for each in specs
        }
        events.emit(
            "node_end", node=node.name, outcome="cached", owner=owners[node.name], outputs=outputs
        )


def _survey(
    context: SavepointContext, check: CheckSpec, pipeline: Pipeline, nodes: Collection[str]
) -> dict[str, Fingerprint]:
    """Each node's own ingredients, from the image that will run it, with what the DAG adds."""
    tasks = check.checks.values()
    here = {node for task in tasks if not task.image for node in task.nodes}
    surveyed = context.fingerprinter.survey(pipeline, here.intersection(nodes))
    for image in {task.image for task in tasks if task.image}:
        surveyed |= context.records.survey(image)
    variables = _variables(context, set(check.check_variables))
    archive = _archive(context, check.packed)
    for task in tasks:
        extras = variables | task.ingredients | (archive if task.remote else {})
        for node in task.nodes:
            own = surveyed.get(node, Fingerprint(refusal="its image lacks it"))
            refusal = task.refusals.get(node)
            surveyed[node] = Fingerprint(refusal=refusal) if refusal else own.plus(extras)
    return surveyed


def _variables(context: SavepointContext, names: set[str]) -> Ingredients:
    """Digests of the values of `env_vars`, except those that credentials read with `oc.env`."""
    conf = context.project / str(getattr(context.config_loader, "conf_source", "conf"))
    for file in conf.glob("**/*credentials*.y*ml") if names else ():
        names -= set(re.findall(r"oc\.env:\s*(\w+)", file.read_text("utf-8")))
    return {f"environment variable {n}": digest(without_secrets(os.getenv(n))) for n in names}


def _archive(context: SavepointContext, packed: Mapping[str, str]) -> Ingredients:
    """An ingredient for the code sent to a Spark cluster, if it differs from the image's code."""
    for name, expected in packed.items():
        file = context.project / name
        if not file.is_file() or file_checksum(file) != f"sha256:{expected}":
            return {"the Spark cluster's code, which is not the image's,": digest(packed)}
    return {}


def _find_and_restore(
    context: SavepointContext,
    origins: dict[str, Origins],
    found: dict[str, Fingerprint],
    files: TaskFiles,
) -> tuple[Work, dict[str, str]]:
    """Returns the work, and the version of each restored dataset that has one."""
    try:
        history = History(context, found)
    except PluginError:
        raise
    except Exception as error:
        reason = f"the savepoints cannot be read ({type(error).__name__}: {error})"
        return Work(misses=dict.fromkeys(origins, reason)), {}
    with ExitStack() as cleanup:
        restorer = Restorer(context, cleanup)
        work = find_work(origins, _wanted(context, origins), history, restorer.obtain)
        names = sorted(name for _, name in work.needed)
        restored = [describe_in_catalog(context.catalog, name, context.project) for name in names]
        read = {name for _, name in work.read}
        files.watch(
            restored, {d.name for d in restored if d.name in read and _must_send(context, d)}
        )
        versions = restorer.move_in((work.hits[node], name) for node, name in sorted(work.needed))
    for node in {node for node, _ in work.needed}:
        context.records.write_used_savepoint(work.hits[node])
    try:
        context.savepoints.note_use(work.hits.values())
    except OSError as error:
        print(f"Savepoints cannot be marked as used, so pruning may take them: {error}")
    return work, {base_name(name): version for name, version in versions.items() if version}


def _must_send(context: SavepointContext, restored: DatasetSpec) -> bool:
    """Whether a reader's pod may lack the files. Without `storage.url`, all mount the volume."""
    if context.payload.run.local or (restored.place == "data" and not store_url(context.payload)):
        return False
    return context.is_restorable(context.fingerprinter.dataset(restored.name))


def _wanted(context: SavepointContext, nodes: Collection[str]) -> set[tuple[str, str]]:
    """The outputs in files that the run must leave behind, as pairs of node and dataset."""
    chosen = {base_name(name) for name in context.payload.run.to_outputs}
    written = ((n.name, name) for n in context.registry.whole.nodes for name in n.outputs)
    wanted = ((node, name) for node, name in written if not chosen or base_name(name) in chosen)
    return {(n, name) for n, name in wanted if n in nodes and context.fingerprinter.roots([name])}
