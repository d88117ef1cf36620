"""`init`."""

from collections.abc import Iterator
from contextlib import suppress

import click

from kedro_airflow_k8s.cli.invocation import Invocation
from kedro_airflow_k8s.cli.options import cron_option, output_option
from kedro_airflow_k8s.cli.output import say
from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.errors import PluginError
from kedro_airflow_k8s.files.packages import packages_for
from kedro_airflow_k8s.scaffold import files
from kedro_airflow_k8s.scaffold.building import names_a_registry
from kedro_airflow_k8s.scaffold.choices import Choices
from kedro_airflow_k8s.scaffold.platforms import PLATFORMS
from kedro_airflow_k8s.scaffold.plugin_source import plugin_source
from kedro_airflow_k8s.scaffold.spark_image import spark_image
from kedro_airflow_k8s.scaffold.survey import survey


@click.command()
@click.argument("airflow_url", required=False)
@output_option
@click.option("-i", "--image", help="The project's image. [default: PACKAGE:1]")
@click.option(
    "-n",
    "--namespace",
    help="The Kubernetes namespace of the pods. [default: the platform's, else default]",
)
@click.option(
    "--storage",
    metavar="URL",
    help="A folder such as s3://bucket/runs, which carries data in place of a volume.",
)
@click.option(
    "--platform",
    type=click.Choice(list(PLATFORMS), case_sensitive=False),
    help="Where Airflow runs. The settings and the next steps are made to fit.",
)
@cron_option(help="The schedule. [default: @daily]")
@click.option(
    "--build",
    is_flag=True,
    help="Set `build_image`, so that deploying builds and pushes the image. "
    "Adds a Dockerfile if there is none.",
)
@click.option("--with-dockerfile", is_flag=True, help="Add a Dockerfile and .dockerignore.")
@click.option(
    "--with-github-actions",
    is_flag=True,
    help="Add workflows that check each push and deploy each merge. "
    "Adds a Dockerfile if there is none.",
)
@click.option(
    "--plugin-source",
    "source",
    help="The folder, wheel or git URL that images install this plugin from. "
    "[default: where this copy came from]",
)
@click.option("--force", is_flag=True, help="Overwrite files that exist.")
@click.pass_obj
def init(
    invocation: Invocation,
    airflow_url: str | None,
    output: str | None,
    image: str | None,
    namespace: str | None,
    storage: str | None,
    platform: str | None,
    cron_expression: str | None,
    build: bool,
    with_dockerfile: bool,
    with_github_actions: bool,
    source: str | None,
    force: bool,
) -> None:
    """Write conf/base/airflow-k8s.yaml, and on request a Dockerfile and workflows.

    A project that has its settings already keeps them, when only the extra files are asked for.
    """
    extras = build or with_dockerfile or with_github_actions
    if source and not extras:
        raise click.UsageError(
            "--plugin-source needs --build, --with-dockerfile or --with-github-actions."
        )
    choices = Choices(
        airflow_url, output, image, namespace, storage, platform, cron_expression, build
    )
    choices.check()
    project = invocation.compiler.project
    found = survey(project)
    settings = files.settings_path(project)
    wanted: files.Files = {}
    steps = []
    if not (extras and settings.exists() and choices == Choices(build=build)):
        wanted |= files.settings_files(project, found, choices, with_dockerfile)
    every = [RunConfig()] if wanted else _settings(invocation)
    stores = packages_for([storage, *(u for s in every for u in (s.storage.url, s.caching.url))])
    needs_dockerfile = with_dockerfile or (extras and not (project.path / "Dockerfile").exists())
    if needs_dockerfile or with_github_actions:
        plugin = plugin_source(source)
        if needs_dockerfile:
            spark = spark_image(found, every)
            wanted |= files.docker_files(project, found, plugin, invocation.pipeline, stores, spark)
            tag = (image or found.image) if settings in wanted else "IMAGE"
            steps += [] if build else [files.build_command(plugin, tag)]
        if with_github_actions:
            wanted |= files.workflow_files(project, found, plugin, stores)
    files.write_all(wanted, project.path, force)
    for path in wanted:
        say(f"Wrote {files.shown(path, project.path)}")
    say(f"\nNext, look over {files.shown(settings, project.path)}, and then:")
    steps += _left_to_set(choices, None if settings in wanted else every[0])
    if stores:
        where = "here" if project.path / "Dockerfile" in wanted else "here and in the image"
        steps.append(f"# The store needs {' and '.join(stores)}: install that {where}.")
    steps += choices.platform.next_steps(uploads=bool(airflow_url and output))
    for step in steps:
        if storage and " runs start" in step:
            say("  kedro airflow-k8s code upload")
        say(f"  {step}")


def _left_to_set(choices: Choices, kept: RunConfig | None) -> Iterator[str]:
    """The settings that the user has yet to fill in. `kept` are those that the project had."""
    if choices.build and kept and not kept.build_image:
        yield "# Set `build_image: true` under `run_config`."
    if choices.build and not names_a_registry((kept.image if kept else choices.image) or ""):
        yield "# Set `image` to a name in your registry, such as ghcr.io/team/project."
    if choices.platform_name and not choices.host:
        yield "# Set `host` to Airflow's URL."
    if choices.platform.has_dag_bucket and not choices.output:
        yield "# Set `output` to the DAG folder in the environment's bucket."


def _settings(invocation: Invocation) -> list[RunConfig]:
    """The project's settings for each pipeline. `compile` reports any mistake in those."""
    with suppress(PluginError):
        config = invocation.config
        return [config.run_config, *config.pipelines.values()]
    return [RunConfig()]
