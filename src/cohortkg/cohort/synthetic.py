"""Invented intensive-care stays after a subarachnoid haemorrhage, with the true risks known.

Each source of signal adds a standardised term to a severity, times its dial. The outcome is drawn
from an ordinal logistic model of that severity. Every term depends on recorded data alone, so the
true probabilities are the best that any model could do.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.features import Code, Feature, Group
from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError

__all__ = ["MAX_PATIENTS", "generate_stays"]

MAX_PATIENTS = 5_000_000
_LANDMARK = 48.0
_CLASSES = ("home", "rehabilitation", "death")
_CUTS = np.array([-0.4, 1.9])

Floats = NDArray[np.float64]
Draw = Callable[[np.random.Generator, Floats], Floats]


def _quantity(name: str, group: Group, label: str, unit: str, loinc: str, low: float, high: float) -> Feature:
    return Feature(
        name, "quantity", group, label, unit, Code("LOINC", loinc), plausible=(low, high), baseline=True
    )


def _normal(mean: float, spread: float, with_illness: float) -> Draw:
    return lambda rng, illness: mean + with_illness * illness + spread * rng.standard_normal(len(illness))


def _skewed(median: float, spread: float, with_illness: float) -> Draw:
    return lambda rng, illness: np.exp(_normal(np.log(median), spread, with_illness)(rng, illness))


# Each: how it is drawn, its decimals, the share of patients who have it, and its effect on severity.
_QUANTITIES: dict[Feature, tuple[Draw, int, float, Callable[[Floats], Floats]]] = {
    _quantity("age", "age", "Age", "a", "30525-0", 18, 100): (
        _normal(57, 13, 2), 0, 1.0, lambda age: (age - 57) / 16,
    ),
    _quantity("gcs", "assessment", "Glasgow Coma Scale", "{score}", "9269-2", 3, 15): (
        _normal(12.5, 2.5, -2.5), 0, 0.97, lambda score: (12 - score) / 4,
    ),
    _quantity("heart_rate", "vital", "Heart rate", "/min", "8867-4", 30, 200): (
        _normal(82, 14, 5), 0, 0.99, lambda rate: np.maximum(rate - 95, 0) / 25,
    ),
    _quantity("systolic", "vital", "Systolic blood pressure", "mm[Hg]", "8480-6", 60, 260): (
        _normal(145, 24, 4), 0, 0.99, lambda pressure: (np.abs(pressure - 140) - 20) / 40,
    ),
    _quantity("temperature", "vital", "Body temperature", "Cel", "8310-5", 33, 42): (
        _normal(37.1, 0.6, 0.2), 1, 0.92, np.zeros_like,
    ),
    _quantity("sodium", "lab", "Sodium", "mmol/L", "2951-2", 115, 165): (
        _normal(139, 4, 0), 0, 0.9, lambda sodium: (np.abs(sodium - 140) - 3) / 7,
    ),
    _quantity("glucose", "lab", "Glucose", "mg/dL", "2345-7", 40, 700): (
        _skewed(135, 0.25, 0.1), 0, 0.85, lambda glucose: np.log(glucose / 135),
    ),
    _quantity("creatinine", "lab", "Creatinine", "mg/dL", "2160-0", 0.2, 12): (
        _skewed(0.85, 0.3, 0.05), 2, 0.85, np.zeros_like,
    ),
    _quantity("lactate", "lab", "Lactate", "mmol/L", "2524-7", 0.3, 20): (
        _skewed(1.6, 0.45, 0.2), 1, 0.55, lambda lactate: 0.8 * np.log(lactate / 1.6),
    ),
}  # fmt: skip

_SEX_CODES = {"female": Code("SNOMED", "248152002"), "male": Code("SNOMED", "248153007")}
# Each level with its share and its effect.
_CATEGORIES = {
    Feature("sex", "category", "sex", "Sex", level_codes=_SEX_CODES, baseline=True): {
        "female": (0.62, 0.0), "male": (0.38, 0.0),
    },
    Feature("fisher", "category", "assessment", "Modified Fisher grade", baseline=True): {
        "1": (0.15, -1.0), "2": (0.15, -0.4), "3": (0.35, 0.1), "4": (0.35, 0.8),
    },
    Feature("site", "category", label="Aneurysm site", baseline=True): {
        "anterior": (0.4, 0.0), "carotid": (0.25, -0.2), "middle": (0.2, 0.2), "posterior": (0.15, 1.0),
    },
    Feature("smoking", "category", label="Smoking", baseline=True): {
        "never": (0.45, 0.0), "former": (0.2, 0.1), "current": (0.35, 0.4),
    },
}  # fmt: skip


def _event(name: str, group: Group, label: str, code: str) -> Feature:
    return Feature(name, "event", group, label, code=Code.parse(code))


# Each: the share of patients who have it, and the effects of having it and of its coming late.
_EVENTS = {
    _event("nimodipine", "drug", "Nimodipine", "ATC:C08CA06"): (0.9, -0.3, 1.0),
    _event("norepinephrine", "drug", "Norepinephrine", "ATC:C01CA03"): (0.45, 1.0, 0.0),
    _event("paracetamol", "drug", "Paracetamol", "ATC:N02BE01"): (0.7, 0.0, 0.0),
    _event("morphine", "drug", "Morphine", "ATC:N02AA01"): (0.55, 0.0, 0.0),
    _event("repair", "procedure", "Aneurysm coiling", "ICD10PCS:03VG3DZ"): (0.8, -0.4, 1.0),
    _event("drain", "procedure", "Ventricular drain", "ICD10PCS:009630Z"): (0.5, 0.6, 0.0),
    _event("intubation", "procedure", "Intubation", "ICD10PCS:0BH17EZ"): (0.5, 1.0, 0.0),
}
# Harmful in this order and protective in the other. Each pair is of one group, as `sphn` orders no others.
_HARMFUL_ORDERS = (("morphine", "paracetamol"), ("drain", "repair"))

# Real ICD-10-CM categories with their effects. The subcodes below them are invented.
_FAMILIES = {
    "C34": ("Lung cancer", 1.0), "E11": ("Type 2 diabetes", 0.3), "F32": ("Depressive episode", -0.5),
    "G43": ("Migraine", -1.0), "I50": ("Heart failure", 1.0), "J44": ("Obstructive lung disease", 0.6),
    "K70": ("Alcoholic liver disease", 1.0), "L40": ("Psoriasis", -0.8), "M17": ("Knee osteoarthritis", -0.8),
    "N18": ("Chronic kidney disease", 0.8), "H40": ("Glaucoma", -0.6), "J30": ("Allergic rhinitis", -1.0),
}  # fmt: skip
_HISTORY_PER_PATIENT = 1.5

# The two of a pair are harmful when prescribed at one visit.
_INTERACTING = (
    (("warfarin", "Warfarin", "ATC:B01AA03"), ("aspirin", "Acetylsalicylic acid", "ATC:B01AC06")),
    (("lisinopril", "Lisinopril", "ATC:C09AA03"), ("spironolactone", "Spironolactone", "ATC:C03DA01")),
)
_PRESCRIBED = 0.9
_MAX_VISITS = 100


def generate_stays(
    patients: int = 2000,
    *,
    seed: int = 0,
    values: float = 1.5,
    categories: float = 0.7,
    presence: float = 0.6,
    timing: float = 0.6,
    order: float = 0.0,
    rare_codes: float = 0.3,
    codes_per_family: int = 8,
    encounters: float = 0.0,
    visits: int | None = None,
    name: str = "synthetic",
) -> Dataset:
    """Generate a cohort. A dial is the log odds of a worse outcome per standard deviation of its term.

    Args:
        values: Measurements at admission; some effects are U-shaped or start at a threshold.
        categories: Grade, site and smoking.
        presence: Whether a drug or procedure was given.
        timing: How late nimodipine and the repair came.
        order: Which of two events came first, whatever the hour.
        rare_codes: Past diagnoses. Each code is rare, and shares its effect with its ICD category.
        encounters: Whether two interacting drugs were prescribed at the same one of the past visits.
        visits: The past visits of each patient; by default two if `encounters` is set, and otherwise none.
        name: What results call the cohort.

    >>> generate_stays(100).outcome.true_probabilities.shape
    (100, 3)
    """
    if not 1 <= patients <= MAX_PATIENTS or not 1 <= codes_per_family <= 1000:
        raise InputError(f"Give 1 to {MAX_PATIENTS:,} patients, and 1 to 1,000 codes per family.")
    visits = (2 if encounters else 0) if visits is None else visits
    if not 2 * bool(encounters) <= visits <= _MAX_VISITS:
        raise InputError(f"Give 0 to {_MAX_VISITS} visits, and at least two for a signal in encounters.")
    rng = np.random.default_rng(seed)
    stays = _Stays(patients, rng)
    terms = [stays.quantities(), stays.categories(), *stays.events(), stays.history(codes_per_family)]
    # A generator of its own, so that visits change nothing else of a stay.
    terms.append(stays.visits(visits, np.random.default_rng([seed, 1])))
    dials = (values, categories, presence, timing, order, rare_codes, encounters)
    severity = sum(
        dial * (term - term.mean()) / (term.std() or 1) for dial, term in zip(dials, terms, strict=True)
    )
    at_most = expit(_CUTS - np.asarray(severity)[:, None])
    labels = (rng.random((patients, 1)) > at_most).sum(axis=1)

    ids = [f"stay{number:07d}" for number in range(1, patients + 1)]
    observations = pd.concat(stays.parts, ignore_index=True)
    observations["patient"] = pd.Categorical.from_codes(observations["patient"], pd.Index(ids))
    names = pd.Index([feature.name for feature in stays.features])
    observations["feature"] = pd.Categorical.from_codes(observations["feature"], names)
    cohort = Cohort.create(ids, stays.features, observations, _LANDMARK)
    outcome = Outcome("discharge", _CLASSES, labels, np.diff(at_most, prepend=0, append=1))
    return Dataset(name, cohort, outcome, synthetic=True)


class _Stays:
    """Each method records one part of the stays and returns its term of the severity."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._count, self._rng = count, rng
        self.features: list[Feature] = []
        self.parts: list[pd.DataFrame] = []

    def _record(self, feature: Feature, recorded: NDArray[np.bool_], **columns: NDArray) -> None:
        chosen = {name: column[recorded] for name, column in columns.items()}
        self.parts.append(
            pd.DataFrame({"patient": np.flatnonzero(recorded), "feature": len(self.features), **chosen})
        )
        self.features.append(feature)

    def _some(self, share: float) -> NDArray[np.bool_]:
        return self._rng.random(self._count) < share

    def quantities(self) -> Floats:
        illness, term = self._rng.standard_normal(self._count), np.zeros(self._count)
        for feature, (draw, decimals, share, effect) in _QUANTITIES.items():
            assert feature.plausible is not None
            value, recorded = (
                draw(self._rng, illness).clip(*feature.plausible).round(decimals),
                self._some(share),
            )
            self._record(feature, recorded, value=value)
            term += recorded * effect(value)
        return term

    def categories(self) -> Floats:
        term = np.zeros(self._count)
        for feature, levels in _CATEGORIES.items():
            shares, effects = np.array(list(levels.values())).T
            level = self._rng.choice(len(levels), self._count, p=shares)
            recorded = self._some(1.0 if feature.group == "sex" else 0.95)
            self._record(feature, recorded, category=np.array(list(levels))[level])
            term += recorded * effects[level]
        return term

    def events(self) -> tuple[Floats, Floats, Floats]:
        presence, timing, order = np.zeros((3, self._count))
        # Times are spread evenly and independently, so presence says nothing of timing or order.
        when = {}
        for feature, (share, of_presence, of_lateness) in _EVENTS.items():
            recorded, hours = self._some(share), self._rng.integers(0, int(_LANDMARK * 4), self._count) / 4
            self._record(feature, recorded, hours=hours)
            presence += recorded * of_presence
            timing += recorded * of_lateness * (hours - _LANDMARK / 2)
            when[feature.name] = np.where(recorded, hours, np.nan)
        for first, second in _HARMFUL_ORDERS:
            order += np.nan_to_num(np.sign(when[second] - when[first]))
        return presence, timing, order

    def visits(self, count: int, rng: np.random.Generator) -> Floats:
        term = np.zeros(self._count)
        if not count:
            return term
        starts = -24.0 * rng.integers(1, 366, (self._count, count))

        def record(name: str, group: Group, label: str, code: str, patient: NDArray, visit: NDArray) -> None:
            # Nothing has a time of its own, which would give its visit away.
            start = starts[patient, visit]
            columns = {"encounter": visit, "encounter_start": start, "encounter_end": start + 1}
            self.parts.append(pd.DataFrame({"patient": patient, "feature": len(self.features), **columns}))
            self.features.append(replace(_event(name, group, label, code), baseline=True))

        # Every visit has a consultation, or the number of visits on record would tell who had drugs together.
        everyone = np.divmod(np.arange(self._count * count), count)
        record("consultation", "procedure", "Consultation", "SNOMED:11429006", *everyone)
        for pair in _INTERACTING:
            given = rng.random((2, self._count)) < _PRESCRIBED
            visit = rng.integers(count, size=(2, self._count))
            for (name, label, code), has, at in zip(pair, given, visit, strict=True):
                record(name, "drug", label, code, np.flatnonzero(has), at[has])
            # Centred among those who have both, so that having them says nothing.
            term += given.all(axis=0) * ((visit[0] == visit[1]) - 1 / count)
        return term

    def history(self, codes_per_family: int) -> Floats:
        term = np.zeros(self._count)
        diagnosis = Feature("diagnosis", "event", "diagnosis", baseline=True)
        for family, (label, effect) in _FAMILIES.items():
            recorded = self._some(_HISTORY_PER_PATIENT / len(_FAMILIES))
            variant = self._rng.integers(codes_per_family, size=self._count)
            term += recorded * effect
            for number in range(codes_per_family):
                code = Code("ICD10CM", f"{family}.{number:03d}")
                feature = replace(diagnosis, name=code.value, label=f"{label}, variant {number}", code=code)
                self._record(feature, recorded & (variant == number))
        return term
