"""The cohort: patients, features and one long table of observations."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.encounters import ENCOUNTER_COLUMNS, ENCOUNTER_TIMES, has_encounters, numbered_encounters
from cohortkg.cohort.features import Feature
from cohortkg.errors import InputError, some_of
from cohortkg.storage import digest

__all__ = ["MILLISECONDS_PER_HOUR", "Cohort", "sorting_order"]

MILLISECONDS_PER_HOUR = 3_600_000
# Beyond this a float no longer holds whole milliseconds.
MAX_HOURS = 2**53 // MILLISECONDS_PER_HOUR


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """What is known of some patients, without their outcome. Make one with `Cohort.create`.

    Everything is sorted, so nothing downstream depends on the order of a source's rows or columns.

    Attributes:
        patients: Identifiers, sorted as text.
        features: Sorted by name.
        observations: One row per observation, sorted by its columns: `patient` and `feature`
            (positions in the two tuples), `hours` since admission (NaN if untimed), `value`
            (quantities only) and `category` (categories only). What was not recorded has no row.
            A cohort with encounters also has `encounter` (its number among the patient's, or NaN for an
            observation outside any), and that encounter's `encounter_start` and `encounter_end` in hours.
        landmark: Hours after admission at which the prediction is made. Only what was known
            strictly before it may be observed; the leakage check enforces that.
    """

    patients: tuple[str, ...]
    features: tuple[Feature, ...]
    observations: pd.DataFrame
    landmark: float | None = None

    @classmethod
    def create(
        cls,
        patients: Iterable[str],
        features: Iterable[Feature],
        observations: pd.DataFrame,
        landmark: float | None = None,
    ) -> "Cohort":
        """Check and sort a cohort.

        Args:
            observations: Columns `patient` (identifier) and `feature` (name), plain or categorical,
                and any of `value`, `category`, `hours`, `encounter` (any identifier within the patient),
                `encounter_start` and `encounter_end`. Times are kept to the millisecond.
        """
        ids = tuple(sorted(patients))
        described = tuple(sorted(features, key=lambda feature: feature.name))
        names = [feature.name for feature in described]
        _refuse_repeats(ids, "patient")
        _refuse_repeats(names, "feature")
        given = observations.reindex(columns=["patient", "feature", "hours", "value", "category"])
        table = pd.DataFrame(
            {
                "patient": _positions(given["patient"], ids, "patient"),
                "feature": _positions(given["feature"], names, "feature"),
                "hours": _to_the_millisecond(given["hours"]),
                "value": given["value"].to_numpy(float, na_value=np.nan) + 0.0,
                "category": _sorted_levels(given["category"]),
            }
        )
        if has_encounters(observations):
            links = observations.reindex(columns=["patient", *ENCOUNTER_COLUMNS]).reset_index(drop=True)
            times = {name: _to_the_millisecond(links[name]) for name in ENCOUNTER_TIMES}
            table = table.join(numbered_encounters(links.assign(**times)))
        table = table.take(sorting_order(table)).reset_index(drop=True)
        cohort = cls(ids, described, table, None if landmark is None else float(landmark))
        cohort._refuse_malformed()
        return cohort

    def __len__(self) -> int:
        return len(self.patients)

    def __repr__(self) -> str:
        return f"<Cohort: {self.summary()}>"

    @property
    def has_encounters(self) -> bool:
        return has_encounters(self.observations)

    def summary(self) -> str:
        """Its sizes and its landmark, without any identifier."""
        sizes = f"{len(self):,} patients, {len(self.features):,} features, "
        sizes += f"{len(self.observations):,} observations"
        return sizes if self.landmark is None else f"{sizes} before {self.landmark:g} hours"

    def select_patients(self, positions: NDArray[np.integer]) -> "Cohort":
        """The patients at these positions, in the cohort's order, with all its features."""
        kept = np.unique(positions)
        rows = self.observations[np.isin(self.observations["patient"], kept)].reset_index(drop=True)
        rows["patient"] = np.searchsorted(kept, rows["patient"]).astype(np.int32)
        return replace(self, patients=tuple(self.patients[i] for i in kept), observations=rows)

    def select_features(self, names: Collection[str]) -> "Cohort":
        """The named features, with all the patients."""
        if unknown := sorted(set(names) - {feature.name for feature in self.features}):
            raise InputError(f"The cohort has no feature named {some_of(map(repr, unknown))}.")
        kept = [i for i, feature in enumerate(self.features) if feature.name in names]
        rows = self.observations[np.isin(self.observations["feature"], kept)].reset_index(drop=True)
        rows["feature"] = np.searchsorted(kept, rows["feature"]).astype(np.int32)
        rows["category"] = rows["category"].cat.remove_unused_categories()
        return replace(self, features=tuple(self.features[i] for i in kept), observations=rows)

    def batches(self, size: int) -> Iterator["Cohort"]:
        """Consecutive runs of whole patients with about `size` observations each."""
        owner = self.observations["patient"].to_numpy()
        count = max(1, -(-len(owner) // size))
        cuts = np.unique([0, *owner[np.arange(1, count) * len(owner) // count], len(self)])
        for first, end in pairwise(cuts):
            start, stop = np.searchsorted(owner, [first, end])
            rows = self.observations.iloc[start:stop].reset_index(drop=True)
            rows["patient"] -= np.int32(first)
            yield replace(self, patients=self.patients[first:end], observations=rows)

    def to_frame(self) -> pd.DataFrame:
        """The observations with identifiers and names in place of positions, as `create` takes them."""
        rows = self.observations
        return rows.assign(
            patient=pd.Categorical.from_codes(rows["patient"], pd.Index(self.patients)),
            feature=pd.Categorical.from_codes(rows["feature"], pd.Index([f.name for f in self.features])),
        )

    @cached_property
    def key(self) -> str:
        """Changes whenever anything in the cohort does."""
        rows = self.observations
        names = ("patient", "feature", "hours", "value", *ENCOUNTER_COLUMNS * self.has_encounters)
        columns = [rows[name] for name in names]
        return digest(
            self.patients,
            [asdict(feature) for feature in self.features],
            self.landmark,
            list(rows["category"].cat.categories),
            # NaN has many bit patterns, and infinity is never a value.
            *(
                column.fillna(np.inf).to_numpy().tobytes()
                for column in [*columns, rows["category"].cat.codes]
            ),
        )

    def _refuse_malformed(self) -> None:
        rows = self.observations
        kind = np.array([feature.kind for feature in self.features], dtype="U8")
        is_quantity, is_category = ((kind == name)[rows["feature"]] for name in ("quantity", "category"))
        faults = {
            "has an infinite value. Correct it, or leave it out as missing": np.isinf(rows["value"]),
            f"has a time beyond {MAX_HOURS:,} hours. Give hours since admission": (
                (rows.filter(["hours", *ENCOUNTER_TIMES]).abs() > MAX_HOURS).any(axis=1)
            ),
            "must have a value if, and only if, it is a quantity": rows["value"].notna() != is_quantity,
            "must have a category if, and only if, it is one": rows["category"].notna() != is_category,
        }
        for fault, affected in faults.items():
            if affected.any():
                first = rows[affected].iloc[0]
                feature, patient = self.features[first["feature"]], self.patients[first["patient"]]
                raise InputError(f"Feature {feature.name!r} of patient {patient!r} {fault}.")


def _to_the_millisecond(hours: pd.Series) -> NDArray[np.float64]:
    milliseconds = np.round(hours.to_numpy(float, na_value=np.nan) * MILLISECONDS_PER_HOUR)
    # Adding zero turns -0.0 into 0.0, which would otherwise be a second literal.
    return milliseconds / MILLISECONDS_PER_HOUR + 0.0


def sorting_order(observations: pd.DataFrame) -> NDArray[np.intp]:
    """The order of the rows by all columns. Only repeats at times that do not rise need the slow sort."""
    keys = observations["patient"].to_numpy(np.int64) << 32 | observations["feature"].to_numpy(np.int64)
    order = np.argsort(keys, kind="stable")
    is_repeat = np.diff(keys[order], prepend=-1) == 0
    if not is_repeat.any():
        return order
    series, gaps = np.cumsum(~is_repeat), np.diff(observations["hours"].to_numpy()[order], prepend=np.nan)
    is_tied = is_repeat & (gaps == 0)
    is_disordered = np.isin(series, series[is_repeat & ~(gaps >= 0)], kind="table")
    unsettled = np.flatnonzero(is_disordered | is_tied | np.roll(is_tied, -1))
    repeats = observations.take(order[unsettled]).set_axis(order[unsettled])
    order[unsettled] = repeats.sort_values(list(repeats)).index
    return order


def _refuse_repeats(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Each {what} must be listed once; repeated: {some_of(map(repr, repeated))}.")


def _positions(column: pd.Series, known: Collection[str], what: str) -> NDArray[np.int32]:
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    found = pd.Index(list(known), dtype=object).get_indexer(np.asarray(distinct, dtype=object))
    if (found < 0).any():
        raise InputError(f"Observations name a {what} that is not listed: {some_of(distinct[found < 0])}.")
    return found[codes].astype(np.int32)


def _sorted_levels(column: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(column)
    texts = [str(level) for level in distinct]
    levels = pd.Index(sorted(set(texts)), dtype=str)
    return pd.Categorical.from_codes(np.append(levels.get_indexer(texts), -1)[codes], levels)
