"""A stratification in sentences and tables. All of it may leave a secure environment."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.errors import some_of
from cohortkg.report.disclosure import HIDDEN, SMALLEST_COUNT, describable, shown_partition
from cohortkg.report.group_tests import group_test_table, shareable_tests
from cohortkg.stratify import Stratification
from cohortkg.stratify.missingness import floor_and_range, paired_differences
from cohortkg.stratify.stability import DOUBTFUL

__all__ = [
    "biomarker_table",
    "cluster_names",
    "cluster_table",
    "difference_table",
    "findings",
    "floor_table",
    "giveaway_table",
    "label_table",
    "profile_table",
    "share_band",
    "shareable_biomarkers",
    "study_score",
    "warnings",
]

# A concept describes a cluster from this many standard errors above the other clusters.
TYPICAL_Z = 3
MOST_TYPICAL = 5
MOST_CLASSES = 3


def findings(result: Stratification) -> list[str]:
    """The verdict first, then one sentence for each further kind of evidence."""
    stability, count = result.stability, len(result.stability.jaccard)
    if stability.verdict == "stable":
        lines = [f"The {count} clusters are stable: each recurs when patients are resampled."]
    elif stability.verdict == "partly stable":
        lines = [
            f"The clusters are partly stable: {stability.trusted.sum()} of {count} recur when resampled."
        ]
        if stability.trusted.all():
            lines[0] += " Other seeds find other clusters."
    else:
        reason = (
            "none recurs reliably when patients are resampled"
            if stability.predictive
            else "they predict nothing about features that they were not shown"
        )
        lines = [f"The clusters are unstable: {reason}. Do not read them as subgroups."]
    if tested := int(result.biomarkers["q"].notna().sum()):
        found, bound = result.discoveries, f"q < {result.settings.fdr:g}"
        lines.append(
            f"Held-out features that differ between clusters ({bound}): {len(found)} of {tested}, "
            f"namely {some_of(found, 10)}."
            if found
            else f"No biomarkers: no held-out feature differs between clusters ({tested} tested, {bound})."
        )
    nmi, ari = result.agreement
    if result.label and not np.isnan(nmi):
        lines.append(f"Agreement with the label ({result.label.name}): NMI {nmi:.2f}, ARI {ari:.2f}.")
    return lines + _missingness_finding(result)


def _missingness_finding(result: Stratification) -> list[str]:
    if result.missingness is None:
        return []
    runs, method, score = result.missingness.runs, result.settings.method, study_score(result)
    hardest = runs["rate"].max()
    floors = floor_and_range(runs, score).query("rate == @hardest").set_index("method")["floor"]
    against = "the label" if score == "nmi" else "the clusters before masking"
    line = f"With {hardest:.0%} of results hidden, NMI with {against} has a floor of {floors[method]:.2f}"
    rivals = paired_differences(runs, score, method).query("rate == @hardest and mechanism == 'floor'")
    if rivals.empty:
        return [f"{line}."]
    best = rivals.sort_values("difference").iloc[0]
    if best["ci_low"] > 0:
        ending = "which is clearly lower"
    elif best["ci_high"] < 0:
        ending = f"which is clearly higher: consider method={best['b']}"
    else:
        ending = "which is not clearly different"
    return [f"{line} under {method}; under {best['b']} it is {floors[best['b']]:.2f}, {ending}."]


def warnings(result: Stratification) -> list[str]:
    lines = []
    for target, own in result.giveaways.groupby("target", sort=False):
        is_label = result.label is not None and target == result.label.name
        lines.append(
            f"Partly circular: {'the label' if is_label else 'the held-out feature'} {target} is nearly "
            f"determined, in at least one class, by {some_of(own['feature'].unique())}. If that records the "
            "same fact, exclude it or hold it out."
        )
    if result.prepared.let_through:
        lines.append(f"Let through by checks.allow: {', '.join(result.prepared.let_through)}.")
    if result.unclustered:
        lines.append("Patients without any edge were not clustered; private/unclustered.csv lists them.")
    if len(result.stability.jaccard) < result.k:
        lines.append(f"Only {len(result.stability.jaccard)} of the k={result.k} clusters have any patient.")
    if result.k_scores is not None and result.k == result.settings.max_k and result.stability.predictive:
        lines.append(
            f"Prediction still improves at max_k={result.k}. There may be more subgroups, or a continuum "
            "that any k only slices."
        )
    return lines


def study_score(result: Stratification) -> str:
    """The column of the missingness study to lead with."""
    assert result.missingness is not None
    return "nmi" if result.missingness.runs["nmi"].notna().all() else "self_nmi"


def cluster_names(result: Stratification) -> list[str]:
    return [f"Cluster {number + 1}" for number in range(len(result.stability.jaccard))]


def cluster_table(result: Stratification) -> pd.DataFrame:
    stability, typical = result.stability, _typical(result)
    numbers = range(len(stability.jaccard))
    doubtful = (stability.jaccard >= DOUBTFUL) & stability.predictive
    return pd.DataFrame(
        {
            "Cluster": [number + 1 for number in numbers],
            "Patients": shown_partition(np.bincount(result.clustering.labels)),
            "Jaccard": [f"{value:.2f}" for value in stability.jaccard],
            "Trust": np.select([stability.trusted, doubtful], ["yes", "doubtful"], "no"),
            "Most typical": ["; ".join(typical.loc[typical["cluster"] == n, "concept"][:3]) for n in numbers],
        }
    )


def profile_table(result: Stratification) -> pd.DataFrame:
    typical = _typical(result)[["cluster", "concept", "count", "other_count"]]
    return _shares(result, typical, "More common here")


def label_table(result: Stratification) -> pd.DataFrame:
    """The leading classes of each cluster. In a full cross-table nearly every cell would be hidden.

    They are chosen by rank and band, as "at least 11 here" could be subtracted from a cluster's size.
    """
    counts, sizes = result.class_counts, np.bincount(result.clustering.labels)
    totals, rows = counts.sum(), []
    for number in np.flatnonzero(_described(sizes)):
        own, size = counts.iloc[number], sizes[number]
        for rank, (name, count) in enumerate(own[own > 0].nlargest(MOST_CLASSES).items()):
            band = share_band(count, size, totals[name] - count, sizes.sum() - size)
            if totals[name] >= SMALLEST_COUNT and (rank == 0 or band[0].isdigit()):
                rows.append((number, name, count, totals[name] - count))
    return _shares(result, pd.DataFrame(rows), "Leading classes")


def _shares(result: Stratification, counts: pd.DataFrame, heading: str) -> pd.DataFrame:
    """From rows of cluster, name, patients inside and patients outside."""
    sizes = np.bincount(result.clustering.labels)
    shown_sizes, rows, previous = shown_partition(sizes), [], None
    for number, name, count, other_count in counts.itertuples(index=False):
        inside, outside = (count, sizes[number]), (other_count, sizes.sum() - sizes[number])
        bands = [share_band(*inside, *outside), share_band(*outside, *inside)]
        is_hidden = shown_sizes[number] == HIDDEN
        rows.append(["" if number == previous else number + 1, name, *([HIDDEN] * 2 if is_hidden else bands)])
        previous = number
    return pd.DataFrame(rows, columns=["Cluster", heading, "In the cluster", "In the others"])


def _typical(result: Stratification) -> pd.DataFrame:
    """The leading concepts of each cluster, one per feature. A rare level could name a patient."""
    profiles, patients = result.profiles, len(result.edges)
    sizes, cluster = np.bincount(result.clustering.labels), profiles["cluster"]
    totals = profiles["count"] + profiles["other_count"]
    stands_out = (profiles["z"] >= TYPICAL_Z) & (profiles["count"] * patients > totals * sizes[cluster])
    typical = profiles[stands_out & (totals >= SMALLEST_COUNT) & _described(sizes)[cluster]]
    return typical.drop_duplicates(["cluster", "feature"]).groupby("cluster").head(MOST_TYPICAL)


def _described(sizes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """To say what sets a cluster apart from a few other patients is to describe those few."""
    return describable(sizes) & (sizes.sum() - sizes >= SMALLEST_COUNT)


def share_band(count: int, size: int, other_count: int, other_size: int) -> str:
    """A group's share as a band, which pins no cell of the two-by-two table below 11.

    The reader may know the table's margins. So bands are cut only where all four cells would hold
    11 patients or more, and the cuts depend on nothing but those margins.

    >>> share_band(45, 100, 50, 200), share_band(57, 60, 2, 300), share_band(2, 300, 57, 60)
    ('40–50%', '80% or more', 'under 10%')
    """
    total = count + other_count
    lowest, highest = max(0, total - other_size) + SMALLEST_COUNT, min(total, size) - SMALLEST_COUNT
    cuts = [cut for cut in range(10, 100, 10) if 100 * lowest < cut * size <= 100 * highest]
    below, above = [c for c in cuts if c * size <= 100 * count], [c for c in cuts if c * size > 100 * count]
    if below and above:
        return f"{below[-1]}–{above[0]}%"
    if below:
        return f"{below[-1]}% or more"
    # Without a safe cut, say what the margins alone say, if that is enough to mean "few".
    above += [cut for cut in (10, 20) if cut * size > 100 * max(total, SMALLEST_COUNT)]
    return f"under {above[0]}%" if above else HIDDEN


def giveaway_table(result: Stratification) -> pd.DataFrame:
    """Without the correlations: one near 1 could be solved for the few patients who do not fit."""
    features = result.giveaways.groupby(["target", "class"], sort=False)["feature"].agg("; ".join)
    return features.reset_index().set_axis(["Target", "Class", "Nearly determined by"], axis=1)


def shareable_biomarkers(result: Stratification) -> pd.DataFrame:
    return shareable_tests(result.biomarkers, result.held_out)


def biomarker_table(result: Stratification) -> pd.DataFrame:
    return group_test_table(shareable_biomarkers(result), result.discoveries)


def floor_table(runs: pd.DataFrame, score: str) -> pd.DataFrame:
    table = floor_and_range(runs, score)
    shown = table.drop(columns=["rate", "method"]).map("{:z.3f}".format)
    shown = shown.rename(columns=lambda name: name if name.isupper() else name.capitalize())
    return pd.DataFrame({"Hidden": table["rate"].map("{:.0%}".format), "Method": table["method"], **shown})


def difference_table(runs: pd.DataFrame, score: str, reference: str) -> pd.DataFrame:
    rows = [
        {
            "Hidden": f"{rate:.0%}",
            "Difference": f"{reference} − {other}",
            **{
                row.mechanism.replace("floor", "Floor"): (
                    f"{row.difference:+z.3f} [{row.ci_low:z.3f}, {row.ci_high:z.3f}]"
                )
                for row in own.itertuples()
            },
        }
        for (rate, other), own in paired_differences(runs, score, reference).groupby(
            ["rate", "b"], sort=False
        )
    ]
    return pd.DataFrame(rows)
