import os
import tempfile
from pathlib import Path

import click

from benchmarks import (
    compiling,
    dag_import,
    edit_loop,
    handoff_memory,
    pictures,
    recording,
    savepoint_check,
    startup,
    whole_runs,
)
from tests.support.processes import OFFLINE

ON_A_CLUSTER = {
    "chains": whole_runs.chains,
    "untuned-chains": whole_runs.untuned_chains,
    "example": whole_runs.example,
    "branches": whole_runs.branches,
    "edit-loop": edit_loop.after_an_edit,
}
BENCHMARKS = ON_A_CLUSTER | {
    "first-node": startup.first_node,
    "other-commands": startup.other_commands,
    "handoff-memory": handoff_memory.writer_peak,
    "recording": recording.trivial_nodes,
    "savepoint-check": savepoint_check.against_release_one,
    "compile": compiling.against_kedro_airflow,
    "scaling": compiling.scaling,
    "grouping": compiling.grouping,
    "tuned-grouping": compiling.tuned_grouping,
    "pictures": pictures.growth,
    "dag-import": dag_import.against_a_loop,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--repeats", default=3, show_default=True, type=click.IntRange(min=1))
def main(names: tuple[str, ...], repeats: int) -> None:
    """Print a Markdown table of medians and ranges. The first five names need KUBECONFIG."""
    if ON_A_CLUSTER.keys() & set(names or BENCHMARKS) and not os.environ.get("KUBECONFIG"):
        raise click.UsageError("Set KUBECONFIG to a test cluster, or name other benchmarks.")
    os.environ.update(OFFLINE, SPARK_LOCAL_IP="127.0.0.1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    click.echo("| Measure | Ours | Against | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or BENCHMARKS:
            for row in BENCHMARKS[name](Path(folder), repeats):
                click.echo(row)


main()
