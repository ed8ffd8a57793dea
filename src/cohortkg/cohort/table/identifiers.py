"""Find the columns whose repeated values identify people, whatever they are called.

A record number that repeats looks like a category, such as a ward or a diagnosis. What tells them apart is
the rest of the table: the rows of one person agree on age and sex, and the rows of one ward do not.
"""

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.table.infer import is_patient_id, names_a_code, names_an_identifier, special_group
from cohortkg.cohort.table.missing import marked_missing
from cohortkg.files.cells import words
from cohortkg.files.column import Column
from cohortkg.files.dates import dates_in

__all__ = ["repeating_identifiers", "value_codes"]

Codes = NDArray[np.intp]

_MIN_PEOPLE = 8
_MAX_COMPARED_COLUMNS = 200
# Letters and six digits, such as MRN700000, or a hash. Codes such as HP:0001250 have a colon.
_RECORD_NUMBER = r"[A-Za-z]{1,6}[-_ /]?\d{6,}[A-Za-z]?|\d{3}[- ]\d{2,3}[- ]\d{4}|[0-9a-fA-F-]{16,}"
_PLACES = {"site", "centre", "center", "hospital", "ward", "clinic", "unit", "practice", "provider", "trial"}


def repeating_identifiers(columns: Mapping[str, Column], candidates: Iterable[str]) -> list[str]:
    """The candidates that identify people, and have some person in more than one row."""
    traits = [column for name, column in columns.items() if special_group(name) or _names_a_birth_date(name)]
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
    if distinct == filled or distinct < 2:
        return False
    if is_patient_id(column.name):
        return True
    if distinct < _MIN_PEOPLE:
        return False
    numbers = column.numbers
    is_numeric = 2 * numbers.bare[present].sum() > distinct
    named = names_an_identifier(column.name)
    if is_numeric:
        values = numbers.point[present & numbers.bare]
        if not (values % 1 == 0).all():
            return False
        # Large measurements, such as platelet counts, are mostly rounded.
        is_long = np.median(values) >= 10_000 and (values % 10 == 0).mean() < 0.5
        is_serial = distinct >= 20 and distinct > 0.9 * np.ptp(values)
        if not (named or is_long or is_serial):
            return False
        is_record_number = values.min() >= 100_000 and is_long and values.max() < 10 * values.min()
    else:
        is_record_number = column.matching(_RECORD_NUMBER)[present].mean() > 0.9
    if dates_in(column)[present].mean() > 0.5:
        return False

    people = value_codes(column)
    named_otherwise = _names_a_category(column.name)
    if is_record_number and not is_numeric and not named_otherwise:
        return True
    agreements = [found for trait in traits if (found := _trait_agreement(people, trait)) is not None]
    if agreements and (min(agreements) < 0.8 or named or is_record_number):
        # A few chance ties in a measurement may agree on sex by luck.
        return min(agreements) >= 0.8 and (named or filled - distinct >= 10)
    if named_otherwise and not agreements:
        return False
    if (named or is_record_number) and column.counts[present].max() <= max(2, filled / _MIN_PEOPLE):
        return named or filled - distinct >= filled / 20
    if distinct < 20 or filled - distinct < max(10, filled / 20):
        return False
    constant = [
        other
        for other in islice(columns, _MAX_COMPARED_COLUMNS)
        # A column with a text for each value only spells it out, as a code's description does.
        if len(other.distinct) < len(column.distinct) - 1 or other.numbers.bare.any()
        if other is not column and (_agreement(people, value_codes(other)) or 0) >= 0.95
    ]
    return len(constant) >= (1 if agreements and not is_numeric else 2)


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


def _names_a_birth_date(name: str) -> bool:
    return "".join(words(name)) in ("dob", "birthdate", "dateofbirth", "birthyear", "yearofbirth")


def _names_a_category(name: str) -> bool:
    """`hospital_id` is a site, whereas `hospital_number` is a patient's."""
    parts = [word for word in words(name) if word != "id"]
    return bool(parts) and (parts[-1] in _PLACES or names_a_code(" ".join(parts)))
