"""The tables that describe a cohort. Every cell is text that may leave a secure environment."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cohortkg.cohort import Cohort, Dataset, Feature
from cohortkg.cohort.rarity import one_per_person, patients_per_feature, rare_features, without_subject
from cohortkg.cohort.summaries import SUMMARIES, leading_features
from cohortkg.cohort.table.units import split_unit
from cohortkg.report.disclosure import (
    HIDDEN,
    SMALLEST_COUNT,
    is_small,
    shown_count,
    shown_grid,
    shown_partition,
)

__all__ = [
    "cleaning_table",
    "counts_table",
    "feature_title",
    "flow_table",
    "quartiles",
    "rounded_quartiles",
    "table_header",
    "table_one",
    "with_share",
]

MOST_FEATURES = 80
MOST_LEVELS = 12
# Among fewer patients, "at least 11 have it" says that 10 or fewer do not.
_ROOM_FOR_TWO = 2 * SMALLEST_COUNT
# The UCUM spellings that a reader of a paper would not know.
_UNIT_NAMES: dict[str | None, str] = {"a": "years", "mo": "months", "Cel": "°C", "mm[Hg]": "mmHg"}


def flow_table(dataset: Dataset) -> pd.DataFrame:
    """The source's patients, those left out at each step, and those who remain."""
    left_out = [step.patients for step in dataset.exclusions]
    size = len(dataset.cohort)
    # Reports give the cohort's size elsewhere, so hiding it would cover for nothing.
    parts = [*left_out, size] if is_small(size) else left_out
    source = HIDDEN if is_small(sum(parts)) or _is_tight(parts) else f"{size + sum(left_out):,}"
    steps = zip(dataset.exclusions, shown_partition(parts), strict=False)
    rows = [
        ("In the source", source),
        *((f"Left out: {step.reason}", shown) for step, shown in steps),
        ("In the cohort", HIDDEN if is_small(size) else f"{size:,}"),
    ]
    return pd.DataFrame(rows, columns=["Step", "Patients"])


def cleaning_table(dataset: Dataset) -> pd.DataFrame:
    """How many cells or rows were cleaned in each stated way.

    Counts are in bands of ten, as exact ones could be subtracted from the missing values of Table 1.
    """
    rare, counts = rare_features(one_per_person(dataset).cohort), Counter[str]()
    for step, count in dataset.cleaning.items():
        counts[without_subject(step, rare)] += count
    size = len(dataset.cohort)
    totals = (size, size + sum(step.patients for step in dataset.exclusions))
    rows = [(step, _band(count, totals)) for step, count in counts.items() if count]
    return pd.DataFrame(rows, columns=["Cleaning step", "Cells or rows"])


def table_one(cohort: Cohort, groups: NDArray[np.integer], group_names: Sequence[str]) -> pd.DataFrame:
    """Describe all patients and each group, in the columns `Feature`, `Measure`, `All` and the groups.

    A repeated quantity is described by each patient's first value. Only the 80 most recorded features are
    listed, and no feature or level that under 11 patients have.

    Args:
        groups: Each patient's position in `group_names`; shape (patients,). Without names, all zero.
    """
    columns = _Columns(np.asarray(groups), len(group_names) or 1)
    rows = [["Patients", "n", shown_count(len(cohort)), *columns.shown_sizes]]
    listed, is_complete = _listed_features(cohort)
    positions = cohort.observations.groupby("feature").indices
    for position in listed:
        feature = cohort.features[position]
        describe = {"quantity": _quantity, "category": _category, "event": _event}[feature.kind]
        for i, cells in enumerate(describe(cohort.observations.iloc[positions[position]], columns)):
            rows.append(["" if i else feature_title(feature), *cells])
    if not is_complete:
        rows.append(["Rarer features", "not listed", *[""] * (len(columns.sizes) + 1)])
    header = table_header(group_names)
    return pd.DataFrame([row[: len(header)] for row in rows], columns=header)


def counts_table(
    title: str, levels: NDArray[np.object_], groups: NDArray[np.integer], group_names: Sequence[str]
) -> pd.DataFrame:
    """The patients of each level, such as a site, under the rules and with the groups of `table_one`."""
    columns, header = _Columns(groups, len(group_names) or 1), [title, *table_header(group_names)[2:]]
    rows = pd.DataFrame({"patient": np.arange(len(levels)), "category": levels})
    cells = _category(rows, columns) if len(levels) >= _ROOM_FOR_TWO else ()
    return pd.DataFrame([row[: len(header)] for row in cells], columns=header)


def table_header(group_names: Sequence[str]) -> list[str]:
    header = ["Feature", "Measure", "All"]
    for name in map(str, group_names):
        while name in header:
            name += " (group)"
        header.append(name)
    return header


class _Columns:
    """The groups of a table. Those whose size is hidden are counted as one, and never shown."""

    def __init__(self, groups: NDArray[np.integer], count: int) -> None:
        self.groups = groups
        self.sizes = np.bincount(groups, minlength=count)
        self.shown_sizes = shown_partition(self.sizes)
        self.is_shown = np.array([text != HIDDEN for text in self.shown_sizes], dtype=bool)
        self._column = np.where(self.is_shown, np.arange(count), count)[groups]

    def counts(self, row_of: NDArray[np.integer], rows: int) -> list[list[str]]:
        """Cells for all patients and each group, from each patient's row. No row may be small."""
        grid = np.zeros((rows, len(self.sizes) + 1), dtype=np.int64)
        np.add.at(grid, (row_of, self._column), 1)
        return [
            [
                with_share(counts.sum(), len(self.groups)),
                *(
                    with_share(count, size) if is_shown and text != HIDDEN else HIDDEN
                    for count, text, size, is_shown in zip(
                        counts, texts, self.sizes, self.is_shown, strict=False
                    )
                ),
            ]
            for counts, texts in zip(grid, shown_grid(grid), strict=True)
        ]

    def count(self, has: NDArray[np.bool_]) -> list[str]:
        """Cells for the patients who have something."""
        having, total = int(has.sum()), len(has)
        if is_small(having) or is_small(total - having):
            return [shown_count(having, total), *[HIDDEN] * len(self.sizes)]
        return self.counts(has.astype(int), 2)[1]

    def has(self, patients: pd.Series) -> NDArray[np.bool_]:
        return np.bincount(patients, minlength=len(self.groups)) > 0


def _quantity(rows: pd.DataFrame, columns: _Columns) -> Iterator[list[str]]:
    first = rows.sort_values("hours", na_position="first", kind="stable").drop_duplicates("patient")
    values, group = first["value"].to_numpy(), columns.groups[first["patient"]]
    missing = columns.count(~columns.has(first["patient"]))
    enough = np.bincount(group, minlength=len(columns.sizes)) >= SMALLEST_COUNT
    # Which quartiles appear must not tell which of the hidden counts is the small one.
    hidden = np.array([text == HIDDEN for text in missing[1:]], dtype=bool) & columns.is_shown
    roomy = columns.sizes >= _ROOM_FOR_TWO
    shown = columns.is_shown & np.where(hidden, roomy & enough[hidden & roomy].all(), enough)
    by_group = [quartiles(values[group == i]) if show else HIDDEN for i, show in enumerate(shown)]
    yield ["median [quartiles]", quartiles(values), *by_group]
    if len(first) < len(columns.groups):
        yield ["not recorded", *missing]


def _event(rows: pd.DataFrame, columns: _Columns) -> Iterator[list[str]]:
    yield ["recorded", *columns.count(columns.has(rows["patient"]))]


def _category(rows: pd.DataFrame, columns: _Columns) -> Iterator[list[str]]:
    rows = rows.drop_duplicates(["patient", "category"])
    sizes = rows["category"].value_counts(sort=False).sort_values(ascending=False, kind="stable")
    levels = list(sizes[sizes >= SMALLEST_COUNT].index[:MOST_LEVELS])
    if rows["patient"].duplicated().any():
        # No count of "any level": less a common level's count, it would give the patients with rare ones.
        for level in sorted(levels):
            yield [f"ever {level}", *columns.count(columns.has(rows["patient"][rows["category"] == level]))]
        return

    level_of = np.full(len(columns.groups), None, dtype=object)
    level_of[rows["patient"]] = rows["category"].to_numpy()
    missing = len(level_of) - len(rows)
    rest = len(level_of) - int(sizes[levels].sum())
    pool = "other levels or not recorded"
    if is_small(rest):
        # The rarest named level covers for the rest, and keeps its name if that leaves room for doubt.
        cover = levels.pop()
        if not levels:
            yield [cover, *columns.count(level_of == cover)]
            return
        pool = f"{cover} and the rest" if sizes[cover] + rest >= _ROOM_FOR_TWO else pool
    names = sorted(levels)
    row_of = pd.Index(names, dtype=object).get_indexer(level_of)
    pooled = row_of < 0
    if is_small(missing) or is_small(rest - missing):
        parts = {pool: pooled}
    else:
        parts = {"other levels": pooled & ~pd.isna(level_of), "not recorded": pd.isna(level_of)}
    for name, members in parts.items():
        if members.any():
            row_of[members] = len(names)
            names.append(name)
    for name, cells in zip(names, columns.counts(row_of, len(names)), strict=True):
        yield [name, *cells]


def _listed_features(cohort: Cohort) -> tuple[list[int], bool]:
    """Positions of the features to describe, age and sex first, and whether those are all that exist."""
    recorded, wanted = patients_per_feature(cohort), leading_features(cohort)
    common = [i for i in wanted if recorded[i] >= SMALLEST_COUNT and len(cohort) >= _ROOM_FOR_TWO]
    listed = sorted(common, key=lambda i: -recorded[i])[:MOST_FEATURES]
    rank = {"age": 0, "sex": 1}
    listed.sort(key=lambda i: (rank.get(cohort.features[i].group, 2), cohort.features[i].label.casefold()))
    return listed, len(listed) == len(wanted)


def _is_tight(parts: Sequence[int]) -> bool:
    """Whether hiding every part still leaves too little doubt, given their total."""
    present = [part for part in parts if part]
    return bool(present) and sum(present) - (len(present) - 1) < SMALLEST_COUNT


def _band(count: int, totals: Sequence[int]) -> str:
    if is_small(count):
        return shown_count(count)
    # The end of a band near a total would narrow down the few rows by which the count differs from it.
    if any(abs(count - total) < SMALLEST_COUNT for total in totals):
        return "about one per row"
    lowest = (count - 1) // 10 * 10 + 1
    return f"{lowest:,} to {lowest + 9:,}"


def feature_title(feature: Feature) -> str:
    """The label with its unit, unless it says one already."""
    if feature.unit in (None, "1") or split_unit(feature.label.removesuffix(f", {SUMMARIES[0]}"))[1]:
        return feature.label
    return f"{feature.label} ({_UNIT_NAMES.get(feature.unit, feature.unit)})"


def with_share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if total else "0"


def rounded_quartiles(values: ArrayLike) -> list[float]:
    """To three digits, or up to five where three could not tell the quartiles apart, as of calendar years.

    >>> rounded_quartiles([1985, 1986, 1988, 1990, 1993]), rounded_quartiles([0, 1234, 5678, 9876, 9999])
    ([1986.0, 1988.0, 1990.0], [1230.0, 5680.0, 9880.0])
    """
    exact = np.quantile(np.asarray(values, dtype=float), [0.25, 0.5, 0.75])
    size, spread = np.abs(exact).max(), np.ptp(exact)
    digits = int(np.clip(np.ceil(np.log10(size / spread)) + 1, 3, 5)) if spread else 3
    return [float(f"{value:.{digits}g}") for value in exact]


def quartiles(values: NDArray[np.float64]) -> str:
    lower, median, upper = (
        np.format_float_positional(value, trim="-") for value in rounded_quartiles(values)
    )
    return f"{median} [{lower}, {upper}]"
