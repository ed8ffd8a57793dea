"""The age and sex features, the cohort flow and the last step of loading, which clinical sources share."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort.dataset import Exclusion
from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.landmark import before_landmark
from cohortkg.cohort.model import Cohort
from cohortkg.cohort.summaries import Repeated, treat_repeats
from cohortkg.errors import InputError, some_of

__all__ = [
    "AGE",
    "CENSORED",
    "RARE",
    "REPEATS",
    "SEX",
    "apply_exclusions",
    "count_events",
    "landmark_cohort",
    "refuse_overstated_risk",
]

log = logging.getLogger(__name__)

CENSORED = "censored before"
# A cleaning step that saved models look for.
RARE = "records with a rare code, unit or answer: left out"
REPEATS = "repeats of an event: only its first time is used"
# Leaving out the censored may raise the risk by this factor. A few patients cannot show that it does.
_TOLERATED_BIAS, _FEW_CENSORED = 1.05, 10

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


def refuse_overstated_risk(
    times: NDArray[np.float64], has_event: NDArray[np.bool_], horizon: float, remedy: str
) -> None:
    """Classification leaves out those censored before the horizon, but keeps those with as early an event.

    The share of events among the rest is compared with the Kaplan-Meier estimate, which has no such bias.
    """
    has_event = has_event & (times <= horizon)
    if (censored := int((~has_event & (times < horizon)).sum())) <= _FEW_CENSORED or not has_event.any():
        return
    at_risk = np.arange(len(times), 0, -1)
    risk = 1 - np.prod(1 - has_event[np.lexsort((~has_event, times))] / at_risk)
    if (share := has_event.sum() / (len(times) - censored)) > _TOLERATED_BIAS * risk:
        raise InputError(
            f"{censored:,} of {len(times):,} patients were censored before the horizon. Classification would "
            f"leave them out and learn a risk of {share:.1%}, where the Kaplan-Meier estimate is {risk:.1%}. "
            f"Give {remedy}, which allows for censoring and also scores the AUC at the horizon; or choose an "
            "earlier horizon."
        )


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
