"""Progress bars. They draw on standard error, and only when it is a terminal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

__all__ = ["console", "track"]

Item = TypeVar("Item")

console = Console(stderr=True, markup=False, highlight=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    disable=not console.is_terminal,
)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items under a progress bar. Bars may nest."""
    with _shown():
        task = _bars.add_task(description, total=total)
        try:
            yield from _bars.track(items, total=total, task_id=task)
        finally:
            _bars.remove_task(task)


@contextmanager
def _shown() -> Iterator[None]:
    if _bars.tasks or _bars.disable:
        yield
    else:
        with _bars:
            yield
