"""Delimited files, workbooks, Parquet files and data frames, all read as cells of text.

Nothing is typed on the way in, so `007`, `345.10` and `NA` arrive as they were written.
"""

from cohortkg.files.cells import Cells, frame_cells, read_cells

__all__ = ["Cells", "frame_cells", "read_cells"]
