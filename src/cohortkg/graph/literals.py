"""Numbers and times as the text of literals, and back, without loss."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.template.placeholders import ADMISSION, XSD

__all__ = [
    "NUMBER_TYPES",
    "TIME_TYPES",
    "parse_hours",
    "parse_values",
    "time_literals",
    "write_dates",
    "write_hours",
    "write_values",
]

# Regular expressions for the local names of XML Schema's datatypes.
NUMBER_TYPES = r"double|float|decimal|int|long|short|byte|integer|\w+Integer|unsigned\w+"
TIME_TYPES = "dateTime|dateTimeStamp|date|gYearMonth|gYear"

_NUMBER = r"\s*(?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*"
_TIME = (
    r"(?P<year>-?\d{4,6})(?:-(?P<month>0[1-9]|1[0-2])(?:-(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>[01]\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?)?)?)?"
    r"(?:Z|(?P<west>-)?\+?(?P<zone_hour>\d\d):(?P<zone_minute>\d\d))?"
)


def write_values(values: NDArray[np.float64]) -> list[str]:
    """The shortest digits that read back exactly; no exponent, which `xsd:decimal` forbids.

    >>> write_values(np.array([43.0, 12345.678912345, 1e-7]))
    ['43', '12345.678912345', '0.0000001']
    """
    # Python writes the same digits in a third of the time, but for very large and small numbers.
    texts = (repr(value).removesuffix(".0") for value in values.tolist())
    return [np.format_float_positional(float(text), trim="-") if "e" in text else text for text in texts]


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


def write_dates(hours: NDArray[np.float64]) -> list[str]:
    """The day of each time as `xsd:date`. Admission is at midnight, so a day is 24 hours since admission.

    >>> write_dates(np.array([25.5, -1]))
    ['2000-01-02Z', '1999-12-31Z']
    """
    return [f"{text.partition('T')[0]}Z" for text in write_hours(hours)]


def time_literals(hours: NDArray[np.float64]) -> list[str]:
    """As `write_hours`, in N-Triples syntax."""
    return [f'"{text}"^^<{XSD}dateTime>' for text in write_hours(hours)]


def parse_values(terms: pa.Array, *, untyped: bool = False) -> NDArray[np.float64]:
    """The number in each term of a numeric datatype. Any other term, and one that is not finite, gives NaN.

    Args:
        terms: In N-Triples syntax.
        untyped: Read plain strings that spell a number, instead of the typed literals.

    >>> parse_values(pa.array([f'"1.5E1"^^<{XSD}float>', '"7"', "<urn:x>"])).tolist()
    [15.0, nan, nan]
    """
    positions, parts = _matches(terms, _NUMBER, None if untyped else NUMBER_TYPES)
    values = np.full(len(terms), np.nan)
    values[positions] = pc.cast(parts.field("number"), pa.float64()).to_numpy()
    return np.where(np.isinf(values), np.nan, values)


def parse_hours(terms: pa.Array, *, untyped: bool = False) -> NDArray[np.float64]:
    """The time in each term of a date or time datatype, as hours since 2000-01-01T00:00:00Z, or NaN.

    In a built graph that is hours since admission. A date, month or year counts from its start, and a time
    without a zone is taken as UTC. The arguments are those of `parse_values`.

    >>> parse_hours(pa.array([f'"2000-01-02T03:30:00+02:00"^^<{XSD}dateTime>'])).tolist()
    [25.5]
    """
    positions, parts = _matches(terms, _TIME, None if untyped else TIME_TYPES)

    def part(name: str, default: str = "0") -> NDArray[np.float64]:
        texts = parts.field(name)
        return pc.cast(pc.if_else(pc.equal(texts, ""), default, texts), pa.float64()).to_numpy()

    months = ((part("year") - 1970) * 12 + part("month", "1") - 1).astype(np.int64).astype("datetime64[M]")
    days = months + (part("day", "1") - 1).astype("timedelta64[D]")
    is_west = pc.equal(parts.field("west"), "-").to_numpy(zero_copy_only=False)
    zone = (part("zone_hour") * 60 + part("zone_minute")) * np.where(is_west, -1, 1)
    seconds = (part("hour") * 60 + part("minute") - zone) * 60 + part("second")
    milliseconds = (days - ADMISSION).astype(np.int64) + np.round(seconds * 1000)
    hours = np.full(len(terms), np.nan)
    hours[positions] = np.where(days < months + 1, milliseconds / MILLISECONDS_PER_HOUR, np.nan)
    return hours


def _matches(terms: pa.Array, lexical: str, datatypes: str | None) -> tuple[NDArray[np.int64], pa.Array]:
    """The positions of the literals of a form, and the named groups of each."""
    literals = np.flatnonzero(pc.starts_with(terms, '"').to_numpy(zero_copy_only=False))
    suffix = "" if datatypes is None else rf"\^\^<{XSD}(?:{datatypes})>"
    parts = pc.extract_regex(terms.take(literals), f'^"{lexical}"{suffix}$')
    return literals[parts.is_valid().to_numpy(zero_copy_only=False)], parts.drop_null()
