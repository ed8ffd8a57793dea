"""Features that give the outcome away alone: by their presence, values, levels or times."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortkg.checks.proxies.classes import (
    Counts,
    contingency,
    in_bands,
    log_tail,
    ordered_separation,
    pure_rows,
    unordered_separation,
)
from cohortkg.checks.proxies.values import FeatureValues
from cohortkg.cohort import Outcome

__all__ = ["SEPARATING_AUC", "Proxy", "find_proxy"]

SEPARATING_AUC = 0.98
# A copy separates every class. A diagnostic measurement can come closer to that than a few levels can.
_COPY_AUC_OF_LEVELS, _COPY_AUC_OF_NUMBERS = 0.99, 0.999
# The AUC of a smaller class says too little to clear a copy.
_COPY_CLASS_SIZE = 5
# Numbers with no more distinct values than this may be codes.
_MAX_CODES = 12
_EVENT_NAME = re.compile(r"(?i)y|yes|t|true|positive|case|event|dead|death|died|deceased|expired")


@dataclass(frozen=True)
class Proxy:
    """How one feature gives the outcome away. `aucs` has the classes that it separates from the rest."""

    kind: Literal["copy", "separates", "level"]
    evidence: str
    aucs: Mapping[str, float] = field(default_factory=dict)


def find_proxy(
    values: FeatureValues, outcome: Outcome, levels: Sequence[str], log_alpha: float
) -> Proxy | None:
    """The gravest way in which a feature gives the outcome away. `levels` are those of the whole cohort."""
    found = list(_proxies(values, outcome, levels, log_alpha))
    return min(found, key=lambda proxy: ("copy", "separates", "level").index(proxy.kind), default=None)


def _proxies(
    values: FeatureValues, outcome: Outcome, levels: Sequence[str], log_alpha: float
) -> Iterator[Proxy]:
    classes, labels = outcome.classes, outcome.labels[values.patients]
    sizes, recorded = (np.bincount(of, minlength=len(classes)) for of in (outcome.labels, labels))
    harmless = partial(_is_low_risk_group, classes=classes, sizes=sizes, known=values.known)
    if len(labels) < len(outcome.labels):
        presence = np.stack([sizes - recorded, recorded])
        yield from _separating("presence", presence, sizes, classes, log_alpha, ordered=True)
        only = int(recorded.argmax())
        if (
            recorded[only] == len(labels) > 1
            and not harmless(only, len(labels))
            and log_tail(len(labels), len(labels), sizes[only], sizes.sum()) < log_alpha
        ):
            yield Proxy("level", f"is recorded only for patients of the class {classes[only]!r}")
        for row, label in pure_rows(presence, log_alpha):
            if not harmless(label, presence[row, label]):
                yield _pure("being recorded" if row else "being missing", presence[row], classes)

    is_category = values.feature.kind == "category"
    for what, column in _columns(values):
        distinct, table = contingency(column, labels, len(classes))
        if len(table) < 2:
            continue
        is_level = is_category and what != "time"
        yield from _separating(what, table, sizes, classes, log_alpha, ordered=not is_level)
        for row, label in pure_rows(table, log_alpha):
            is_code = is_level or len(table) <= _MAX_CODES or _is_spike(table, row, label)
            if is_code and not harmless(label, table[row, label]):
                shown = repr(levels[int(distinct[row])]) if is_level else f"{distinct[row]:g}"
                yield _pure(f"the {what} {shown}", table[row], classes)


def _columns(values: FeatureValues) -> Iterator[tuple[str, NDArray[np.float64]]]:
    if values.feature.kind != "event":
        what = "level" if values.feature.kind == "category" else "value"
        yield what, values.last
        if (values.first != values.last).any():
            yield f"first {what}", values.first
    if not np.isnan(values.hours).all():
        yield "time", values.hours


def _separating(
    what: str, table: Counts, sizes: Counts, classes: Sequence[str], log_alpha: float, *, ordered: bool
) -> Iterator[Proxy]:
    tests = [ordered_separation(table, SEPARATING_AUC, log_alpha)] if ordered else []
    if not ordered or len(table) > 2:
        # Bands find a class that is coded between two others.
        tests.append(unordered_separation(in_bands(table) if ordered else table, SEPARATING_AUC, log_alpha))
    significant = np.any([test.significant for test in tests], axis=0)
    if not significant.any():
        return
    aucs = np.max([test.aucs for test in tests], axis=0)
    copy_auc = _COPY_AUC_OF_NUMBERS if ordered and len(table) > _MAX_CODES else _COPY_AUC_OF_LEVELS
    judged = (sizes >= _COPY_CLASS_SIZE) | significant
    separated = {classes[label]: float(aucs[label]) for label in np.flatnonzero(significant).tolist()}
    if aucs[judged].min() >= copy_auc:
        yield Proxy("copy", f"separates every class by its {what}", separated)
    else:
        best = int(np.argmax(aucs * significant))
        yield Proxy(
            "separates",
            f"separates the class {classes[best]!r} by its {what} (AUC {aucs[best]:.3f})",
            separated,
        )


def _is_low_risk_group(
    label: int, patients: int, *, classes: Sequence[str], sizes: Counts, known: bool
) -> bool:
    """Honest cohorts have groups in which nobody has the event: 667 of `neurovasc`'s patients all go home.

    The commonest class counts as no event unless it is named as one, or is a number after the first. A
    quarter of it is more than a low-risk group.
    """
    name = classes[label]
    is_event = _EVENT_NAME.fullmatch(name) or (label > 0 and re.search(r"\d", name))
    return bool(label == sizes.argmax() and (known or (not is_event and 4 * patients < sizes[label])))


def _is_spike(table: Counts, row: int, label: int) -> bool:
    """Whether a number acts as a code, such as 0 or 999: the values next to it do not mean its class.

    In the tail of an honest measurement, one class takes over gradually.
    """
    before, after = table[:row][::-1], table[row + 1 :]
    near = np.vstack([side[np.cumsum(side.sum(axis=1)) - side.sum(axis=1) < 50] for side in (before, after)])
    return bool(near[:, label].sum() < 0.8 * near.sum())


def _pure(value: str, counts: Counts, classes: Sequence[str]) -> Proxy:
    share = f"{counts.max():,} of {counts.sum():,} patients"
    return Proxy("level", f"{value} means the class {classes[int(counts.argmax())]!r} in {share}")
