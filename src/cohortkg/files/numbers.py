"""Numbers as people write them: with either decimal mark, grouped digits, a bound or a unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

__all__ = ["Numbers", "extract", "parse_numbers"]

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_PLAIN = rf"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|[-+]?(?i:inf|infinity)"
_MAYBE_THOUSANDS = r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}"
_DRESSED = (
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

    @property
    def readable(self) -> NDArray[np.bool_]:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @property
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


def parse_numbers(texts: pd.Series) -> Numbers:
    """Read texts as numbers.

    >>> numbers = parse_numbers(pd.Series(["1.5", "1,234", "1 234,5", "<2 mg", "two"]))
    >>> numbers.point.tolist(), numbers.comma.tolist()
    ([1.5, 1234.0, nan, 2.0, nan], [nan, 1.234, 1234.5, 2.0, nan])
    """
    plain = texts.str.fullmatch(_PLAIN).to_numpy(bool)
    dotted = texts.str.contains(".", regex=False).to_numpy(bool)
    point = _floats(texts, plain)
    comma = np.where(dotted, np.nan, point)
    bounded, suffix = np.zeros(len(texts), bool), np.zeros(len(texts), np.intp)
    rest = ~plain | texts.str.fullmatch(_MAYBE_THOUSANDS).to_numpy(bool)
    if not rest.any():
        return Numbers(point, comma, bounded, [""], suffix)
    parts = extract(
        texts[rest].str.replace("−", "-").str.replace("[\xa0\u202f\u2009]", " ", regex=True), _DRESSED
    )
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


def _read(texts: pd.Series, mark: str, grouping: str) -> NDArray[np.float64]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+)"
    valid = texts.str.fullmatch(rf"[-+]?(?:{whole}(?:[{mark}][0-9]+)?|[{mark}][0-9]+){_EXPONENT}")
    return _floats(
        texts.str.replace(f"[{grouping}]", "", regex=True).str.replace(mark, "."), valid.to_numpy(bool)
    )


def _floats(texts: pd.Series, valid: NDArray[np.bool_]) -> NDArray[np.float64]:
    values = np.full(len(texts), np.nan)
    # Arrow rounds correctly, so a number has the same bits from text as from Parquet.
    values[valid] = pa.array(texts[valid], pa.large_string()).cast(pa.float64()).to_numpy()
    return values
