"""What a check found, and whether the user has let it through."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from cohortkg.cohort import Cohort
from cohortkg.errors import CheckFailed, InputError, some_of

__all__ = ["CHECK_NAMES", "CheckName", "Checks", "Finding", "merge_findings"]

CheckName = Literal["leakage", "proxies", "reach", "accounting", "shapes"]
CHECK_NAMES: tuple[CheckName, ...] = get_args(CheckName)
# A user must be able to exclude exactly what a refusal names, so only a list beyond all reading is cut.
_NAMED_FEATURES = 1000
_EXAMPLES = 8


@dataclass(frozen=True)
class Finding:
    """One reason not to train. It may name patients, so reports show only its check and features.

    Attributes:
        features: Names of features or, for a graph from a file, predicate paths. Never a node of the graph.
        evidence: What was seen of each feature, for the terminal. It may hold small counts.
        passes_if_diagnostic: Whether a diagnostic question has this finding by its nature.
        is_idle: Whether it says only that some shapes found nothing to examine.
    """

    check: CheckName
    problem: str
    remedy: str
    features: tuple[str, ...] = ()
    patients: tuple[str, ...] = ()
    evidence: dict[str, str] = field(default_factory=dict, compare=False)
    passes_if_diagnostic: bool = False
    is_idle: bool = False

    def __str__(self) -> str:
        lines = [f"{self.check}: {self.problem}"]
        lines += [f"features: {some_of(self.features, _NAMED_FEATURES)}"] if self.features else []
        explained: dict[str, list[str]] = {}
        for name in filter(self.evidence.__contains__, self.features):
            explained.setdefault(self.evidence[name], []).append(name)
        lines += [f"  {some_of(names)}: {text}" for text, names in explained.items()][:_EXAMPLES]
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
        diagnostic: The outcome is a diagnosis that the features are meant to settle, so strong features
            are no finding. Copies of the outcome, follow-up times and repeated people still are.
        outcome_terms: IRIs of further predicates, classes or individuals that give the outcome away.
        shapes: SHACL files to run on every patient.
        vocabulary: RDF files whose class hierarchy those shapes rely on, such as a standard's schema.
    """

    allow: tuple[str, ...] = ()
    diagnostic: bool = False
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
            if self.diagnostic and finding.passes_if_diagnostic:
                continue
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
            listing = [f"  {finding}" for finding in refused]
            raise CheckFailed("\n".join(["refused by the checks.", *listing, *_ways_round(refused)]))
        return let_through


def _ways_round(refused: list[Finding]) -> Iterator[str]:
    if any(finding.evidence for finding in refused):
        yield (
            "Other columns may date from after the prediction too, and numbers cannot show them all. The "
            "safe way round is to list what was known when the prediction is made, with 'cohort.known=[a,b]'."
        )
    if any(finding.passes_if_diagnostic for finding in refused):
        yield (
            "If the question is diagnostic, so that findings are meant to settle the class, give "
            "checks.diagnostic=true."
        )
    yield "To go on regardless, name the check or the features in 'checks.allow=[...]'. The report says so."
