"""Read a column as categories, or as whether something happened."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pandas as pd

from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.cohort.table.cleaning import Cleaning
from cohortkg.cohort.table.cohort_file import ColumnSpec
from cohortkg.cohort.table.missing import NO, YES, missing_levels, missing_numbers
from cohortkg.errors import InputError, some_of
from cohortkg.files.column import Column, Mask

__all__ = ["RANGE", "as_listed", "one_spelling", "read_levels", "read_presence", "recoded", "with_levels"]

RANGE = r"\d+ ?(?:[-–/]|to) ?\d+"
# What a spreadsheet makes of "5-10" or "SEPT2": a date, which it may save as 05-Oct or Oct-05.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_MADE_A_DATE = rf"\d{{4}}-\d\d-\d\d(?: 00:00:00)?|\d\d?/\d\d?/\d{{4}}|\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d"
_LISTED_LEVELS = 20
_UNKNOWN = ("u", "unk", "unknown", "nk", "not known", "missing", "-", "-9", "-99", "99", "999", "-999")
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
        _refuse_dates_among_levels(column, ~missing)
        levels = one_spelling(column, texts, cleaning, "list both under `levels` in the cohort file")
        if outcome:
            _check_classes(column, levels, cleaning)
    else:
        # A listed level such as 1.0 is meant as it is written.
        is_listed = column.texts.isin(spec.levels) & texts.notna() & ~texts.isin(spec.levels)
        levels = as_listed(column, texts.mask(is_listed, column.texts), spec.levels, cleaning)
        column.refuse(
            (texts.notna() & levels.isna()).to_numpy(bool),
            f"is not one of the levels {some_of(map(repr, spec.levels))}. Correct the cell, or add it to "
            "`levels`, `missing` or `recode` in the cohort file.",
        )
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
    """Give `male`, `Male` and `male.` their commonest spelling. `Aa` and `aa` may be two genotypes."""
    counts = pd.Series(column.counts).groupby(texts).sum()
    spellings = defaultdict(list)
    for text in counts.sort_values(ascending=False, kind="stable").index:
        spellings[_folded(text)].append(text)
    usual: dict[str, str] = {}
    for folded, (commonest, *others) in spellings.items():
        if not others:
            continue
        is_word = folded in _SHORT_WORDS or sum(map(str.isalpha, folded)) > 2
        if not (is_word and all(_is_ordinary(text) or _plain(text) == _plain(commonest) for text in others)):
            column.refuse(
                texts.isin(others).to_numpy(bool),
                f"differs from {commonest!r} only in letter case or form, which may matter in a code. "
                f"Write them alike, or {how_to_keep}.",
            )
        usual |= dict.fromkeys(others, commonest)
    respelled = texts.isin(usual).to_numpy(bool)
    cleaning.cells(
        column, respelled, "other spelling read as the commonest", f"If they differ, {how_to_keep}."
    )
    return texts.mask(respelled, texts.map(usual)) if usual else texts


def as_listed(column: Column, texts: pd.Series, listed: Collection[str], cleaning: Cleaning) -> pd.Series:
    """Each text as the cohort file spells it; NaN unless it is, or is like, exactly one of those listed."""
    by_fold = pd.Series(list(listed), index=list(map(_folded, listed)), dtype="str")
    exact = texts.where(texts.isin(listed))
    alike = texts.map(_folded, na_action="ignore").map(by_fold[~by_fold.index.duplicated(keep=False)])
    cleaning.cells(column, np.asarray(exact.isna() & alike.notna()), "other spelling read as the listed one")
    return exact.fillna(alike.astype("str"))


def _plain(text: str) -> str:
    """Without a final full stop, full-width letters or unusual spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).removesuffix(".")


def _folded(text: str) -> str:
    return _plain(text).casefold()


def _refuse_dates_among_levels(column: Column, present: Mask) -> None:
    if column.only_numbers:
        return
    dates = present & column.matching(_MADE_A_DATE)
    if (present & ~dates).any():
        column.refuse(
            dates,
            "is a date among other texts. A spreadsheet turns entries such as 5-10 into dates: format the "
            "column as text and enter them again, or `recode` them in the cohort file. If they are meant, "
            "list them under `levels`.",
        )


def _check_classes(column: Column, classes: pd.Series, cleaning: Cleaning) -> None:
    """A code for "unknown" must not become a class: its few patients would hide most of a report."""
    present = classes.notna().to_numpy()
    if classes.nunique() < 3:
        return
    sizes = pd.Series(column.counts).groupby(classes).transform("sum").to_numpy(float)
    rare = present & (sizes < SMALLEST_COUNT)
    doubtful = present & column.among(_UNKNOWN)
    if classes[present & ~rare].nunique() == 2 and column.among((*YES, *NO))[present & ~rare].all():
        doubtful |= rare & ~column.among(["2", "2.0"])

    def if_unknown(marked: Mask) -> str:
        text = column.texts[marked].iloc[0]
        return f"If it means unknown, say 'cohort.missing=[{text}]', which leaves those patients out."

    if doubtful.any():
        column.refuse(
            doubtful,
            f"would be a class of the outcome. {if_unknown(doubtful)} If it is a class, list the outcome's "
            "`levels` in the cohort file.",
        )
    if rare.any() and not rare[present].all():
        cleaning.warn(
            f"{column.place(rare)} is a class of fewer than {SMALLEST_COUNT} patients, so reports must hide "
            f"much. {if_unknown(rare)} Otherwise, merge it with another by `recode` in the cohort file."
        )


def _is_ordinary(text: str) -> bool:
    """Unlike `aB`, whose capital was hardly an accident."""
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
