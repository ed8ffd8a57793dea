"""Time and memory of a function, measured in a fresh process so that runs do not disturb each other."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Measured:
    """Processor seconds, not wall seconds, are compared: they hold up on a busy machine."""

    result: Any
    cpu_seconds: float
    wall_seconds: float
    peak_gb: float


def measure(function: Callable[..., Any], *arguments: Any) -> Measured:
    """Run `function(*arguments)` on one thread of a new process."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, function, *arguments).result()


def _timed(function: Callable[..., Any], *arguments: Any) -> Measured:
    cpu, wall = time.process_time(), time.perf_counter()
    result = function(*arguments)
    return Measured(result, time.process_time() - cpu, time.perf_counter() - wall, _peak_bytes() / 1e9)


def _peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux carries ru_maxrss over from the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024
