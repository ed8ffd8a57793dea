"""The age and sex features, the cohort flow and the last step of loading, which clinical sources share."""

import logging
from collections.abc import Iterable, Mapping

import pandas as pd

from cohortkg.cohort.dataset import Exclusion
from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.landmark import before_landmark
from cohortkg.cohort.model import Cohort
from cohortkg.cohort.summaries import Repeated, treat_repeats
from cohortkg.errors import InputError, some_of

__all__ = ["AGE", "CENSORED", "RARE", "REPEATS", "SEX", "apply_exclusions", "count_events", "landmark_cohort"]

log = logging.getLogger(__name__)

# The start of a reason for exclusion, and a cleaning step, that reports and saved models look for.
CENSORED = "censored before"
RARE = "records with a rare code, unit or answer: left out"
REPEATS = "repeats of an event: only its first time is used"

AGE = Feature("age", "quantity", "age", "Age", "a", Code("LOINC", "30525-0"), baseline=True)
SEX = Feature(
    "sex",
    "category",
    "sex",
    "Sex",
    level_codes={"female": Code("SNOMED", "248152002"), "male": Code("SNOMED", "248153007")},
    baseline=True,
)


def apply_exclusions(
    rows: pd.DataFrame, steps: Mapping[str, pd.Series], settings: str
) -> tuple[pd.DataFrame, tuple[Exclusion, ...]]:
    """The rows that remain, and the cohort flow. Each row is counted at the first step that applies to it."""
    flow = []
    for reason, leaves in steps.items():
        flow.append(Exclusion(reason, int(leaves[rows.index].sum())))
        rows = rows[~leaves[rows.index]]
    if rows.empty:
        counts = "; ".join(f"{step.reason}: {step.patients:,}" for step in flow if step.patients)
        raise InputError(f"No patient is left ({counts or 'the source has none'}). Check {settings}.")
    return rows, tuple(flow)


def count_events(observations: pd.DataFrame) -> int:
    return int((observations["value"].isna() & observations["category"].isna()).sum())


def landmark_cohort(
    patients: Iterable[str],
    features: Iterable[Feature],
    observations: pd.DataFrame,
    landmark: float,
    repeated: Repeated,
) -> Cohort:
    """The record before the landmark, without the features that nobody has by then."""
    cohort = before_landmark(Cohort.create(patients, features, observations), landmark)
    observed = {cohort.features[i].name for i in cohort.observations["feature"].unique()}
    if absent := [feature.name for feature in cohort.features if feature.name not in observed]:
        log.info("Recorded for nobody before the landmark, and left out: %s", some_of(absent, shown=20))
        cohort = cohort.select_features(observed)
    return treat_repeats(cohort, repeated)
