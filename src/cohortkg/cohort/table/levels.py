"""Read a column as categories, or as whether something happened."""

from collections import defaultdict

import numpy as np
import pandas as pd

from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.missing import NO, YES, missing_levels, missing_numbers
from cohortkg.errors import InputError, some_of
from cohortkg.files.column import Column, Mask

__all__ = ["one_spelling", "read_levels", "read_presence", "recoded", "with_levels"]

_LISTED_LEVELS = 20
_SHORT_WORDS = ("f", "m", "n", "no", "t", "y")


def recoded(column: Column, spec: ColumnSpec) -> Column:
    if not spec.recode:
        return column
    return column.respelled([spec.recode.get(text, text) for text in column.texts])


def read_levels(
    column: Column, spec: ColumnSpec, cleaning: Cleaning, *, outcome: bool = False
) -> pd.Categorical:
    """Each cell's level, exactly as written; NaN where it is missing."""
    missing = missing_levels(column, spec, outcome=outcome)
    cleaning.cells(column, missing & ~column.blank, "marker read as missing")
    column.refuse(
        ~missing & column.matching(r"#(?:DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"),
        "is a spreadsheet error. Correct the cell, or list it under `missing` in the cohort file.",
    )
    texts = _canonical(column, ~missing, outcome, cleaning)
    if spec.levels is None:
        levels = one_spelling(column, texts, cleaning, "list both under `levels` in the cohort file")
        _warn_of_lookalikes(column, levels, cleaning)
    else:
        levels = _listed(column, texts, spec.levels, cleaning)
    distinct = pd.Categorical(levels)
    return pd.Categorical.from_codes(distinct.codes[column.codes], dtype=distinct.dtype)


def with_levels(column: Column, spec: ColumnSpec, *, outcome: bool = False) -> ColumnSpec:
    """The spec with the column's levels, if they are few and clear. Long lists of codes stay open."""
    try:
        found = read_levels(column, spec, Cleaning(quiet=True), outcome=outcome).categories
    except InputError:
        return spec
    if spec.levels or not 0 < len(found) <= _LISTED_LEVELS:
        return spec
    return spec.model_copy(update={"levels": tuple(found)})


def read_presence(column: Column, spec: ColumnSpec, cleaning: Cleaning) -> Mask:
    """For each cell, whether the event happened."""
    happened, did_not = (column.among(answers) for answers in (YES, NO))
    missing = missing_numbers(column, spec)
    column.refuse(
        ~(happened | did_not | missing),
        "says neither yes nor no, as an event's cell must. `recode` it in the cohort file, or, if it is "
        "the event's time, give the column's own name as its `time`.",
    )
    cleaning.cells(column, missing & ~column.blank, "marker read as missing")
    return (happened & ~missing)[column.codes]


def one_spelling(column: Column, texts: pd.Series, cleaning: Cleaning, how_to_keep: str) -> pd.Series:
    """Give `male`, `Male` and `MALE` their commonest spelling. `Aa` and `aa` may be two genotypes."""
    counts = pd.Series(column.counts).groupby(texts).sum()
    spellings = defaultdict(list)
    for text in counts.sort_values(ascending=False, kind="stable").index:
        spellings[text.casefold()].append(text)
    usual: dict[str, str] = {}
    for folded, (commonest, *others) in spellings.items():
        if not others:
            continue
        is_word = folded in _SHORT_WORDS or sum(map(str.isalpha, folded)) > 2
        ordinary = all(_is_ordinary(text) for text in others)
        if not (is_word and ordinary):
            column.refuse(
                texts.isin(others).to_numpy(bool),
                f"differs from {commonest!r} only in letter case. Write them alike, or {how_to_keep}.",
            )
        usual |= dict.fromkeys(others, commonest)
    respelled = texts.isin(usual).to_numpy(bool)
    cleaning.cells(
        column,
        respelled,
        "other letter case read as the commonest spelling",
        f"If they differ, {how_to_keep}.",
    )
    return texts.mask(respelled, texts.map(usual)) if usual else texts


def _warn_of_lookalikes(column: Column, levels: pd.Series, cleaning: Cleaning) -> None:
    """`female.` beside `female` is most likely one level, but `m²` beside `m2` need not be."""
    counts = pd.Series(column.counts).groupby(levels).sum().sort_values(ascending=False, kind="stable")
    bare = counts.index.astype("str").str.normalize("NFKC").str.rstrip(".").str.casefold()
    cleaning.cells(
        column,
        levels.isin(counts.index[bare.duplicated()]).to_numpy(bool),
        "level like a commoner one but for a full stop or the form of a letter, and kept apart",
        "If they are one, `recode` it in the cohort file.",
    )


def _is_ordinary(text: str) -> bool:
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())


def _canonical(column: Column, present: Mask, outcome: bool, cleaning: Cleaning) -> pd.Series:
    """Programs differ in how they write the same truth value or flag; codes are left alone."""
    texts = column.texts.where(present)
    if column.among(["true", "false"])[present].all():
        return texts.str.lower()
    # pandas writes 1.0 in a column of integers that has a gap. 345.0 beside 345.1 is a code.
    whole = r"-?\d+(?:[.,]0+)?" if outcome else r"-?[1-9]?\d(?:[.,]0+)?|-?[1-9]\d*[.,]0"
    if column.matching(whole)[present].all():
        cleaning.cells(column, present & column.matching(r".*[.,]0+"), "'x.0' read as the level x")
        return texts.str.replace(r"[.,]0+$", "", regex=True)
    return texts


def _listed(column: Column, texts: pd.Series, levels: tuple[str, ...], cleaning: Cleaning) -> pd.Series:
    folded = pd.Series(levels, index=[level.casefold() for level in levels], dtype="str")
    exact = texts.where(texts.isin(levels), column.texts.where(column.texts.isin(levels) & texts.notna()))
    found = exact.fillna(texts.str.casefold().map(folded[~folded.index.duplicated(keep=False)]))
    column.refuse(
        (texts.notna() & found.isna()).to_numpy(bool),
        f"is not one of the levels {some_of(map(repr, levels))}. Correct the cell, or add it to `levels`, "
        "`missing` or `recode` in the cohort file.",
    )
    respelled = np.asarray(found.notna() & exact.isna())
    cleaning.cells(column, respelled, "other letter case read as the listed level")
    return found
