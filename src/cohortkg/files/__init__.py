"""Delimited files, workbooks, Parquet files and data frames, all read as columns of cells.

No type is guessed on the way in, so `007`, `345.10` and `NA` arrive as they were written. Numbers and times
that Parquet or a data frame stores as such keep their type.
"""

from cohortkg.files.cells import Cells, frame_cells, read_cells

__all__ = ["Cells", "frame_cells", "read_cells"]
