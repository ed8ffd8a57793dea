"""How much memory a piece of work needs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

__all__ = ["resident_memory"]

_SECONDS_PER_SAMPLE = 0.05


@contextmanager
def resident_memory() -> Iterator[list[int]]:
    """Samples of the process's size in bytes, since the system keeps only the peak of its whole life."""
    process, is_done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not is_done.wait(_SECONDS_PER_SAMPLE):
            samples.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        is_done.set()
