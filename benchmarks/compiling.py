"""How long compiling takes, and how that grows."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measuring import at_most, in_turn, row, spread, usage_of
from benchmarks.subjects import kedro_with, large_project
from kedro_airflow_k8s.planning.grouping import group_nodes
from kedro_airflow_k8s.planning.modes import MODES
from tests.support.graphs import random_graph


def against_kedro_airflow(folder: Path, repeats: int) -> Iterator[str]:
    project = large_project(folder, 1000, "memory").path
    ours, theirs = in_turn(
        partial(usage_of, kedro_with(folder, "plugin"), "airflow-k8s", "compile", cwd=project),
        partial(
            usage_of,
            *(kedro_with(folder, "kedro-airflow"), "airflow", "create", "-g", "memory"),
            cwd=project,
        ),
        repeats,
    )
    title = "`compile` at 1,000 nodes, CPU, against `kedro airflow create -g memory`"
    yield at_most(title, [u.cpu for u in ours], [u.cpu for u in theirs], 0.75)


def scaling(folder: Path, repeats: int) -> Iterator[str]:
    compile_in = partial(usage_of, kedro_with(folder, "plugin"), "airflow-k8s", "compile")
    for mode in MODES:
        large, small = in_turn(
            partial(compile_in, cwd=large_project(folder, 5000, mode).path),
            partial(compile_in, cwd=large_project(folder, 500, mode).path),
            repeats,
            warm_up=False,
        )
        title = f"`compile`, `{mode}`, 5,000 nodes against 500"
        yield at_most(f"{title}: CPU", [u.cpu for u in large], [u.cpu for u in small], 12)
        memory = [u.mebibytes for u in large], [u.mebibytes for u in small]
        yield at_most(f"{title}: memory", *memory, 12, "MiB")


def grouping(folder: Path, repeats: int) -> Iterator[str]:
    graphs = [random_graph(seed, 5000, reach) for seed in range(4) for reach in (10, 200, 5000)]
    for mode in MODES:
        slowest: list[float] = [0.0]
        for graph in graphs:
            samples = []
            for _ in range(repeats):
                started = time.process_time()
                group_nodes(graph, mode)
                samples.append(time.process_time() - started)
            slowest = max(slowest, samples, key=median)
        title = f"Grouping 5,000 nodes, `{mode}`, CPU, the slowest of {len(graphs)} random graphs"
        verdict = f"under 1 s: {'met' if median(slowest) < 1 else 'missed'}"
        yield row(title, spread(slowest, "s"), "", "", verdict)
