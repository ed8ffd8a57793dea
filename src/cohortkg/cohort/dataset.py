"""A cohort together with what is held apart from it: the outcome, and how the source was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError, some_of

__all__ = ["Dataset", "Exclusion", "FollowUp", "Outcome"]


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """One class per patient. No graph builder ever receives it.

    Attributes:
        labels: Positions in `classes`, in the order of the cohort's patients; shape (patients,).
        true_probabilities: Known only for generated cohorts; shape (patients, classes).
    """

    name: str
    classes: tuple[str, ...]
    labels: NDArray[np.int64]
    true_probabilities: NDArray[np.float64] | None = None

    def __repr__(self) -> str:
        return f"<Outcome {self.name!r}: {len(self.classes):,} classes>"

    @classmethod
    def create(
        cls, name: str, cohort: Cohort, by_patient: Mapping[str, str], classes: Sequence[str] | None = None
    ) -> "Outcome":
        """Align classes with a cohort. `classes` gives their order; one that nobody has is left out."""
        if lacking := [patient for patient in cohort.patients if patient not in by_patient]:
            raise InputError(f"The outcome {name!r} is missing for patients {some_of(lacking)}.")
        given = [by_patient[patient] for patient in cohort.patients]
        present = set(given)
        ordered = sorted(present) if classes is None else [level for level in classes if level in present]
        if unknown := sorted(present - set(ordered)):
            raise InputError(f"The outcome {name!r} has unexpected classes: {some_of(unknown)}.")
        position = {level: i for i, level in enumerate(ordered)}
        return cls(name, tuple(ordered), np.array([position[level] for level in given], dtype=np.int64))


@dataclass(frozen=True, eq=False)
class FollowUp:
    """How long each patient was followed, until the outcome or until last seen. It is never a feature.

    Attributes:
        times: Since admission, in the order of the cohort's patients; NaN where not recorded.
        in_hours: False if the source names no unit, so that `times` are its own numbers.
    """

    name: str
    times: NDArray[np.float64] = field(repr=False)
    in_hours: bool = True


@dataclass(frozen=True)
class Exclusion:
    """One step of the cohort flow: how many patients were left out, and why."""

    reason: str
    patients: int


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What every source returns.

    Attributes:
        name: What results call this cohort.
        outcome: None where the source was given none, as is enough for `build`.
        exclusions: In the order applied. They and the cohort's size add up to the source's patients.
        cleaning: How many cells or rows were cleaned in each stated way, such as
            `{"creatinine: '<x' read as x": 14}`. Keys name no patient and no count, as reports show them.
        groups: Where several rows of the source belong to one person or family, a number for each of the
            cohort's patients; shape (patients,). A group never straddles a split.
        synthetic: Whether one of our generators invented the patients, which outputs then say.
        source_rows: Each patient's position among the source's rows, where it has a row per patient.
    """

    name: str
    cohort: Cohort
    outcome: Outcome | None = None
    exclusions: tuple[Exclusion, ...] = ()
    cleaning: Mapping[str, int] = field(default_factory=dict)
    groups: NDArray[np.int64] | None = None
    synthetic: bool = False
    source_rows: NDArray[np.int64] | None = None
    follow_up: FollowUp | None = None

    def __repr__(self) -> str:
        outcome = f"outcome {self.outcome.name!r}" if self.outcome else "no outcome"
        groups = "" if self.groups is None else f", {len(np.unique(self.groups)):,} groups"
        return f"<Dataset {self.name!r}: {self.cohort.summary()}{groups}, {outcome}>"

    def require_outcome(self) -> Outcome:
        if self.outcome is None:
            raise InputError(f"The cohort {self.name!r} has no outcome. Name one with cohort.outcome=COLUMN.")
        return self.outcome
