"""The text of each file that `init` adds, and the writing of them."""

import json
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import yaml
from pydantic import ValidationError

from kedro_airflow_k8s.config import PluginConfig
from kedro_airflow_k8s.config.schema import schema_text
from kedro_airflow_k8s.contract.names import COMMIT_VARIABLE
from kedro_airflow_k8s.errors import PluginError, some
from kedro_airflow_k8s.files import urls
from kedro_airflow_k8s.files.templates import load_templates
from kedro_airflow_k8s.kedro_api.versions import IS_KEDRO_019, KEDRO_REQUIREMENT
from kedro_airflow_k8s.project.image import dockerignore, local_inputs, relative_folder
from kedro_airflow_k8s.project.reader import Project
from kedro_airflow_k8s.scaffold.choices import Choices
from kedro_airflow_k8s.scaffold.platforms import MWAA_TOKEN_SCRIPT
from kedro_airflow_k8s.scaffold.plugin_source import PluginSource
from kedro_airflow_k8s.scaffold.spark_image import SparkImage
from kedro_airflow_k8s.scaffold.survey import Survey

# Kedro and its plugins choose their files by how the name starts.
SCHEMA_FILE = "schema.airflow-k8s.json"

_STAGES = (("staging", "stage"), ("production", "prod"))  # each with its other usual name

Files = dict[Path, str]


def settings_path(project: Project) -> Path:
    """The project's settings file under whichever name it has, or else the usual name."""
    folder = Path(project.conf_source, project.base_env)
    present = sorted([*folder.glob("airflow-k8s*.yaml"), *folder.glob("airflow-k8s*.yml")])
    return min(present, key=lambda path: len(path.name), default=folder / "airflow-k8s.yaml")


def settings_files(
    project: Project, survey: Survey, choices: Choices, with_dockerfile: bool
) -> Files:
    text = _render(
        "init_settings.yaml",
        schema=SCHEMA_FILE,
        survey=survey,
        host=choices.host,
        output=choices.output,
        image=choices.image or survey.image,
        namespace=choices.namespace or choices.platform.namespace,
        storage=choices.storage,
        cron=choices.cron,
        build=choices.build,
        has_dockerfile=(project.path / "Dockerfile").exists() and not with_dockerfile,
        platform=choices.platform,
        platform_name=choices.platform_name,
    )
    try:
        PluginConfig.model_validate(yaml.safe_load(text))
    except ValidationError as error:
        detail = error.errors()[0]
        key = "storage" if "storage" in detail["loc"] else detail["loc"][-1]
        cause = detail["msg"].removeprefix("Value error, ")
        # The URL is not repeated, for it may hold a password.
        raise PluginError(
            "AIRFLOW_URL must be a URL such as https://airflow.example, with no login."
            if key == "host"
            else f"--{str(key).replace('_', '-')}: {cause}."
        ) from None
    path = settings_path(project)
    files = {path: text, path.with_name(SCHEMA_FILE): schema_text()}
    if choices.platform_name == "mwaa":
        files[project.path / MWAA_TOKEN_SCRIPT] = _render("init_mwaa_token.py")
    return files


def docker_files(
    project: Project,
    survey: Survey,
    plugin: PluginSource,
    pipeline: str,
    stores: Sequence[str],
    spark: SparkImage,
) -> Files:
    """The image gets all inputs of `pipeline`, and `stores`, the packages that open the stores."""
    packages = ["git"] if (plugin.url or "").startswith("git+") else []
    packages += ["openssh-client"] if (plugin.url or "").startswith("git+ssh") else []
    packages += ["openjdk-17-jre-headless", "procps", "libnss-wrapper"] if spark.needs_java else []
    conf = relative_folder(project, project.conf_source)
    envs = sorted({project.default_env, project.env}) if conf else []
    requirements = project.path / "requirements.txt"
    # pip finds versions that fit together only in one call, but takes hashes for all or for none.
    together = requirements.is_file() and b"--hash" not in requirements.read_bytes()
    recipe = _render(
        "init_dockerfile",
        command=build_command(plugin, "IMAGE"),
        old_kedro=KEDRO_REQUIREMENT if IS_KEDRO_019 else None,
        packages=packages,
        plugin=plugin,
        survey=survey,
        spark=spark,
        folders=shlex.join([*(f"{conf}/{env}" for env in envs), "data"]),
        with_requirements=stores if together else (),
        on_their_own=() if together else stores,
    )
    ignored = dockerignore(project, local_inputs(project, pipeline))
    return {project.path / "Dockerfile": recipe, project.path / ".dockerignore": ignored}


def workflow_files(
    project: Project, survey: Survey, plugin: PluginSource, stores: Sequence[str]
) -> Files:
    """The workflows, and a settings file for each environment that they deploy and that is new."""
    folder, conf = project.path / ".github" / "workflows", Path(project.conf_source)
    stages = [next((n for n in names if (conf / n).is_dir()), names[0]) for names in _STAGES]
    given = {"plugin": plugin, "survey": survey, "stores": stores, "stages": stages}
    return {
        folder / name: _render("init_workflow.yml", deploys=deploys, **given)
        for name, deploys in (("on-push.yml", False), ("on-merge-to-master.yml", True))
    } | {
        conf / env / "airflow-k8s.yaml": _render("init_stage.yaml", env=env)
        for env in stages
        if conf.is_dir() and not (conf / env).exists()
    }


def build_command(plugin: PluginSource, image: str) -> str:
    context = ["--build-context", f"plugin={plugin.folder}"] if plugin.folder else []
    agent = ["--ssh", "default"] if (plugin.url or "").startswith("git+ssh") else []
    # The commit names the image in a task's warning, if its code is not the DAG's.
    commit = f'--build-arg {COMMIT_VARIABLE}="$(git rev-parse --short=7 HEAD)"'
    start = shlex.join(["docker", "build", *context, *agent])
    return f"{start} {commit} {shlex.join(['-t', image, '.'])}"


def write_all(files: Files, root: Path, force: bool) -> None:
    """Write all of the files, or none."""
    taken = [shown(path, root) for path in files if path.exists() or path.is_symlink()]
    if taken and not force:
        raise PluginError(
            f"Nothing was written: the project already has {some(taken, len(taken))}. "
            "Pass --force to overwrite."
        )
    with ExitStack() as undo:
        for path, text in files.items():
            try:
                _write(path, text.encode(), undo)
            except OSError as error:
                raise PluginError(
                    f"Nothing was written: {shown(path, root)} cannot be ({error.strerror}). "
                    "Move what is in its way, or check your access to the folder."
                ) from None
        undo.pop_all()


def shown(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _write(path: Path, content: bytes, undo: ExitStack) -> None:
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir()
            undo.callback(folder.rmdir)
    before = urls.read_file(str(path))
    urls.write_file(str(path), content)
    if before is None:
        undo.callback(path.unlink)
    else:
        undo.callback(urls.write_file, str(path), before)


def _render(template: str, **values: object) -> str:
    environment = load_templates(
        # GitHub's expressions use double braces.
        variable_start_string="<<",
        variable_end_string=">>",
    )
    environment.filters["scalar"] = _scalar
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return environment.get_template(f"{template}.j2").render(python=python, **values)


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[\w/][-\w./:]*[\w/]", text, re.ASCII) and yaml.safe_load(text) == text
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
