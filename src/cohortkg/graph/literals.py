"""Numbers and times as the text of literals, and back, without loss."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.template.placeholders import ADMISSION

__all__ = ["read_hours", "read_values", "write_hours", "write_values"]


def write_values(values: NDArray[np.float64]) -> list[str]:
    """The shortest digits that read back exactly; no exponent, which `xsd:decimal` forbids.

    >>> write_values(np.array([43.0, 12345.678912345, 1e-7]))
    ['43', '12345.678912345', '0.0000001']
    """
    return [np.format_float_positional(value, trim="-") for value in values]


def write_hours(hours: NDArray[np.float64]) -> list[str]:
    """Hours since admission as `xsd:dateTime`, always with a zone, so that comparisons are defined.

    >>> write_hours(np.array([25.5]))
    ['2000-01-02T01:30:00Z']
    """
    instants = ADMISSION + np.round(hours * MILLISECONDS_PER_HOUR).astype("timedelta64[ms]")
    texts = np.datetime_as_string(instants, "ms").tolist()
    # NumPy gives a year before zero three digits, and XML Schema wants four.
    padded = (f"-0{text[1:]}" if text[0] == text[4] == "-" else text for text in texts)
    return [f"{text.rstrip('0').rstrip('.')}Z" for text in padded]


def read_values(literals: pa.Array) -> NDArray[np.float64]:
    return pc.cast(_lexical(literals), pa.float64()).to_numpy()


def read_hours(literals: pa.Array) -> NDArray[np.float64]:
    instants = np.array(pc.utf8_rtrim(_lexical(literals), "Z").to_pylist(), dtype="datetime64[ms]")
    return (instants - ADMISSION).astype(np.int64) / MILLISECONDS_PER_HOUR


def _lexical(literals: pa.Array) -> pa.Array:
    return pc.list_element(pc.split_pattern(literals, '"'), 1)
