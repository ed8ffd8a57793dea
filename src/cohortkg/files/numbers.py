"""Numbers as people write them: with either decimal mark, grouped digits, a bound or a unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

__all__ = ["Numbers", "extract", "matches", "parse_numbers"]

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_PLAIN = rf"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|[-+]?(?i:inf|infinity)"
_MAYBE_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}"
# The minus sign, narrow spaces, and the full-width digits and signs of East Asian keyboards.
_TO_ASCII = str.maketrans("−\xa0\u202f\u2009", "-   ") | {
    code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)
}
_ANNOTATED = (
    rf"(?P<bound>[<>]=?|[≤≥]|) *(?P<number>[-+]?[.,]?[0-9]+(?:[.,'’][0-9]+| [0-9]{{3}}\b)*{_EXPONENT})"
    r"(?P<suffix>.*)"
)


@dataclass(frozen=True, eq=False)
class Numbers:
    """Each text read in both conventions; NaN where it is no number in that one.

    Attributes:
        point: With a decimal point, so that "1,234" is 1234.
        comma: With a decimal comma, so that "1,234" is 1.234.
        bounded: Written like "<0.01".
        suffixes: The distinct texts that follow a number, the first being "".
        suffix: Each text's position in `suffixes`.
    """

    point: NDArray[np.float64]
    comma: NDArray[np.float64]
    bounded: NDArray[np.bool_]
    suffixes: list[str]
    suffix: NDArray[np.intp]

    @classmethod
    def exact(cls, values: NDArray[np.float64]) -> "Numbers":
        """Numbers that were stored as numbers, and so are the same in both conventions."""
        return cls(values, values, np.zeros(len(values), bool), [""], np.zeros(len(values), np.intp))

    @cached_property
    def readable(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @cached_property
    def bare(self) -> NDArray[np.bool_]:
        """A number and nothing else."""
        return self.readable & ~self.bounded & (self.suffix == 0)

    @property
    def ambiguous(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.point) & ~np.isnan(self.comma) & (self.point != self.comma)

    def reading(self, mark: str) -> NDArray[np.float64]:
        return self.point if mark == "." else self.comma

    def proving(self, mark: str) -> NDArray[np.bool_]:
        """The texts that are numbers with this decimal mark only."""
        return ~np.isnan(self.reading(mark)) & np.isnan(self.reading("," if mark == "." else "."))


def parse_numbers(texts: pa.Array) -> Numbers:
    """Read texts as numbers.

    >>> numbers = parse_numbers(pa.array(["1.5", "1,234", "1.234", "1 234,5", "<2 mg", "two"]))
    >>> numbers.point.tolist(), numbers.comma.tolist()
    ([1.5, 1234.0, 1.234, nan, 2.0, nan], [nan, 1.234, 1234.0, 1234.5, 2.0, nan])
    """
    plain = matches(texts, _PLAIN)
    point = _floats(texts, plain)
    comma = np.where(pc.match_substring(texts, ".").to_numpy(False), np.nan, point)
    grouped = matches(texts, _MAYBE_THOUSANDS)
    comma[grouped] = np.round(point[grouped] * 1000)
    bounded, suffix = np.zeros(len(texts), bool), np.zeros(len(texts), np.intp)
    if (
        plain.all()
        or not (rest := ~plain & matches(texts, r"[<>=≤≥$€£\s\pZ+−.,-]*[0-9\x{ff10}-\x{ff19}].*")).any()
    ):
        return Numbers(point, comma, bounded, [""], suffix)
    annotated = pd.Series(texts.filter(rest), dtype="str")
    if not annotated.str.isascii().all():
        annotated = annotated.str.translate(_TO_ASCII)
    # A currency sign is a unit that comes first.
    parts = extract(annotated.str.replace(r"^(-?)([$€£]) ?(.*)", r"\1\3 \2", regex=True), _ANNOTATED)
    point[rest] = _read(parts["number"], mark=".", grouping=", '’")
    comma[rest] = _read(parts["number"], mark=",", grouping=". '’")
    bounded[rest] = parts["bound"] != ""
    codes, suffixes = pd.factorize(pd.concat([pd.Series([""], dtype="str"), parts["suffix"]]))
    suffix[rest] = codes[1:]
    return Numbers(point, comma, bounded, suffixes.tolist(), suffix)


def extract(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of a full match, "" where there is none. Unlike pandas', this runs in Arrow."""
    groups = pc.extract_regex(pa.array(texts, pa.large_string()), f"^(?:{pattern})$")
    names = [field.name for field in groups.type]
    return pd.DataFrame(
        {name: pd.Series(pc.struct_field(groups, name).fill_null(""), dtype="str") for name in names}
    )


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Whether each whole text fits a regular expression."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(False)


def _read(texts: pd.Series, mark: str, grouping: str) -> NDArray[np.float64]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)"
    valid = texts.str.fullmatch(rf"[-+]?(?:{whole}(?:[{mark}][0-9]+)?|[{mark}][0-9]+){_EXPONENT}")
    plain = texts.str.replace(f"[{grouping}]", "", regex=True).str.replace(mark, ".")
    return _floats(pa.array(plain, pa.large_string()), valid.to_numpy(bool))


def _floats(texts: pa.Array, valid: NDArray[np.bool_]) -> NDArray[np.float64]:
    values = np.full(len(valid), np.nan)
    # Arrow rounds correctly, so a number has the same bits from text as from Parquet.
    values[valid] = texts.filter(valid).cast(pa.float64()).to_numpy()
    return values
