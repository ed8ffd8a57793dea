"""What a check found, and whether the user has let it through."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from cohortkg.cohort import Cohort
from cohortkg.errors import CheckFailed, InputError, some_of

__all__ = ["CHECK_NAMES", "CheckName", "Checks", "Finding", "merge_findings"]

CheckName = Literal["leakage", "proxies", "reach", "accounting", "shapes"]
CHECK_NAMES: tuple[CheckName, ...] = get_args(CheckName)


@dataclass(frozen=True)
class Finding:
    """One reason not to train. It may name patients, so reports show only its check and features.

    Attributes:
        features: Names of features or, for a graph from a file, predicate paths. Never a node of the graph.
    """

    check: CheckName
    problem: str
    remedy: str
    features: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [f"{self.check}: {self.problem}"]
        lines += [f"features: {some_of(self.features, 8)}"] if self.features else []
        lines += [f"patients: {some_of(self.patients)}"] if self.patients else []
        return "\n    ".join([*lines, f"remedy: {self.remedy}"])


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Join findings that differ only in their features and patients."""
    merged: dict[Finding, tuple[set[str], set[str]]] = {}
    for finding in findings:
        features, patients = merged.setdefault(replace(finding, features=(), patients=()), (set(), set()))
        features.update(finding.features)
        patients.update(finding.patients)
    return [
        replace(finding, features=tuple(sorted(features)), patients=tuple(sorted(patients)))
        for finding, (features, patients) in merged.items()
    ]


@dataclass(frozen=True, kw_only=True)
class Checks:
    """What the user adds to the checks. None can be switched off.

    Attributes:
        allow: Names of features or checks whose findings do not stop a run. Reports mark such results.
        outcome_terms: IRIs of further predicates, classes or individuals that give the outcome away.
        shapes: SHACL files to run on every patient.
        vocabulary: RDF files whose class hierarchy those shapes rely on, such as a standard's schema.
    """

    allow: tuple[str, ...] = ()
    outcome_terms: tuple[str, ...] = ()
    shapes: tuple[Path, ...] = ()
    vocabulary: tuple[Path, ...] = ()

    def refuse_unknown_names(self, cohort: Cohort) -> None:
        known = {*CHECK_NAMES, *(feature.name for feature in cohort.features)}
        if unknown := [name for name in self.allow if name not in known]:
            raise InputError(
                f"checks.allow names {some_of(map(repr, unknown))}, which is neither a feature of the "
                f"cohort nor a check ({', '.join(CHECK_NAMES)})."
            )

    def sift(self, findings: Iterable[Finding]) -> tuple[list[Finding], list[str]]:
        """The findings that stop a run, less their allowed features, and what is let through."""
        refused, let_through = [], []
        for finding in findings:
            barred = tuple(name for name in finding.features if name not in self.allow)
            if finding.check in self.allow:
                let_through.append(str(finding.check))
            elif finding.features and not barred:
                let_through += [f"{finding.check} ({name})" for name in finding.features]
            else:
                refused.append(replace(finding, features=barred))
        return refused, list(dict.fromkeys(let_through))

    def gate(self, findings: Iterable[Finding]) -> list[str]:
        """Raise `CheckFailed` unless every finding is allowed. Returns what was let through, for reports."""
        refused, let_through = self.sift(findings)
        if refused:
            listing = "\n".join(f"  {finding}" for finding in refused)
            raise CheckFailed(
                f"refused by the checks.\n{listing}\n"
                "To go on regardless, name the check or the features in 'checks.allow=[...]'."
            )
        return let_through
