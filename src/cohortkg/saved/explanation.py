"""Which of a patient's observations moved their prediction most, for any model."""

import numpy as np
import pandas as pd

from cohortkg.cohort import Cohort
from cohortkg.cohort.summaries import measurement_of
from cohortkg.errors import InputError, some_of
from cohortkg.saved.model import FittedModel

__all__ = ["explain"]


def explain(model: FittedModel, cohort: Cohort, patient: str) -> pd.DataFrame:
    """Predict again with one feature at a time made ordinary, and give the differences.

    A feature that most training patients have takes their median or commonest level, because a model has
    learned little about its absence. Any other feature, and any event, is taken out of the record. A
    measurement's repeats and summaries change together. This is occlusion: it describes the model and shows
    no cause, and the differences do not add up where features interact.

    Returns:
        A row per feature, the largest difference first: `feature`, what was `observed`, what it is
        `compared_with`, and for each of the task's columns the prediction less that of the changed record.
    """
    if patient not in cohort.patients:
        raise InputError(f"explain={patient} is not one of the patients: {some_of(cohort.patients)}.")
    rows = cohort.select_patients(np.array([cohort.patients.index(patient)])).to_frame()
    rows = rows.astype({"feature": "str", "category": "str"})
    typical = rows["feature"].map(model.cohort.typical)
    ordinary = rows.assign(
        value=typical.where(rows["value"].notna()).astype(float),
        category=typical.where(rows["category"].notna()).astype("str"),
    )[typical.notna()]
    measurement = rows["feature"].map(measurement_of)
    names = sorted(set(measurement))

    # Copy 0 is the record as it is. The numbers sort as texts.
    ids = [f"{number:08}" for number in range(len(names) + 1)]
    changed = [ordinary[measurement[ordinary.index] == name] for name in names]
    copies = [
        rows,
        *(pd.concat([rows[measurement != name], own]) for name, own in zip(names, changed, strict=True)),
    ]
    observations = pd.concat([own.assign(patient=name) for name, own in zip(ids, copies, strict=True)])
    predictions = model.score(Cohort.create(ids, cohort.features, observations, cohort.landmark))[0]

    differences = predictions[0] - predictions[1:]
    labels = {feature.name: feature.label for feature in cohort.features}
    table = pd.DataFrame(
        {
            "feature": [labels.get(name, name) for name in names],
            "observed": [_described(rows[measurement == name]) for name in names],
            "compared_with": [_described(own.drop_duplicates("feature")) for own in changed],
            **dict(zip(model.task.columns, differences.T, strict=True)),
        }
    )
    return table.iloc[np.argsort(-np.abs(differences).max(axis=1), kind="stable")].reset_index(drop=True)


def _described(rows: pd.DataFrame) -> str:
    if rows.empty:
        return "not recorded"
    if len(means := rows[rows["feature"].str.endswith(".mean")]):
        return f"mean {means['value'].iloc[0]:.4g}"
    if rows["value"].notna().any():
        return some_of(f"{value:.4g}" for value in rows["value"])
    if rows["category"].notna().any():
        return some_of(rows["category"].unique())
    return "recorded" if len(rows) == 1 else f"recorded {len(rows)} times"
