"""Numbers and times as the text of literals, and back, without loss."""

from string import whitespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortkg.cohort.model import MILLISECONDS_PER_HOUR
from cohortkg.template.placeholders import ADMISSION, XSD

__all__ = [
    "NUMBER_TYPES",
    "TIME_TYPES",
    "Literals",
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

_NUMBER = r"\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\s*"
_TIME = (
    r"(?P<year>-?\d{4,6})(?:-(?P<month>0[1-9]|1[0-2])(?:-(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T ](?P<hour>[01]\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?)?)?)?"
    r"(?:Z|(?P<west>-)?\+?(?P<zone_hour>\d\d):(?P<zone_minute>\d\d))?"
)


def write_values(values: NDArray[np.float64]) -> pa.LargeStringArray:
    """The shortest digits that read back exactly; no exponent, which `xsd:decimal` forbids.

    >>> write_values(np.array([43.0, 12345.678912345, 1e-7])).to_pylist()
    ['43', '12345.678912345', '0.0000001']
    """
    texts = pc.cast(values, pa.large_string())
    has_exponent = pc.match_substring(texts, "e").to_numpy(zero_copy_only=False)
    in_full = [np.format_float_positional(value, trim="-") for value in values[has_exponent]]
    return pc.replace_with_mask(texts, has_exponent, pa.array(in_full, pa.large_string()))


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
    return Literals(terms).values(untyped=untyped)


def parse_hours(terms: pa.Array, *, untyped: bool = False) -> NDArray[np.float64]:
    """The time in each term of a date or time datatype, as hours since 2000-01-01T00:00:00Z, or NaN.

    In a built graph that is hours since admission. A date, month or year counts from its start, and a time
    without a zone is taken as UTC. The arguments are those of `parse_values`.

    >>> parse_hours(pa.array([f'"2000-01-02T03:30:00+02:00"^^<{XSD}dateTime>'])).tolist()
    [25.5]
    """
    return Literals(terms).hours(untyped=untyped)


class Literals:
    """The literals in a table of terms, each split once into its lexical form and its datatype or language.

    Every result has one entry per term.

    Attributes:
        mask: Whether a term is a literal.
    """

    def __init__(self, terms: pa.Array) -> None:
        self.mask: NDArray[np.bool_] = pc.starts_with(terms, '"').to_numpy(zero_copy_only=False)
        self._positions = np.flatnonzero(self.mask)
        parts = pc.split_pattern(terms.take(self._positions), '"', max_splits=1, reverse=True)
        # The opening quote stays with the lexical form.
        self._forms = pc.list_element(parts, 0)
        self._suffixes = pc.dictionary_encode(pc.list_element(parts, 1))

    def have_datatype(self, names: str) -> NDArray[np.bool_]:
        """Whether a term has an XML Schema datatype whose name fits a regular expression."""
        mask = np.zeros_like(self.mask)
        mask[self._positions[self._typed(names)]] = True
        return mask

    def values(self, *, untyped: bool = False) -> NDArray[np.float64]:
        """See `parse_values`."""
        positions, forms = self._matching(_NUMBER, None if untyped else NUMBER_TYPES)
        numbers = pc.cast(pc.ascii_trim(forms, f'"{whitespace}'), pa.float64()).to_numpy()
        values = np.full(len(self.mask), np.nan)
        values[positions] = np.where(np.isinf(numbers), np.nan, numbers)
        return values

    def hours(self, *, untyped: bool = False) -> NDArray[np.float64]:
        """See `parse_hours`."""
        positions, forms = self._matching(_TIME, None if untyped else TIME_TYPES)
        hours = np.full(len(self.mask), np.nan)
        hours[positions] = _hours_of(pc.extract_regex(forms, f'^"{_TIME}$'))
        return hours

    def _typed(self, datatypes: str | None) -> NDArray[np.int64]:
        """Those of the literals that have one of some datatypes or, for None, that are plain strings."""
        suffix = "" if datatypes is None else rf"\^\^<{XSD}(?:{datatypes})>"
        fits = pc.match_substring_regex(self._suffixes.dictionary, f"^{suffix}$")
        return np.flatnonzero(fits.to_numpy(zero_copy_only=False)[self._suffixes.indices.to_numpy()])

    def _matching(self, form: str, datatypes: str | None) -> tuple[NDArray[np.int64], pa.Array]:
        """The positions among the terms, and the lexical forms, of the literals that fit both."""
        typed = self._typed(datatypes)
        forms = self._forms.take(typed)
        fits = pc.match_substring_regex(forms, f'^"{form}$')
        return self._positions[typed[fits.to_numpy(zero_copy_only=False)]], forms.filter(fits)


def _hours_of(parts: pa.StructArray) -> NDArray[np.float64]:
    """From the named groups of `_TIME`. A day that its month does not have gives NaN."""

    def part(name: str, default: str = "0") -> NDArray[np.float64]:
        texts = parts.field(name)
        return pc.cast(pc.if_else(pc.equal(texts, ""), default, texts), pa.float64()).to_numpy()

    months = ((part("year") - 1970) * 12 + part("month", "1") - 1).astype(np.int64).astype("datetime64[M]")
    days = months + (part("day", "1") - 1).astype("timedelta64[D]")
    is_west = pc.equal(parts.field("west"), "-").to_numpy(zero_copy_only=False)
    zone = (part("zone_hour") * 60 + part("zone_minute")) * np.where(is_west, -1, 1)
    seconds = (part("hour") * 60 + part("minute") - zone) * 60 + part("second")
    milliseconds = (days - ADMISSION).astype(np.int64) + np.round(seconds * 1000)
    return np.where(days < months + 1, milliseconds / MILLISECONDS_PER_HOUR, np.nan)
