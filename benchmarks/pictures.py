"""How the time and memory of drawing a plan grow. Starting Kedro and planning are not counted."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import compared, cpu_of, in_turn, peak_of
from kedro_airflow_k8s.config import RunConfig
from kedro_airflow_k8s.planning.modes import MODES
from kedro_airflow_k8s.views.formats import FORMATS
from tests.support.graphs import plan_of
from tests.support.shapes import SHAPES, shaped

_SMALL, _LARGE = 300, 3000


def growth(folder: Path, repeats: int) -> Iterator[str]:
    cases = [(shape, mode, "html") for shape in SHAPES for mode in ("none", "single")]
    cases += [("near edges", mode, "svg") for mode in MODES]
    for shape, mode, form in cases:
        settings = RunConfig(grouping=mode)
        large, small = (
            partial(FORMATS[form], plan_of(shaped(shape, size), grouping=mode), settings)
            for size in (_LARGE, _SMALL)
        )
        title = f"`{form}`, {shape}, `{mode}`, {_LARGE:,} nodes against {_SMALL}"
        # Samples of similar length meet the same changes in the machine's load.
        times = in_turn(partial(cpu_of, large), partial(cpu_of, small, 5), repeats, warm_up=False)
        yield compared(f"{title}: CPU", *times)
        yield compared(f"{title}: memory", [peak_of(large)], [peak_of(small)], "MiB")
