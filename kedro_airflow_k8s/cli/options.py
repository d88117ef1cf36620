"""The options that several commands share."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, cast

import click
from omegaconf import OmegaConf

from kedro_airflow_k8s.cli.invocation import remember
from kedro_airflow_k8s.workflow.accounts import Account

Command = TypeVar("Command", bound=Callable[..., object])


def _names(given: Sequence[str]) -> list[str]:
    return [name.strip() for joined in given for name in joined.split(",") if name.strip()]


class WithUnlistedLetter(click.Option):
    """An option whose short form still works, but is not shown, as it means another elsewhere."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        record = super().get_help_record(ctx)
        return record and (record[0].partition(", ")[2], record[1])


def project_options(command: Command) -> Command:
    """Add the options of commands that read the pipeline. Their values go to the Invocation."""
    remembered = partial(click.option, callback=remember, expose_value=False)
    for option in (
        remembered(
            "--with-hooks",
            is_flag=True,
            help="Run the project's hooks, for a catalog or pipeline that is built in one.",
        ),
        remembered("--conf-source", help="Kedro's configuration folder or archive."),
        remembered(
            "-t",
            "--tags",
            multiple=True,
            callback=lambda ctx, option, given: remember(ctx, option, tuple(_names(given))),
            help="Only the nodes with any of these tags.",
        ),
    ):
        command = option(command)
    return command


def chosen_format(form: str, as_json: bool) -> str:
    """The value of --format, for which --json is short."""
    if as_json and form not in ("text", "json"):
        raise click.UsageError("Give --json or --format, not both.")
    return "json" if as_json else form


def _read_accounts(_: click.Context, __: click.Parameter, given: Sequence[str]) -> list[Account]:
    try:
        return [Account.read(text) for text in dict.fromkeys(given)]
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _parse_params(_: click.Context, __: click.Parameter, values: Sequence[str]) -> dict[str, Any]:
    merged = OmegaConf.create()
    for value in values:
        try:
            if value.lstrip().startswith("{"):
                merged.merge_with(json.loads(value))
                continue
            for key, equals, text in (i.partition("=") for i in value.split(",") if i.strip()):
                if not (equals and key.strip()):
                    raise ValueError("an item is not key=value")
                merged.merge_with_dotlist([f"{key.strip()}={text.strip()}"])
        except Exception as error:
            # JSON, YAML and OmegaConf each raise their own.
            cause = str(error).splitlines()[0]
            raise click.BadParameter(
                f"{value!r}: {cause}. Write k=v,a.b=v, or a JSON object for values with commas.",
                param_hint="--params",
            ) from None
    return cast(dict[str, Any], OmegaConf.to_container(merged, resolve=False))


def _parse_versions(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    # A version has no colon, and a dataset's name may.
    pairs = [item.rpartition(":") for item in _names(given)]
    if wrong := [pair for pair in pairs if not all(pair)]:
        raise click.BadParameter(
            f"{''.join(wrong[0])!r} is not NAME:VERSION, as in model:2024-03-01T12.00.00.000Z."
        )
    return {name.strip(): version.strip() for name, _, version in pairs}


day_option = partial(
    click.option,
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="DAY",
    callback=lambda _, __, moment: moment and moment.date(),
)
date_option = day_option(
    "--date", "day", help="The day to run for, which becomes `ds`. [default: today]"
)
load_versions_option = click.option(
    "--load-versions",
    multiple=True,
    callback=_parse_versions,
    help="Versions of datasets to load, as in `kedro run`: NAME:VERSION, joined by commas.",
)
force_option = click.option(
    "--force", is_flag=True, help="Replace a file that is not this pipeline's DAG."
)
accounts_option = partial(
    click.option,
    "--airflow-account",
    "accounts",
    multiple=True,
    callback=_read_accounts,
    metavar="ACCOUNT",
    help="Who Airflow reaches Kubernetes as: a service account's NAMESPACE:NAME, user:NAME or "
    "group:NAME. Repeat it for each, such as the workers' and the triggerer's.",
)
image_option = click.option("-i", "--image", help="The project's image, in place of `image`.")
BUILD_HELP = "Build and push the image under a tag made from its content, unless that tag exists."
build_option = click.option(
    "--build/--no-build", default=None, help=f"{BUILD_HELP} [default: `build_image`]"
)
context_option = click.option("--context", help="The kubeconfig's context. [default: current]")
cron_option = partial(click.option, "-c", "--cron-expression")
file_option = click.option("-o", "--output", help="A file to write, in place of standard output.")
parse_timeout_option = partial(
    click.option, "--parse-timeout", type=click.FloatRange(min=0), metavar="SECONDS"
)
strict_option = click.option("--strict", is_flag=True, help="Treat warnings as errors.")
output_option = click.option("-o", "--output", help="Airflow's DAG folder: a path or fsspec URL.")
dag_name_option = click.option("-d", "--dag-name", help="The DAG's id and file name.")
which_dag_option = click.option("-d", "--dag-name", help="The DAG. [default: the pipeline's]")
params_option = click.option(
    "--params",
    multiple=True,
    callback=_parse_params,
    help="Parameters for this run: k=v,a.b=v as in `kedro run`, or a JSON object.",
)
cache_option = click.option(
    "--cache/--no-cache",
    default=None,
    help="Run only what changed since an earlier run. [default: caching.enabled]",
)
to_outputs_option = click.option(
    "--to-outputs",
    multiple=True,
    callback=lambda _, __, given: _names(given),
    help="Only the work that these datasets need, joined by commas. [default: every output]",
)
unpause_option = click.option(
    "--unpause", is_flag=True, help="Unpause the DAG, even if that starts other runs."
)
wait_option = click.option(
    "-w",
    "--wait-for-completion",
    "minutes",
    type=click.FloatRange(min=0),
    is_flag=False,
    flag_value=float("inf"),
    default=0,
    metavar="[MINUTES]",
    help="Watch until the end, or for this long. Anything but success exits with 1.",
)
