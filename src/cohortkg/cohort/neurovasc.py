"""The 10,000 synthetic aneurysm patients of Jhee et al. (ESWC 2025, arXiv 2502.21138)."""

from pathlib import Path

import numpy as np
import pandas as pd

from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.features import Code, Feature
from cohortkg.cohort.model import Cohort
from cohortkg.errors import InputError, some_of
from cohortkg.files import read_cells

__all__ = ["load_neurovasc"]

_CLASSES = ("home", "rehabilitation", "death")
_ABSENT = -1
# Each with the decimals to which the study rounds it.
_QUANTITIES = {
    Feature("age", "quantity", "age", "Age", "a", Code("LOINC", "30525-0"), plausible=(0, 120)): 0,
    Feature(
        "gcs",
        "quantity",
        "assessment",
        "Glasgow Coma Scale",
        "{score}",
        Code("LOINC", "9269-2"),
        plausible=(3, 15),
    ): 2,
    Feature("hospital_stay_length", "quantity", label="Length of stay", unit="d", plausible=(0, 365)): 0,
    Feature("nb_acte", "quantity", label="Number of procedures", unit="{count}"): 0,
}
# The study's codes for the drain and the angioplasty name other things; these are the corrected ones.
_EVENTS = (
    Feature("nimodipine", "event", "drug", "Nimodipine", code=Code("ATC", "C08CA06")),
    Feature("paracetamol", "event", "drug", "Paracetamol", code=Code("ATC", "N02BE01")),
    Feature("nad", "event", "drug", "Norepinephrine", code=Code("ATC", "C01CA03")),
    Feature("corotrop", "event", "drug", "Milrinone", code=Code("ATC", "C01CE02")),
    Feature("morphine", "event", "drug", "Morphine", code=Code("ATC", "N02AA01")),
    Feature("dve", "event", "procedure", "External ventricular drain", code=Code("ICD10PCS", "009630Z")),
    Feature("atl", "event", "procedure", "Intracranial angioplasty", code=Code("ICD10PCS", "037G3ZZ")),
    Feature("iot", "event", "procedure", "Endotracheal intubation", code=Code("ICD10PCS", "0BH17EZ")),
)
_CATEGORY_LABELS = {
    "diabete": "Diabetes",
    "entry": "Mode of entry",
    "entry_code": "Entry code",
    "etOH": "Alcohol use",
    "fever": "Fever",
    "hct": "hct",
    "headache": "Headache",
    "hta": "Hypertension",
    "ica": "Intracranial aneurysm",
    "ica_therapy": "Aneurysm therapy",
    "instable": "Unstable",
    "ivh": "Intraventricular haemorrhage",
    "o2": "Oxygen",
    "o2_clinic": "Oxygen, clinical",
    "tabagisme": "Smoking",
    "ttt": "Treatment",
    "vasospasme": "Vasospasm",
}
_CATEGORIES = (
    Feature("gender", "category", "sex", "Sex"),
    *(Feature(name, "category", label=label) for name, label in _CATEGORY_LABELS.items()),
)


def load_neurovasc(path: str | Path, *, table: str | None = None, rounded: bool = True) -> Dataset:
    """Read one of the study's tables. There is no landmark: length of stay is known only at discharge.

    Args:
        path: `syn_data.csv`, the earlier table of the same shape, or the folder that holds the first.
        table: The name of another table in that folder, to read instead.
        rounded: Round the quantities as the study does for its graphs.
    """
    file = Path(path) / "syn_data.csv" if Path(path).is_dir() else Path(path)
    file = file if table is None else file.parent / table
    cells = _numbers(file)
    # Padded, so that the cohort's order is the order of the row numbers.
    patients = cells.iloc[:, 0].astype(int).map("{:05d}".format)

    def observed(feature: Feature, **columns: pd.Series) -> pd.DataFrame:
        return pd.DataFrame({"patient": patients, "feature": feature.name, **columns}).dropna()

    parts = [
        observed(f, value=cells[f.name].round(n) if rounded else cells[f.name])
        for f, n in _QUANTITIES.items()
    ]
    parts += [observed(f, category=cells[f.name].map("{:g}".format)) for f in _CATEGORIES]
    parts += [observed(f, hours=cells[f.name].where(cells[f.name] != _ABSENT)) for f in _EVENTS]
    cohort = Cohort.create(patients, [*_QUANTITIES, *_CATEGORIES, *_EVENTS], pd.concat(parts))
    classes = cells["output"].map(lambda number: dict(enumerate(_CLASSES)).get(number, f"{number:g}"))
    outcome = Outcome.create("output", cohort, dict(zip(patients, classes, strict=True)), _CLASSES)
    name = "neurovasc" if file.stem == "syn_data" else f"neurovasc ({file.stem})"
    return Dataset(name, cohort, outcome)


def _numbers(file: Path) -> pd.DataFrame:
    cells = read_cells(file).frame
    names = ["output", *(feature.name for feature in (*_QUANTITIES, *_CATEGORIES, *_EVENTS))]
    if differing := sorted(set(names) ^ set(cells.columns[1:])):
        raise InputError(
            f"{file} is not a neurovasc table: it differs in the columns {some_of(differing)}. "
            "For a table of your own, use cohort=table."
        )
    for row, column in np.argwhere(cells.apply(pd.to_numeric, errors="coerce").isna())[:1]:
        raise InputError(
            f"{file}, row {cells.index[row]}, column {cells.columns[column]!r}: "
            f"{cells.iloc[row, column]!r} is not a number. Use the study's table unchanged."
        )
    return cells.astype(float)
