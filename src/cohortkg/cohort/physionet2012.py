"""The PhysioNet/CinC Challenge 2012: the first 48 hours of ICU stays, and in-hospital death."""

import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from cohortkg.cohort.clinical import AGE, REPEATS, SEX, count_events, landmark_cohort
from cohortkg.cohort.dataset import Dataset, Outcome
from cohortkg.cohort.features import Code, Feature, Group
from cohortkg.cohort.landmark import Duration, check_landmark, log_left_out
from cohortkg.cohort.summaries import Repeated
from cohortkg.errors import InputError, some_of

__all__ = ["load_physionet2012"]

RECORD_HOURS = 48
UNKNOWN = -1
_HEADER = b"Time,Parameter,Value"
_SOURCE = "https://physionet.org/content/challenge-2012/1.0.0/"

# Parameter: name, group, label, UCUM unit, LOINC code, plausible range.
_SERIES: dict[str, tuple[str, Group, str, str, str, tuple[float, float] | None]] = {
    "Albumin": ("albumin", "lab", "Albumin", "g/dL", "1751-7", None),
    "ALP": ("alkaline_phosphatase", "lab", "Alkaline phosphatase", "U/L", "6768-6", None),
    "ALT": ("alanine_transaminase", "lab", "Alanine transaminase", "U/L", "1742-6", None),
    "AST": ("aspartate_transaminase", "lab", "Aspartate transaminase", "U/L", "1920-8", None),
    "Bilirubin": ("bilirubin", "lab", "Bilirubin", "mg/dL", "1975-2", None),
    "BUN": ("urea_nitrogen", "lab", "Urea nitrogen", "mg/dL", "3094-0", None),
    "Cholesterol": ("cholesterol", "lab", "Cholesterol", "mg/dL", "2093-3", None),
    "Creatinine": ("creatinine", "lab", "Creatinine", "mg/dL", "2160-0", None),
    "DiasABP": ("diastolic_arterial", "vital", "Invasive diastolic pressure", "mm[Hg]", "76213-8", (1, 300)),
    "FiO2": ("fio2", "vital", "Inspired oxygen fraction", "1", "3150-0", (0.21, 1)),
    "GCS": ("gcs", "assessment", "Glasgow Coma Scale", "{score}", "9269-2", (3, 15)),
    "Glucose": ("glucose", "lab", "Glucose", "mg/dL", "2345-7", None),
    "HCO3": ("bicarbonate", "lab", "Bicarbonate", "mmol/L", "1963-8", None),
    "HCT": ("haematocrit", "lab", "Haematocrit", "%", "4544-3", None),
    "HR": ("heart_rate", "vital", "Heart rate", "{beats}/min", "8867-4", (1, 300)),
    "K": ("potassium", "lab", "Potassium", "meq/L", "2823-3", (1, 15)),
    "Lactate": ("lactate", "lab", "Lactate", "mmol/L", "32693-4", None),
    "MAP": ("mean_arterial", "vital", "Invasive mean pressure", "mm[Hg]", "76214-6", (1, 300)),
    # The challenge says mmol/L, but a median of 2.0 is normal only in mg/dL.
    "Mg": ("magnesium", "lab", "Magnesium", "mg/dL", "19123-9", None),
    "Na": ("sodium", "lab", "Sodium", "meq/L", "2951-2", None),
    "NIDiasABP": ("diastolic_cuff", "vital", "Cuff diastolic pressure", "mm[Hg]", "76535-4", (1, 300)),
    "NIMAP": ("mean_cuff", "vital", "Cuff mean pressure", "mm[Hg]", "76536-2", (1, 300)),
    "NISysABP": ("systolic_cuff", "vital", "Cuff systolic pressure", "mm[Hg]", "76534-7", (1, 400)),
    "PaCO2": ("paco2", "lab", "Arterial carbon dioxide pressure", "mm[Hg]", "2019-8", (5, 250)),
    "PaO2": ("pao2", "lab", "Arterial oxygen pressure", "mm[Hg]", "2703-7", (5, 800)),
    "pH": ("ph", "lab", "Arterial pH", "[pH]", "2744-1", (6, 8)),
    "Platelets": ("platelets", "lab", "Platelets", "10*3/uL", "777-3", None),
    "RespRate": ("respiratory_rate", "vital", "Respiratory rate", "{breaths}/min", "9279-1", (1, 100)),
    "SaO2": ("sao2", "lab", "Arterial oxygen saturation", "%", "2708-6", (1, 100)),
    "SysABP": ("systolic_arterial", "vital", "Invasive systolic pressure", "mm[Hg]", "76215-3", (1, 400)),
    "Temp": ("temperature", "vital", "Temperature", "Cel", "8310-5", (10, 50)),
    "TroponinI": ("troponin_i", "lab", "Troponin I", "ug/L", "10839-9", None),
    "TroponinT": ("troponin_t", "lab", "Troponin T", "ug/L", "6598-7", None),
    "Urine": ("urine_output", "other", "Urine output", "mL", "9187-6", None),
    "WBC": ("white_cells", "lab", "White cells", "10*3/uL", "6690-2", None),
    "Weight": ("weight", "vital", "Weight", "kg", "29463-7", (20, 500)),
}
_FEATURES = {
    "Age": AGE,
    "Gender": SEX,
    "Height": Feature(
        "height", "quantity", "vital", "Height", "cm", Code("LOINC", "8302-2"), {}, (100, 250), baseline=True
    ),
    "ICUType": Feature("icu_type", "category", label="ICU type", baseline=True),
    "MechVent": Feature(
        "ventilation", "event", "procedure", "Mechanical ventilation", code=Code("SNOMED", "40617009")
    ),
    **{
        parameter: Feature(name, "quantity", group, label, unit, Code("LOINC", loinc), plausible=plausible)
        for parameter, (name, group, label, unit, loinc, plausible) in _SERIES.items()
    },
}
_LEVELS = {
    "Gender": {0: "female", 1: "male"},
    "ICUType": {1: "coronary care", 2: "cardiac surgery recovery", 3: "medical", 4: "surgical"},
}


def load_physionet2012(
    path: str | Path,
    *,
    set: str | Sequence[str] = "a",
    landmark: Duration = RECORD_HOURS,
    repeated: Repeated = "summaries",
) -> Dataset:
    """Read sets of the challenge. Of an outcome file, only `In-hospital_death` is used.

    Args:
        path: The folder with `Outcomes-a.txt`, and `set-a/`, `set-a.tar.gz` or `set-a.zip`.
        set: a, b or c, or several as one cohort, whose sets `folds.by=set` keeps apart.
        landmark: Hours after ICU admission, at most 48. A row timed 48:00 is not before 48.
    """
    landmark = check_landmark(landmark)
    if landmark > RECORD_HOURS:
        raise InputError(
            f"PhysioNet 2012 records end at {RECORD_HOURS} hours, and do not say who was at risk later. "
            f"Choose a landmark of at most {RECORD_HOURS}."
        )
    letters = sorted({letter.lower() for letter in ([set] if isinstance(set, str) else set)})
    if not letters:
        raise InputError("cohort.set is empty. Give a, b or c, or several as in [a,b].")
    folder, set_of, outcomes = Path(path).expanduser(), dict[str, str](), {}
    tables, cleaning = [], Counter[str]()
    for letter in letters:
        records = _Rows(_find_records(folder, letter))
        if twice := set_of.keys() & records.patients:
            raise InputError(
                f"Set {letter} in {folder} repeats records of another set: {some_of(sorted(twice))}."
            )
        set_of |= dict.fromkeys(records.patients, letter)
        outcomes.update(_read_outcomes(folder / f"Outcomes-{letter}.txt", records.patients))
        observations, counts = _observations(records, landmark)
        tables.append(observations)
        cleaning.update(counts)
    cohort = landmark_cohort(
        set_of, _FEATURES.values(), pd.concat(tables, ignore_index=True), landmark, repeated
    )
    if repeats := sum(map(count_events, tables)) - count_events(cohort.observations):
        cleaning[REPEATS] = repeats
    outcome = Outcome.create("in-hospital death", cohort, outcomes, ["survived", "died"])
    sets = np.array([set_of[patient] for patient in cohort.patients], dtype=object)
    held_apart = {"set": sets} if len(letters) > 1 else {}
    return Dataset(
        f"physionet2012-{''.join(letters)}", cohort, outcome, cleaning=dict(cleaning), held_apart=held_apart
    )


class _Rows:
    """All the rows of a set as text, parsed in one go. Each row can be traced to its file and line."""

    def __init__(self, source: Path) -> None:
        self.source = source
        bodies: dict[str, bytes] = {}
        for patient, content in _record_files(source):
            lines = content.rstrip().replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n"
            header, _, body = lines.partition(b"\n")
            place = f"{source}, {patient}.txt"
            if patient in bodies:
                raise InputError(f"{place} occurs twice. Keep one copy.")
            if header != _HEADER:
                raise InputError(f"{place} does not start with {_HEADER.decode()}. Download the set again.")
            bodies[patient] = body
        if not bodies:
            raise InputError(f"{source} holds no records, such as 132539.txt. Download the set again.")
        self.patients = list(bodies)
        self.owner = np.repeat(np.arange(len(bodies)), [body.count(b"\n") for body in bodies.values()])
        as_text = dict.fromkeys(_HEADER.decode().split(","), pa.dictionary(pa.int32(), pa.string()))
        ragged: list[int] = []

        def note(row: csv.InvalidRow) -> str:
            ragged.append(row.number - 2)
            return "skip"

        self.rows = csv.read_csv(
            pa.py_buffer(b"".join([_HEADER, b"\n", *bodies.values()])),
            # Only on one thread does Arrow know the number of a row.
            csv.ReadOptions(encoding="latin-1", use_threads=False),
            csv.ParseOptions(quote_char=False, ignore_empty_lines=False, invalid_row_handler=note),
            csv.ConvertOptions(column_types=as_text),
        ).to_pandas()
        if ragged:
            raise InputError(f"{self._place(ragged[0])}: expected three fields. Download the set again.")

    def numbers(self, column: str, of_levels: pd.Series) -> NDArray[np.float64]:
        return of_levels.to_numpy(float)[self.rows[column].cat.codes]

    def refuse(self, wrong: NDArray[np.bool_], fault: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{self._place(row)}: {','.join(self.rows.iloc[row])!r} {fault}. "
                "Correct it, or download the set again."
            )

    def _place(self, row: int) -> str:
        line = row - np.searchsorted(self.owner, self.owner[row]) + 2
        return f"{self.source}, {self.patients[self.owner[row]]}.txt, line {line}"


def _observations(records: _Rows, landmark: float) -> tuple[pd.DataFrame, dict[str, int]]:
    rows = records.rows
    clock = rows["Time"].cat.categories.str.extract(r"^(\d+):([0-5]\d)$").astype(float)
    hours = records.numbers("Time", clock[0] + clock[1] / 60)
    values = records.numbers("Value", pd.to_numeric(rows["Value"].cat.categories, errors="coerce"))
    parameter = rows["Parameter"]
    feature = pd.Index(list(_FEATURES)).get_indexer(parameter.cat.categories)[parameter.cat.codes]
    known = feature >= 0
    records.refuse(~known & ~parameter.isin(["RecordID", ""]).to_numpy(), "has an unknown parameter")
    records.refuse(known & np.isnan(hours), "has no time in the form 07:45")
    records.refuse(known & ~np.isfinite(values), "has no number")
    own_id = np.array(records.patients, dtype=float)[records.owner]
    records.refuse((parameter == "RecordID").to_numpy() & (values != own_id), "differs from the file's name")

    kept = known & (hours < landmark)
    if landmark < RECORD_HOURS:
        log_left_out(landmark, int((known & ~kept).sum()), int(known.sum()))
    cleaning = {
        "rows without a parameter: left out": ((parameter == "") & (rows["Value"] != "")).sum(),
        "rows at or after the landmark: left out": (known & ~kept).sum(),
        "the marker for unknown: read as not recorded": (kept & (values == UNKNOWN)).sum(),
    }
    kept &= values != UNKNOWN
    levels = [level for coded in _LEVELS.values() for level in coded.values()]
    category = np.full(len(rows), -1, dtype=np.int8)
    for position, (name, described) in enumerate(_FEATURES.items()):
        own = kept & (feature == position)
        if described.baseline:
            hours[own & (hours == 0)] = np.nan
        if described.plausible:
            low, high = described.plausible
            outside = ((measured := values[own]) < low) | (measured > high)
            cleaning[f"{described.name}: outside the plausible range, kept"] = outside.sum()
        if described.kind == "event":
            cleaning[f"{described.name}: recorded as absent, no event"] = (own & (values == 0)).sum()
            kept &= ~own | (values != 0)
        if described.kind == "category":
            records.refuse(own & ~np.isin(values, list(_LEVELS[name])), "has an unknown level")
            category[own] = [levels.index(_LEVELS[name][level]) for level in values[own]]
        if described.kind != "quantity":
            values[own] = np.nan
    observations = {
        "patient": pd.Categorical.from_codes(records.owner[kept], records.patients),
        "feature": pd.Categorical.from_codes(feature[kept], [each.name for each in _FEATURES.values()]),
        "hours": hours[kept],
        "value": values[kept],
        "category": pd.Categorical.from_codes(category[kept], levels),
    }
    return pd.DataFrame(observations), {key: int(count) for key, count in cleaning.items() if count}


def _find_records(folder: Path, letter: str) -> Path:
    names = [f"set-{letter}{ending}" for ending in ("", ".tar.gz", ".zip")]
    for name in names:
        if (folder / name).exists():
            return folder / name
    raise InputError(
        f"{folder} holds none of {', '.join(names)}. Give as cohort.path the folder into which you "
        f"downloaded the set and its outcomes from {_SOURCE}"
    )


def _record_files(source: Path) -> Iterator[tuple[str, bytes]]:
    """Each record's id and content. Archives are read in memory, never unpacked."""
    try:
        if source.is_dir():
            for path in sorted(source.rglob("*.txt")):
                if patient := _record_id(path.name):
                    yield patient, path.read_bytes()
        elif source.suffix == ".zip":
            with zipfile.ZipFile(source) as zipped:
                for name in zipped.namelist():
                    if patient := _record_id(name):
                        yield patient, zipped.read(name)
        else:
            with tarfile.open(source) as archive:
                for member in archive:
                    if (patient := _record_id(member.name)) and (content := archive.extractfile(member)):
                        yield patient, content.read()
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {source}: {error}. Download it again.") from error


def _record_id(name: str) -> str | None:
    path = PurePosixPath(name)
    return path.stem if path.suffix == ".txt" and path.stem.isdecimal() else None


def _read_outcomes(path: Path, patients: list[str]) -> dict[str, str]:
    try:
        # Survival and Length_of_stay give the label away, so they are never read.
        table = pd.read_csv(path, usecols=["RecordID", "In-hospital_death"], dtype=str, na_filter=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Download it from {_SOURCE}") from error
    ids, classes = table["RecordID"], table["In-hospital_death"].map({"0": "survived", "1": "died"})
    faults = {
        "has an In-hospital_death that is neither 0 nor 1 for": ids[classes.isna()],
        "repeats": ids[ids.duplicated()],
        "has no outcome for": sorted({*patients} - {*ids}),
        "has an outcome, though the set has no record, for": ids[~ids.isin(patients)],
    }
    for fault, affected in faults.items():
        if len(affected):
            raise InputError(f"{path} {fault} {some_of(affected)}. Download the set and its outcomes again.")
    return dict(zip(ids, classes, strict=True))
