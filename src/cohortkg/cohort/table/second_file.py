"""Join the patients of a second table to the first as its test set."""

import logging
from collections import Counter
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from cohortkg.cohort.dataset import Dataset, Exclusion, Outcome
from cohortkg.cohort.model import Cohort
from cohortkg.cohort.table.cohort_file import CohortFile
from cohortkg.errors import InputError, some_of

__all__ = ["with_test_set"]

log = logging.getLogger(__name__)

First = TypeVar("First", bound=Dataset)


def with_test_set(first: First, test: Dataset, spec: CohortFile, prefix: str) -> First:
    """One dataset with the features of the first. `spec` is the cohort file by which both were read."""
    # Identifiers that are made from the features, or from a group's, say nothing of who is who.
    own_prefix = prefix or "test-" * (spec.id in (None, spec.group))
    added = [own_prefix + patient for patient in test.cohort.patients]
    if shared := sorted(set(first.cohort.patients) & set(added)):
        raise InputError(
            f"Both tables have the patients {some_of(shared)}, who would be trained and tested on. Remove "
            "them from one. If the tables only number their patients alike, say cohort.test_prefix=test-."
        )
    cohort, ids = _joined_cohort(first.cohort, test.cohort, added), [*first.cohort.patients, *added]
    order = pd.Index(ids).get_indexer(cohort.patients)
    parts, outcome, follow_up, groups = (first, test), first.outcome, first.follow_up, None
    if outcome and test.outcome:
        texts = [np.array(own.classes, dtype=object)[own.labels] for own in (outcome, test.outcome)]
        classes = list(dict.fromkeys([*outcome.classes, *test.outcome.classes]))
        outcome = Outcome.create(
            outcome.name, cohort, dict(zip(ids, np.concatenate(texts), strict=True)), classes
        )
    if follow_up and test.follow_up:
        if follow_up.in_hours != test.follow_up.in_hours:
            raise InputError(f"Only one table gives {follow_up.name!r} a unit. Say cohort.follow_up_unit=.")
        follow_up = replace(follow_up, times=np.r_[follow_up.times, test.follow_up.times][order])
    if spec.group:
        people = np.r_[first.held_apart[spec.group], prefix + test.held_apart[spec.group]]
        groups = pd.factorize(people, sort=True)[0][order]
    blank = np.full(len(added), "", dtype=object)
    steps = [Exclusion(f"{step.reason}, in the test set", step.patients) for step in test.exclusions]
    return replace(
        first,
        cohort=cohort,
        outcome=outcome,
        exclusions=(*first.exclusions, *steps),
        cleaning=dict(sum((Counter(part.cleaning) for part in parts), Counter())),
        groups=groups,
        source_rows=None,
        follow_up=follow_up,
        held_apart={
            name: np.r_[texts, test.held_apart.get(name, blank)][order]
            for name, texts in first.held_apart.items()
        },
        is_test=order >= len(first.cohort),
    )


def _joined_cohort(first: Cohort, test: Cohort, added: list[str]) -> Cohort:
    known, theirs = ({feature.name: feature for feature in cohort.features} for cohort in (first, test))
    for name in known.keys() & theirs.keys():
        if theirs[name].unit not in (None, known[name].unit):
            raise InputError(
                f"{name!r} is in {theirs[name].unit} in the test set, and in "
                f"{known[name].unit or 'no stated unit'} in the first table. Give its `unit`, and how to "
                "`convert` the other, in the cohort file."
            )
        known[name] = replace(
            known[name], level_codes={**theirs[name].level_codes, **known[name].level_codes}
        )
    if new := sorted(theirs.keys() - known.keys()):
        log.warning(f"Left out, as only the test set has them: {some_of(new, 10)}.")
    if lacking := sorted(known.keys() - theirs.keys()):
        log.warning(f"No patient of the test set has {some_of(lacking, 10)}.")
    rows = replace(test.select_features(known.keys() & theirs.keys()), patients=tuple(added)).to_frame()
    observations = pd.concat([first.to_frame(), rows], ignore_index=True)
    return Cohort.create([*first.patients, *added], known.values(), observations, first.landmark)
