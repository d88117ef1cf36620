"""Checks that tasks will find in their image what compiling found in the project."""

from collections import defaultdict
from collections.abc import Iterator

from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.contract.paths import is_within
from kedro_airflow_k8s.errors import some
from kedro_airflow_k8s.planning.data import in_kubernetes, lasting_mount
from kedro_airflow_k8s.planning.plan import Finding, Plan, Task
from kedro_airflow_k8s.project.snapshot import MissingInput

_SHARED = "point the catalog at shared storage, such as s3://"


def check_image(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    yield from _configuration(plan, settings)
    yield from _inputs(plan, settings)
    if files := plan.snapshot.image.secrets:
        yield Finding(
            f"The image will hold the secrets in {some(files)}, for anyone who can pull it. "
            "List that in .dockerignore, and give pods their `credentials` in airflow-k8s.yaml."
        )


def _configuration(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    missing = plan.snapshot.image.configuration
    if not missing or all(
        _is_mounted(file, task, plan, settings) for file in missing.files for task in plan.tasks
    ):
        return
    if missing.differences:
        yield Finding(
            f"Compiling read {some(missing.files)}, which tasks will not have, so they get other "
            f"values of {some(missing.differences)}, or none. Move these to an environment that "
            "is deployed, compile for such a one with --env, or let the files in by .dockerignore."
            + (" Shipped code never has conf/local or credentials." if settings.code.ship else "")
        )
    else:
        yield Finding(
            f"The image will lack {some(missing.files)}, without which no task can start. Let it "
            "in by .dockerignore, or compile for another environment with --env."
        )


def _inputs(plan: Plan, settings: RunConfig) -> Iterator[Finding]:
    alike: dict[object, list[MissingInput]] = defaultdict(list)
    for missing in plan.snapshot.image.inputs:
        file = missing.file
        if not (file.place == "data" and settings.volume.outlives_runs) and any(
            file.name in task.inputs
            and in_kubernetes(task, settings)
            and not _is_mounted(str(file.path), task, plan, settings)
            for task in plan.tasks
        ):
            alike[missing.absence, missing.writer].append(missing)
    for group in alike.values():
        names, paths = [each.file.name for each in group], [each.pattern for each in group]
        yield Finding(
            f"The files of {some(names)} are in no image and on no volume: "
            f"{_cause_and_remedy(group[0], paths)}."
        )


def _cause_and_remedy(missing: MissingInput, paths: list[str]) -> str:
    lines = some(f"!{path}" for path in paths)
    if missing.absence in ("outside", "behind a link"):
        where = "outside the project" if missing.absence == "outside" else "behind a link"
        return (
            f"{some(paths)} lies {where}, where `docker build` does not reach. Move it into the "
            f"project, mount a volume there in the profile, or {_SHARED}. If pods do have it, say "
            "so in the entry: `metadata: {kedro-airflow-k8s: {stored_in: shared}}`"
        )
    if missing.writer:
        to_ship = f"add {lines} to .dockerignore" if missing.absence == "left out" else "run it"
        return (
            f"the pipeline '{missing.writer}' writes them, and runs share no local files. Set "
            f"`volume.existing_claim`, or {_SHARED}. To ship this machine's copy, {to_ship}"
        )
    if missing.absence == "left out":
        return f"the image leaves them out. Add {lines} to .dockerignore, or {_SHARED}"
    return f"the project has no {some(paths)}. Add it before you build the image, or {_SHARED}"


def _is_mounted(path: str, task: Task, plan: Plan, settings: RunConfig) -> bool:
    """Whether a profile's volume or a Secret holds the path, or a pod template's volume may."""
    template = settings.kubernetes_pod_templates.get(task.group.placement.template)
    folders = [each.deploy_target for each in settings.secrets if each.deploy_type == "volume"]
    return in_kubernetes(task, settings) and bool(
        lasting_mount(path, task, plan, settings)
        or is_within(settings.volume.path_in_pod(path), *filter(None, folders))
        or (template and "volumeMounts" in (template.template or ""))
    )
