"""A cohort together with what is held apart from it: the outcome, and how the source was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError, some_of

__all__ = ["MAX_CLASSES", "Dataset", "Exclusion", "FollowUp", "Outcome"]

MAX_CLASSES = 100


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """One class per patient. No graph builder ever receives it.

    The classes of a numeric outcome are its distinct values, written as numbers.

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
        times: Since the landmark, or since admission if there is none, in the order of the cohort's
            patients; NaN where not recorded.
        in_hours: False if the source names no unit, so that `times` are its own numbers.
        is_open_ended: Whether the outcome means only "before the records end", which is no class to predict.
    """

    name: str
    times: NDArray[np.float64] = field(repr=False)
    in_hours: bool = True
    is_open_ended: bool = False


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
        source_rows: The number of each patient's row in the source, where it has a row per patient.
        has_identifiers: False if the source names no patient, so that the cohort's identifiers are made up.
        start: What reports call hour 0.
        group_name: What reports call the groups, such as "publications", if they are not single people.
        held_apart: Columns that no model sees, such as the site, for `folds.by` and `subgroups`. Each has a
            text per patient, which is empty if not recorded; dates are in ISO 8601.
        is_test: Marks the patients of a second source, on whom models are tested and never trained.
        is_reserved: Marks the patients whom the source keeps for a final evaluation. They never train a
            model, and are tested only if `folds.test` names them.
        left_out: The source's columns that were left out, with the reasons. Reports name them.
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
    held_apart: Mapping[str, NDArray[np.object_]] = field(default_factory=dict)
    is_test: NDArray[np.bool_] | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    has_identifiers: bool = True
    start: str = "admission"
    group_name: str = ""
    is_reserved: NDArray[np.bool_] | None = None

    def __repr__(self) -> str:
        outcome = f"outcome {self.outcome.name!r}" if self.outcome else "no outcome"
        groups = "" if self.groups is None else f", {len(np.unique(self.groups)):,} groups"
        return f"<Dataset {self.name!r}: {self.cohort.summary()}{groups}, {outcome}>"

    @property
    def patient_names(self) -> Sequence[str]:
        """What messages call each patient, so that the user can find them: an identifier, or a row."""
        if self.has_identifiers or self.source_rows is None:
            return self.cohort.patients
        return [f"row {number}" for number in self.source_rows]

    def require_outcome(self) -> Outcome:
        if self.outcome is None:
            raise InputError(f"The cohort {self.name!r} has no outcome. Name one with cohort.outcome=COLUMN.")
        return self.outcome

    def excluding(self, patients: NDArray[np.bool_], reason: str) -> Self:
        """Without the marked patients, who become a step of the cohort flow."""
        if not patients.any():
            return self
        if patients.all():
            raise InputError(f"No patient of {self.name!r} is left, as all are left out for this: {reason}.")
        kept, outcome, follow_up = np.flatnonzero(~patients), self.outcome, self.follow_up
        if outcome:
            truth = None if outcome.true_probabilities is None else outcome.true_probabilities[kept]
            outcome = replace(outcome, labels=outcome.labels[kept], true_probabilities=truth)
        arrays = {name: getattr(self, name) for name in ("groups", "source_rows", "is_test", "is_reserved")}
        return replace(
            self,
            cohort=self.cohort.select_patients(kept),
            outcome=outcome,
            exclusions=(*self.exclusions, Exclusion(reason, int(patients.sum()))),
            follow_up=follow_up and replace(follow_up, times=follow_up.times[kept]),
            held_apart={name: texts[kept] for name, texts in self.held_apart.items()},
            **{name: array[kept] for name, array in arrays.items() if array is not None},
        )

    def column(self, name: str, setting: str) -> NDArray[np.object_]:
        """A held-apart column, or a feature with at most one value per patient, as a text per patient."""
        if name in self.held_apart:
            return np.asarray(self.held_apart[name], dtype=object)
        names = [feature.name for feature in self.cohort.features]
        if name not in names:
            raise InputError(
                f"{setting} names {name!r}, which is no column of {self.name!r}. "
                f"Choose from: {some_of([*self.held_apart, *names], 20)}."
            )
        rows = self.cohort.observations[self.cohort.observations["feature"] == names.index(name)]
        rows = rows.drop_duplicates(["patient", "value", "category"])
        if rows["patient"].duplicated().any():
            raise InputError(f"{setting} names {name!r}, of which some patients have several values.")
        kind = self.cohort.features[names.index(name)].kind
        texts = np.full(len(self.cohort), "no" if kind == "event" else "", dtype=object)
        if kind == "quantity":
            texts[rows["patient"]] = [np.format_float_positional(value, trim="-") for value in rows["value"]]
        else:
            texts[rows["patient"]] = "yes" if kind == "event" else rows["category"].to_numpy(object)
        return texts
