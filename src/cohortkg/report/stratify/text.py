"""A stratification in sentences and tables. Unless it is `exact`, all of it may be shared."""

import numpy as np
import pandas as pd

from cohortkg.errors import some_of
from cohortkg.report.disclosure import is_small, shown_partition
from cohortkg.report.group_tests import differing_features, shareable_tests, verdicts
from cohortkg.report.stratify.outcomes import MOST_CLASSES, outcome_findings
from cohortkg.report.stratify.profiles import typical_concepts
from cohortkg.stratify import Stratification
from cohortkg.stratify.missingness import floor_and_range, paired_differences
from cohortkg.stratify.profiles import MAINLY_TESTING
from cohortkg.stratify.stability import DOUBTFUL

__all__ = [
    "cluster_names",
    "cluster_table",
    "difference_table",
    "findings",
    "floor_finding",
    "floor_table",
    "giveaway_table",
    "label_decimals",
    "shareable_biomarkers",
    "study_score",
    "technical_findings",
    "warnings",
]

# With this many cells free to vary, two scores to three decimals no longer single out one cross-table.
MANY_FREE_CELLS = 16
# Seeds can agree on a difference that is too small to matter, or to show in two decimals.
NEGLIGIBLE_NMI = 0.02


def findings(result: Stratification, *, exact: bool = False) -> list[str]:
    """In plain words: the verdict first, then what differs between the clusters.

    Args:
        exact: Whether to give what rests on a few patients, for the terminal.
    """
    stability, count = result.stability, result.cluster_count
    again = "when the analysis is repeated on a random two thirds of the patients"
    if stability.verdict == "stable":
        lines = [f"The {count} clusters are stable: each is found again {again}."]
    elif stability.verdict == "partly stable":
        lines = [
            f"The clusters are partly stable: {stability.trusted.sum()} of {count} are found again {again}."
        ]
        if stability.trusted.all():
            lines[0] += " Other random starts find other clusters."
    else:
        reason = (
            f"none is reliably found again {again}"
            if stability.predictive
            else "they predict nothing about features that they were not shown"
        )
        lines = [f"The clusters are unstable: {reason}. Do not read them as subgroups."]
    lines += outcome_findings(result, exact=exact)
    tests = shareable_biomarkers(result)
    if exact:
        tests["differs"] = verdicts(result.biomarkers, result.settings.fdr)
    if tested := int(tests["differs"].isin(["yes", "no"]).sum()):
        found, bound = differing_features(tests), f"false discovery rate {100 * result.settings.fdr:g}%"
        lines.append(
            f"They differ in features that were not used to form them: {some_of(found, 10)} "
            f"({len(found)} of {tested} tested, {bound})."
            if found
            else f"No biomarkers: no held-out feature differs between clusters ({tested} tested, {bound})."
        )
    return lines


def technical_findings(result: Stratification) -> list[str]:
    """Agreement with the label, and how the method fares when results go missing."""
    lines, (nmi, ari) = [], result.agreement
    if result.label and not np.isnan(nmi):
        digits = min(2, label_decimals(result))
        lines.append(
            f"Agreement with the label ({result.label.name}): NMI {nmi:z.{digits}f}, ARI {ari:z.{digits}f}."
        )
    if result.missingness:
        lines.append(floor_finding(result.missingness.runs, result.settings.method, study_score(result)))
    return lines


def label_decimals(result: Stratification) -> int:
    """For scores against the label. Precise ones could be solved for a table's few unknown cells."""
    counts = result.class_counts.to_numpy()
    free_cells = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    is_outcome = result.label and result.dataset.outcome and result.label.name == result.dataset.outcome.name
    # The report gives most cells of an outcome's table, which leaves few unknown however large it is.
    has_few_unknown = free_cells < MANY_FREE_CELLS or (is_outcome and counts.shape[1] <= MOST_CLASSES)
    return 1 if has_few_unknown and any(map(is_small, counts.ravel())) else 3


def floor_finding(runs: pd.DataFrame, method: str, score: str) -> str:
    hardest = runs["rate"].max()
    floors = floor_and_range(runs, score).query("rate == @hardest").set_index("method")["floor"]
    against = "the label" if score == "nmi" else "the clusters before masking"
    line = f"With {hardest:.0%} of results hidden, NMI with {against} has a floor of {floors[method]:.2f}"
    rivals = paired_differences(runs, score, method).query("rate == @hardest and mechanism == 'floor'")
    if rivals.empty:
        return f"{line}."
    best = rivals.sort_values("difference").iloc[0]
    if abs(best["difference"]) < NEGLIGIBLE_NMI:
        ending = "which is about the same"
    elif best["ci_low"] > 0:
        ending = "which is clearly lower"
    elif best["ci_high"] < 0:
        ending = f"which is clearly higher: consider method={best['b']}"
    else:
        ending = "which is not clearly different"
    return f"{line} under {method}; under {best['b']} it is {floors[best['b']]:.2f}, {ending}."


def warnings(result: Stratification) -> list[str]:
    lines, prepared, dataset = [], result.prepared, result.dataset
    if result.share_from_testing > MAINLY_TESTING:
        advice = "" if result.settings.method == "mixture" else " method=mixture ignores the gaps."
        lines.append(
            "The clusters mainly follow which tests were done, not their results. They may be wards, periods "
            f"or habits of ordering rather than kinds of patient.{advice}"
        )
    if unasked := sorted({*prepared.statuses, *prepared.follow_up_times}):
        lines.append(
            f"Not clustered on, as they seem to be outcomes or follow-up times: {', '.join(unasked)}. "
            "If one was known at the start, name it in 'checks.allow=[...]'."
        )
    if prepared.follow_up_times and not dataset.follow_up:
        lines.append("For survival curves, give cohort.outcome=COLUMN and cohort.follow_up=COLUMN.")
    elif dataset.follow_up and not dataset.outcome:
        lines.append("No survival curves: name the column that says who had the event with cohort.outcome=.")
    elif dataset.follow_up and not result.survival:
        lines.append("No survival curves: say which class of the outcome is the event, as in event=1.")
    if dataset.groups is not None:
        lines.append("Each person in cohort.group is clustered once, by the row with the first identifier.")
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
    if result.cluster_count < result.k:
        lines.append(f"Only {result.cluster_count} of the k={result.k} clusters have any patient.")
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
    return [f"Cluster {number + 1}" for number in range(result.cluster_count)]


def cluster_table(result: Stratification) -> pd.DataFrame:
    stability, typical = result.stability, typical_concepts(result)
    numbers = range(result.cluster_count)
    doubtful = (stability.jaccard >= DOUBTFUL) & stability.predictive
    return pd.DataFrame(
        {
            "Cluster": [number + 1 for number in numbers],
            "Patients": shown_partition(np.bincount(result.clustering.labels)),
            "Found again": np.select([stability.trusted, doubtful], ["yes", "doubtful"], "no"),
            "Most typical": ["; ".join(typical.loc[typical["cluster"] == n, "concept"][:3]) for n in numbers],
        }
    )


def giveaway_table(result: Stratification) -> pd.DataFrame:
    """Without the AUCs: one near 1 could be solved for the few patients who do not fit."""
    features = result.giveaways.groupby(["target", "class"], sort=False)["feature"].agg("; ".join)
    return features.reset_index().set_axis(["Target", "Class", "Nearly determined by"], axis=1)


def shareable_biomarkers(result: Stratification) -> pd.DataFrame:
    return shareable_tests(result.biomarkers, result.held_out, result.clustering.labels, result.settings.fdr)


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
