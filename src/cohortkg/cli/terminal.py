"""What commands print: results on standard output, everything else on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from cohortkg.progress import console

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["log_to_terminal", "print_table"]


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        console.print(record.getMessage(), style=style, soft_wrap=True)


@contextmanager
def log_to_terminal() -> Iterator[None]:
    logger = logging.getLogger("cohortkg")
    handler = _AboveProgressBars(logging.INFO)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def print_table(table: "pd.DataFrame", title: str | None = None) -> None:
    """Print a table whose cells are already formatted."""
    shown = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for column in table.columns:
        shown.add_column(str(column), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*map(str, row))
    output = Console(markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        # A log file has no width to fold at.
        output.width = 200
    output.print(shown)
