"""Count each thing that was done to cells, and say where it was first done."""

import logging
from collections import Counter

from cohortkg.files.column import Column, Mask

__all__ = ["Cleaning"]

log = logging.getLogger(__name__)

_MAX_WARNINGS = 12


class Cleaning:
    """Descriptions reach the shareable report, so they quote no cell. Warnings stay private, and do."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self.counts: Counter[str] = Counter()
        self._warnings = 0

    def add(self, description: str, count: int, warning: str | None = None) -> None:
        if count:
            self.counts[description] += count
            if warning:
                self.warn(warning)

    def cells(self, column: Column, mask: Mask, done: str, remedy: str | None = None) -> None:
        """Count the marked cells. With a remedy, the user is also warned."""
        if mask.any():
            warning = remedy and f"{column.place(mask)}: {done}. {remedy}"
            self.add(f"{column.name}: {done}", column.count(mask), warning)

    def warn(self, warning: str) -> None:
        if self._quiet:
            return
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            log.warning(warning)
        elif self._warnings == _MAX_WARNINGS + 1:
            log.warning("There is more of this kind. `cohortkg describe` lists every cleaning step.")
