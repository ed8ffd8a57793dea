"""Find the columns whose repeated values identify people, whatever they are called.

A record number that repeats looks like a category, such as a ward or a diagnosis. What tells them apart is
the rest of the table: the rows of one person agree on age and sex, and the rows of one ward do not.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.table.missing import marked_missing
from cohortkg.cohort.table.names import (
    is_patient_id,
    names_a_birth_date,
    names_a_code,
    names_a_place,
    names_an_identifier,
    special_group,
)
from cohortkg.files.column import Column, Mask
from cohortkg.files.dates import dates_in

__all__ = ["repeating_identifiers", "value_codes"]

Codes = NDArray[np.intp]
Form = Literal["record text", "record number", "text", "number"]

_MIN_PEOPLE = 8
# The agreement on age or sex, beyond chance, below which rows belong to different people.
_SAME_PERSON = 0.8
_MAX_COMPARED_COLUMNS = 200
# Letters and six digits, such as MRN700000, or a hash. Codes such as HP:0001250 have a colon.
_RECORD_NUMBER = r"[A-Za-z]{1,6}[-_ /]?\d{6,}[A-Za-z]?|\d{3}[- ]\d{2,3}[- ]\d{4}|[0-9a-fA-F-]{16,}"


def repeating_identifiers(columns: Mapping[str, Column], candidates: Iterable[str]) -> list[str]:
    """The candidates that identify people, and have some person in more than one row."""
    traits = [column for name, column in columns.items() if special_group(name) or names_a_birth_date(name)]
    return [
        name
        for name in candidates
        if len(columns[name].distinct) < len(columns[name].codes)
        and not any(columns[name] is trait for trait in traits)
        and _identifies_people(columns[name], traits, columns.values())
    ]


def value_codes(column: Column) -> Codes:
    """A number for each cell's text, and -1 where it is missing."""
    return np.where(marked_missing(column)[column.codes], -1, column.codes)


def _identifies_people(column: Column, traits: list[Column], columns: Iterable[Column]) -> bool:
    present = ~marked_missing(column)
    distinct, filled = int(present.sum()), column.count(present)
    repeats = filled - distinct
    if not repeats or distinct < 2:
        return False
    if is_patient_id(column.name):
        return True
    named = names_an_identifier(column.name)
    if distinct < _MIN_PEOPLE or (form := _form(column, present, named)) is None:
        return False
    named_as_category = names_a_place(column.name) or names_a_code(column.name.lower().removesuffix("id"))
    if form == "record text" and not named_as_category:
        return True

    people, suspected = value_codes(column), named or form.startswith("record")
    agreements = [found for trait in traits if (found := _trait_agreement(people, trait)) is not None]
    if min(agreements, default=1) < _SAME_PERSON or (named_as_category and not agreements):
        return False
    if suspected and agreements:
        # A few chance ties in a measurement may agree on sex by luck, but hardly on age as well.
        return named or repeats >= 10 or len(agreements) > 1
    # Without age or sex: unlike the codes of a category, no person has a large share of the rows.
    if suspected and column.counts[present].max() <= max(2, filled / _MIN_PEOPLE):
        return named or repeats >= filled / 20
    if distinct < 20 or repeats < max(10, filled / 20):
        return False
    return _constant_columns(column, columns) >= (1 if agreements and form == "text" else 2)


def _form(column: Column, present: Mask, named: bool) -> Form | None:
    """How the values are written; None for dates, and for numbers that are plainly measurements."""
    numbers = column.numbers
    if 2 * numbers.bare[present].sum() <= present.sum():
        if dates_in(column)[present].mean() > 0.5:
            return None
        return "record text" if column.matching(_RECORD_NUMBER)[present].mean() > 0.9 else "text"
    values = numbers.point[present & numbers.bare]
    if not np.isfinite(values).all() or (values % 1).any():
        return None
    # Large measurements, such as platelet counts, are mostly rounded.
    is_long = np.median(values) >= 10_000 and (values % 10 == 0).mean() < 0.5
    if is_long and 100_000 <= values.min() > values.max() / 10:
        return "record number"
    is_serial = len(values) >= 20 and len(values) > 0.9 * np.ptp(values)
    return "number" if named or is_long or is_serial else None


def _constant_columns(column: Column, columns: Iterable[Column]) -> int:
    """How many other columns have one value for each value of this one."""
    people = value_codes(column)
    return sum(
        (_agreement(people, value_codes(other)) or 0) >= 0.95
        for other in islice(columns, _MAX_COMPARED_COLUMNS)
        # A column with a text for each value only spells it out, as a code's description does.
        if other is not column
        and (len(other.distinct) < len(column.distinct) - 1 or other.numbers.bare.any())
    )


def _trait_agreement(people: Codes, trait: Column) -> float | None:
    """As `_agreement`, but a person may grow older: for an age it is the intraclass correlation."""
    ages = trait.numbers.point[trait.codes]
    if special_group(trait.name) != "age" or np.isnan(ages).mean() > 0.5:
        exact = _agreement(people, value_codes(trait))
        # Bands of age change during follow-up, so half of the agreement is as good as all of it.
        return min(1.0, 2 * exact) if exact and special_group(trait.name) == "age" else exact
    known = (people >= 0) & np.isfinite(ages)
    by_person = pd.Series(ages[known]).groupby(people[known])
    freedom = known.sum() - by_person.ngroups
    if not freedom or not np.ptp(ages[known]):
        return None
    within = np.square(ages[known] - by_person.transform("mean")).sum() / freedom
    return float(1 - within / ages[known].var(ddof=1))


def _agreement(people: Codes, values: Codes) -> float | None:
    """Fleiss' kappa: 1 if the rows of a person always share their value, and 0 if only as any rows do."""
    known = (people >= 0) & (values >= 0)
    people, values = people[known], values[known]
    within = _equal_pairs(people)
    if not within or (chance := _equal_pairs(values) / (len(values) * (len(values) - 1))) > 0.9:
        return None
    return (_equal_pairs(people * (values.max() + 1) + values) / within - chance) / (1 - chance)


def _equal_pairs(codes: Codes) -> int:
    counts = np.unique(codes, return_counts=True)[1]
    return int(counts @ (counts - 1))
