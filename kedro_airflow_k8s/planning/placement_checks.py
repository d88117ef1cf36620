"""Checks that what the nodes ask for exists, and fits together in a pod and on a cluster."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.config.pods import Profile
from kedro_airflow_k8s.contract.names import DEFAULT_PROFILE
from kedro_airflow_k8s.errors import some, suggest, unknown_words
from kedro_airflow_k8s.planning.classify import Placement, placement
from kedro_airflow_k8s.planning.mounts import pod_volumes, template_outline
from kedro_airflow_k8s.planning.plan import Finding, Plan
from kedro_airflow_k8s.project.snapshot import Graph


def unknown_tags(graph: Graph, profiles: Collection[str], templates: Collection[str]) -> list[str]:
    """An error message for each tag that names no profile or pod template."""
    sections = {
        "resources": ("profile", "resources", profiles),
        "k8s_template": ("template", "kubernetes_pod_templates", templates),
    }
    users = defaultdict(list)
    for node in graph.nodes:
        for family, name in zip(sections, placement(node), strict=True):
            users[family, name].append(node.name)
    return [
        f"The tag {family}.{name} on {some(nodes)} names no {noun}: add run_config.{key}.{name} "
        f"to airflow-k8s.yaml, or change the tag. {suggest(name, known)}"
        for (family, name), nodes in sorted(users.items())
        for noun, key, known in [sections[family]]
        if name not in known and name != DEFAULT_PROFILE
    ]


def check_one_node(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Check that one cluster node suits all pods that share a ReadWriteOnce PVC."""
    if not settings.volume.one_node:
        return
    users = {t.group.placement.profile: t.id for t in plan.tasks if t.id in plan.volume.mounts}
    allowed: dict[str, tuple[set[str], list[str]]] = {}
    for profile, task_id in sorted(users.items()):
        for label, values in _required_labels(settings.profiles[profile]):
            left, askers = allowed.get(label, (values, []))
            allowed[label] = left & values, [*askers, task_id]
    for label, (left, askers) in allowed.items():
        if not left:
            yield Finding(
                f"The tasks {some(askers)} share a ReadWriteOnce volume, so they need one cluster "
                f"node, but their profiles ask for different values of '{label}'. Set "
                "`volume.access_modes: [ReadWriteMany]`, or pass data through `storage.url`.",
                fatal=True,
            )


def sharing_a_node(plan: Plan, settings: RunConfig) -> frozenset[str]:
    """The tasks that a ReadWriteOnce PVC may tie to a cluster node that another task is using."""
    mounts = plan.volume.mounts
    if not (settings.volume.one_node and mounts):
        return frozenset()
    if settings.volume.existing_claim and settings.max_active_runs > 1:
        return mounts
    # For each task, a bit for itself and for every task that must come before it, or after it.
    before = {task.id: 1 << index for index, task in enumerate(plan.tasks)}
    after = dict(before)
    mounting = sum(before[task_id] for task_id in mounts)
    for task in plan.tasks:
        for parent in task.upstream:
            before[task.id] |= before[parent]
    for task in reversed(plan.tasks):
        for parent in task.upstream:
            after[parent] |= after[task.id]
    return frozenset(each for each in mounts if mounting & ~(before[each] | after[each]))


def _required_labels(profile: Profile) -> Iterator[tuple[str, set[str]]]:
    for label, value in profile.node_selectors.items():
        yield label, {value}
    rule = profile.affinity.get("nodeAffinity") or {}
    terms = (rule.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get(
        "nodeSelectorTerms", []
    )
    # Several terms are alternatives, which leave the scheduler a choice.
    for expression in terms[0].get("matchExpressions", []) if len(terms) == 1 else []:
        if expression.get("operator") == "In":
            yield expression.get("key"), set(map(str, expression.get("values", [])))


def check_mounts(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    """Check that a pod's parts, which come from a profile, a template and the secrets, fit."""
    for place in sorted({task.group.placement for task in plan.tasks}):
        profile, where = settings.profiles[place.profile], f"run_config.resources.{place.profile}"
        secrets = [each.deploy_target for each in settings.secrets if each.deploy_type == "volume"]
        folders = [*secrets, *(mount["mountPath"] for mount in profile.volume_mounts)]
        for what, values in (
            ("mount path", [str(each).rstrip("/") for each in folders]),
            ("volume name", [volume["name"] for volume in profile.volumes]),
        ):
            for value in (value for value, count in Counter(values).items() if count > 1):
                yield Finding(f"{where}: the {what} '{value}' is used twice. Change one.", True)
        if _a_run_may_add_volumes(place, settings):
            continue
        known = set(pod_volumes(place, settings))
        for name, remedy in unknown_words((m["name"] for m in profile.volume_mounts), known):
            yield Finding(
                f"{where}.volume_mounts: '{name}' names no volume. Add it to `volumes`, or "
                f"correct the name. {remedy}",
                fatal=True,
            )


def _a_run_may_add_volumes(place: Placement, settings: RunConfig) -> bool:
    """Whether the pod template's Jinja decides which volumes it has."""
    template = settings.kubernetes_pod_templates.get(place.template)
    pod = template_outline(place, settings)
    if pod is None or (template and "{%" in (template.template or "")):
        return True
    spec = pod.get("spec") or {}
    volumes = spec.get("volumes", []) if isinstance(spec, dict) else None
    return not (isinstance(volumes, list) and all(isinstance(each, dict) for each in volumes))
