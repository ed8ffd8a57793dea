"""The age and sex features, and the last step of loading, which all clinical databases share."""

import logging
from collections.abc import Iterable

import pandas as pd

from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.landmark import before_landmark
from cohortkg.cohort.model import Cohort
from cohortkg.cohort.summaries import Repeated, treat_repeats
from cohortkg.errors import some_of

__all__ = ["AGE", "SEX", "landmark_cohort"]

log = logging.getLogger(__name__)

AGE = Feature("age", "quantity", "age", "Age", "a", Code("LOINC", "30525-0"), baseline=True)
SEX = Feature(
    "sex",
    "category",
    "sex",
    "Sex",
    level_codes={"female": Code("SNOMED", "248152002"), "male": Code("SNOMED", "248153007")},
    baseline=True,
)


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
