"""The manual builds, and its commands are real."""

import os
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path

import click
import pytest

from docs import references
from kedro_airflow_k8s.cli import airflow_k8s
from kedro_airflow_k8s.config import RunConfig
from tests.support.processes import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_site_builds_strictly_and_loads_nothing_from_other_hosts(tmp_path):
    run(sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path, cwd=ROOT)

    loads = re.compile(r"""(<link[^>]*href=|\bsrc=|url\(|@import )["']?(https?:)?//""")
    files = [*tmp_path.rglob("*.html"), *tmp_path.rglob("*.css")]
    assert [file.name for file in files if loads.search(file.read_text())] == []


def test_the_references_are_what_the_code_gives() -> None:
    stale = [page.name for page, text in references.pages().items() if page.read_text() != text]
    assert stale == [], "Run `python -m docs.references`."


def test_the_references_have_every_command_and_setting_with_its_meaning() -> None:
    commands = (ROOT / "docs/reference/cli.md").read_text()
    assert all(f"## {name}\n" in commands for name in airflow_k8s.list_commands(None))
    assert "--with-dockerfile" in commands and "## runs cancel\n" in commands
    settings = (ROOT / "docs/reference/config.md").read_text()
    assert all(f"| `{key}` |" in settings for key in [*RunConfig.model_fields, "keep_days"])
    assert [row for row in settings.splitlines() if row.endswith("|  |")] == []


def commands_in(page):
    blocks = re.findall(r"^ *```(?:bash|console|sh)\n(.*?)^ *```", page.read_text(), re.M | re.S)
    text = "\n".join(blocks).replace("\\\n", " ")
    for line in re.findall(r"(?:kedro airflow-k8s|python -m kedro_airflow_k8s) (.*)", text):
        # Brackets mark what is optional.
        words = shlex.shlex(re.sub(r"\[(-.*?)\]", r"\1", line), posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(takewhile(lambda word: not word.startswith(tuple("|&;<>)")), words))


def parse(command, arguments, parent=None):
    """Unknown commands and options raise. Nothing is run, and values are not judged."""
    context = click.Context(command, parent, **command.context_settings)
    _, rest, _ = command.make_parser(context).parse_args(arguments)
    if isinstance(command, click.Group) and rest:
        _, child, rest = command.resolve_command(context, rest)
        parse(child, rest, context)
    elif rest:
        raise click.UsageError(f"Too many arguments: {rest}")


def test_every_command_in_the_manual_exists_with_its_options():
    faults, count = [], 0
    for page in PAGES:
        for arguments in commands_in(page):
            count += 1
            try:
                parse(airflow_k8s, list(arguments))
            except click.UsageError as error:
                faults.append(f"{page.name}: {shlex.join(arguments)}: {error.format_message()}")
    assert count and faults == []


@pytest.mark.slow
def test_the_quick_start_runs_as_it_is_written(tmp_path):
    """Its blocks that follow `<!-- test -->` run in order, in one shell."""
    page = (ROOT / "docs/quick-start.md").read_text()
    blocks = re.findall(r"^<!-- test -->\n+```bash\n(.*?)^```", page, re.M | re.S)
    assert blocks
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": path, "PLUGIN": ROOT, "KUBECONFIG": tmp_path / "no-kubeconfig"}

    run("bash", "-euxo", "pipefail", "-c", "".join(blocks), cwd=tmp_path, env=variables, merge=True)


def test_the_benchmarks_behind_the_figures_load():
    assert "dag-import" in run(sys.executable, "-m", "benchmarks", "--help", cwd=ROOT).stdout
