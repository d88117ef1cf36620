"""Measures what a node uses: CPU time, peak memory, and the size of its values."""

import os
import re
import resource
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

_PEAK = re.compile(rb"VmHWM:\s*(\d+)")
# Listing processes takes longer than a small node does.
_SECONDS_WORTH_A_LISTING = 0.2


class Meter:
    """Measures this process, with those that it has started."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self._children_cpu: dict[int, float] = {}
        self._status: int | None = None
        self._reset: int | None = None
        # Without these files, as on macOS and gVisor, the peak is that of the task so far.
        with suppress(OSError):
            self._reset = os.open("/proc/self/clear_refs", os.O_WRONLY)
            self._status = os.open("/proc/self/status", os.O_RDONLY)

    def forget_peak(self) -> None:
        if self._reset is not None:
            with suppress(OSError):
                os.write(self._reset, b"5")

    def cpu_seconds(self) -> float:
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + ended.ru_utime + ended.ru_stime

    def peak_bytes(self) -> int:
        if self._status is not None and (found := _PEAK.search(os.pread(self._status, 4096, 0))):
            return int(found[1]) * 1024
        unit = 1 if sys.platform == "darwin" else 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

    def children(self, seconds: float) -> tuple[float, int]:
        """The CPU time since the last call, and the memory, of live children such as a JVM."""
        cpu, memory = 0.0, 0
        # A Spark cluster on which the init script has not run may lack psutil.
        if seconds >= _SECONDS_WORTH_A_LISTING and find_spec("psutil"):
            import psutil

            with suppress(psutil.Error):
                for child in psutil.Process().children(recursive=True):
                    used = sum(child.cpu_times()[:2])
                    cpu += used - self._children_cpu.get(child.pid, 0)
                    self._children_cpu[child.pid] = used
                    memory += child.memory_info().rss
        return cpu, memory


def size_of(value: Any) -> dict[str, int]:
    """`bytes` and `rows`, for the kinds of value that know them without computing anything."""
    library = str(type(value).__module__).partition(".")[0]
    # A library's other classes have none of these attributes.
    with suppress(AttributeError, TypeError):
        if library == "pandas":
            used = value.memory_usage(deep=False)
            return {"bytes": int(used.sum() if value.ndim > 1 else used), "rows": len(value)}
        if library == "polars":
            return {"bytes": int(value.estimated_size()), "rows": len(value)}
        if library in ("numpy", "pyarrow"):
            return {"bytes": int(value.nbytes), "rows": len(value)}
    return {"bytes": len(value)} if type(value) in (bytes, bytearray, str) else {}
