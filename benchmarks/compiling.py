"""How long compiling takes, and how that grows."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measuring import compared, cpu_of, in_turn, peak_of, row, spread, usage_of
from benchmarks.subjects import kedro_with, large_project
from kedro_airflow_k8s.planning.grouping import group_nodes
from kedro_airflow_k8s.planning.modes import MODES
from tests.support.graphs import graph_of, random_costs, random_graph
from tests.support.shapes import SHAPES, shaped


def against_kedro_airflow(folder: Path, repeats: int) -> Iterator[str]:
    ours = kedro_with(folder, "plugin"), "airflow-k8s", "compile"
    theirs = kedro_with(folder, "kedro-airflow"), "airflow", "create", "-g", "memory"
    floor = kedro_with(folder, "nothing"), "registry", "list"

    def cpu(command: tuple[Path | str, ...], kind: str) -> float:
        return usage_of(*command, cwd=large_project(folder, 1000, "memory", kind).path).cpu

    for kind in ("pandas.CSVDataset", "pickle.PickleDataset"):
        samples = in_turn(partial(cpu, ours, kind), partial(cpu, theirs, kind), repeats * 2)
        title = f"`compile` at 1,000 nodes with `{kind}`, CPU, against kedro-airflow"
        yield compared(title, *samples)
    listing = [cpu(floor, kind) for _ in range(repeats * 2)]
    yield row("For scale: `kedro registry list` in that project, CPU", spread(listing, "s"), "", "")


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
        yield compared(f"{title}: CPU", [u.cpu for u in large], [u.cpu for u in small])
        memory = [u.mebibytes for u in large], [u.mebibytes for u in small]
        yield compared(f"{title}: memory", *memory, "MiB")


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
        yield row(title, spread(slowest, "s"), "", "")


def tuned_grouping(folder: Path, repeats: int) -> Iterator[str]:
    def grouping_of(shape: str, size: int) -> Callable[[], object]:
        graph = graph_of(shaped(shape, size))
        return partial(group_nodes, graph, "auto", costs=random_costs(graph, seed=5))

    for shape in SHAPES:
        large, small = grouping_of(shape, 3000), grouping_of(shape, 300)
        title = f"Tuned grouping, {shape}, 3,000 nodes against 300"
        times = in_turn(partial(cpu_of, large), partial(cpu_of, small, 10), repeats)
        yield compared(f"{title}: CPU", *times)
        yield compared(f"{title}: memory", [peak_of(large)], [peak_of(small)], "MiB")
