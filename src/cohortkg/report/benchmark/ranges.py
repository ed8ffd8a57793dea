"""Values outside their plausible range, as a sentence and a table."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import pandas as pd

from cohortkg.cohort.plausibility import Implausible
from cohortkg.errors import some_of
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, is_small, shown_count

__all__ = ["range_sentences", "range_table"]

_MOST_NAMED = 4


def range_sentences(found: Sequence[Implausible], *, exact: bool = False) -> list[str]:
    """With `exact`, it gives single patients' values, which is for the terminal alone."""
    named = []
    for one in found if exact else _nameable(found):
        seen = f"runs from {_span(one.extremes)}; " if exact else ""
        named.append(f"{one.name} ({seen}plausible: {_span(one.plausible)})")
    sentence = f"Values out of range were kept as they are: {some_of(named, _MOST_NAMED)}. Check the source."
    return [sentence] if named else []


def range_table(found: Sequence[Implausible]) -> pd.DataFrame:
    rows = [(one.name, _span(one.plausible), _patients(one), _reach(one)) for one in _nameable(found)]
    return pd.DataFrame(
        rows,
        columns=["Feature", "Plausible", "Patients outside", f"At least {SMALLEST_COUNT} patients reach"],
    )


def _nameable(found: Sequence[Implausible]) -> list[Implausible]:
    return [one for one in found if one.recorded >= SMALLEST_COUNT]


def _patients(one: Implausible) -> str:
    """A round lower bound. It leaves room for 11 patients in range, as Table 1 gives the total."""
    if one.recorded < 2 * SMALLEST_COUNT:
        return HIDDEN
    if is_small(one.patients):
        return shown_count(one.patients)
    bound = _rounded(min(one.patients, one.recorded - SMALLEST_COUNT), 1, ROUND_FLOOR)
    return f"at least {max(int(bound), SMALLEST_COUNT):,}"


def _reach(one: Implausible) -> str:
    """Rounded toward the range, so that the figure is no one patient's."""
    if one.recorded < 2 * SMALLEST_COUNT:
        return HIDDEN
    (down, up), (low, high), ends = one.reached, one.plausible, []
    if down is not None:
        ends.append(f"{min(_rounded(down, 2, ROUND_CEILING), low):g} or less")
    if up is not None:
        ends.append(f"{max(_rounded(up, 2, ROUND_FLOOR), high):g} or more")
    return "; ".join(ends)


def _rounded(number: float, digits: int, way: str) -> float:
    return float(Context(prec=digits, rounding=way).create_decimal(Decimal(repr(number))))


def _span(ends: tuple[float, float]) -> str:
    return f"{ends[0]:g} to {ends[1]:g}"
