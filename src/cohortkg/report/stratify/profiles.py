"""What sets each cluster apart, in words and as heat maps that give no small count away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort
from cohortkg.comparison.group_tests import patient_values
from cohortkg.report.cohort_tables import feature_title
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, describable, shown_partition
from cohortkg.report.stratify.bands import UNTESTED, Band, safe_bands
from cohortkg.stratify import Stratification

__all__ = ["class_map", "described_clusters", "heat_map", "typical_concepts"]

# A concept describes a cluster from this many standard errors above the other clusters.
TYPICAL_Z = 3
MOST_TYPICAL = 5
MOST_ROWS = 36
MOST_CLASSES = 12


def described_clusters(sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """To say what sets a cluster apart from a few other patients is to describe those few."""
    return describable(sizes) & (sizes.sum() - sizes >= SMALLEST_COUNT)


def typical_concepts(result: Stratification) -> pd.DataFrame:
    """The leading rows of `profiles` for each cluster, one per feature. A rare level could name a patient."""
    profiles, patients = result.profiles, len(result.edges)
    sizes, cluster = np.bincount(result.clustering.labels), profiles["cluster"]
    totals = profiles["count"] + profiles["other_count"]
    stands_out = (profiles["z"] >= TYPICAL_Z) & (profiles["count"] * patients > totals * sizes[cluster])
    typical = profiles[stands_out & (totals >= SMALLEST_COUNT) & described_clusters(sizes)[cluster]]
    return typical.drop_duplicates(["cluster", "feature"]).groupby("cluster").head(MOST_TYPICAL)


def heat_map(result: Stratification, table_one: pd.DataFrame) -> pd.DataFrame:
    """A `Band` for each typical concept (rows) and each cluster that may be described (columns, from 1)."""
    edges, cohort, labels = result.edges, result.dataset.cohort, result.clustering.labels
    leading = typical_concepts(result).groupby("cluster").head(max(1, MOST_ROWS // result.cluster_count))
    # The second of two levels would only repeat the first.
    has_two = leading["feature"].map(result.profiles.groupby("feature")["concept"].nunique()) == 2
    leading = leading[~(has_two & leading.duplicated("feature"))].drop_duplicates(["feature", "concept"])
    names = [feature.name for feature in cohort.features]
    rows: dict[int, dict[int, Band]] = {}
    positions = {feature.name: position for position, feature in enumerate(edges.features)}
    for name, own in leading.groupby("feature"):
        position = positions[str(name)]
        results, concepts = edges.concepts_of(position), np.flatnonzero(edges.feature_of == position)
        by_name = {edges.name(concept): concept for concept in concepts.tolist()}
        if edges.features[position].kind == "event":
            # Nobody is untested: not having it is another result.
            results[results == UNTESTED] = len(edges.levels)
        published = _published_counts(cohort, names.index(str(name)), table_one)
        bands = _bands(results, labels, [by_name[concept] for concept in own["concept"]], *published)
        rows |= dict(zip(own.index, bands, strict=True))
    return _table([rows[at] for at in leading.index], leading["concept"].tolist())


def class_map(result: Stratification) -> pd.DataFrame:
    """The same for the label's commonest classes, among the patients whose class is known."""
    totals, labels = result.class_counts.sum().reset_index(drop=True), result.clustering.labels
    wanted = sorted(totals[totals >= SMALLEST_COUNT].nlargest(MOST_CLASSES).index)
    if result.label is None or not wanted:
        return pd.DataFrame()
    nothing = np.zeros((1, result.cluster_count), dtype=bool)
    bands = _bands(result.label.codes, labels, wanted, np.zeros_like(labels), nothing)
    return _table(bands, [result.label.classes[at] for at in wanted])


def _table(rows: list[dict[int, Band]], names: list[str]) -> pd.DataFrame:
    """Without the rows that are hidden for every cluster."""
    table = pd.DataFrame(rows, names, dtype=object)
    return table[(table.map(str) != HIDDEN).any(axis=1)]


def _published_counts(
    cohort: Cohort, position: int, table_one: pd.DataFrame
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The row of Table 1 that counts each patient for one feature, and which of the rows' cells it gives."""
    feature = cohort.features[position]
    block = table_one[table_one["Feature"].replace("", None).ffill() == feature_title(feature)]
    block = block[~block["Measure"].str.startswith("median [")].drop_duplicates("Measure")
    values = patient_values(cohort, position)
    if feature.kind == "event":
        values = values.replace("yes", "recorded")
    values = values.astype(object).reindex(range(len(cohort)), fill_value="not recorded")
    rows = pd.Index(block["Measure"]).get_indexer(values)
    # All other patients share a row: the one that pools rare levels, or else one that is not printed.
    is_pool = ~block["Measure"].isin(values.unique())
    rows[rows < 0] = is_pool.argmax() if is_pool.any() else len(block)
    is_published = (block.iloc[:, 3:] != HIDDEN).to_numpy(bool)
    return rows, np.pad(is_published, ((0, 1), (0, 0)))


def _bands(
    results: NDArray[np.integer],
    labels: NDArray[np.intp],
    wanted: Sequence[int],
    table_rows: NDArray[np.intp],
    is_published: NDArray[np.bool_],
) -> list[dict[int, Band]]:
    """As in Table 1, the clusters of hidden size count as one, which is never shown."""
    sizes = np.bincount(labels)
    has_size = np.array(shown_partition(sizes)) != HIDDEN
    column_of = np.where(has_size, np.arange(len(sizes)), has_size.argmin())
    shown = np.flatnonzero(has_size & described_clusters(sizes)).tolist()
    bands = safe_bands(results, column_of[labels], wanted, table_rows, is_published)
    return [{number + 1: row[number] for number in shown} for row in bands]
