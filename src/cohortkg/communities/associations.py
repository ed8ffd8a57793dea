"""Relate communities to the columns of a patient table, such as age, sex and outcome."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortkg.cohort import Cohort, Dataset
from cohortkg.cohort.rarity import SMALLEST_COUNT
from cohortkg.cohort.table import load_table
from cohortkg.communities.analysis import Analysis
from cohortkg.communities.network import Network
from cohortkg.comparison.group_tests import compare_held_out, patient_values
from cohortkg.errors import InputError, some_of

__all__ = ["Associations", "align_patients", "associate", "read_patients"]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Associations:
    """How the columns of a patient table differ between communities.

    Attributes:
        cohort: Those columns, for the patients of the network. Some patients may have no value at all.
        community: Of each of those patients, from 1; shape (patients,).
        is_tested: Whether each of them is in a community that is large enough to report.
        tests: A row for each column; see `compare_held_out`.
    """

    cohort: Cohort
    community: NDArray[np.intp]
    is_tested: NDArray[np.bool_]
    tests: pd.DataFrame


def read_patients(path: str | Path | pd.DataFrame, **settings: Any) -> Cohort:
    """Read a table with a row per patient. The settings are those of `load_table`."""
    try:
        dataset = load_table(path, **settings)
    except InputError as error:
        raise InputError(re.sub(r"\bcohort\.(?!yaml)(?=\w)", "patients.", str(error))) from error
    if dataset.outcome is not None:
        raise InputError("patients.file names an outcome, which would not be compared. Remove that line.")
    return dataset.cohort


def align_patients(table: Cohort, network: Network, *, circular: Collection[str] = ()) -> Cohort:
    """The table's columns for exactly the network's patients. An event becomes a category of yes and no.

    Args:
        circular: The features that the edges were made from, which differ between communities by design.
    """
    # Imported here, as it loads all that `stratify` needs.
    from cohortkg.stratify.outcomes import outcome_features

    absent = sorted(set(network.patients).difference(table.patients))
    if len(absent) == len(network.patients):
        raise InputError(
            f"The patient table has none of the network's patients: it has {some_of(table.patients, 2)}, and "
            f"the network {some_of(absent, 2)}. Name its column of identifiers with patients.id=COLUMN. They "
            "must be spelled alike, with any leading zeros, which spreadsheets drop."
        )
    if absent:
        log.warning(f"The patient table lacks {len(absent):,} of the network's patients: {some_of(absent)}.")
    if left_out := [feature.name for feature in table.features if feature.name in circular]:
        log.info(f"Not compared, as the edges were made from them: {some_of(left_out, 12)}.")
    if times := outcome_features(Dataset("patients", table))[1]:
        log.warning(f"Not compared, as a median of censored follow-up times would mislead: {some_of(times)}.")
    features, columns = [], []
    for position, feature in enumerate(table.features):
        if feature.name in circular or feature.name in times:
            continue
        values = patient_values(table, position)
        if not values.index.is_unique:
            raise InputError(f"{feature.name!r} has several values for one patient. Give a row per patient.")
        is_quantity = feature.kind == "quantity"
        features.append(feature if is_quantity else replace(feature, kind="category"))
        rows = pd.DataFrame({"patient": pd.Index(table.patients)[values.index], "feature": feature.name})
        columns.append(rows.assign(**{"value" if is_quantity else "category": values.to_numpy()}))
    if not features:
        raise InputError("The patient table has no column to compare. Add some, such as age, sex or outcome.")
    observations = pd.concat(columns, ignore_index=True)
    return Cohort.create(
        network.patients, features, observations[observations["patient"].isin(network.patients)]
    )


def associate(analysis: Analysis, cohort: Cohort, *, seed: int = 0) -> Associations:
    """Test each column of an aligned cohort across the communities of at least 11 patients."""
    by_patient = pd.Series(analysis.partition.community[: len(cohort)], index=analysis.network.patients)
    community = by_patient[list(cohort.patients)].to_numpy()
    is_tested = np.bincount(community)[community] >= SMALLEST_COUNT
    tests = compare_held_out(cohort.select_patients(np.flatnonzero(is_tested)), community[is_tested], seed)
    return Associations(cohort, community, is_tested, tests)
