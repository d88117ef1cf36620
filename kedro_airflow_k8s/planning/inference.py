"""Decides which nodes are Spark nodes although no tag, annotation or dataset of theirs says so."""

from collections.abc import Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.pods import is_device
from kedro_airflow_k8s.contract.names import DEFAULT_PROFILE
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.classify import (
    DEFAULT_TAG,
    SPARK_TAG,
    Inference,
    placement,
    spark_reason,
)
from kedro_airflow_k8s.planning.grouping import group_nodes
from kedro_airflow_k8s.planning.plan import Finding, Plan
from kedro_airflow_k8s.planning.spark_paths import (
    annotated_as_spark,
    in_memory,
    spark_paths,
    still_true,
)
from kedro_airflow_k8s.project.snapshot import Graph, NodeSpec, Snapshot

_POD_SETTINGS = ("volumes", "node_selectors", "tolerations", "affinity", "requests", "limits")
_OVERRULED = f"; the tag {DEFAULT_TAG} overrules this"


def infer_spark(snapshot: Snapshot, settings: RunConfig) -> Inference:
    """What a run saw counts with every back end, and paths only where Spark has a cluster."""
    graph, has_cluster = snapshot.graph, settings.spark.runs_in != "task pod"
    if not (has_cluster or snapshot.seen):
        return Inference()
    seen = still_true(graph, snapshot.seen)
    paths = spark_paths(graph, seen) if has_cluster else {}
    reasons, kept_out = {}, {}
    for node in graph.nodes:
        if DEFAULT_TAG in node.tags or spark_reason(node, graph.datasets):
            continue
        if node.name in seen:
            # A pandas annotation overrules the run. Any other class may hold a frame.
            if values := set(seen[node.name]) - dict(node.frames).keys():
                reasons[node.name] = f"a run saw Spark values in {some(values)}"
        elif node.name in paths:
            start, end = paths[node.name]
            reasons[node.name] = f"it is on an in-memory path from {start} to {end}"
    if reasons and has_cluster:
        kept_out = dict(_needing_a_pod(graph, settings))
    # A node that lies between two Spark nodes may be in their task already.
    for group in group_nodes(graph, settings.grouping_mode, spark_in_pod=False) if kept_out else ():
        for node in group.nodes if group.kind == "pyspark" else ():
            kept_out.pop(node.name, None)
    spark = {name: why + _OVERRULED for name, why in reasons.items() if name not in kept_out}
    declined = {n: f"{why}, but {kept_out[n]}" for n, why in reasons.items() if n in kept_out}
    return Inference(spark, declined, frozenset(kept_out))


def withdrawn(inference: Inference, error: str) -> Inference:
    """No Spark nodes but the declared ones, since with the others the plan has this error."""
    cause = f", but the plan would then fail: {error.removesuffix('.')}"
    given_up = {name: why.removesuffix(_OVERRULED) + cause for name, why in inference.spark.items()}
    return Inference(declined={**inference.declined, **given_up})


def _needing_a_pod(graph: Graph, settings: RunConfig) -> Iterator[tuple[str, str]]:
    """The nodes that must not be moved to Spark's back end, each with why."""
    # These groups hold the nodes that share a task in every mode.
    for group in group_nodes(graph, "none"):
        if group.kind == "default":
            own = {n.name: why for n in group.nodes if (why := _obstacle(n, graph, settings))}
            for node in group.nodes if own else ():
                shared = f"it shares a task with '{next(iter(own))}', which stays in a pod"
                yield node.name, own.get(node.name, shared)


def _obstacle(node: NodeSpec, graph: Graph, settings: RunConfig) -> str | None:
    if DEFAULT_TAG in node.tags:
        return f"it is tagged {DEFAULT_TAG}"
    place, kind = placement(node), settings.spark.type
    profile = settings.profiles[place.profile]
    if devices := list(filter(is_device, {*profile.requests, *profile.limits})):
        return f"its profile asks for {some(devices)}"
    template = settings.kubernetes_pod_templates.get(place.template)
    if (profile.image != settings.profiles[DEFAULT_PROFILE].image) or (
        place.template != DEFAULT_PROFILE and template and template.image
    ):
        return "it has an image of its own, which may lack Spark"
    if settings.spark.runs_in != "outside":
        return None
    if place.template != DEFAULT_PROFILE:
        return f"its pod template does not apply on {kind}"
    if place.profile != DEFAULT_PROFILE:
        own = settings.resources[place.profile]
        if keys := [key for key in _POD_SETTINGS if getattr(own, key)]:
            return f"its profile's `{keys[0]}` does not apply on {kind}"
    for dataset in map(graph.datasets.__getitem__, (*node.inputs, *node.outputs, *node.confirms)):
        if dataset.files_opened or (dataset.checkpoint and dataset.checkpoint.local):
            return f"{kind} cannot see the local file of '{dataset.name}'"
        for name in dataset.credentials:
            if name not in settings.credentials or settings.credentials[name].secret:
                return f"{kind} may lack the credentials '{name}' of '{dataset.name}'"
    return None


def check_plain_readers(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Warn where a task outside Spark is certain to be handed a frame. A guess gives no warning."""
    if settings.spark.runs_in == "task pod":
        return
    graph, declined = plan.snapshot.graph, plan.inference.declined
    seen = still_true(graph, plan.snapshot.seen)
    plain = {n.name for task in plan.tasks if task.kind == "default" for n in task.group.nodes}
    handed = {
        reader.name: name
        for writer, name, reader in in_memory(graph)
        if reader.name in plain and DEFAULT_TAG not in reader.tags and name not in reader.not_spark
        if name in seen.get(reader.name, annotated_as_spark(writer))
    }
    if handed:
        remedy = (
            "`plan` says what keeps it in a pod"
            if handed.keys() <= declined.keys()
            else f"To move such a node, annotate its parameter or tag it {SPARK_TAG}"
        )
        yield Finding(
            f"The nodes {some(handed)} take the Spark frames {some(handed.values())}, but are not "
            f"Spark nodes, so each runs in an ordinary pod and not on {settings.spark.type}. "
            f"{remedy}. If the data is small, tag the node {DEFAULT_TAG}."
        )
