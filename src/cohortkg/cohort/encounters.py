"""Encounters: the visits and stays that group a patient's observations.

They are three further columns of the observations, so whatever selects rows keeps them right. A cohort
without encounters lacks the columns.
"""

import numpy as np
import pandas as pd

from cohortkg.errors import InputError

__all__ = [
    "ENCOUNTER_COLUMNS",
    "ENCOUNTER_TIMES",
    "encounters_known_before",
    "has_encounters",
    "numbered_encounters",
]

ENCOUNTER_TIMES = ("encounter_start", "encounter_end")
ENCOUNTER_COLUMNS = ("encounter", *ENCOUNTER_TIMES)


def has_encounters(observations: pd.DataFrame) -> bool:
    return "encounter" in observations and bool(observations["encounter"].notna().any())


def numbered_encounters(observations: pd.DataFrame) -> pd.DataFrame:
    """The three columns, with each patient's encounters numbered from 1 in the order of their times.

    A source's identifier only breaks ties, so none reaches a graph. A time that some of an encounter's rows
    leave empty is taken from the others.

    Raises:
        InputError: If an encounter has two starts or two ends, or ends before it starts.
    """
    rows = observations.reindex(columns=["patient", *ENCOUNTER_COLUMNS]).dropna(subset="encounter")
    grouped = rows.groupby(["patient", "encounter"], observed=True)[list(ENCOUNTER_TIMES)]
    times = grouped.min()
    faults = {
        "has rows with different starts or ends": (times < grouped.max()).any(axis=1),
        "ends before it starts": times["encounter_end"] < times["encounter_start"],
    }
    for fault, affected in faults.items():
        if affected.any():
            patient, encounter = affected.idxmax()
            raise InputError(f"Encounter {encounter} of patient {patient} {fault}. Correct its times.")
    times = times.reset_index(level="patient").reset_index(drop=True)
    in_order = times.sort_values(["patient", *ENCOUNTER_TIMES], kind="stable")
    times["encounter"] = in_order.groupby("patient", observed=True).cumcount() + 1
    numbered = times[list(ENCOUNTER_COLUMNS)].astype(np.float64).iloc[grouped.ngroup().to_numpy()]
    return numbered.set_axis(rows.index).reindex(observations.index)


def encounters_known_before(observations: pd.DataFrame, landmark: float) -> pd.DataFrame:
    """An encounter that is still open at the landmark has no end, and a later one groups nothing."""
    if "encounter" not in observations:
        return observations
    rows = observations.assign(
        encounter=observations["encounter"].mask(observations["encounter_start"] >= landmark),
        encounter_end=observations["encounter_end"].mask(observations["encounter_end"] >= landmark),
    )
    if not has_encounters(rows):
        return rows.drop(columns=list(ENCOUNTER_COLUMNS))
    rows[list(ENCOUNTER_COLUMNS)] = numbered_encounters(rows)
    return rows.sort_values(list(rows), ignore_index=True)
