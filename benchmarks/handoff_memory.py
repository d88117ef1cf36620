"""How much memory writing a hand-off of a 1 GB frame takes, beside the frame itself."""

import gc
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import compared
from tests.support.processes import ROOT, run

# Each kind of string column, and how many million rows make a gigabyte of it.
_MILLIONS_OF_ROWS = {"string[pyarrow]": 13, "object": 5}


def writer_peak(folder: Path, repeats: int) -> Iterator[str]:
    for dtype in _MILLIONS_OF_ROWS:
        command = [sys.executable, "-m", __name__, dtype]
        samples = [
            run(*command, folder / "handoff", cwd=ROOT).stdout.split() for _ in range(repeats)
        ]
        peaks, sizes = ([int(sample[i]) / 1e9 for sample in samples] for i in (0, 1))
        title = f"Peak memory of a hand-off's writer, `{dtype}` strings, against the frame"
        yield compared(title, peaks, sizes, "GB")


def _measure(dtype: str, folder: str) -> None:
    """Print the frame's size with all that the write adds at its peak, then the size alone."""
    import pandas as pd
    import pyarrow

    from kedro_airflow_k8s.runtime.handoffs import delete_value, write_value

    def part(number: int) -> pd.DataFrame:
        rows = range(1_000_000)
        texts = {"id": f"customer-{number}-", "town": f"é{number}-"}
        columns = {
            k: pd.Series([f"{v}{i:020d}" for i in rows], dtype=dtype) for k, v in texts.items()
        }
        return pd.DataFrame(columns | {"x": 1.0})

    frame = pd.concat(map(part, range(_MILLIONS_OF_ROWS[dtype])), ignore_index=True)
    size = int(frame.memory_usage(deep=True).sum())
    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    # This resets the process's peak to its present size.
    Path("/proc/self/clear_refs").write_text("5")
    before = _peak()
    write_value(folder, frame)
    print(size + _peak() - before, size)
    delete_value(folder)


def _peak() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


if __name__ == "__main__":
    _measure(*sys.argv[1:])
