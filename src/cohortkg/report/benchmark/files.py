"""Write each figure of a report as SVG and each table as CSV, for use in a paper."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from cohortkg.storage import is_replaceable, remove, write_csv, write_text

__all__ = ["write_exhibits"]

_PATTERNS = ("figure-*.svg", "table-*.csv", "methods*.txt")


def write_exhibits(folder: Path, exhibits: Mapping[str, pd.DataFrame | str]) -> None:
    """`exhibits` are by file name. An earlier report's others are removed, as they would pass for current."""
    for path in (path for pattern in _PATTERNS for path in folder.glob(pattern)):
        if path.name not in exhibits and path.stat().st_size and is_replaceable(path):
            remove(path)
    for name, content in exhibits.items():
        if isinstance(content, pd.DataFrame):
            write_csv(folder / name, content)
        else:
            write_text(folder / name, f"{content}\n")
