"""A synthetic outpatient clinic with six planted groups. No real patient is behind any value.

Its shape follows cohorts from autoimmune clinics: a few diagnoses and symptoms each, and antibody
tests that are ordered on suspicion, so that most were never done and a done one is often positive.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.features import Feature
from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError, some_of

__all__ = ["BIOMARKERS", "generate_clinic"]

AREAS = ("lupus", "arthritis", "thyroid", "gut", "liver", "vasculitis")
_SHARES = (0.22, 0.22, 0.18, 0.14, 0.12, 0.12)

# Each finding with the areas in which it is typical.
_DIAGNOSES = {
    "nephritis": ("lupus", "vasculitis"),
    "serositis": ("lupus",),
    "synovitis": ("arthritis", "lupus"),
    "joint erosions": ("arthritis",),
    "goitre": ("thyroid",),
    "hypothyroidism": ("thyroid",),
    "enteropathy": ("gut",),
    "iron deficiency": ("gut",),
    "cholestasis": ("liver",),
    "hepatitis": ("liver",),
    "sinusitis": ("vasculitis",),
    "neuropathy": ("vasculitis",),
}
_SYMPTOMS = {
    "rash": ("lupus", "vasculitis"),
    "photosensitivity": ("lupus",),
    "morning stiffness": ("arthritis",),
    "joint pain": ("arthritis", "lupus"),
    "cold intolerance": ("thyroid",),
    "weight gain": ("thyroid",),
    "diarrhoea": ("gut",),
    "bloating": ("gut",),
    "itching": ("liver",),
    "jaundice": ("liver",),
    "fever": ("vasculitis",),
    "fatigue": AREAS,
}
_ANTIBODIES = {
    "ANA": ("lupus", "liver"),
    "anti-dsDNA": ("lupus",),
    "anti-Sm": ("lupus",),
    "rheumatoid factor": ("arthritis",),
    "anti-CCP": ("arthritis",),
    "anti-TPO": ("thyroid",),
    "anti-thyroglobulin": ("thyroid",),
    "anti-tTG": ("gut",),
    "anti-endomysial": ("gut",),
    "AMA": ("liver",),
    "anti-smooth muscle": ("liver",),
    "PR3-ANCA": ("vasculitis",),
    "MPO-ANCA": ("vasculitis",),
}
# Unit, median, standard deviation of the logarithm, and the median's multiple in some areas.
_BIOMARKERS = {
    "CRP": ("mg/L", 4.0, 0.8, {"arthritis": 3.5, "vasculitis": 6.0}),
    "ESR": ("mm/h", 14.0, 0.6, {"lupus": 2.2, "arthritis": 2.0, "vasculitis": 3.0}),
    "C3": ("g/L", 1.2, 0.25, {"lupus": 0.65}),
    "TSH": ("m[IU]/L", 1.8, 0.6, {"thyroid": 3.0}),
    "ferritin": ("ug/L", 90.0, 0.7, {"gut": 0.3, "vasculitis": 1.8}),
    "ALP": ("U/L", 75.0, 0.35, {"liver": 2.5}),
    "creatinine": ("umol/L", 72.0, 0.25, {"lupus": 1.2, "vasculitis": 1.6}),
}
BIOMARKERS = tuple(_BIOMARKERS)

# Chances in a typical area and elsewhere.
_NOTED = (0.6, 0.04)
_POSITIVE = (0.75, 0.05)
# Chances that a test is ordered if its area is suspected, and if not.
_ORDERED = (0.85, 0.08)
_BIOMARKER_MEASURED = 0.85


def generate_clinic(*, patients: int = 352, seed: int = 0, biomarkers: Sequence[str] = BIOMARKERS) -> Dataset:
    """Draw the clinic: 50 concepts, the named biomarkers, and the planted group as the outcome.

    A patient's own area is suspected nine times in ten, and any other once in ten.
    """
    if patients < 1 or seed < 0:
        raise InputError("The synthetic clinic needs cohort.patients of 1 or more, and a seed of 0 or more.")
    if unknown := [name for name in biomarkers if name not in _BIOMARKERS]:
        raise InputError(
            f"The clinic has no biomarker {some_of(unknown)}. Choose from: {', '.join(BIOMARKERS)}."
        )
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"S{number:0{len(str(patients))}}" for number in range(1, patients + 1)])
    area = rng.choice(len(AREAS), patients, p=_SHARES)
    own = area[:, None] == np.arange(len(AREAS))
    suspected = rng.random(own.shape) < np.where(own, 0.9, 0.1)
    features, tables = [], []

    def draw(areas: Sequence[str], flags: np.ndarray, chances: tuple[float, float]) -> np.ndarray:
        return rng.random(patients) < np.where(flags[:, np.isin(AREAS, areas)].any(axis=1), *chances)

    def record(feature: Feature, who: np.ndarray, **columns: np.ndarray) -> None:
        features.append(feature)
        cells = {name: column[who] for name, column in columns.items()}
        tables.append(pd.DataFrame({"patient": ids[who], "feature": feature.name, **cells}))

    for name, areas in _DIAGNOSES.items():
        record(Feature(name, "event", "diagnosis", baseline=True), draw(areas, own, _NOTED))
    for name, areas in _SYMPTOMS.items():
        record(Feature(name, "event", "assessment", baseline=True), draw(areas, own, _NOTED))
    for name, areas in _ANTIBODIES.items():
        result = np.where(draw(areas, own, _POSITIVE), "positive", "negative")
        ordered = draw(areas, suspected, _ORDERED)
        record(Feature(name, "category", "lab", baseline=True), ordered, category=result)
    for name, (unit, median, spread, multiples) in _BIOMARKERS.items():
        medians = median * np.array([multiples.get(each, 1.0) for each in AREAS])
        value = np.round(medians[area] * rng.lognormal(0, spread, patients), 2)
        measured = rng.random(patients) < _BIOMARKER_MEASURED
        if name in biomarkers:
            record(Feature(name, "quantity", "lab", unit=unit, baseline=True), measured, value=value)

    cohort = Cohort.create(ids, features, pd.concat(tables, ignore_index=True))
    planted = dict(zip(ids, np.array(AREAS)[area].tolist(), strict=True))
    return Dataset(
        "synthetic clinic", cohort, Outcome.create("planted group", cohort, planted, AREAS), synthetic=True
    )
